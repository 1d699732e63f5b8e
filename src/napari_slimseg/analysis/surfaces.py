"""Smooth, light surfaces of a mask's classes, for looking at. They are too coarse to measure."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from napari_slimseg.images import Mask
from napari_slimseg.images.boxes import Box
from napari_slimseg.jobs import Job, Progress

_FINEST_MM = 2
# Marching cubes holds the interpreter's lock, so one class must be quick; and all must draw without a graphics card.
_MOST_CELLS_A_CLASS = 100_000
_MOST_CELLS = 1_500_000
_SIGMA_CELLS = 0.9


@dataclass(frozen=True, eq=False)
class Surface:
    """Closed triangles in mm along the upright axes, with outward `normals`. `source` stands for their voxels."""

    vertices: np.ndarray
    normals: np.ndarray
    faces: np.ndarray
    source: tuple[Box, int]


def building_surfaces(mask: Mask, known: Mapping[int, Surface]) -> Job[dict[int, Surface]]:
    """A surface for each class that occurs, around the classes inside it too. `known` ones are kept if still true."""
    assert mask.geometry
    strides = np.maximum(1, np.rint(_FINEST_MM / np.array(mask.geometry.spacing))).astype(int)
    labels = np.ascontiguousarray(mask.labels[_every(strides)])
    boxes = {value: box for value, box in enumerate(ndimage.find_objects(labels), 1) if box}
    surfaces = {}
    for done, (value, box) in enumerate(boxes.items()):
        yield Progress("Building surfaces", done / len(boxes))
        region = labels[box] == value
        for entry in mask.classes:
            if entry.inside == value:
                region |= labels[box] == entry.value
        source = box, zlib.crc32(region)
        if value in known and known[value].source == source:
            surfaces[value] = known[value]
        else:
            cells = min(_MOST_CELLS_A_CLASS, _MOST_CELLS / len(boxes))
            surfaces[value] = _surface(region, strides * mask.geometry.spacing, cells, source)
    return surfaces


def _surface(region: np.ndarray, spacing: np.ndarray, most_cells: float, source: tuple[Box, int]) -> Surface:
    cell_mm = np.cbrt(region.size * spacing.prod() / most_cells)
    strides = np.ceil(cell_mm / spacing).astype(int)
    # The padding closes the surface where the scan cuts an organ off.
    margins = 2 * strides
    padded = np.pad(region, np.column_stack([margins, margins + strides])).astype(np.float32)
    field = ndimage.gaussian_filter(padded, _SIGMA_CELLS * strides, mode="constant")[_every(strides)]
    # Smoothing leaves less than a half of a small or thin structure.
    vertices, faces, normals, _ = marching_cubes(field, field.max() / 2, gradient_direction="ascent")
    corner = [side.start for side in source[0]] - margins
    normals = normals / (strides * spacing)
    return Surface(
        ((vertices * strides + corner) * spacing).astype(np.float32), normals.astype(np.float32), faces, source
    )


def _every(strides: Sequence[int] | np.ndarray) -> Box:
    return tuple(slice(None, None, int(stride)) for stride in strides)
