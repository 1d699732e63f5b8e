"""MetaImage (.mha, and .mhd with its data file), which is only read."""

import re
from pathlib import Path

import metaimageio
import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.volume import Volume, checked_shape
from napari_slimseg.images import Geometry
from napari_slimseg.images.geometry import LPS_TO_RAS

_HEADER_BYTES = 1 << 16


def read(path: Path) -> Volume:
    # The library cannot tell the size of a 4D or compressed file without reading it.
    with path.open("rb") as stream:
        sizes = re.search(rb"^\s*DimSize\s*=([\d \t]+)", stream.read(_HEADER_BYTES), re.MULTILINE)
    if sizes is None:
        raise ValueError("it has no MetaImage header")
    shape = checked_shape([int(size) for size in sizes[1].split()])
    values, header = metaimageio.read(path.absolute())
    if header.get("ElementNumberOfChannels", 1) > 1:
        raise SlimSegError("it holds several values a voxel; export it with one")

    def field(*synonyms: str, default: np.ndarray) -> np.ndarray:
        return next((header[name] for name in synonyms if name in header), default)

    affine = np.eye(4)
    affine[:3, :3] = field("TransformMatrix", "Orientation", "Rotation", default=np.eye(3))
    affine[:3, :3] *= field("ElementSpacing", "ElementSize", default=np.ones(3))
    affine[:3, 3] = field("Offset", "Position", "Origin", default=np.zeros(3))
    return Volume(values.T.reshape(shape), Geometry(shape, LPS_TO_RAS @ affine))
