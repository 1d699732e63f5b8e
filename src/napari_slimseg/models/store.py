"""The models that are installed: those we ship, and the user's own."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.models.model import CARD, Model
from napari_slimseg.shipped import SHIPPED

if TYPE_CHECKING:
    from filelock import FileLock

log = logging.getLogger(__name__)

UNFINISHED = "unfinished.safetensors"


def user_folder() -> Path:
    return user_data_path("napari-slimseg", appauthor=False)


def user_store() -> Path:
    return user_folder() / "models"


def shipped_models() -> list[Model]:
    """Those for scans, then those for photos; the best of each first."""
    return sorted(_models_in(SHIPPED), key=lambda model: (model.card.grid.kind == "photo", -model.card.priority))


def installed_models() -> list[Model]:
    return shipped_models() + _models_in(user_store())


def _models_in(store: Path) -> list[Model]:
    models = []
    for card in sorted(store.glob(f"*/{CARD}")):
        try:
            models.append(Model.read(card.parent))
        except FileError as error:
            log.warning("%s", error)
    return models


def default_model(kind: str) -> Model:
    return next(model for model in shipped_models() if model.card.grid.kind == kind)


def load_model(model: str | PathLike[str]) -> Model:
    """Find a model by its name (see ``slimseg models``) or its folder."""
    named = [SHIPPED / model, user_store() / model] if isinstance(model, str) and Path(model).name == model else []
    for folder in named:
        if (folder / CARD).exists():
            return Model.read(folder)
    if Path(model).exists():
        return Model.read(Path(model))
    names = ", ".join(installed.name for installed in installed_models())
    raise SlimSegError(f"There is no model {str(model)!r}; give a model folder or one of {names}.")


def folder_for_new_model(parent: str, name: str = "") -> Path:
    """A place in the user's store: under `name`, or as the next model that descends from `parent`."""
    if name := name.strip():
        if not re.fullmatch(r"\w[\w +-]{0,80}", name) or (SHIPPED / name).exists() or (user_store() / name).exists():
            raise SlimSegError(
                f"The name {name!r} is taken or cannot be a folder's; use a new one of letters and digits."
            )
        return user_store() / name
    line = re.sub(r"-tuned-\d+$", "", parent)
    return next(folder for number in count(1) if not (folder := user_store() / f"{line}-tuned-{number}").exists())


def run_lock(folder: Path) -> "FileLock":
    """Held by the window that is training into `folder`."""
    from filelock import FileLock

    return FileLock(folder / ".lock", blocking=False, thread_local=False)


def unfinished_runs() -> Iterator[Path]:
    """The folders of runs that a crash or a closed window cut short."""
    for kept in sorted(user_store().glob(f"*/{UNFINISHED}")):
        if (kept.parent / CARD).exists():
            kept.unlink(missing_ok=True)
            continue
        with suppress(TimeoutError):
            with run_lock(kept.parent):
                pass
            yield kept.parent
