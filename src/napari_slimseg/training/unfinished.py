"""All that a run needs, kept in its folder: its images may die with the window, and its parent with an upgrade."""

import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError
from napari_slimseg.models.grid import Axis, Placement, kept_planes
from napari_slimseg.models.migration import card_from
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import UNFINISHED, kept_parent
from napari_slimseg.training.baseline import Baseline
from napari_slimseg.training.examples import Example
from napari_slimseg.training.recipes import BUDGETS, Recipe, default_recipe
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import TrainingSet

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Unfinished:
    """A run as its folder has it.

    Attributes
    ----------
    asked
        From `what_was_asked`; None for a run of version 1.
    former_parent
        Where version 1, which kept no copy, had the parent.
    """

    recipe: Recipe
    training_set: TrainingSet
    asked: str | None
    former_parent: Path | None = None

    def request(self, folder: Path) -> Request:
        card = self.training_set.card
        start = Model.read(kept_parent(folder, card.parent)) if card.parent else card.architecture
        return Request(start, self.recipe, folder)


def what_was_asked(request: Request) -> str:
    """What must stay the same for a request to resume its run. The budget may change, and so may our defaults."""
    usual = default_recipe(request.recipe.kind, fine_tuning=bool(request.parent)).model_dump()
    own = request.recipe.model_dump(exclude={*BUDGETS, "cuda_graph"})
    start = request.start.name if isinstance(request.start, Model) else request.start.model_dump()
    patterns = zlib.crc32(json.dumps(request.validate).encode())  # They may be patients' names.
    return json.dumps([start, {key: value for key, value in own.items() if value != usual[key]}, patterns])


def save_unfinished(request: Request, training_set: TrainingSet, asked: str) -> None:
    """Write them into the request's folder. The cases go by number, since their names may be patients'."""
    if request.parent and request.parent.folder != (
        kept := kept_parent(request.output.absolute(), request.parent.name)
    ):
        request.parent.copy_to(kept)
    arrays, examples = {}, []
    for number, example in enumerate(training_set.examples):
        placement = example.placement
        arrays[f"{number}/planes"] = placement.planes()
        arrays |= _as_arrays(example.packed, str(number))
        examples.append(
            {
                "axes": [asdict(axis) for axis in (placement.slices, placement.rows, placement.columns)],
                "context": placement.context.tolist(),
                "plane_mm": placement.plane_mm,
                "slices": list(example.packed),
                "holding": list(example.holding.items()),
                "known": example.known.tolist(),
                "annotated": sorted(example.annotated),
                "digest": example.digest,
            }
        )
    baselines = []
    for number, baseline in enumerate(training_set.baselines):
        arrays |= _as_arrays(baseline.packed, f"baseline {number}")
        corrected = list(baseline.corrected.items())
        baselines.append({"corrected": corrected, "known": baseline.known, "overruled": baseline.overruled})
    notes = {
        "format_version": FORMAT_VERSION,
        "asked": asked,
        "recipe": request.recipe.model_dump(),
        "card": training_set.card.model_dump(),
        "checksum": training_set.checksum,
        "examples": examples,
        "held_back": list(training_set.held_back.items()),
        "baselines": baselines,
    }
    write_bytes(request.output / UNFINISHED, safetensors.numpy.save(arrays, {"run": json.dumps(notes)}))


def _as_arrays(packed: dict[int, bytes], prefix: str) -> dict[str, np.ndarray]:
    return {f"{prefix}/{index}": np.frombuffer(labels, np.uint8) for index, labels in packed.items()}


def load_unfinished(folder: Path) -> Unfinished:
    """Read what `save_unfinished` wrote into `folder`, in this release or an earlier one."""
    try:
        with safetensors.safe_open(folder / UNFINISHED, "np") as stored:
            notes = json.loads(stored.metadata()["run"])
            if notes["format_version"] > FORMAT_VERSION:
                raise FileError(folder, "is a run of a newer release; upgrade napari-slimseg")
            if notes["format_version"] == 1:
                notes = _from_version_1(notes)
            examples = [_example(stored, number, kept) for number, kept in enumerate(notes["examples"])]
            baselines = [_baseline(stored, number, kept) for number, kept in enumerate(notes["baselines"])]
        card, recipe = card_from(notes["card"]), Recipe.model_validate(notes["recipe"])
        training_set = TrainingSet(card, examples, notes["checksum"], dict(notes["held_back"]), baselines)
        return Unfinished(recipe, training_set, notes["asked"], Path(notes["parent"]) if notes.get("parent") else None)
    except FileNotFoundError as error:
        raise FileError(folder, "holds no unfinished run; it has ended or was discarded") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FileError(folder, "is a damaged run; discard it") from error


def _from_version_1(notes: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one list of annotated classes, kept no split, and had no use for `plane_mm`."""
    examples = [kept | {"annotated": notes["named"], "plane_mm": 0, "digest": ""} for kept in notes["examples"]]
    return notes | {"examples": examples, "asked": None, "checksum": 0, "held_back": [], "baselines": []}


def _packed(stored: safetensors.safe_open, prefix: str, slices: list[int]) -> dict[int, bytes]:
    return {index: stored.get_tensor(f"{prefix}/{index}").tobytes() for index in slices}


def _example(stored: safetensors.safe_open, number: int, kept: dict[str, Any]) -> Example:
    slices, rows, columns = (Axis(**axis) for axis in kept["axes"])
    planes = kept_planes(stored.get_tensor(f"{number}/planes"))
    return Example(
        name=str(number),
        placement=Placement(slices, rows, columns, np.array(kept["context"]), planes, kept["plane_mm"]),
        packed=_packed(stored, str(number), kept["slices"]),
        holding=dict(kept["holding"]),
        known=np.array(kept["known"]),
        annotated=frozenset(kept["annotated"]),
        digest=kept["digest"],
    )


def _baseline(stored: safetensors.safe_open, number: int, kept: dict[str, Any]) -> Baseline:
    corrected = dict(kept["corrected"])
    return Baseline(_packed(stored, f"baseline {number}", list(corrected)), corrected, kept["known"], kept["overruled"])
