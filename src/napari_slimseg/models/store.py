"""The models that are installed: those we ship, and the user's own."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from os import PathLike
from pathlib import Path

from platformdirs import user_data_path

from napari_slimseg.atomic import unwritable
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.models.model import CARD, Model, PromptModel
from napari_slimseg.shipped import SHIPPED

log = logging.getLogger(__name__)

UNFINISHED, CHECKPOINT = "unfinished.safetensors", "checkpoint.safetensors"
_LOCK = ".lock"


def user_folder() -> Path:
    """Where this user's models, autosaves and recent studies are kept."""
    return user_data_path("napari-slimseg", appauthor=False)


def user_store() -> Path:
    """The folder of the user's own models."""
    return user_folder() / "models"


def shipped_models() -> list[Model]:
    """Those for scans, then those for photos; the best of each first."""
    return sorted(_models_in(SHIPPED), key=lambda model: (model.card.grid.kind == "photo", -model.card.priority))


def installed_models() -> list[Model]:
    """The shipped models, then the user's. A damaged one is left out, with a notice."""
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
    """The best shipped model for a "scan" or a "photo"."""
    return next(model for model in shipped_models() if model.card.grid.kind == kind)


def prompt_model(kind: str) -> PromptModel:
    """The shipped model that answers prompts in a "scan" or a "photo"."""
    return PromptModel.read(SHIPPED / "promptable" / {"scan": "ct-prompt-nmode", "photo": "photo-prompt-nmode"}[kind])


def load_model(model: Model | str | PathLike[str]) -> Model:
    """Find a model.

    Parameters
    ----------
    model
        Its name, as ``slimseg models`` lists it, or its folder.

    Returns
    -------
    Model
        Its weights are read when it first runs.

    Examples
    --------
    >>> [entry.name for entry in load_model("ct-liver-d2mlp").card.classes]
    ['liver', 'liver tumour']
    """
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | PathLike):
        raise SlimSegError(f"A {type(model).__name__} is no model; give a model's name or folder.")
    named = [SHIPPED / model, user_store() / model] if isinstance(model, str) and Path(model).name == model else []
    for folder in named:
        if (folder / CARD).exists():
            return Model.read(folder)
    if Path(model).exists():
        return Model.read(Path(model))
    names = ", ".join(installed.name for installed in installed_models())
    raise SlimSegError(f"There is no model {str(model)!r}; give a model folder or one of {names}.")


def folder_for_new_model(parent: str, name: str = "") -> Path:
    """Find a free place in the user's store.

    Parameters
    ----------
    parent
        The name of what the model starts from. Without `name`, it gets that name with the next number.
    name
        The user's choice. One that is taken is refused.

    Returns
    -------
    pathlib.Path
        It does not exist yet.
    """
    if name := name.strip():
        if not re.fullmatch(r"\w[\w +-]{0,80}", name) or (SHIPPED / name).exists() or (user_store() / name).exists():
            raise SlimSegError(
                f"The name {name!r} is taken or cannot be a folder's; use a new one of letters and digits."
            )
        return user_store() / name
    line = re.sub(r"-tuned-\d+$", "", parent)
    return next(folder for number in count(1) if not (folder := user_store() / f"{line}-tuned-{number}").exists())


@contextmanager
def holding_run(folder: Path) -> Iterator[None]:
    """Be the only one to train into `folder`, or raise `FileError`. The system ends the hold if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / _LOCK, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise FileError(folder, "is being trained by another window or command; stop that one first") from error
    except OSError as error:
        raise unwritable(folder, error) from error
    try:
        yield
    finally:
        lock.release()


def unfinished_runs() -> Iterator[Path]:
    """The folders of the runs in the user's store that a crash or a closed window cut short."""
    for kept in sorted(user_store().glob(f"*/{UNFINISHED}")):
        try:
            with holding_run(kept.parent):
                pass
        except FileError:
            continue
        if (kept.parent / CARD).exists():
            forget_run(kept.parent)
        else:
            yield kept.parent


def discard_run(folder: Path) -> None:
    """Delete an unfinished run.

    Parameters
    ----------
    folder
        One of `unfinished_runs`. If its run has ended since, the model stays.

    Raises
    ------
    FileError
        If a window or a command is training it.
    """
    with holding_run(folder):
        (folder / UNFINISHED).unlink(missing_ok=True)
    forget_run(folder)


def forget_run(folder: Path) -> None:
    """Delete what a run keeps in order to resume, and its folder if nothing else is in it."""
    for name in (UNFINISHED, CHECKPOINT):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        (folder / _LOCK).unlink(missing_ok=True)
        folder.rmdir()
