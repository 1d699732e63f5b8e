"""A model folder: a JSON card, safetensors weights and perhaps a graph. Nothing in it is ever unpickled."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError
from napari_slimseg.models.card import Card, PromptCard
from napari_slimseg.models.migration import card_from
from napari_slimseg.settings import Settings, first_fault

if TYPE_CHECKING:
    from torch.nn import Module

    from napari_slimseg.networks import Promptable, Refiner, Segmenter

Network = TypeVar("Network", bound="Module")

CARD, WEIGHTS = "card.json", "weights.safetensors"
_LARGEST_CARD_BYTES = 1 << 20
_REFINER = "refiner."  # Starts the names of the second stage's weights.
_REMEDY = "copy the model folder again"


@dataclass(frozen=True)
class ModelFolder[CardT: Settings](ABC):
    """A saved model: its `folder`, and the `card` in it."""

    folder: Path
    card: CardT = field(hash=False)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the card in `folder`, of any format version, or raise `FileError`."""
        path = folder / CARD
        if not (path.is_file() and (folder / WEIGHTS).is_file()):
            raise FileError(folder, f"is not a SlimSeg model, which is a folder with {CARD} and {WEIGHTS}; choose one")
        if path.stat().st_size > _LARGEST_CARD_BYTES:
            raise FileError(path, f"is over the limit of 1 MB for a card; {_REMEDY}")
        try:
            return cls(folder.absolute(), cls._card_from(json.loads(path.read_text("utf-8-sig", "replace"))))
        except OSError as error:
            raise FileError(path, f"could not be read ({error.strerror}); {_REMEDY}") from error
        except ValidationError as error:
            if any(fault["loc"] == ("format_version",) for fault in error.errors()):
                raise FileError(path, "is from a newer release; upgrade napari-slimseg") from error
            raise FileError(path, f"is not a valid model card ({first_fault(error)}); {_REMEDY}") from error
        except (ValueError, RecursionError) as error:
            raise FileError(path, f"is not a valid model card ({error}); {_REMEDY}") from error

    @staticmethod
    @abstractmethod
    def _card_from(document: object) -> CardT: ...

    def write(self, weights: Mapping[str, np.ndarray], refiner: Mapping[str, np.ndarray] | None = None) -> None:
        """Save the model. The card comes last, since it makes the folder a model.

        Parameters
        ----------
        weights, refiner
            Those of the first stage and of any second, by name. Kernels are kept at half precision.
        """
        self.write_weights(weights, refiner)
        self.write_card()

    def write_weights(self, weights: Mapping[str, np.ndarray], refiner: Mapping[str, np.ndarray] | None = None) -> None:
        """The first half of `write`, after which this object runs although its folder is no model yet."""
        weights = {**weights, **{_REFINER + name: value for name, value in (refiner or {}).items()}}
        compact = {
            name: np.asarray(value, np.float16 if value.ndim > 1 else None, "C") for name, value in weights.items()
        }
        write_bytes(self.folder / WEIGHTS, safetensors.numpy.save(compact))

    def write_card(self) -> None:
        write_bytes(self.folder / CARD, self.card.model_dump_json(indent=2).encode() + b"\n")

    def copy_to(self, folder: Path) -> Self:
        """Save it as `folder`, with its graphs and the card that it has in memory."""
        for file in (self.folder / WEIGHTS, *self.folder.glob("*.onnx")):
            try:
                content = file.read_bytes()
            except OSError as error:
                raise FileError(file, f"could not be read ({error.strerror}); {_REMEDY}") from error
            write_bytes(folder / file.name, content)
        copy = replace(self, folder=folder.absolute())
        copy.write_card()
        return copy

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def megabytes(self) -> float:
        return (self.folder / WEIGHTS).stat().st_size / 1e6

    def weights(self) -> dict[str, np.ndarray]:
        """Those of the first or only network, by name."""
        return self._checked({name: value for name, value in self._stored().items() if not name.startswith(_REFINER)})

    def _graph_of(self, layout: object) -> Path:
        return self.folder / f"graph-{hashlib.sha256(json.dumps(layout).encode()).hexdigest()[:12]}.onnx"

    def _stored(self) -> dict[str, np.ndarray]:
        try:
            return safetensors.numpy.load((self.folder / WEIGHTS).read_bytes())
        except (safetensors.SafetensorError, OSError, KeyError) as error:
            raise FileError(self.folder / WEIGHTS, f"is damaged ({error}); {_REMEDY}") from error

    def _checked(self, stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        weights = {
            name: value.astype(np.float32) if value.dtype.kind == "f" else value for name, value in stored.items()
        }
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise FileError(self.folder / WEIGHTS, f"holds values that are not numbers; {_REMEDY}")
        return weights

    def _loaded(self, build: Callable[[], Network], weights: Mapping[str, np.ndarray]) -> Network:
        import torch

        # On the meta device, a card that claims a huge network allocates nothing.
        with torch.device("meta"):
            network = build()
        try:
            network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()}, assign=True)
        except RuntimeError as error:
            raise FileError(self.folder, f"has weights that do not fit its card; {_REMEDY}") from error
        return network.eval()


@dataclass(frozen=True)
class Model(ModelFolder[Card]):
    """A model that segments its classes unprompted."""

    @staticmethod
    def _card_from(document: object) -> Card:
        return card_from(document)

    @cached_property
    def digest(self) -> str:
        """Equal for two models that give the same masks."""
        behaviour = self.card.model_dump_json(include={"architecture", "grid", "classes", "refinement", "cleanup"})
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
        return self._graph_of(layout)

    @property
    def refiner_graph(self) -> Path:
        """Where the graph of a two-stage model's second network is."""
        assert self.card.refinement
        return self._graph_of([self.card.refinement.architecture.model_dump(), len(self.card.refinement.classes)])

    @property
    def graphs(self) -> list[Path]:
        """Where the graph of each of its networks is."""
        return [self.graph, self.refiner_graph] if self.card.refinement else [self.graph]

    def refiner_weights(self) -> dict[str, np.ndarray]:
        """Those of the second network, by name; none for a model of one stage."""
        stored = self._stored()
        return self._checked(
            {name.removeprefix(_REFINER): stored[name] for name in stored if name.startswith(_REFINER)}
        )

    def network(self) -> "Segmenter":
        """Build the first or only network in torch, in evaluation mode."""
        from napari_slimseg.networks import build_network

        card = self.card
        build = partial(build_network, card.architecture, card.grid.channels, len(card.classes), card.grid.size)
        return self._loaded(build, self.weights())

    def refiner(self) -> "Refiner":
        """Build a two-stage model's second network in torch, in evaluation mode."""
        from napari_slimseg.networks import Refiner

        refinement = self.card.refinement
        assert refinement
        return self._loaded(partial(Refiner, refinement.architecture, len(refinement.classes)), self.refiner_weights())


class PromptModel(ModelFolder[PromptCard]):
    """A model that segments the structure under some prompts."""

    @staticmethod
    def _card_from(document: object) -> PromptCard:
        return PromptCard.model_validate(document)

    @property
    def graph(self) -> Path:
        """Where its ONNX graph is."""
        return self._graph_of([self.card.architecture.model_dump(), self.card.zoom.cells])

    def network(self) -> "Promptable":
        """Build the network in torch, in evaluation mode."""
        from napari_slimseg.networks import Promptable

        return self._loaded(partial(Promptable, self.card.architecture), self.weights())
