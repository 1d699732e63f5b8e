"""A class's surface as binary STL, in the patient's LPS millimetres, as DICOM and 3D Slicer have them."""

from typing import BinaryIO

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from napari_slimseg.images import Geometry
from napari_slimseg.images.geometry import LPS_TO_RAS

_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def write_surface(labels: np.ndarray, value: int, geometry: Geometry, stream: BinaryIO) -> None:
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
