"""Judging a fine-tuned model, as it is saved, against what the held-back masks had."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_slimseg.inference.cleanup import clean_up
from napari_slimseg.inference.devices import on_device
from napari_slimseg.inference.passes import in_one_stage, in_two_stages
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.runtimes import refiner_for, runtime_for
from napari_slimseg.jobs import Job, Progress, finish, usable_cores
from napari_slimseg.models.arrays import HOST
from napari_slimseg.models.card import Card, Finding, Verdict
from napari_slimseg.models.model import Model
from napari_slimseg.training.baseline import Baseline
from napari_slimseg.training.examples import UNKNOWN, Example
from napari_slimseg.training.validation import FEWEST_SLICES

# A label that the earlier model matches this well is that model's own work, whoever touched it.
_AS_PREDICTED = 0.95
# People accept masks that are about this far from the truth, so a model may differ from one by as much.
_STILL_ACCEPTABLE = 0.9
# A new class counts as learned from this Dice on.
LEARNED = 0.5
# A smaller structure, in label cells, weighs less: one cell more or less swings its Dice.
_FULL_WEIGHT_CELLS = 1000
# A smaller change does not matter. One slice or case speaks for the others only if it changes by the second.
_LEAST_GAIN, _LEAST_GAIN_OF_ONE = 0.005, 0.02
# How many standard errors a gain or a loss must come to. Chance moves no structure's Dice by more than the last.
_SURE, _MOST_CHANCE = 1.1, 0.2


@dataclass(frozen=True)
class Comparison:
    """Dice of one class `before` and `after`, on one held-back `unit`: a case, or a slice of the only scan."""

    unit: tuple[int, int]
    value: int
    before: float
    after: float
    weight: float
    is_corrected: bool
    is_new: bool = False

    @property
    def gain(self) -> float:
        """What was accepted as predicted can show harm, and never merit."""
        if not self.is_corrected:
            return min(0, self.after - min(self.before, _STILL_ACCEPTABLE))
        return 0 if self.is_new and self.before < self.after < LEARNED else self.after - self.before


def comparing(
    model: Model, held_back: Sequence[Example], baselines: Sequence[Baseline], device: str, *, by_slice: bool
) -> Job[list[Comparison]]:
    """Run a model on the held-back examples as `segment` would, with its second stage and its clean-up."""
    comparisons: list[Comparison] = []
    for number, (example, baseline) in enumerate(zip(held_back, baselines, strict=True)):
        yield Progress("Judging", number / len(held_back))
        after = finish(on_device(device, partial(_segmenting, model, example)))
        units = [[index] for index in example.packed] if by_slice else [list(example.packed)]
        for slices in units:
            comparisons += _compared((number, slices[0]), slices, example, baseline, after)
    return comparisons


def _segmenting(model: Model, example: Example, device: str) -> Job[dict[int, np.ndarray]]:
    card, placement, runtime = model.card, example.placement, runtime_for(model, device)
    arrays = runtime.arrays
    shape = (placement.slices.cells, len(card.classes) + 1, *card.grid.size)
    prediction = Prediction(card.classes, placement, arrays.zeros(shape, "uint8"), arrays)
    threads = usable_cores() if runtime.threaded and arrays is HOST else 1
    if card.refinement:
        yield from in_two_stages(prediction, card, runtime, refiner_for(model, device), threads, every_plane=False)
    else:
        yield from in_one_stage(prediction, runtime, threads)
    best = clean_up(prediction.probabilities, card, arrays)
    planes = {}
    for index in example.packed:
        labels = prediction.blank(1)
        prediction.paint(range(index, index + 1), labels, best)
        planes[index] = example.on_label_grid(prediction.finished(labels)[0])
    return planes


def _compared(
    unit: tuple[int, int], slices: Sequence[int], example: Example, baseline: Baseline, planes: dict[int, np.ndarray]
) -> Iterator[Comparison]:
    truth = np.stack([example.labels(index) for index in slices])
    before = np.stack([example.unpack(baseline.packed[index]) for index in slices])
    after = np.where(np.isin(before, baseline.overruled), before, np.stack([planes[index] for index in slices]))
    matters = (truth != UNKNOWN) & ((truth | before | after) != 0)
    truth, before, after = truth[matters], before[matters], after[matters]
    corrected = {value for index in slices for value in baseline.corrected[index]}
    for value in sorted(example.annotated.difference(baseline.overruled)):
        true, old, new = truth == value, before == value, after == value
        if cells := int(np.count_nonzero(true | old | new)):
            dice = _dice(old, true)
            yield Comparison(
                unit, value, dice, _dice(new, true), min(cells / _FULL_WEIGHT_CELLS, 1),
                is_corrected=value in corrected and dice < _AS_PREDICTED, is_new=value not in baseline.known,
            )  # fmt: skip


def _dice(first: np.ndarray, second: np.ndarray) -> float:
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else 1


def judge(comparisons: Sequence[Comparison], card: Card, held_back: str, *, by_slice: bool = False) -> Verdict:
    """Weigh the comparisons. A gain counts if it is large enough to matter, and more than random signs would give.

    Parameters
    ----------
    comparisons
        From `comparing`.
    card
        The new model's.
    held_back
        Says what they were made on; empty if nothing could be held back.
    by_slice
        Whether that is slices of a scan whose other slices were learned. No slice lies farther from the lessons than
        a held-back one, so its gain speaks for the rest, but a single one's loss does not.

    Returns
    -------
    Verdict
    """
    is_scan = card.grid.kind == "scan"
    more = "slices" if is_scan else "photos"
    if not comparisons:
        needed = (
            f"confirm {FEWEST_SLICES} or more corrected slices" if is_scan else "accept a few more corrected photos"
        )
        return Verdict(advice=f"Nothing could be held back that the model has not learned; {needed}, and train again.")
    weights = np.array([one.weight for one in comparisons])
    gains = np.array([one.gain for one in comparisons])
    gain = float(weights @ gains / weights.sum())
    chance = _SURE * float(np.linalg.norm(weights * gains.clip(-_MOST_CHANCE, _MOST_CHANCE)) / weights.sum())
    corrected = [one for one in comparisons if one.is_corrected]
    accepted = [one for one in comparisons if not one.is_corrected]

    units = len({one.unit for one in comparisons})
    least = max(_LEAST_GAIN, _LEAST_GAIN_OF_ONE / units)
    finding: Finding = "cannot tell yet"
    if by_slice and units == 1 and gain < -least:
        advice = "A loss on one slice says little; confirm more corrected slices, such as ten."
    elif abs(gain) > max(chance, least):
        finding, advice = "better" if gain > 0 else "worse", ""
    elif not corrected:
        advice = f"What is accepted as predicted can only show harm; correct some {more} that the model gets wrong."
    elif abs(gain) <= least:
        advice = f"The two hardly differ; correct more {more}, where the model is most wrong."
    else:
        times = max(2, math.ceil((chance / gain) ** 2))
        advice = f"The difference may be chance; about {times} times as many corrected {more} would settle it."

    by_class = defaultdict(list)
    for one in corrected:
        by_class[next(entry.name for entry in card.classes if entry.value == one.value)].append(one)
    return Verdict(
        finding=finding,
        held_back=held_back,
        before={name: _means(ones)[0] for name, ones in by_class.items()},
        after={name: _means(ones)[1] for name, ones in by_class.items()},
        overall=_means(corrected) if corrected else None,
        accepted=len({one.unit for one in accepted}),
        harmed=len({one.unit for one in accepted if one.weight * one.gain < -_LEAST_GAIN}),
        advice=advice,
    )


def _means(comparisons: Sequence[Comparison]) -> tuple[float, float]:
    pairs = [(one.before, one.after) for one in comparisons]
    before, after = np.average(pairs, 0, [one.weight for one in comparisons]).round(4).tolist()
    return before, after
