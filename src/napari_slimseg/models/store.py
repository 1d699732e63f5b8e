"""The models that are installed: those we ship, and the user's own."""

import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from os import PathLike
from pathlib import Path

from platformdirs import user_data_path

from napari_slimseg.atomic import unwritable, write_bytes
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.models.model import CARD, WEIGHTS, Model, PromptModel
from napari_slimseg.shipped import SHIPPED

log = logging.getLogger(__name__)

UNFINISHED, CHECKPOINT = "unfinished.safetensors", "checkpoint.safetensors"
RECORD = RUN, CURVES_CSV, CURVES_PNG = "run.json", "curves.csv", "curves.png"
_PROMPTABLE = "promptable"
_LOCK, _PARENT = ".lock", ".slimseg-parent"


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
    return PromptModel.read(SHIPPED / _PROMPTABLE / {"scan": "ct-prompt-nmode", "photo": "photo-prompt-nmode"}[kind])


def prompt_models() -> list[PromptModel]:
    return [prompt_model(kind) for kind in ("scan", "photo")]


def loadable_models(names: Iterable[str]) -> list[Model]:
    """`load_model` for each name or folder, leaving out those that are gone or damaged."""
    models = []
    for name in names:
        with suppress(SlimSegError):
            models.append(load_model(name))
    return models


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
    if named and (SHIPPED / _PROMPTABLE / model / CARD).exists():
        raise SlimSegError(f"{model} answers clicks and boxes, and knows no classes; choose another model.")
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
        if not re.fullmatch(r"\w[\w +-]{0,80}", name) or not _is_free(name):
            raise SlimSegError(
                f"The name {name!r} is taken or cannot be a folder's; use a new one of letters and digits."
            )
        return user_store() / name
    line = re.sub(r"-tuned-\d+$", "", parent)
    return next(folder for number in count(1) if not (folder := user_store() / f"{line}-tuned-{number}").exists())


def is_own(model: Model | PromptModel) -> bool:
    """Whether it is in the user's store."""
    return model.folder.parent == user_store().absolute()


def rename_model(model: Model, name: str) -> Model:
    """Rename one of the user's models. A study that uses it keeps its own copy, under the old name."""
    _check_own(model)
    folder = folder_for_new_model(model.name, name.strip() or model.name)
    try:
        return Model.read(model.folder.rename(folder))
    except OSError as error:
        raise unwritable(folder, error) from error


def delete_model(model: Model) -> None:
    """Delete one of the user's models. A study that uses it keeps its own copy."""
    _check_own(model)
    try:
        if model.folder.is_symlink():
            model.folder.unlink()
        else:
            shutil.rmtree(model.folder)
    except OSError as error:
        raise FileError(model.folder, f"could not be deleted ({error.strerror}); check its permissions") from error


def import_model(source: Path, name: str = "") -> Model:
    """Copy a model's folder into the user's store, with its record. Its own name gets a number if it is taken."""
    model = Model.read(source.resolve())
    model.weights()  # Refuses a damaged file.
    if name:
        folder = folder_for_new_model(model.name, name)
    else:
        names = chain([model.name], (f"{model.name}-{number}" for number in count(2)))
        folder = user_store() / next(filter(_is_free, names))
    for file in filter(Path.is_file, (model.folder / part for part in RECORD)):
        write_bytes(folder / file.name, file.read_bytes())
    return model.copy_to(folder)


def _is_free(name: str) -> bool:
    return not any((store / name).exists() for store in (SHIPPED, SHIPPED / _PROMPTABLE, user_store()))


def _check_own(model: Model) -> None:
    if not is_own(model):
        raise SlimSegError(
            f"{model.name} is not in your store of models, so it stays as it is; choose one of your own."
        )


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


def kept_parent(run: Path, name: str) -> Path:
    """Where an unfinished run keeps its own copy of its parent, which an upgrade may replace and a user delete."""
    return run / _PARENT / name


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
        if not (folder / CARD).exists():  # It may have been cut short while its weights were being judged.
            for file in (folder / WEIGHTS, *folder.glob("graph-*.onnx"), *(folder / name for name in RECORD)):
                file.unlink(missing_ok=True)
    forget_run(folder)


def forget_run(folder: Path) -> None:
    """Delete what a run keeps in order to resume, and its folder if nothing else is in it."""
    for name in (UNFINISHED, CHECKPOINT):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / _PARENT, ignore_errors=True)
    with suppress(OSError):
        (folder / _LOCK).unlink(missing_ok=True)
        folder.rmdir()
