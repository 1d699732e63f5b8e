"""Outlines to pixels and back. Points are (column, row), with the centres of pixels at whole numbers."""

from collections.abc import Iterable, Sequence

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.boxes import bounding_box

_FARTHEST = 1e7


def filled(shape: Sequence[int], outlines: Iterable[np.ndarray]) -> np.ndarray:
    """The pixels whose centres lie inside an odd number of closed outlines, so that one within another is a hole."""
    height, width = shape
    crossings = np.zeros((height, width + 1), bool)
    for points in outlines:
        if not (np.abs(points) < _FARTHEST).all():
            raise SlimSegError("it has an outline with a point that is far away or not a number; export it again")
        (x, y), (next_x, next_y) = points.T, np.roll(points, -1, 0).T
        # Each edge crosses the rows from its upper end up to, but not including, its lower one.
        first = np.ceil(np.minimum(y, next_y)).clip(0, height).astype(int)
        counts = np.ceil(np.maximum(y, next_y)).clip(0, height).astype(int) - first
        edge = np.repeat(np.arange(len(points)), counts)
        rows = np.arange(counts.sum()) - (counts.cumsum() - counts - first)[edge]
        columns = x[edge] + (rows - y[edge]) * (next_x - x)[edge] / (next_y - y)[edge]
        np.logical_xor.at(crossings, (rows, np.ceil(columns).clip(0, width).astype(int)), True)
    if box := bounding_box(crossings):
        crossings[box] = np.logical_xor.accumulate(crossings[box], axis=1)
    return crossings[:, :width]


def outlines_of(region: np.ndarray) -> list[np.ndarray]:
    """Closed outlines, of holes too, from which `filled` gives exactly the region again."""
    from skimage.measure import find_contours

    box = bounding_box(region)
    if box is None:
        return []
    corner = np.array([side.start - 1 for side in box])
    outlines = []
    for contour in find_contours(np.pad(region[box], 1), 0.5):
        steps = np.diff(contour, axis=0)
        turns = (steps != np.roll(steps, 1, 0)).any(1)
        outlines.append((contour[:-1][turns] + corner)[:, ::-1])
    return outlines
