"""Which models run and in which order, and the user's own."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from pydantic import Field

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.images.image import Kind
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import (
    default_model,
    delete_model,
    import_model,
    loadable_models,
    rename_model,
    user_folder,
)
from napari_slimseg.settings import Settings
from napari_slimseg.shipped import SHIPPED
from napari_slimseg.study.documents import write_document

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench


class ModelChoice(Protocol):
    """A `Study` keeps its choice in its protocol. Models are read anew each time, so a deleted one is noticed."""

    def model_names(self, kind: Kind) -> tuple[str, ...]: ...

    def models(self, kind: Kind) -> list[Model]: ...

    def choose_models(self, kind: Kind, models: Sequence[Model]) -> None: ...


class _Chosen(Settings):
    """The names or folders of the models for each kind of image."""

    format_version: Literal[1] = 1
    models: dict[Kind, tuple[str, ...]] = Field(default_factory=dict)


class LoneChoice:
    """For images outside any study, and for the first protocol of a new one. The next window starts with it too."""

    def __init__(self) -> None:
        self._path = user_folder() / "chosen-models.json"
        self._folders: dict[Kind, list[Path]] = {}

    def model_names(self, kind: Kind) -> tuple[str, ...]:
        return tuple(folder.name for folder in self._chosen(kind))

    def models(self, kind: Kind) -> list[Model]:
        return [Model.read(folder) for folder in self._chosen(kind)]

    def choose_models(self, kind: Kind, models: Sequence[Model]) -> None:
        self._folders[kind] = [model.folder for model in models]
        # Shipped models go by name, since an upgrade moves them.
        names = tuple(model.name if model.folder.parent == SHIPPED else str(model.folder) for model in models)
        with suppress(FileError):
            write_document(self._path, _Chosen(models=self._remembered() | {kind: names}))

    def replace(self, old: Model, new: Model | None) -> None:
        """Follow a model that was renamed or, with None, deleted."""
        kind = old.card.grid.kind
        if old.folder in (folders := self._chosen(kind)):
            kept = [new.folder if new and folder == old.folder else folder for folder in folders]
            self.choose_models(kind, loadable_models(map(str, kept)) or [default_model(kind)])

    def _chosen(self, kind: Kind) -> list[Path]:
        if kind not in self._folders:
            models = loadable_models(self._remembered().get(kind, ())) or [default_model(kind)]
            self._folders[kind] = [model.folder for model in models]
        return self._folders[kind]

    def _remembered(self) -> dict[Kind, tuple[str, ...]]:
        try:
            return _Chosen.model_validate_json(self._path.read_bytes()).models
        except (OSError, ValueError):
            return {}


class Library:
    """Renames, deletes and imports the user's own models."""

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench

    def rename(self, model: Model, name: str) -> Model:
        self._check_idle(model)
        renamed = rename_model(model, name)
        self._follow(model, renamed)
        return renamed

    def delete(self, model: Model) -> None:
        self._check_idle(model)
        delete_model(model)
        self._follow(model, None)

    def import_folder(self, folder: Path) -> Model:
        model = import_model(folder)
        self._bench.models_chosen.emit()
        return model

    def _check_idle(self, model: Model) -> None:
        if self._bench.teaching.run:
            raise SlimSegError("A model is training; wait for it, or stop it.")
        self._bench.lone_choice.model_names(model.card.grid.kind)  # Reads the choice while it can still be found.

    def _follow(self, old: Model, new: Model | None) -> None:
        self._bench.lone_choice.replace(old, new)
        self._bench.teaching.follow(old, new)
        self._bench.models_chosen.emit()
