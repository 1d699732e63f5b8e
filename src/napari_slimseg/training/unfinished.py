"""Runs that resume from their own folder, since the layers that they were started from die with the window."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import safetensors.numpy

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.jobs import Job
from napari_slimseg.models.card import Card
from napari_slimseg.models.grid import Axis, Placement, kept_planes
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import UNFINISHED, run_lock
from napari_slimseg.training.examples import Case, Example
from napari_slimseg.training.holdout import hold_back
from napari_slimseg.training.job import Material, Order, preparing, training_on
from napari_slimseg.training.recipes import Recipe

FORMAT_VERSION = 1


def training_resumably(order: Order, cases: Sequence[Case]) -> Job[Model]:
    material = yield from preparing(order, cases)
    hold_back(
        material.examples, order.validate, material.card.grid.kind
    )  # Refuses empty labels before any file exists.
    _save(order, material)
    return (yield from continuing(order, material))


def continuing(order: Order, material: Material) -> Job[Model]:
    """The kept images are patients' data, so they do not stay in a folder that someone may share."""
    lock = run_lock(order.output)
    with lock:
        try:
            model = yield from training_on(material, order)
        except SlimSegError as error:
            if not isinstance(error, FileError):
                (order.output / UNFINISHED).unlink()  # It would only fail again.
            raise
        (order.output / UNFINISHED).unlink()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
    return model


def _save(order: Order, material: Material) -> None:
    arrays, examples = {}, []
    for number, example in enumerate(material.examples):
        placement = example.placement
        arrays[f"{number}/planes"] = placement.planes()
        arrays |= {f"{number}/{index}": np.frombuffer(labels, np.uint8) for index, labels in example.packed.items()}
        examples.append(
            {
                "axes": [asdict(axis) for axis in (placement.slices, placement.rows, placement.columns)],
                "context": placement.context.tolist(),
                "slices": list(example.packed),
                "holding": list(example.holding.items()),
                "known": example.known.tolist(),
            }
        )
    notes = {
        "format_version": FORMAT_VERSION,
        "parent": str(order.start.folder) if isinstance(order.start, Model) else None,
        "recipe": order.recipe.model_dump(),
        "card": material.card.model_dump(),
        "named": sorted(material.named),
        "examples": examples,
    }
    write_bytes(order.output / UNFINISHED, safetensors.numpy.save(arrays, {"run": json.dumps(notes)}))


def load_unfinished(folder: Path, device: str) -> tuple[Order, Material]:
    try:
        with safetensors.safe_open(folder / UNFINISHED, "np") as stored:
            notes = json.loads(stored.metadata()["run"])
            if notes["format_version"] != FORMAT_VERSION:
                raise FileError(folder, "is a run of a newer release; upgrade napari-slimseg")
            examples = []
            for number, kept in enumerate(notes["examples"]):
                slices, rows, columns = (Axis(**axis) for axis in kept["axes"])
                planes = stored.get_tensor(f"{number}/planes")
                placement = Placement(slices, rows, columns, np.array(kept["context"]), kept_planes(planes))
                packed = {index: stored.get_tensor(f"{number}/{index}").tobytes() for index in kept["slices"]}
                examples.append(Example(str(number), placement, packed, dict(kept["holding"]), np.array(kept["known"])))
    except safetensors.SafetensorError as error:
        raise FileError(folder, "is a damaged run; discard it") from error
    card = Card.model_validate(notes["card"])
    start = Model.read(Path(notes["parent"])) if notes["parent"] else card.architecture
    return Order(start, Recipe.model_validate(notes["recipe"]), folder, device), Material(
        card, examples, set(notes["named"])
    )
