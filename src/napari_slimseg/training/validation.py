"""The validation split: which labels to hold back from training, so that they can judge it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.training.examples import Example

FEWEST_SLICES = 3
_ONE_SLICE_IN, _ONE_CASE_IN = 5, 4
_MOST_CASES = {"scan": 4, "photo": 100}
# With fewer patients than this, they are more likely folders such as "benign" and "malignant".
_FEWEST_PATIENTS = 4
_MOST_REMEMBERED = 50_000

# For an example's number, the slices of it that are held back.
HeldBack = Mapping[int, Sequence[int]]


@dataclass(frozen=True)
class Split:
    everything: Sequence[Example]
    training: Sequence[Example]
    validation: Sequence[Example]

    @classmethod
    def of(cls, examples: Sequence[Example], held_back: HeldBack) -> "Split":
        rest = (
            example.only(example.packed.keys() - set(held_back[number])) if number in held_back else example
            for number, example in enumerate(examples)
        )
        training = [example for example in rest if example.packed]
        if not any(example.holding for example in training):
            raise SlimSegError("Every labelled case is held back for validation; hold back fewer.")
        validation = [examples[number].only(slices) for number, slices in held_back.items()]
        return cls([example for example in examples if example.packed], training, validation)


class Learned:
    """What a model and its ancestors were trained on, from its card: whole images, and single slices of others."""

    def __init__(self, keys: str = "") -> None:
        self._keys = dict.fromkeys(keys.split())
        self._images = {key.partition(":")[0] for key in self._keys}

    def touches(self, example: Example) -> bool:
        return example.digest in self._images

    def holds(self, example: Example, index: int) -> bool:
        return example.digest in self._keys or f"{example.digest}:{index}" in self._keys

    def together_with(self, examples: Sequence[Example]) -> str:
        """For the card of a child that was trained on `examples`."""
        keys = list(self._keys)
        for example in examples:
            is_whole = len(example.packed) == example.placement.slices.length
            keys += [example.digest] if is_whole else [f"{example.digest}:{index}" for index in example.packed]
        return " ".join(list(dict.fromkeys(keys))[-_MOST_REMEMBERED:])


def hold_back(examples: Sequence[Example], patterns: Sequence[str] | None, kind: str, learned: Learned) -> HeldBack:
    """Choose what to validate on.

    Parameters
    ----------
    examples
        All of them.
    patterns
        For the names of the validation cases. With None, a quarter of the patients is chosen, or else a fifth of one
        scan's slices.
    kind
        "scan" or "photo".
    learned
        None of this is held back.

    Returns
    -------
    HeldBack
    """
    if patterns is not None:
        numbers = matching(examples, patterns)
        if any(learned.touches(examples[number]) for number in numbers):
            raise SlimSegError("The model has learned a case that is to validate it; choose others, or 'none'.")
    else:
        numbers = _cases(examples, _MOST_CASES[kind], learned)
        if not numbers and kind == "scan":
            return _slices(examples, learned)
    return {number: list(examples[number].packed) for number in numbers if examples[number].packed}


def matching(examples: Sequence[Example], patterns: Sequence[str]) -> list[int]:
    """The numbers of the examples whose names match any of `patterns`, each of which must match one."""
    numbers: set[int] = set()
    for pattern in patterns:
        found = {number for number, example in enumerate(examples) if fnmatchcase(example.name, pattern)}
        if not found:
            raise SlimSegError(f"No case matches {pattern!r}; they have names such as {examples[0].name!r}.")
        numbers |= found
    return sorted(numbers)


def _cases(examples: Sequence[Example], most: int, learned: Learned) -> list[int]:
    """Corrected and accepted cases are drawn apart, so that both can speak."""
    patients = _patients(examples)
    fresh = [numbers for numbers in patients if not any(learned.touches(examples[number]) for number in numbers)]
    # No class may be left without a label to learn it from, and the case with the most labels is never held back.
    needed = {_richest(examples, range(len(examples)))}
    for value in {value for example in examples for value in example.holding}:
        needed.add(_richest(examples, [number for number, one in enumerate(examples) if value in one.holding]))
    strata = defaultdict(list)
    for numbers in patients:
        strata[any(examples[number].corrected for number in numbers)].append(numbers)
    held: list[int] = []
    for is_corrected, stratum in strata.items():
        candidates = [numbers for numbers in stratum if numbers in fresh and needed.isdisjoint(numbers)]
        wanted = min(round(len(stratum) / _ONE_CASE_IN), round(most * len(stratum) / len(patients)))
        # Half of what is new is learned in any case.
        count = min(max(wanted, is_corrected), (sum(numbers in fresh for numbers in stratum) + 1) // 2, len(candidates))
        if is_corrected and len(stratum) == 1:
            return []
        held += [number for numbers in spread(candidates, count) for number in numbers]
    return sorted(held)


def _patients(examples: Sequence[Example]) -> list[list[int]]:
    numbers = [number for number, example in enumerate(examples) if example.packed]
    keys = {number: examples[number].patient for number in numbers}
    if len(set(keys.values())) < _FEWEST_PATIENTS and len(numbers) > _FEWEST_PATIENTS**2:
        keys = {number: examples[number].digest for number in numbers}
    patients = defaultdict(list)
    for number, key in keys.items():
        patients[key].append(number)
    return list(patients.values())


def _richest(examples: Sequence[Example], numbers: Collection[int]) -> int:
    return max(numbers, key=lambda number: (bool(examples[number].holding), examples[number].known.sum()))


def _slices(examples: Sequence[Example], learned: Learned) -> HeldBack:
    """Of the scan with the most corrections that are new."""

    def fresh(example: Example) -> list[int]:
        labelled = sorted({index for held in example.holding.values() for index in held})
        whole = [index for index in labelled if example.known[index] == 1]
        usable = whole if len(whole) >= FEWEST_SLICES else labelled
        if len(usable) < FEWEST_SLICES:
            return []
        only_examples = {held[0] for held in example.holding.values() if len(held) == 1}
        new = [index for index in usable if not learned.holds(example, index)]
        corrected = [index for index in new if index in example.corrected]
        candidates = corrected if len(corrected) > 1 else [index for index in new if index not in corrected]
        candidates = [index for index in candidates if index not in only_examples]
        return spread(candidates, min(max(len(usable) // _ONE_SLICE_IN, 1), len(candidates), len(new) - 1))

    chosen = {number: fresh(example) for number, example in enumerate(examples)}
    number = max(chosen, key=lambda number: len(examples[number].corrected.intersection(chosen[number])))
    return {number: chosen[number]} if chosen[number] else {}


def spread[T](items: Sequence[T], count: int) -> list[T]:
    """So many items, evenly spaced and away from the ends."""
    return [items[int(place)] for place in (np.arange(count) + 0.5) * len(items) / max(count, 1)]
