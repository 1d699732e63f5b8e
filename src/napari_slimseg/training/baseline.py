"""What the masks had before a run: the result that a new model has to beat on the held-back labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.snapshot import Lesson, as_named_in
from napari_slimseg.images import ClassTable, Image, Mask
from napari_slimseg.images.classes import merge_by_name
from napari_slimseg.inference.segmenting import Options, segmenting
from napari_slimseg.jobs import Job, Progress, finish
from napari_slimseg.models.card import Card
from napari_slimseg.models.lineage import class_names, successor_place, without_superseded
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import loadable_models
from napari_slimseg.notices import holding_notices
from napari_slimseg.training.examples import Case, Example, pack
from napari_slimseg.training.request import Request


@dataclass(frozen=True)
class Baseline:
    """One held-back example as the earlier models segment it, in the new model's class values.

    Attributes
    ----------
    packed
        Their labels for each held-back slice, like the example's own.
    corrected
        For each of those slices, the classes that a person changed or drew there.
    known
        The classes that those models have.
    overruled
        The classes that a model which runs after the new one has the last word on.
    """

    packed: dict[int, bytes]
    corrected: dict[int, list[int]]
    known: list[int]
    overruled: list[int]


def finding_baselines(request: Request, card: Card, held_back: Sequence[tuple[Case, Example]]) -> Job[list[Baseline]]:
    """Run the models in use on each held-back case, and then any other that made its mask.

    Parameters
    ----------
    request
        One to fine-tune.
    card
        The new model's.
    held_back
        Each case, with the example of its held-back slices.

    Returns
    -------
    list of Baseline
    """
    assert request.parent
    in_use = request.in_use or [request.parent]
    later = in_use[successor_place(in_use, card) + 1 :]
    baselines = []
    for done, (case, example) in enumerate(held_back):
        yield Progress("Running the earlier model", done / len(held_back))
        image, lesson = case()
        models = without_superseded([*in_use, *_other_makers(lesson, in_use)])
        had = _segmented(image, models, request.device)
        classes, mapping = merge_by_name(card.classes, as_named_in(lesson, had.classes))
        planes = had.renumbered(mapping, classes).labels.reshape(-1, *image.shape[-2:])
        packed, corrected = {}, {}
        for index in example.packed:
            before = example.on_label_grid(planes[index])
            drawn = example.on_label_grid(_drawn(lesson, index)) > 0
            packed[index] = pack(before)
            corrected[index] = np.union1d(before[drawn], example.labels(index)[drawn]).tolist()
        known, overruled = (_values(card.classes, some, lesson) for some in (models, later))
        baselines.append(Baseline(packed, corrected, known, overruled))
    return baselines


def _other_makers(lesson: Mask, in_use: Sequence[Model]) -> list[Model]:
    """A model in use stands in for its ancestors, and for any maker that is gone."""
    covered = {name for model in in_use for name in (model.name, *model.card.lineage)}
    makers = lesson.makers if isinstance(lesson, Lesson) else ()
    return loadable_models(name for name in makers if name not in covered)


def _segmented(image: Image, models: Sequence[Model], device: str) -> Mask:
    with holding_notices():
        first, *later = (finish(segmenting(image, model, Options(device, force=True)))[0] for model in models)
    annotation = Annotation(image, first)
    for mask in later:
        annotation.take_result(mask, ())
    return annotation.mask()


def _drawn(lesson: Mask, index: int) -> np.ndarray:
    shape = lesson.shape[-2:]
    if not isinstance(lesson, Lesson) or lesson.drawn is None:
        return np.ones(shape, bool)
    box = (slice(index, index + 1), slice(0, shape[0]), slice(0, shape[1]))
    return lesson.drawn.within(box[-len(lesson.shape) :]).reshape(shape)


def _values(classes: ClassTable, models: Sequence[Model], lesson: Mask) -> list[int]:
    """Of those `classes` that any of the models has."""
    names = set().union(*(class_names(as_named_in(lesson, model.card.classes)) for model in models))
    return [entry.value for entry in classes if class_names((entry,)) <= names]
