"""A model folder: a JSON card, safetensors weights and perhaps a graph. Nothing in it is ever unpickled."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError
from napari_slimseg.models.card import Card
from napari_slimseg.models.migration import card_from
from napari_slimseg.settings import first_fault

if TYPE_CHECKING:
    from napari_slimseg.networks.build import Segmenter

CARD, WEIGHTS = "card.json", "weights.safetensors"
_LARGEST_CARD_BYTES = 1 << 20
_REMEDY = "copy the model folder again"


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card = field(hash=False)

    @classmethod
    def read(cls, folder: Path) -> "Model":
        path = folder / CARD
        if not (path.is_file() and (folder / WEIGHTS).is_file()):
            raise FileError(folder, f"is not a SlimSeg model, which is a folder with {CARD} and {WEIGHTS}; choose one")
        if path.stat().st_size > _LARGEST_CARD_BYTES:
            raise FileError(path, f"is over the limit of 1 MB for a card; {_REMEDY}")
        try:
            return cls(folder.absolute(), card_from(json.loads(path.read_text("utf-8-sig", "replace"))))
        except OSError as error:
            raise FileError(path, f"could not be read ({error.strerror}); {_REMEDY}") from error
        except ValidationError as error:
            if any(fault["loc"] == ("format_version",) for fault in error.errors()):
                raise FileError(path, "is from a newer release; upgrade napari-slimseg") from error
            raise FileError(path, f"is not a valid model card ({first_fault(error)}); {_REMEDY}") from error
        except (ValueError, RecursionError) as error:
            raise FileError(path, f"is not a valid model card ({error}); {_REMEDY}") from error

    def write(self, weights: Mapping[str, np.ndarray]) -> None:
        """Kernels are kept at half precision. The card comes last, since it makes the folder a model."""
        compact = {
            name: np.asarray(value, np.float16 if value.ndim > 1 else None, "C") for name, value in weights.items()
        }
        write_bytes(self.folder / WEIGHTS, safetensors.numpy.save(compact))
        write_bytes(self.folder / CARD, self.card.model_dump_json(indent=2).encode() + b"\n")

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def megabytes(self) -> float:
        return (self.folder / WEIGHTS).stat().st_size / 1e6

    @cached_property
    def digest(self) -> str:
        """Equal for two models that give the same masks."""
        behaviour = self.card.model_dump_json(include={"architecture", "grid", "classes", "cleanup"})
        return hashlib.sha256(behaviour.encode() + (self.folder / WEIGHTS).read_bytes()).hexdigest()[:16]

    @property
    def graph(self) -> Path:
        """Where its ONNX graph is, if it has one. A graph holds no weights, so its name is a hash of the rest."""
        card = self.card
        layout = [
            card.architecture.model_dump(exclude_defaults=True),
            card.grid.size,
            card.grid.channels,
            len(card.classes),
        ]
        return self.folder / f"graph-{hashlib.sha256(json.dumps(layout).encode()).hexdigest()[:12]}.onnx"

    @property
    def graphs(self) -> list[Path]:
        """Where the graph of each of its networks is."""
        return [self.graph]

    def weights(self) -> dict[str, np.ndarray]:
        try:
            stored = safetensors.numpy.load((self.folder / WEIGHTS).read_bytes())
        except (safetensors.SafetensorError, OSError, KeyError) as error:
            raise FileError(self.folder / WEIGHTS, f"is damaged ({error}); {_REMEDY}") from error
        weights = {
            name: value.astype(np.float32) if value.dtype.kind == "f" else value for name, value in stored.items()
        }
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise FileError(self.folder / WEIGHTS, f"holds values that are not numbers; {_REMEDY}")
        return weights

    def network(self) -> "Segmenter":
        """Build the torch network, in evaluation mode."""
        import torch

        from napari_slimseg.networks.build import build_network

        card = self.card
        # On the meta device, a card that claims a huge network allocates nothing.
        with torch.device("meta"):
            network = build_network(card.architecture, card.grid.channels, len(card.classes), card.grid.size)
        try:
            network.load_state_dict({name: torch.tensor(value) for name, value in self.weights().items()}, assign=True)
        except RuntimeError as error:
            raise FileError(self.folder, f"has weights that do not fit its card; {_REMEDY}") from error
        return network.eval()
