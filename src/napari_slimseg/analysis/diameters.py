"""The longest line across a region, within one axial slice or a photo."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

from napari_slimseg.images import Image
from napari_slimseg.images.boxes import Box
from napari_slimseg.images.pieces import connected_pieces

Point = tuple[float, ...]

_EDGE_MIDDLES = ((-0.5, 0), (0.5, 0), (0, -0.5), (0, 0.5))


@dataclass(frozen=True)
class Diameter:
    """`length` is in mm, or a photo's pixels. Its ends are upright indices, on the outer edges of their pixels."""

    length: float
    start: Point
    end: Point


def longest_diameter(image: Image, box: Box, region: np.ndarray) -> Diameter:
    """Of a `region` that fills `box`. Both ends lie on one island of a slice, so it never spans two structures."""
    steps = image.geometry.affine[:3, 1:3] if image.geometry else np.eye(2)
    islands = []
    for index, plane in enumerate(region.reshape(-1, *region.shape[-2:])):
        numbers = connected_pieces(plane)
        for number, inner in enumerate(ndimage.find_objects(numbers), 1):
            islands.append((_diagonal(inner, steps), index, inner, numbers[inner] == number))

    longest = Diameter(0, (), ())
    for diagonal, index, inner, island in sorted(islands, key=lambda island: -island[0]):
        if diagonal <= longest.length:
            break
        length, ends = _across(island, steps)
        if length > longest.length:
            ends += [side.start + part.start for side, part in zip(box[-2:], inner, strict=True)]
            level = [box[0].start + index] if image.geometry else []
            longest = Diameter(length, *((*level, *end) for end in ends.tolist()))
    return longest


def _diagonal(box: Box, steps: np.ndarray) -> float:
    """Which no line within the box exceeds. In a sheared grid the two diagonals differ."""
    rows, columns = (side.stop - side.start for side in box)
    return float(np.linalg.norm(np.array([[rows, columns], [rows, -columns]]) @ steps.T, axis=1).max())


def _across(island: np.ndarray, steps: np.ndarray) -> tuple[float, np.ndarray]:
    rows = np.arange(len(island))
    first, last = island.argmax(1), island.shape[1] - 1 - island[:, ::-1].argmax(1)
    outermost = np.column_stack([np.tile(rows, 2), np.concatenate([first, last])])
    edges = (outermost[:, None] + _EDGE_MIDDLES).reshape(-1, 2)
    hull = edges[spatial.ConvexHull(edges).vertices]
    placed = hull @ steps.T
    distances = spatial.distance.cdist(placed, placed)
    return float(distances.max()), hull[list(divmod(distances.argmax(), len(hull)))]
