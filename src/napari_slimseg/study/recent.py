"""The studies that the user opened last."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from napari_slimseg.errors import FileError
from napari_slimseg.models.store import user_folder
from napari_slimseg.settings import Settings
from napari_slimseg.study.documents import read_document, write_document

_MOST = 8


class _Recent(Settings):
    format_version: Literal[1] = 1
    folders: tuple[str, ...] = ()


def _path() -> Path:
    return user_folder() / "recent.json"


def recent_studies() -> list[Path]:
    """The folders of their images, latest first. The list is a convenience, so a damaged one is an empty one."""
    with suppress(FileError):
        return [Path(folder) for folder in (read_document(_path(), _Recent, "delete it") or _Recent()).folders]
    return []


def remember_study(images: Path) -> None:
    folders = dict.fromkeys(map(str, [images, *recent_studies()]))
    with suppress(FileError):
        write_document(_path(), _Recent(folders=tuple(folders)[:_MOST]))
