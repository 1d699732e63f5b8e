"""MetaImage (.mha, and .mhd with its data files), which is only read."""

import math
import os
import re
from pathlib import Path

import numpy as np
from isal import isal_zlib

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.volume import Volume, checked_shape, native, numbered_files
from napari_slimseg.images import Geometry
from napari_slimseg.images.geometry import LPS_TO_RAS

_LONGEST_HEADER = 1 << 20
_LAST_FIELD = re.compile(rb"^[ \t]*ElementDataFile[ \t]*=[ \t]*([^\r\n]*)(\r\n|\n|\r)?", re.MULTILINE | re.IGNORECASE)
_ZLIB_OR_GZIP = 32 + isal_zlib.MAX_WBITS
_TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4", "LONG": "i4", "ULONG": "u4",
    "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4", "DOUBLE": "f8",
}  # fmt: skip


def parts(path: Path) -> tuple[bytes, list[Path]]:
    """The header without the names of its data files, and those files; none where the voxels follow the header."""
    header, files, _ = _split(path)
    return header, files


def _split(path: Path) -> tuple[bytes, list[Path], int]:
    with path.open("rb") as stream:
        start = stream.read(_LONGEST_HEADER)
    last = _LAST_FIELD.search(start)
    if last is None:
        raise ValueError("it has no MetaImage header")
    header, name = start[: last.start()], os.fsdecode(last[1].strip())
    if name.upper() == "LOCAL":
        return header, [], last.end()
    if re.fullmatch(r"LIST( \w+)?", name, re.IGNORECASE):
        names = [os.fsdecode(line.strip()) for line in start[last.end() :].splitlines() if line.strip()]
    else:
        names = numbered_files(name)
    return header, [path.parent / name for name in names], 0


def read(path: Path) -> Volume:
    header, files, offset = _split(path)
    lines = (line.partition("=") for line in header.decode("utf-8-sig", "replace").splitlines())
    fields = {key.strip().lower(): value.strip().upper() for key, _, value in lines}
    shape = checked_shape([int(size) for size in fields["dimsize"].split()])
    if int(fields.get("elementnumberofchannels", 1)) > 1:
        raise SlimSegError("it holds several values a voxel; export it with one")
    if fields.get("binarydata") == "FALSE":
        raise SlimSegError("it holds its voxels as text; export it as binary")
    big_endian = "TRUE" in (fields.get("binarydatabyteordermsb"), fields.get("elementbyteordermsb"))
    dtype = np.dtype((">" if big_endian else "<") + _TYPES[fields["elementtype"].removeprefix("MET_")])
    files = files or [path]
    size = math.prod(shape) * dtype.itemsize // len(files)
    pieces = [_read_bytes(file, offset, size, fields) for file in files]
    content = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
    return Volume(native(content.view(dtype).reshape(shape, order="F")), _geometry(fields, shape))


def _read_bytes(path: Path, offset: int, size: int, fields: dict[str, str]) -> np.ndarray:
    skipped, length = int(fields.get("headersize", 0)), path.stat().st_size
    if fields.get("compresseddata") == "TRUE":
        packed = np.fromfile(path, np.uint8, offset=skipped if skipped > 0 else offset)
        inflater = isal_zlib.decompressobj(_ZLIB_OR_GZIP)
        content = np.frombuffer(inflater.decompress(packed, size + 1), np.uint8)
        if len(content) != size or not inflater.eof:
            raise EOFError("its voxels are not as many as its header says")
        return content.copy()
    # A header size of -1 means that the voxels end the file.
    start = length - size if skipped == -1 else skipped or offset
    if start < offset or start + size > length:
        raise EOFError("it is shorter than its header says")
    return np.fromfile(path, np.uint8, size, offset=start)


def _geometry(fields: dict[str, str], shape: tuple[int, ...]) -> Geometry:
    def numbers(*synonyms: str) -> np.ndarray | None:
        return next((np.array(fields[name].split(), float) for name in synonyms if name in fields), None)

    dimensions = len(fields["dimsize"].split())
    spatial = min(dimensions, 3)
    directions = numbers("transformmatrix", "orientation", "rotation")
    spacing = numbers("elementspacing", "elementsize")
    origin = numbers("offset", "position", "origin")
    affine = np.eye(4)
    if directions is not None:
        affine[:spatial, :spatial] = directions.reshape(dimensions, dimensions).T[:spatial, :spatial]
    if spacing is not None:
        affine[:3, :spatial] *= spacing[:spatial]
    if origin is not None:
        affine[:spatial, 3] = origin[:spatial]
    return Geometry(shape, LPS_TO_RAS @ affine, oriented=spacing is not None)
