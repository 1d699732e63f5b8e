"""A class's surface as binary STL, in the patient's LPS millimetres, as DICOM and 3D Slicer have them."""

import re
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from napari_slimseg.errors import FileError
from napari_slimseg.formats.names import stem
from napari_slimseg.formats.volume import Writers
from napari_slimseg.images import Geometry, Mask
from napari_slimseg.images.geometry import LPS_TO_RAS

_LONGEST_NAME = 40
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def writers(mask: Mask, path: Path) -> Writers:
    """One file for each class that occurs."""
    assert mask.geometry
    names = {entry.value: re.sub(r"\W+", "-", entry.name)[:_LONGEST_NAME] for entry in mask.classes}
    values = mask.values()
    if not values:
        raise FileError(path, "was not written, as the mask is empty and has no surface; use another format")
    return {
        path.with_name(f"{stem(path)}_{value}_{names[value]}.stl"): partial(_write, mask.labels, value, mask.geometry)
        for value in values
    }


def _write(labels: np.ndarray, value: int, geometry: Geometry, stream: BinaryIO) -> None:
    region = labels == value
    (box,) = ndimage.find_objects(region.view(np.uint8))
    # The padding closes the surface where the scan cuts the organ off.
    vertices, faces, *_ = marching_cubes(np.pad(region[box], 1), 0.5, gradient_direction="ascent")
    to_lps = LPS_TO_RAS @ geometry.affine
    points = (vertices + [side.start - 1 for side in box]) @ to_lps[:3, :3].T + to_lps[:3, 3]
    triangles = np.zeros(len(faces), _TRIANGLE)
    triangles["corners"] = corners = points[faces if np.linalg.det(to_lps) > 0 else faces[:, ::-1]]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    triangles["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    stream.write(b"SlimSeg surface. SPACE=LPS".ljust(80) + len(faces).to_bytes(4, "little") + triangles.tobytes())
