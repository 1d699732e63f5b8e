"""From labelled images to what a run learns from."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from napari_slimseg.editing.snapshot import as_named_in
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import ClassTable, Image, Mask, Scan
from napari_slimseg.images.classes import covering, is_unnamed, merge_by_name
from napari_slimseg.inference.suitability import modality_of
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.card import MOST_CLASSES, Card
from napari_slimseg.models.lineage import class_names, companions
from napari_slimseg.models.model import Model
from napari_slimseg.training.baseline import Baseline, finding_baselines
from napari_slimseg.training.examples import Case, Example, image_digest, make_example
from napari_slimseg.training.planning import plan_cleanup, plan_grid, with_nesting
from napari_slimseg.training.request import Request
from napari_slimseg.training.validation import HeldBack, Learned, Split, hold_back

log = logging.getLogger(__name__)

_CASES_TO_PLAN_FROM = 4


@dataclass(frozen=True)
class TrainingSet:
    """All that a run takes from its cases.

    Attributes
    ----------
    card
        The new model's. Its `learned` is still the parent's.
    examples
        On its grid.
    checksum
        Of the cases as they were given; see `add_to_checksum`.
    baselines
        One for each entry of `held_back`, if the run is to get a verdict.
    """

    card: Card
    examples: list[Example]
    checksum: int = 0
    held_back: HeldBack = field(default_factory=dict)
    baselines: Sequence[Baseline] = ()

    @cached_property
    def split(self) -> Split:
        return Split.of(self.examples, self.held_back)

    @property
    def is_split_by_slice(self) -> bool:
        return any(len(slices) < len(self.examples[number].packed) for number, slices in self.held_back.items())

    def describe_held_back(self) -> str:
        if self.is_split_by_slice:
            ((number, slices),) = self.held_back.items()
            total = len(self.examples[number].packed)
            return f"{len(slices)} of {total} slices of one scan, which says little about other patients"
        return f"{len(self.held_back)} of {len(self.split.everything)} cases" if self.held_back else ""


def add_to_checksum(checksum: int, image: Image, mask: Mask) -> int:
    """It depends on no model, so that a run knows its cases again whatever became of its parent."""
    checksum = zlib.crc32(repr((image_digest(image), [entry.name for entry in mask.classes])).encode(), checksum)
    for array in (mask.labels, mask.vouched):
        if array is not None:
            checksum = zlib.crc32(np.ravel(array, "K").data, checksum)
    return checksum


def preparing(request: Request, cases: Sequence[Case]) -> Job[TrainingSet]:
    """`reading`, and then choose what to hold back and find out how the earlier models do on that."""
    training_set = yield from reading(request, cases)
    card = training_set.card
    held_back = hold_back(training_set.examples, request.validate, card.grid.kind, Learned(card.learned))
    training_set = replace(training_set, held_back=held_back)
    pairs = list(zip((cases[number] for number in held_back), training_set.split.validation, strict=True))
    if request.parent and request.recipe.held_back_for == 1:
        return replace(training_set, baselines=(yield from finding_baselines(request, card, pairs)))
    return training_set


def reading(request: Request, cases: Sequence[Case]) -> Job[TrainingSet]:
    """Read the cases, and plan the new model from them and from its parent.

    Parameters
    ----------
    request
        What to train.
    cases
        Each gives an image and its mask. A mask's `classes` are those that were looked for in that image. If it
        names none, all the cases' classes were.

    Returns
    -------
    TrainingSet
        Nothing of it is held back.
    """
    if not cases:
        raise SlimSegError("There is nothing to learn from; give at least one image with its mask.")
    parent = request.parent
    if parent:
        grid, classes = parent.card.grid, parent.card.classes
    else:
        grid = plan_grid(request.recipe, [_checked(case, request) for case in cases[:_CASES_TO_PLAN_FROM]])
        classes = ()
    examples, modalities, with_names = [], set(), []
    checksum = 0
    for done, case in enumerate(cases):
        yield Progress("Reading", done / len(cases))
        image, mask = _checked(case, request)
        checksum = add_to_checksum(checksum, image, mask)
        mask = _without_companions_classes(mask, request)
        classes, mapping = merge_by_name(as_named_in(mask, classes), covering(mask.classes, mask.values()))
        if len(classes) > MOST_CLASSES:
            raise SlimSegError(f"The mask of {image.name} brings the classes to over {MOST_CLASSES}; is it a mask?")
        example = make_example(image, mask.renumbered(mapping, classes), grid)
        examples.append(replace(example, annotated=frozenset(mapping.values())))
        with_names.append(not all(map(is_unnamed, mask.classes)))
        modalities.add(modality_of(image))

    if parent and len(parent.card.classes) > 1 and not all(with_names):
        held = {value for one, named in zip(examples, with_names, strict=True) if not named for value in one.holding}
        meanings = ", ".join(f"{entry.value} as {entry.name}" for entry in classes if entry.value in held)
        log.warning("Masks without class names go by the numbers of %s, and teach %s.", parent.name, meanings)
    everywhere = frozenset[int]().union(*(example.annotated for example in examples))
    examples = [
        example if named else replace(example, annotated=everywhere)
        for example, named in zip(examples, with_names, strict=True)
    ]
    classes = _learnable(classes, parent, examples)
    data = f"{len(cases)} {grid.kind}{'s' * (len(cases) > 1)} labelled by the user"
    card = Card(
        architecture=request.start.card.architecture if isinstance(request.start, Model) else request.start,
        modality=modalities.pop() if len(modalities) == 1 else None,
        grid=grid,
        classes=classes if parent else with_nesting(classes, examples),
        refinement=parent.card.refinement if parent else None,
        posture=parent.card.posture if parent else None,
        parent=parent.name if parent else None,
        ancestors=parent.card.lineage if parent else (),
        learned=parent.card.learned if parent else "",
        limits=parent.card.limits if parent else "",
        data=f"{data}. Before that: {parent.card.data}" if parent else data,
        terms=parent.card.terms if parent else "",
        command=request.command,
    )
    if request.recipe.remove_islands:
        card = card.changed(cleanup=plan_cleanup(card, parent.card if parent else None, examples))
    return TrainingSet(card, examples, checksum)


def _checked(case: Case, request: Request) -> tuple[Image, Mask]:
    image, mask = case()
    parent = request.parent
    kind = parent.card.grid.kind if parent else request.recipe.kind
    if image.kind != kind:
        raise SlimSegError(f"{image.name} is a {image.kind}, but the model or recipe is for {kind}s.")
    if isinstance(image, Scan) and parent and parent.card.modality == "CT" != modality_of(image):
        raise SlimSegError(
            f"{image.name} is not CT in Hounsfield units, so {parent.name} cannot see it properly; "
            "train a new model from an architecture."
        )
    return image, mask


def _without_companions_classes(mask: Mask, request: Request) -> Mask:
    """A class that only another model in use has becomes the one that it lies inside, or else background."""
    parent = request.parent
    if parent is None:
        return mask
    others = [class_names(as_named_in(mask, model.card.classes)) for model in companions(request.in_use, parent)]
    theirs = set().union(*others) - class_names(as_named_in(mask, parent.card.classes))
    kept = tuple(entry for entry in mask.classes if not class_names((entry,)) <= theirs)
    values = {entry.value for entry in kept}
    hosts = {entry.value: entry.inside or 0 for entry in mask.classes if entry not in kept}
    return mask.renumbered({value: host if host in values else 0 for value, host in hosts.items()}, kept)


def _learnable(classes: ClassTable, parent: Model | None, examples: Sequence[Example]) -> ClassTable:
    """Leave out new classes that no label holds: the model would claim them, and never find them."""
    kept = {value for example in examples for value in example.holding}
    if not kept:
        raise SlimSegError("There is nothing to learn from: no confirmed slice, stroke or mask holds a label.")
    if parent:
        kept |= {entry.value for entry in parent.card.classes}
    return tuple(
        entry if entry.inside in kept else entry.changed(inside=None) for entry in classes if entry.value in kept
    )
