"""Training a network with the product's optimisers and schedule, on batches that are drawn on its device.

Small networks leave a GPU waiting for Python, so there each step is replayed as one CUDA graph.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from napari_slimseg.training.optimisers import build_optimisers, learning_rate
from napari_slimseg.training.recipes import Recipe

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_PRECISION = torch.bfloat16 if DEVICE.type == "cuda" else torch.float32
_LARGEST_GRADIENT = 5
_STEPS_BEFORE_CAPTURE = 3
_SECONDS_BETWEEN_REPORTS = 45 if DEVICE.type == "cuda" else 300


def mixed_precision() -> torch.autocast:
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=DEVICE.type == "cuda", cache_enabled=False)


def on_device(network: nn.Module) -> nn.Module:
    """Move a 2D or 3D network to `DEVICE`, with its channels last."""
    volumetric = any(weight.ndim == 5 for weight in network.parameters())
    return network.to(DEVICE, memory_format=torch.channels_last_3d if volumetric else torch.channels_last)


class _Replayed:
    """Calls `step` as it is a few times, and from then on replays it on copies of its arguments."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step = step
        self._calls = 0
        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream()

    def __call__(self, *batch: Tensor) -> Tensor:
        self._calls += 1
        if self._calls <= _STEPS_BEFORE_CAPTURE:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                loss = self._step(*batch)
            torch.cuda.synchronize()
            return loss
        if self._calls == _STEPS_BEFORE_CAPTURE + 1:
            self._batch = [part.clone() for part in batch]
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._loss = self._step(*self._batch)
        for kept, part in zip(self._batch, batch, strict=True):
            kept.copy_(part)
        self._graph.replay()
        return self._loss


def fit(
    network: nn.Module,
    draw: Callable[[], Sequence[Tensor]],
    loss: Callable[..., Tensor],
    recipe: Recipe,
    out: Path,
    validate: Callable[[], object] = str,
) -> None:
    """Train until the recipe's `minutes` or `steps` are spent. Repeat the call to resume.

    Parameters
    ----------
    network
        From `on_device`.
    draw
        Gives a batch, always of the same shapes. It runs without gradients.
    loss
        Runs the network on a batch's tensors. It must neither wait for the device nor copy to it.
    recipe
        The optimiser, the schedule and the budget.
    out
        Gets the weights, as safetensors. The checkpoint lies beside it.
    validate
        Gives something to print with each report. The network is in evaluation mode for it.
    """
    optimisers = build_optimisers(network, recipe, _PRECISION)
    checkpoint = out.with_suffix(".checkpoint")
    steps, seconds = _restore(checkpoint, network, optimisers) if checkpoint.exists() else (0, 0)
    torch.manual_seed(recipe.seed + steps)
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    for group in groups:
        group.update(lr=torch.zeros((), device=DEVICE), capturable=DEVICE.type == "cuda")
    step = partial(_step, network, loss, optimisers)
    step = _Replayed(step) if DEVICE.type == "cuda" else step

    started, reported, losses = time.monotonic() - seconds, seconds, []
    done = _share_done(recipe, steps, seconds)
    while done < 1:
        for group in groups:
            group["lr"].fill_(learning_rate(recipe, done, epoch=0) * group["share"])
        with torch.no_grad():
            batch = draw()
        network.train()
        losses.append(step(*batch).clone())
        steps, seconds = steps + 1, time.monotonic() - started
        done = _share_done(recipe, steps, seconds)
        if done >= 1 or seconds - reported > _SECONDS_BETWEEN_REPORTS:
            network.eval()
            with torch.no_grad():
                print(f"{out.stem}: {seconds:.0f} s, {steps} steps, loss {torch.stack(losses).mean():.4f}", validate())
            torch.save([steps, seconds, *(part.state_dict() for part in (network, *optimisers))], checkpoint)
            reported, losses = seconds, []
    weights = network.state_dict().items()
    safetensors.torch.save_file(
        {name: (one.half() if one.ndim > 1 else one).contiguous() for name, one in weights}, out
    )


def _step(
    network: nn.Module, loss: Callable[..., Tensor], optimisers: Sequence[torch.optim.Optimizer], *batch: Tensor
) -> Tensor:
    network.zero_grad()
    value = loss(*batch)
    value.backward()
    nn.utils.clip_grad_norm_(network.parameters(), _LARGEST_GRADIENT)
    for optimiser in optimisers:
        optimiser.step()
    return value.detach()


def _share_done(recipe: Recipe, steps: int, seconds: float) -> float:
    return steps / recipe.steps if recipe.steps else seconds / 60 / recipe.minutes


def _restore(checkpoint: Path, network: nn.Module, optimisers: Sequence[torch.optim.Optimizer]) -> tuple[int, float]:
    steps, seconds, *states = torch.load(checkpoint, DEVICE)
    for part, state in zip((network, *optimisers), states, strict=True):
        part.load_state_dict(state)
    return steps, seconds
