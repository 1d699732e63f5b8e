"""The training set that both stages of the organ models share."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.jobs import finish
from napari_slimseg.models.store import UNFINISHED
from napari_slimseg.training.examples import Example
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import preparing
from napari_slimseg.training.unfinished import load_unfinished, save_unfinished

# How often a patient is drawn. People drew eight of BTCV's organs, and only the liver of LiTS.
_DRAWS = {"btcv": 8, "lits": 3}
_DRAWS_OF_TCIA = 8


def organ_examples(data: Path, request: Request) -> list[Example]:
    """The cases of one split on the request's grid, each listed as often as it is to be drawn. They are cached."""
    dataset = read_dataset(data)
    cache = data.with_name(f"{data.name}-on-grid")
    if not (cache / UNFINISHED).exists():
        prepared = finish(preparing(request, [partial(dataset.open, case) for case in dataset.cases]))
        save_unfinished(Request(prepared.card.architecture, request.recipe, cache), prepared)
    training_set = load_unfinished(cache)[1]
    scans_of = Counter(_patient(case.name) for case in dataset.cases)
    examples = []
    for case, cached in zip(dataset.cases, training_set.examples, strict=True):
        example = replace(cached, name=case.name)
        draws = _DRAWS.get(case.name.partition("_")[0], _DRAWS_OF_TCIA) / scans_of[_patient(case.name)]
        examples += [example] * max(1, round(draws))
    return examples


def _patient(name: str) -> str:
    """A TCIA case's name ends in the numbers of its series and its phase."""
    return name if name.startswith(tuple(_DRAWS)) else name.rsplit("_", 2)[0]
