"""Which models run, and in which order."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from napari_slimseg.images.image import Kind
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import default_model


class ModelChoice(Protocol):
    """A `Study` keeps its choice in its protocol. Models are read anew each time, so a deleted one is noticed."""

    def model_names(self, kind: Kind) -> tuple[str, ...]: ...

    def models(self, kind: Kind) -> list[Model]: ...

    def choose_models(self, kind: Kind, models: Sequence[Model]) -> None: ...


class LoneChoice:
    """For images outside any study, and for the first protocol of a new one. It lasts as long as the window."""

    def __init__(self) -> None:
        self._folders: dict[Kind, list[Path]] = {}

    def model_names(self, kind: Kind) -> tuple[str, ...]:
        return tuple(folder.name for folder in self._chosen(kind))

    def models(self, kind: Kind) -> list[Model]:
        return [Model.read(folder) for folder in self._chosen(kind)]

    def choose_models(self, kind: Kind, models: Sequence[Model]) -> None:
        self._folders[kind] = [model.folder for model in models]

    def _chosen(self, kind: Kind) -> list[Path]:
        if kind not in self._folders:
            self.choose_models(kind, [default_model(kind)])
        return self._folders[kind]
