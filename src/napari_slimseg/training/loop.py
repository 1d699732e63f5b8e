"""The training loop."""

import gc
import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Image
from napari_slimseg.inference.devices import gpu_turn
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.runtimes import TorchRuntime
from napari_slimseg.inference.transfers import has_bfloat16, upload
from napari_slimseg.jobs import Progress
from napari_slimseg.models.card import Card
from napari_slimseg.networks.build import Segmenter, with_background
from napari_slimseg.training.augment import augment
from napari_slimseg.training.checkpoint import Checkpoint, Tally
from napari_slimseg.training.examples import LABEL_ZOOM, UNKNOWN, Example, draw_batch
from napari_slimseg.training.freezing import freeze_stages
from napari_slimseg.training.losses import (
    IGNORED,
    distillation_loss,
    only_annotated,
    only_annotated_in_each,
    supervised_loss,
    through_refiner,
)
from napari_slimseg.training.optimisers import build_optimisers, learning_rate
from napari_slimseg.training.ranks import Ranks
from napari_slimseg.training.recipes import Recipe
from napari_slimseg.training.validation import Split, spread

log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 30
_LARGEST_GRADIENT = 5
_VALIDATIONS = 10
# Of each case. A short run validates on fewer: at most one slice for so many that it learns.
_SLICES_TO_VALIDATE, _LEARNED_PER_VALIDATED = 40, 4
# A step that took longer was interrupted, by a laptop's sleep for instance, and the budget should not pay for that.
_LONGEST_STEP_SECONDS = 300


@dataclass(frozen=True)
class Step(Progress):
    """A step of training has ended. `score` is the mean Dice on what is held back, if it was validated then."""

    number: int
    seconds_left: float
    loss: float
    score: float | None
    run: "Run" = field(repr=False)


def training_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it."""
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


class _InPrecision(nn.Module):
    def __init__(self, network: nn.Module, precision: torch.dtype) -> None:
        super().__init__()
        self.network = network
        self.halved = precision == torch.bfloat16

    def forward(self, images: Tensor) -> list[Tensor]:
        # Each weight is used once, so a cache of casts gains nothing, and a CUDA graph must not hold one.
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.halved, cache_enabled=False):
            outputs: list[Tensor] = self.network(images)
        return outputs


def _freeze_statistics(network: nn.Module, *, everywhere: bool) -> None:
    """A frozen layer keeps its statistics in any case."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d) and (everywhere or (layer.affine and not layer.weight.requires_grad)):
            layer.eval()


def _copied(network: nn.Module) -> dict[str, Tensor]:
    return {name: value.clone() for name, value in network.state_dict().items()}


class Run:
    """Trains `network` in place, resuming from `checkpoint` if that exists.

    What `split` holds back validates until the share `recipe.held_back_for` of the budget is spent, and is then
    learned too. A new network ends with the weights that validated best. A fine-tuned one ends with its latest, since
    choosing by the held-back labels would flatter its verdict.
    """

    def __init__(
        self,
        network: Segmenter,
        card: Card,
        recipe: Recipe,
        split: Split,
        ranks: Ranks,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.card = card
        self.recipe = recipe
        self.split = split
        self.ranks = ranks
        self.checkpoint = checkpoint
        self.batch = recipe.batch
        self.precision = training_precision(ranks.device) if recipe.bfloat16 else torch.float32
        self.network = network.to(ranks.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        sample = torch.zeros(1, card.grid.channels, *card.grid.size, device=ranks.device)
        freeze_stages(network, recipe.frozen_stages, sample)
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.optimisers = build_optimisers(network, recipe, self.precision)
        self.steps_per_epoch = math.ceil(
            sum(len(example.packed) for example in split.training) / recipe.batch / ranks.count
        )
        taught = {value for example in split.everything for value in example.annotated}
        self.taught = [entry for entry in card.classes if entry.value in taught]
        self.is_taught = torch.tensor([entry.value in taught for entry in card.classes], device=ranks.device)
        self.targets = np.full(UNKNOWN + 1, IGNORED, np.uint8)
        self.targets[[0, *(entry.value for entry in self.taught)]] = range(len(self.taught) + 1)
        target_of = {entry.value: target for target, entry in enumerate(self.taught, 1)}
        self.nested = [
            (target_of[entry.inside], target_of[entry.value]) for entry in self.taught if entry.inside in target_of
        ]
        self.parent = _copied(network) if recipe.parent_share else {}
        # Nothing in the labels holds the other classes in place, so the parent must.
        self.teacher = deepcopy(network).eval() if card.parent and not self.is_taught.all() else None
        self.tally = Tally()
        self.best: dict[str, Tensor] = {}
        if checkpoint and checkpoint.path.exists():
            self.tally, self.best = checkpoint.restore(network, self.optimisers)
        self._learner = _InPrecision(ranks.share_gradients(network), self.precision)
        self._recorded_for = 0
        self._drawn = lru_cache(1)(self._draw)

    @property
    def done(self) -> float:
        """The share used of the tightest budget."""
        recipe, tally = self.recipe, self.tally
        used = (tally.seconds / 60, tally.step, tally.step / self.steps_per_epoch)
        budgets = (recipe.minutes, recipe.steps, recipe.epochs)
        return min(1, max((part / whole for part, whole in zip(used, budgets, strict=True) if whole), default=1))

    @property
    def validating(self) -> bool:
        return bool(self.split.validation) and self.tally.validations < _VALIDATIONS

    def steps(self) -> Iterator[Step]:
        """Train until the budget is spent. Stopping at any step is safe."""
        tally = self.tally
        saved_at = tally.seconds
        ticked = time.monotonic()
        if self.card.parent and self.validating and not tally.step:
            self.validate()
        while self.done < 1:
            loss = self._step_that_fits()
            now = time.monotonic()
            tally.step += 1
            tally.losses.append((tally.step, round(loss, 4)))
            tally.seconds += self.ranks.highest(min(now - ticked, _LONGEST_STEP_SECONDS))
            ticked = now
            due = min(int(self.done / self.recipe.held_back_for * _VALIDATIONS), _VALIDATIONS)
            # Training goes on from the latest weights, not the best, so theirs is the score that counts.
            moving_on = due == _VALIDATIONS and self.recipe.held_back_for < 1
            score = self.validate(keep=moving_on) if self.validating and due > tally.validations else None
            tally.validations = due
            if self.checkpoint and self.ranks.leads and tally.seconds - saved_at > _CHECKPOINT_SECONDS:
                self.checkpoint.save(tally, self.network, self.best, self.optimisers)
                saved_at = tally.seconds
            yield Step("Training", self.done, tally.step, tally.seconds * (1 / self.done - 1), loss, score, self)

    def validate(self, *, keep: bool = False) -> float:
        """Score the current weights, and keep a new network's if they are the best so far."""
        with self._as_delivered():
            dice = self._validation_dice()
        tally, score = self.tally, fmean(dice.values()) if dice else 1
        tally.scores.append((tally.step, round(score, 4)))
        if self.card.parent:
            tally.after, self.best = dice, {}
        elif keep or not tally.after or score >= fmean(tally.after.values()):
            tally.after, self.best = dice, _copied(self.network)
        return score

    def weights(self) -> dict[str, np.ndarray]:
        """The weights that validated best or, once there is nothing left to validate on, the latest."""
        with self._as_delivered():
            return {name: value.cpu().numpy() for name, value in (self.best or _copied(self.network)).items()}

    def preview(self, image: Image, index: int) -> np.ndarray:
        """One slice's labels by the current weights. Call it between steps."""
        with gpu_turn(), self._as_delivered():
            runtime = TorchRuntime(deepcopy(self.network), self.card.grid.size, self.ranks.device.type)
            return Prediction.empty(image, self.card, runtime.arrays).one_slice(runtime, index)

    @contextmanager
    def _as_delivered(self) -> Iterator[None]:
        """Move the weights part of the way back to the parent's: most of the lesson stays, and less is forgotten."""
        weights = dict(self.network.named_parameters()) if self.parent else {}
        trained = [weight.data for weight in weights.values()]
        for name, weight in weights.items():
            weight.data = weight.data.lerp(self.parent[name], self.recipe.parent_share)
        try:
            yield
        finally:
            for weight, own in zip(weights.values(), trained, strict=True):
                weight.data = own

    def _step_that_fits(self) -> float:
        while True:
            try:
                return self._step()
            except torch.OutOfMemoryError as error:
                if self.ranks.count > 1:
                    raise SlimSegError("The GPU is out of memory; use a smaller batch or size.") from error
                if self.batch == 1:
                    raise
            self.network.zero_grad()
            self.batch //= 2
            log.warning("The GPU ran out of memory; training goes on with batches of %d.", self.batch)

    def _step(self) -> float:
        recipe = self.recipe
        if self._learns_everything(self.validating):
            self.best = {}
        inputs, targets, annotated, seed = self._drawn(self.tally.step, self.batch, self.validating)
        inputs, targets = augment(inputs, targets, self.card.grid, recipe, seed, self.nested)
        self.network.train()
        if recipe.freeze_statistics or recipe.frozen_stages:
            _freeze_statistics(self.network, everywhere=recipe.freeze_statistics)
        if recipe.cuda_graph and inputs.is_cuda and self.ranks.count == 1 and self._recorded_for != self.batch:
            self._record(inputs)
        outputs = self._forward(self._learner, inputs)
        loss = supervised_loss([self._folded(logits, annotated) for logits in outputs], targets, recipe)
        if self.teacher:
            with torch.no_grad():
                (before,) = self._forward(_InPrecision(self.teacher, self.precision), inputs)
            loss = loss + distillation_loss(outputs[0], before, ~self.is_taught, targets)
        loss.backward()
        # A GPU is still busy with that, so the next batch is drawn and sent meanwhile.
        self._drawn(self.tally.step + 1, self.batch, self.validating)
        largest = _LARGEST_GRADIENT if recipe.clip_gradients else math.inf
        if not nn.utils.clip_grad_norm_(self._weights, largest).isfinite():
            raise SlimSegError(f"The loss diverged at step {self.tally.step + 1}; train with a lower learning rate.")
        rate = learning_rate(recipe, self.done, self.tally.step // self.steps_per_epoch)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["share"]
            optimiser.step()
            optimiser.zero_grad()
        return loss.item()

    def _learns_everything(self, validating: bool) -> bool:
        return not validating and self.recipe.held_back_for < 1

    def _record(self, inputs: Tensor) -> None:
        """A small network leaves a GPU waiting for Python, so its kernels are recorded once and then replayed."""
        gc.collect()  # Freeing an earlier run's graph during the recording would spoil it.
        images = inputs[:, : self.card.grid.channels].clone(memory_format=torch.channels_last)
        learner = _InPrecision(self.network, self.precision)
        self._learner = torch.cuda.make_graphed_callables(learner, (images,), allow_unused_input=True)  # type: ignore[assignment]
        self._recorded_for = self.batch

    def _draw(self, step: int, size: int, validating: bool) -> tuple[Tensor, Tensor, Tensor, int]:
        """A step's batch and a seed for its augmentation. Seeding by step makes a resumed run like an unbroken one."""
        examples = self.split.everything if self._learns_everything(validating) else self.split.training
        random = np.random.default_rng([self.recipe.seed, step, self.ranks.own])
        inputs, labels, drawn = draw_batch(examples, size, self.recipe.foreground, random)
        seed = int(random.integers(2**63))
        return *self._on_device(inputs, labels), self._annotated(drawn), seed

    def _annotated(self, examples: Sequence[Example]) -> Tensor:
        """For each example, which of the run's classes were looked for in it. It stays on the CPU."""
        return torch.tensor([[entry.value in example.annotated for entry in self.taught] for example in examples])

    def _folded(self, logits: Tensor, annotated: Tensor) -> Tensor:
        return only_annotated_in_each(only_annotated(logits, self.is_taught), annotated)

    def _on_device(self, inputs: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor]:
        return upload(inputs, self.ranks.device), upload(self.targets.take(labels), self.ranks.device)

    def _forward(self, network: nn.Module, inputs: Tensor) -> list[Tensor]:
        images, refined = inputs.tensor_split([self.card.grid.channels], 1)
        logits, *coarser = network(images.contiguous(memory_format=torch.channels_last))
        if self.card.refinement:
            logits = through_refiner(logits, refined, self.card)
        return [logits, *coarser]

    def _validation_dice(self) -> dict[str, float]:
        """Mean Dice on the grid by class name, over the cases whose held-back labels hold the class."""
        self.network.eval()
        tables = torch.stack([self._confusion(example) for example in self.split.validation])
        true, predicted = tables.sum(2), tables.sum(1)
        dice = torch.where(true > 0, 2 * tables.diagonal(dim1=1, dim2=2) / (true + predicted), torch.nan)
        means = zip(self.taught, dice.nanmean(0)[1:].tolist(), strict=True)
        return {entry.name: round(mean, 4) for entry, mean in means if not math.isnan(mean)}

    @torch.no_grad()
    def _confusion(self, example: Example) -> Tensor:
        network = _InPrecision(self.network, self.precision)
        count = len(self.taught) + 1
        table = torch.zeros(count * count)
        learned = (self.recipe.steps or math.inf) * self.recipe.batch
        affordable = learned / (_LEARNED_PER_VALIDATED * _VALIDATIONS * len(self.split.validation))
        slices = spread(list(example.packed), math.ceil(min(len(example.packed), _SLICES_TO_VALIDATE, affordable)))
        for start in range(0, len(slices), self.batch):
            batch = slices[start : start + self.batch]
            inputs, targets = self._on_device(
                np.stack([example.inputs(index) for index in batch]),
                np.stack([example.labels(index)[::LABEL_ZOOM, ::LABEL_ZOOM] for index in batch]),
            )
            logits = self._folded(self._forward(network, inputs)[0], self._annotated([example]))
            predicted = with_background(logits).max(1).indices
            table += (targets.long() * count + predicted)[targets != IGNORED].bincount(minlength=count * count).cpu()
        return table.view(count, count)
