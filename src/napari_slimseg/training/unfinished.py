"""A run's request and training set, kept in its folder: the images that it started from may die with the window."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError
from napari_slimseg.models.card import Card
from napari_slimseg.models.grid import Axis, Placement, kept_planes
from napari_slimseg.models.migration import card_from
from napari_slimseg.models.model import CARD, Model
from napari_slimseg.models.store import CHECKPOINT, UNFINISHED
from napari_slimseg.networks.architectures import Architecture
from napari_slimseg.training.examples import Example
from napari_slimseg.training.recipes import Recipe
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import TrainingSet
from napari_slimseg.training.validation import matching

FORMAT_VERSION = 2


def save_unfinished(request: Request, training_set: TrainingSet) -> None:
    """Write them into the request's folder. The cases go by number, since their names may be patients'."""
    arrays, examples = {}, []
    for number, example in enumerate(training_set.examples):
        placement = example.placement
        arrays[f"{number}/planes"] = placement.planes()
        arrays |= {f"{number}/{index}": np.frombuffer(labels, np.uint8) for index, labels in example.packed.items()}
        examples.append(
            {
                "axes": [asdict(axis) for axis in (placement.slices, placement.rows, placement.columns)],
                "context": placement.context.tolist(),
                "plane_mm": placement.plane_mm,
                "slices": list(example.packed),
                "holding": list(example.holding.items()),
                "known": example.known.tolist(),
                "annotated": sorted(example.annotated),
            }
        )
    validate = None
    if request.validate is not None:
        chosen = matching(training_set.examples, request.validate)
        validate = [str(number) for number, example in enumerate(training_set.examples) if example in chosen]
    notes = {
        "format_version": FORMAT_VERSION,
        "parent": str(request.parent.folder) if request.parent else None,
        "recipe": request.recipe.model_dump(),
        "card": training_set.card.model_dump(),
        "validate": validate,
        "examples": examples,
    }
    write_bytes(request.output / UNFINISHED, safetensors.numpy.save(arrays, {"run": json.dumps(notes)}))


def load_unfinished(folder: Path) -> tuple[Request, TrainingSet]:
    """Read what `save_unfinished` wrote into `folder`, in this release or an earlier one."""
    try:
        with safetensors.safe_open(folder / UNFINISHED, "np") as stored:
            notes = json.loads(stored.metadata()["run"])
            if notes["format_version"] > FORMAT_VERSION:
                raise FileError(folder, "is a run of a newer release; upgrade napari-slimseg")
            if notes["format_version"] == 1:
                notes = _from_version_1(notes)
            examples = [_example(stored, number, kept) for number, kept in enumerate(notes["examples"])]
        card, recipe = card_from(notes["card"]), Recipe.model_validate(notes["recipe"])
    except FileNotFoundError as error:
        raise FileError(folder, "holds no unfinished run; it has ended or was discarded") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FileError(folder, "is a damaged run; discard it") from error
    request = Request(_start(folder, notes["parent"], card), recipe, folder, validate=notes["validate"])
    return request, TrainingSet(card, examples)


def _from_version_1(notes: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one list of annotated classes, no choice of validation cases, and no use for `plane_mm`."""
    examples = [kept | {"annotated": notes["named"], "plane_mm": 0} for kept in notes["examples"]]
    return notes | {"examples": examples, "validate": None}


def _example(stored: safetensors.safe_open, number: int, kept: dict[str, Any]) -> Example:
    slices, rows, columns = (Axis(**axis) for axis in kept["axes"])
    planes = kept_planes(stored.get_tensor(f"{number}/planes"))
    return Example(
        name=str(number),
        placement=Placement(slices, rows, columns, np.array(kept["context"]), planes, kept["plane_mm"]),
        packed={index: stored.get_tensor(f"{number}/{index}").tobytes() for index in kept["slices"]},
        holding=dict(kept["holding"]),
        known=np.array(kept["known"]),
        annotated=frozenset(kept["annotated"]),
    )


def _start(folder: Path, parent_folder: str | None, card: Card) -> Model | Architecture:
    """A parent may have been deleted, or replaced by an upgrade. The checkpoint stands in for one of one stage."""
    if parent_folder is None:
        return card.architecture
    if Path(parent_folder, CARD).exists():
        parent = Model.read(Path(parent_folder))
        if _networks_of(parent.card) == _networks_of(card):
            return parent
    if card.refinement or not (folder / CHECKPOINT).exists():
        raise FileError(folder, f"cannot go on without {card.parent}, which has changed or is gone; discard it")
    return card.architecture


def _networks_of(card: Card) -> tuple[object, ...]:
    """How small bodies are placed does not count, since a run's examples are on the grid already."""
    return card.architecture, card.grid.model_dump(exclude={"least_body_mm"}), card.refinement
