"""NRRD, and 3D Slicer's segmentations (.seg.nrrd) with their names, colours and layers."""

import os
import re
from itertools import count, takewhile
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np
from isal import igzip

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.segments import merge_segments
from napari_slimseg.formats.volume import (
    MOST_VOXELS,
    Volume,
    Writers,
    checked_shape,
    file_order_bytes,
    grid_writers,
    native,
    numbered_files,
    read_exactly,
)
from napari_slimseg.images import Geometry, LabelClass, Mask
from napari_slimseg.images.classes import hex_colour
from napari_slimseg.images.geometry import LPS_TO_RAS

_SIGNS_TO_RAS = {
    "ras": (1, 1), "right-anterior-superior": (1, 1),
    "las": (-1, 1), "left-anterior-superior": (-1, 1),
    "lps": (-1, -1), "left-posterior-superior": (-1, -1),
}  # fmt: skip
_MM_PER_UNIT = {"m": 1000, "cm": 10, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}
_TYPES = {
    "unsigned char": "u1", "uint8": "u1", "short": "i2", "int16": "i2", "unsigned short": "u2", "uint16": "u2",
    "int": "i4", "int32": "i4", "float": "f4", "double": "f8",
}  # fmt: skip
_TYPE_NAMES = {"float32": "float", "float64": "double"}


def parts(path: Path) -> tuple[bytes, list[Path]]:
    """The header without the names of its data files, and those files; none where the voxels follow the header."""
    with path.open("rb") as stream:
        lines = list(takewhile(bytes.strip, stream))
    for index, line in enumerate(lines):
        if field := re.match(rb"data ?file:(.*)", line):
            names = numbered_files(os.fsdecode(field[1].strip()))
            return b"".join(lines[:index] + lines[index + 1 :]), [path.parent / name for name in names]
    return b"", []


def read(path: Path) -> Volume:
    with path.open("rb") as stream:
        # Left to decode, pynrrd drops every letter outside ASCII from the segments' names.
        header = nrrd.read_header(line.decode(errors="replace") for line in stream)
        segments = [key.removesuffix("ID") for key in header if re.fullmatch(r"Segment\d+_ID", key)]
        sizes = header["sizes"].tolist()
        layers = sizes.pop(0) if segments and len(sizes) == 4 else 1
        geometry = _geometry(header, checked_shape(sizes))
        if layers * int(np.prod(sizes)) > MOST_VOXELS:
            raise SlimSegError(f"its {layers} layers are over the limit of 2³² voxels; export fewer segments")
        values = native(_read_data(header, stream, path)).reshape(layers, *geometry.stored_shape)
    return _merged(path, header, segments, values, geometry) if segments else Volume(values[0], geometry)


def _read_data(header: dict[str, Any], stream: BinaryIO, path: Path) -> np.ndarray:
    """pynrrd is much slower to inflate the usual file."""
    plain = header.keys().isdisjoint(("data file", "datafile", "byte skip", "byteskip", "line skip", "lineskip"))
    if header["encoding"] not in ("gzip", "gz") or header["type"] not in _TYPES or not plain:
        return nrrd.read_data(header, stream, str(path))
    dtype = np.dtype(_TYPES[header["type"]]).newbyteorder(">" if header.get("endian") == "big" else "<")
    with igzip.IGzipFile(fileobj=stream) as inflated:
        content = read_exactly(inflated, int(np.prod(header["sizes"])) * dtype.itemsize)
    return content.view(dtype).reshape(header["sizes"], order="F")


def _geometry(header: dict[str, Any], shape: tuple[int, ...]) -> Geometry:
    directions = np.asarray(header.get("space directions", np.diag(header.get("spacings", np.ones(3)))), float)
    affine = np.eye(4)
    affine[:3, :3] = directions[~np.isnan(directions).all(1)][:3, :3].T
    affine[:3, 3] = header.get("space origin", np.zeros(3))[:3]
    affine[:3] *= _MM_PER_UNIT.get(header.get("space units", ["mm"])[0], 1)
    signs = _SIGNS_TO_RAS.get(header.get("space", "").lower())
    return Geometry(
        shape, np.diag([*(signs or (-1, -1)), 1, 1]) @ affine, oriented=bool(signs and "space directions" in header)
    )


def _merged(path: Path, header: dict[str, Any], segments: list[str], layers: np.ndarray, geometry: Geometry) -> Volume:
    # Before Slicer 4.11 each segment had a layer of its own, with the value 1.
    places = [
        (int(header.get(f"{segment}Layer", index)), int(header.get(f"{segment}LabelValue", 1)))
        for index, segment in enumerate(segments)
    ]
    stored = {value for _, value in places}
    free = (value for value in count(1) if value not in stored)
    classes: dict[int, LabelClass] = {}
    for segment, (_, value) in zip(segments, places, strict=True):
        unique = next(free) if value in classes else value
        colour = hex_colour(map(float, header.get(f"{segment}Color", "1 1 1").split()))
        classes[unique] = LabelClass(value=unique, name=header.get(f"{segment}Name", ""), colour=colour)
    table = tuple(classes.values())
    if len(layers) == 1:
        return Volume(layers[0], geometry, table)
    regions = (layers[layer] == value for layer, value in places)
    labels, table = merge_segments(path.name, geometry.stored_shape, table, regions)
    return Volume(labels, geometry, table)


def writers(mask: Mask, path: Path) -> Writers:
    return grid_writers(write, mask, path)


def write(volume: Volume, stream: BinaryIO) -> None:
    """Write the header ourselves, since pynrrd refuses names outside ASCII."""
    *directions, origin = (
        "(" + ",".join(map(repr, column)) + ")"
        for column in (LPS_TO_RAS @ volume.geometry.stored_affine)[:3].T.tolist()
    )
    lines = [
        "NRRD0004",
        f"type: {_TYPE_NAMES.get(volume.values.dtype.name, volume.values.dtype.name)}",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, volume.values.shape))}",
        f"space directions: {' '.join(directions)}",
        "kinds: domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
    ]
    for index, entry in enumerate(volume.classes):
        fields = {
            "ID": f"Segment_{entry.value}",
            "Name": entry.name,
            "Color": " ".join(f"{level / 255:.6f}" for level in entry.rgb),
            "LabelValue": entry.value,
            "Layer": 0,
            "Extent": " ".join(f"0 {length - 1}" for length in volume.values.shape),
        }
        lines += [f"Segment{index}_{key}:={value}" for key, value in fields.items()]
    stream.write(("\n".join(lines) + "\n\n").encode())
    with igzip.IGzipFile("", "wb", 1, stream, mtime=0) as target:
        target.writelines(file_order_bytes(volume.values))
