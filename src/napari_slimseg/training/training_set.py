"""From labelled images to what a run learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import ClassTable, Image, Mask, Scan
from napari_slimseg.images.classes import covering, is_unnamed, merge_by_name
from napari_slimseg.inference.suitability import modality_of
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.card import MOST_CLASSES, Card
from napari_slimseg.models.model import Model
from napari_slimseg.training.examples import Case, Example, make_example
from napari_slimseg.training.planning import plan_cleanup, plan_grid, with_nesting
from napari_slimseg.training.request import Request

_CASES_TO_PLAN_FROM = 4


@dataclass(frozen=True)
class TrainingSet:
    """The new model's card, and the examples on its grid."""

    card: Card
    examples: list[Example]


def preparing(request: Request, cases: Sequence[Case]) -> Job[TrainingSet]:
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
    for done, case in enumerate(cases):
        yield Progress("Reading", done / len(cases))
        image, mask = _checked(case, request)
        classes, mapping = merge_by_name(classes, covering(mask.classes, mask.values()))
        if len(classes) > MOST_CLASSES:
            raise SlimSegError(f"The mask of {image.name} brings the classes to over {MOST_CLASSES}; is it a mask?")
        example = make_example(image, mask.renumbered(mapping, classes), grid)
        examples.append(replace(example, annotated=frozenset(mapping.values())))
        with_names.append(not all(map(is_unnamed, mask.classes)))
        modalities.add(modality_of(image))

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
        data=f"{data}. Before that: {parent.card.data}" if parent else data,
        terms=parent.card.terms if parent else "",
        command=request.command,
    )
    if request.recipe.remove_islands:
        card = card.changed(cleanup=plan_cleanup(card, parent.card if parent else None, examples))
    return TrainingSet(card, examples)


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
