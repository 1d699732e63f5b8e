"""Names of files, and the files in a folder."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from napari_slimseg.errors import FileError
from napari_slimseg.formats.table import FORMATS, ending

STUDY_FOLDER = "slimseg-study"

_NAMES_IN_A_MESSAGE = 8
# What operating systems and file servers keep for themselves.
_NOT_THE_USERS = {STUDY_FOLDER, "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir"}


def usual_ending(kind: str) -> str:
    """Of a mask, for a kind of image."""
    return next(entry.ending for entry in FORMATS if entry.writer and entry.kind == kind)


def stem(path: Path) -> str:
    """A name without its format's ending."""
    return path.name[: len(path.name) - len(ending(path))]


def meant(path: Path) -> Path:
    """What someone who chose this file wants: for a DICOMDIR its disc, and for an .img its header."""
    if path.name.upper() == "DICOMDIR":
        return path.parent
    if voxels := re.fullmatch(r"(.*)\.img(\.gz)?", path.name, re.IGNORECASE):
        headers = (path.with_name(voxels[1] + header) for header in (".hdr", ".HDR", ".hdr.gz"))
        return next(filter(os.path.exists, headers), path)
    return path


def some_names(paths: Iterable[Path]) -> str:
    """The first few names, for a message."""
    names = [path.name for path in paths]
    return ", ".join(names[:_NAMES_IN_A_MESSAGE]) + (", …" if len(names) > _NAMES_IN_A_MESSAGE else "")


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _NOT_THE_USERS


def visible_files(folder: Path, report: Callable[[FileError], object] = lambda _: None) -> Iterator[Path]:
    """Every file below a folder in order, without our own study and hidden files such as macOS's ``._*``.

    Parameters
    ----------
    folder
        Links in it are followed, but no folder is entered twice.
    report
        Is told of each folder that cannot be listed.
    """

    def unlisted(error: OSError) -> None:
        report(FileError(Path(error.filename), f"cannot be listed ({error.strerror}); check its permissions"))

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=unlisted, followlinks=True):
        here = Path(parent)
        status = here.stat()
        # Some network drives number nothing.
        identity = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(parent)
        if identity in seen:
            folders.clear()
            continue
        seen.add(identity)
        folders[:] = sorted(filter(is_visible, folders))
        yield from (here / name for name in sorted(filter(is_visible, names)))
