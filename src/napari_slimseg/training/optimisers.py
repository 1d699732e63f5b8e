"""Optimisers and learning-rate schedules."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from napari_slimseg.networks.layers import Head, Head3d
from napari_slimseg.training.recipes import Recipe

_MOMENTUM, _SGD_MOMENTUM = 0.93, 0.99
# An orthogonal update of this size per entry matches AdamW's.
_ADAMW_RMS = 0.2
# Jordan et al.'s quintic, and how often it is applied.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
_ITERATIONS = 4
_FEWEST_CHANNELS = 16
# The linear schedule's first rate, and the shares of the run in which it rises and falls.
_FIRST_RATE, _WARM_UP, _DECAY = 0.02, 0.03, 0.8
# The papers' schedules.
_POLYNOMIAL_POWER = 0.9
_LOWEST_RATE, _HALF_CYCLE_EPOCHS = 1e-5, 50


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised updates (Jordan et al., 2024), scaled to take AdamW's learning rates.

    torch's own takes no convolutions and always computes in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], weight_decay: float, precision: torch.dtype) -> None:
        super().__init__(groups, {"weight_decay": weight_decay})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.flatten(1).shape].append(weight)
            for shape, weights in alike.items():
                ahead = torch.stack([self._looking_ahead(weight).flatten(1) for weight in weights])
                # The rate may be a tensor, so that a CUDA graph can follow the schedule.
                updates = _orthogonalised(ahead.to(self.precision)) * (group["lr"] * _ADAMW_RMS * math.sqrt(max(shape)))
                decay = 1 - group["lr"] * group["weight_decay"]
                for weight, update in zip(weights, updates, strict=True):
                    weight.mul_(decay).sub_(update.reshape(weight.shape))

    def _looking_ahead(self, weight: Tensor) -> Tensor:
        assert weight.grad is not None
        momentum = self.state[weight].get("momentum")
        if momentum is None:
            momentum = self.state[weight]["momentum"] = torch.zeros_like(weight)
        return weight.grad.lerp(momentum.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Bring every singular value near 1 by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=_LINEAR)
    return matrices


def build_optimisers(network: nn.Module, recipe: Recipe, precision: torch.dtype) -> list[torch.optim.Optimizer]:
    """Each parameter group has a `share` of the scheduled learning rate."""

    pretrained = (part for part in network.modules() if hasattr(part, "pretrained_cfg"))
    shares = {weight: recipe.encoder_rate for encoder in pretrained for weight in encoder.parameters()}
    heads = (part for part in network.modules() if isinstance(part, Head | Head3d))
    shares |= {weight: recipe.head_rate for head in heads for weight in head.parameters()}

    def groups(weights: list[nn.Parameter]) -> list[dict[str, Any]]:
        return [
            {"params": [weight for weight in weights if shares.get(weight, 1) == share], "share": share}
            for share in sorted({1, *shares.values()})
        ]

    everything = list(network.parameters())
    if recipe.optimiser == "sgd":
        return [
            torch.optim.SGD(groups(everything), momentum=_SGD_MOMENTUM, nesterov=True, weight_decay=recipe.weight_decay)
        ]
    if recipe.optimiser == "adamw":
        return [torch.optim.AdamW(groups(everything), weight_decay=recipe.weight_decay, fused=True)]
    matrices = [weight for weight in everything if _is_matrix(weight)]
    rest = [weight for weight in everything if not _is_matrix(weight)]
    return [
        Muon(groups(matrices), recipe.weight_decay, precision),
        torch.optim.AdamW(groups(rest), betas=(0.9, 0.99), weight_decay=0, fused=True),
    ]


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim >= 4 and min(weight.shape[:2]) >= _FEWEST_CHANNELS


def learning_rate(recipe: Recipe, done: float, epoch: int) -> float:
    """The rate when a share `done` of the run is over."""
    if recipe.schedule == "polynomial":
        return recipe.learning_rate * math.pow(1 - done, _POLYNOMIAL_POWER)
    if recipe.schedule == "cyclic":
        cosine = (1 + math.cos(math.pi * epoch / _HALF_CYCLE_EPOCHS)) / 2
        return _LOWEST_RATE + (recipe.learning_rate - _LOWEST_RATE) * cosine
    return recipe.learning_rate * min(_FIRST_RATE + done / _WARM_UP, 1, (1 - done) / _DECAY)
