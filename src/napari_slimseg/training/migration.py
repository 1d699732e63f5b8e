"""Taking over the runs that format version 1 left unfinished. It kept no copy of a parent, and ours have changed.

A command's run has only a checkpoint, with a hash of its card, recipe and labels. A viewer's run also has those
three themselves, but no checkpoint in its first 30 seconds.
"""

import colorsys
import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import ClassTable, Image, Mask, Photo, Scan
from napari_slimseg.images.classes import covering, default_colour, hex_colour, merge_by_name
from napari_slimseg.images.geometry import Geometry, affine_from_axes
from napari_slimseg.jobs import Job
from napari_slimseg.models.card import Card
from napari_slimseg.models.grid import FULL_SCALE, ScanGrid
from napari_slimseg.models.migration import CardVersion1, shipped_in_version_1
from napari_slimseg.models.model import CARD, Model
from napari_slimseg.models.store import CHECKPOINT, default_model, kept_parent, load_model
from napari_slimseg.shipped import SHIPPED
from napari_slimseg.training.checkpoint import Checkpoint
from napari_slimseg.training.examples import LABEL_ZOOM, UNKNOWN, Case, Example
from napari_slimseg.training.planning import sketched_classes
from napari_slimseg.training.recipes import BUDGETS, Recipe, default_recipe
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import TrainingSet, preparing, reading
from napari_slimseg.training.unfinished import Unfinished
from napari_slimseg.training.validation import HeldBack, matching, spread

log = logging.getLogger(__name__)

_LATER_SETTINGS = {"full_range", "frozen_stages", "clip_gradients", "bfloat16", "cuda_graph"}
_FINE_TUNING = {"optimiser": "adamw", "weight_decay": 0, "head_rate": 6, "frozen_stages": 0, "held_back_for": 0.6}
_FINE_TUNING_BY_KIND: dict[str, dict[str, object]] = {
    "scan": {
        "batch": 4, "learning_rate": 6e-4, "encoder_rate": 0.4, "freeze_statistics": True, "rotation": 15, "warp": 1.2,
        "lighting": 1, "artefacts": 0.15, "decoys": 0.02, "parent_share": 0.3,
    },
    "photo": {
        "batch": 8, "learning_rate": 5e-4, "encoder_rate": 1, "freeze_statistics": False, "rotation": 180, "warp": 1,
        "lighting": 0.5, "artefacts": 0, "decoys": 0, "parent_share": 0,
    },
}  # fmt: skip
_PALETTE_SIZE = 8
_ONE_IN, _FEWEST_SLICES, _MOST_CASES = 5, 3, {"scan": 4, "photo": 100}


def rejoining_command(request: Request, cases: Sequence[Case]) -> Job[tuple[Request, TrainingSet] | None]:
    """Plan a repeated command as version 1 did. None if that is not the run of the checkpoint in its folder."""
    fingerprint = Checkpoint(request.output / CHECKPOINT).version_1_fingerprint()
    parent = request.parent
    earlier_card = shipped_in_version_1(parent.name) if parent and parent.folder.parent == SHIPPED else None
    if parent:
        start = replace(parent, card=earlier_card or parent.card)
        request = replace(request, start=start, recipe=_with_earlier_defaults(request.recipe), new_class_recipe=None)
    tables: list[ClassTable] = []

    def noting_classes(case: Case) -> tuple[Image, Mask]:
        image, mask = case()
        tables.append(covering(mask.classes, mask.values()))
        return image, mask

    training_set = yield from reading(request, [partial(noting_classes, case) for case in cases])
    inherited = request.parent.card.classes if request.parent else ()
    card = training_set.card.changed(classes=_classes(inherited, tables, training_set.card))
    training_set = _split(replace(training_set, card=card), request.validate)
    sketched = sketched_classes(card, request.parent.card if request.parent else None, training_set.examples)
    version_1 = CardVersion1.of(card).changed(sketched=sketched if request.recipe.remove_islands else ())
    settings = version_1.model_dump_json(exclude={"command"})
    digest = hashlib.sha256((settings + request.recipe.model_dump_json(exclude={*BUDGETS, *_LATER_SETTINGS})).encode())
    for example in training_set.split.training:
        digest.update(b"".join(example.packed.values()))
    if digest.hexdigest() != fingerprint:
        return None
    request = request.settled(training_set.card)
    if earlier_card:
        request = replace(request, start=_stand_in(request.output, card))
    return request, training_set


def rejoining_viewer(run: Unfinished, folder: Path, device: str) -> Job[tuple[Request, TrainingSet]]:
    """Go on from the checkpoint. Without that and its parent, the run's labels teach today's model."""
    training_set = _split(run.training_set, None)
    card = training_set.card
    if card.parent is None:
        return Request(card.architecture, run.recipe, folder), training_set
    if parent := _unchanged(run.former_parent, card):
        return Request(parent, run.recipe, folder), training_set
    if (folder / CHECKPOINT).exists():
        return Request(_stand_in(folder, card), run.recipe, folder), training_set
    parent = default_model(card.grid.kind)
    with suppress(SlimSegError):
        if (namesake := load_model(card.parent)).card.grid.kind == card.grid.kind:
            parent = namesake
    log.warning("The model that %s began with has changed or is gone, so it starts from %s.", folder.name, parent.name)
    request = Request.of(parent, card.grid.kind, output=folder, device=device)
    cases = [partial(_as_case, example, card) for example in training_set.examples]
    return request, (yield from preparing(request, cases))


def _classes(classes: ClassTable, tables: Sequence[ClassTable], card: Card) -> ClassTable:
    """Version 1 kept a new class that no label held, and had other colours for values beyond the palette."""
    for table in tables:
        merged, mapping = merge_by_name(classes, table)
        theirs = {mapping[entry.value]: entry for entry in table}
        for entry in merged[len(classes) :]:
            own = theirs[entry.value]
            colour = _default_colour(own.value) if own.colour == default_colour(own.value) else own.colour
            clashes = any(colour == known.colour for known in classes)
            classes += (entry.changed(colour=_default_colour(entry.value) if clashes else colour),)
    hosts = {entry.value: entry.inside for entry in card.classes}
    return tuple(entry.changed(inside=hosts.get(entry.value)) for entry in classes)


def _default_colour(value: int) -> str:
    if value <= _PALETTE_SIZE:
        return default_colour(value)
    return hex_colour(colorsys.hsv_to_rgb(value * 0.618 % 1, 0.7, 1))


def _with_earlier_defaults(recipe: Recipe) -> Recipe:
    usual = default_recipe(recipe.kind, fine_tuning=True)
    earlier = _FINE_TUNING | _FINE_TUNING_BY_KIND[recipe.kind]
    return recipe.changed(**{key: earlier[key] for key in earlier if getattr(recipe, key) == getattr(usual, key)})


def _unchanged(folder: Path | None, card: Card) -> Model | None:
    """Whatever has replaced a parent has a card of a later version."""
    with suppress(SlimSegError):
        if folder:
            parent = Model.read(folder)
            version = json.loads((folder / CARD).read_text("utf-8-sig")).get("format_version", 1)
            if (version, parent.card.architecture, parent.card.grid) == (1, card.architecture, card.grid):
                return parent
    return None


def _stand_in(folder: Path, card: Card) -> Model:
    """The checkpoint is the nearest thing to the parent that is left."""
    assert card.parent
    model = Model(kept_parent(folder.absolute(), card.parent), card)
    model.write({name: value.numpy() for name, value in Checkpoint(folder / CHECKPOINT).network_state().items()})
    return model


def _split(training_set: TrainingSet, patterns: Sequence[str] | None) -> TrainingSet:
    return replace(training_set, held_back=_held_back(training_set.examples, patterns, training_set.card.grid.kind))


def _held_back(examples: Sequence[Example], patterns: Sequence[str] | None, kind: str) -> HeldBack:
    labelled = [number for number, example in enumerate(examples) if example.holding]
    if patterns is not None:
        return {number: list(examples[number].packed) for number in matching(examples, patterns)}
    richest = max(labelled, key=lambda number: examples[number].known.sum())
    if others := [number for number in labelled if number != richest]:
        count = min(max(len(labelled) // _ONE_IN, 1), _MOST_CASES[kind])
        return {number: list(examples[number].packed) for number in spread(others, count)}
    example = examples[richest]
    slices = sorted({index for held in example.holding.values() for index in held})
    whole = [index for index in slices if example.known[index] == 1]
    slices = whole if len(whole) >= _FEWEST_SLICES else slices
    return {richest: spread(slices, max(len(slices) // _ONE_IN, 1))} if len(slices) >= _FEWEST_SLICES else {}


def _as_case(example: Example, card: Card) -> tuple[Image, Mask]:
    """An example as an image of its own, at the size of its labels."""
    placement, grid = example.placement, card.grid
    indices = range(placement.slices.length)
    planes = placement.planes()[np.rint([example.position(index) for index in indices]).astype(int)]
    planes = planes.repeat(LABEL_ZOOM, 2).repeat(LABEL_ZOOM, 3)
    labels = np.full((len(planes), *planes.shape[2:]), UNKNOWN, np.uint16)
    for index in example.packed:
        labels[index] = example.labels(index)
    classes = tuple(entry for entry in card.classes if entry.value in example.annotated)
    if not isinstance(grid, ScanGrid):
        return Photo(example.name, planes[0].transpose(1, 2, 0)), Mask(labels[0], classes).ignoring(UNKNOWN)
    plane_mm = np.ptp(grid.context_mm) / np.ptp(placement.context) if grid.channels > 1 else max(grid.slice_mm, 1)
    spacing = (plane_mm / placement.slices.step, grid.pixel_mm / LABEL_ZOOM, grid.pixel_mm / LABEL_ZOOM)
    geometry = Geometry(labels.shape, affine_from_axes("IPL", spacing))
    values = np.linspace(*grid.window, FULL_SCALE + 1, dtype=np.float32)[planes[:, 0]]
    return Scan(example.name, values, geometry, card.modality), Mask(labels, classes, geometry).ignoring(UNKNOWN)
