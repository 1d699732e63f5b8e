"""Writing so that a reader, or a crash, finds either the old file or the whole new one."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from napari_slimseg.errors import FileError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w+b") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from error


def unwritable(path: Path, error: OSError) -> FileError:
    """Name the remedy that fits the cause."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = "free some space, or choose another folder"
    elif isinstance(error, PermissionError) or error.errno == errno.EROFS:
        remedy = "get permission to write there, or choose another folder"
    else:
        remedy = "check the path and the drive"
    return FileError(path, f"could not be written ({error.strerror}); {remedy}")


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)
