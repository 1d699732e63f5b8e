"""The validation split: which labels to hold back from training, so that they can judge it."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.training.examples import Example

_ONE_IN = 5
_FEWEST_SLICES = 3
_MOST_CASES = {"scan": 4, "photo": 100}


@dataclass(frozen=True)
class Split:
    """`description` says to the user what is held back."""

    everything: Sequence[Example]
    training: Sequence[Example]
    validation: Sequence[Example] = ()
    description: str = ""


def validation_split(examples: Sequence[Example], patterns: Sequence[str] | None, kind: str) -> Split:
    """Split examples into those to train on and those to validate on.

    Parameters
    ----------
    examples
        Those with nothing vouched for are left out.
    patterns
        For the names of the validation cases. With None, a fifth is chosen: of the cases, else of the slices.
    kind
        "scan" or "photo".

    Returns
    -------
    Split
    """
    examples = [example for example in examples if example.packed]
    labelled = [example for example in examples if example.holding]
    if not labelled:
        raise SlimSegError("There is nothing to learn from: no confirmed slice, stroke or mask holds a label.")
    if patterns is not None:
        held = matching(examples, patterns)
    elif len(labelled) > 1:
        # Where the choice is ours, the case with the most labels is never the one to go without.
        richest = max(labelled, key=lambda example: example.known.sum())
        held = _spread(
            [example for example in labelled if example is not richest],
            min(len(labelled) // _ONE_IN, _MOST_CASES[kind]),
        )
    else:
        return _by_slice(examples, labelled[0])
    training = [example for example in examples if example not in held]
    if not any(example.holding for example in training):
        raise SlimSegError("Every labelled case is held back for validation; hold back fewer.")
    return Split(examples, training, held, f"{len(held)} of {len(examples)} cases")


def matching(examples: Sequence[Example], patterns: Sequence[str]) -> list[Example]:
    """The examples whose names match any of `patterns`, each of which must match one."""
    for pattern in patterns:
        if not any(fnmatchcase(example.name, pattern) for example in examples):
            raise SlimSegError(f"No case matches {pattern!r}; they have names such as {examples[0].name!r}.")
    return [example for example in examples if any(fnmatchcase(example.name, pattern) for pattern in patterns)]


def _by_slice(examples: list[Example], example: Example) -> Split:
    candidates = sorted({index for held in example.holding.values() for index in held})
    whole = [index for index in candidates if example.known[index] == 1]
    candidates = whole if len(whole) >= _FEWEST_SLICES else candidates
    if len(candidates) < _FEWEST_SLICES:
        return Split(examples, examples)
    held = set(_spread(candidates, len(candidates) // _ONE_IN))
    training = [other.only(other.packed.keys() - held) if other is example else other for other in examples]
    description = f"{len(held)} of {len(candidates)} slices of one scan, which says little about other patients"
    return Split(examples, training, [example.only(held)], description)


def _spread[T](items: Sequence[T], count: int) -> list[T]:
    """At least one item, evenly spaced and away from the ends."""
    count = max(count, 1)
    return [items[int(place)] for place in (np.arange(count) + 0.5) * len(items) / count]
