"""Zip files, whose members are read in place: nothing is ever unpacked to disk."""

import os
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Literal, cast

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.names import is_visible

MOST_ENTRIES = 60_000
MOST_UNPACKED_BYTES = 8 * 10**9

# From PKWARE's APPNOTE: the record that ends an archive, up to its count of entries, and the header of a member.
_END = struct.Struct("<4s6xH")
_END_SIGNATURE = b"PK\5\6"
_LONGEST_END = 22 + 65535
_LOCAL_HEADER = struct.Struct("<26xHH")
_ENCRYPTED = 0x1


@dataclass(frozen=True, eq=False)
class Member:
    """A file in an archive, which opens like a `Path`."""

    archive: Path
    info: zipfile.ZipInfo

    @property
    def parts(self) -> tuple[str, ...]:
        """Its folders and name, without any that would lead out of the archive."""
        parts = PurePosixPath(self.info.filename.replace("\\", "/")).parts
        return tuple(part for part in parts if part != ".." and not part.startswith("/"))

    def open(self, _mode: Literal["rb"]) -> IO[bytes]:
        """Through `ZipFile`, each of a series's slices would read the archive's whole directory again."""
        stream = self.archive.open("rb")
        try:
            stream.seek(self.info.header_offset)
            stream.seek(sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
            return cast("IO[bytes]", zipfile.ZipExtFile(stream, "r", self.info, close_fileobj=True))
        except BaseException:
            stream.close()
            raise


File = Path | Member


def shown(file: File) -> Path:
    """The path that names a file in messages. Nothing is opened by it."""
    return file if isinstance(file, Path) else file.archive.joinpath(*file.parts)


def on_disk(file: File) -> Path:
    return file if isinstance(file, Path) else file.archive


def members(archive: Path) -> list[Member]:
    """The visible files in a zip file, in order. One past the limits is refused before anything is inflated."""
    too_many = SlimSegError(f"it has more than {MOST_ENTRIES:,} entries; unpack it, or zip each patient apart")
    with archive.open("rb") as stream:
        if _stated_entries(stream) > MOST_ENTRIES:
            raise too_many
        entries = zipfile.ZipFile(stream).infolist()
    if len(entries) > MOST_ENTRIES:
        raise too_many
    if sum(entry.file_size for entry in entries) > MOST_UNPACKED_BYTES:
        limit = MOST_UNPACKED_BYTES // 10**9
        raise SlimSegError(f"it unpacks to more than {limit} GB; unpack it, or zip each patient apart")
    if any(entry.flag_bits & _ENCRYPTED for entry in entries):
        raise SlimSegError("it needs a password; unpack it first")
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise SlimSegError("it is compressed by another method than deflate; unpack it first")
    files = (Member(archive, entry) for entry in entries if entry.file_size)
    return sorted((file for file in files if all(map(is_visible, file.parts))), key=lambda file: file.parts)


def _stated_entries(stream: IO[bytes]) -> int:
    """Listing a million entries would itself take seconds and much memory. The count saturates at 65,535."""
    stream.seek(max(stream.seek(0, os.SEEK_END) - _LONGEST_END, 0))
    tail = stream.read()
    start = tail.rfind(_END_SIGNATURE)
    if start < 0:
        raise zipfile.BadZipFile("it is cut short, or no zip file")
    return _END.unpack_from(tail, start)[1]
