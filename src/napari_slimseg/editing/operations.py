"""Operations on one class of a mask. Each works within the class's bounding box."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise

import cc3d
import numpy as np
from scipy import ndimage

from napari_slimseg.editing.change import Change, reshaped
from napari_slimseg.editing.morphology import grown, reach, shrunk
from napari_slimseg.images.boxes import bounding_box, box_holding

Spacing = Sequence[float]


def _reshape(
    labels: np.ndarray, value: int, shape: Callable[[np.ndarray], np.ndarray], margin: int | tuple[int, ...] = 0
) -> Change:
    box = box_holding(labels, value, margin)
    return Change.nothing() if box is None else reshaped(labels, box, value, shape(labels[box] == value))


def _margin(radius: float, spacing: Spacing) -> tuple[int, ...]:
    return tuple(voxels + 1 for voxels in reach(radius, spacing))


def grow(labels: np.ndarray, value: int, radius: float, spacing: Spacing) -> Change:
    return _reshape(labels, value, lambda region: grown(region, radius, spacing), _margin(radius, spacing))


def shrink(labels: np.ndarray, value: int, radius: float, spacing: Spacing) -> Change:
    return _reshape(labels, value, lambda region: shrunk(region, radius, spacing), margin=1)


def smooth(labels: np.ndarray, value: int, radius: float, spacing: Spacing) -> Change:
    """Close dents, then cut off spurs, that a ball of this radius does not fit."""

    def closed_then_opened(region: np.ndarray) -> np.ndarray:
        for step in (grown, shrunk, shrunk, grown):
            region = step(region, radius, spacing)
        return region

    return _reshape(labels, value, closed_then_opened, _margin(radius, spacing))


def replace_region(labels: np.ndarray, value: int, region: np.ndarray) -> Change:
    box = bounding_box(region | (labels == value))
    return Change.nothing() if box is None else reshaped(labels, box, value, region[box])


def keep_largest(labels: np.ndarray, value: int) -> Change:
    def largest(region: np.ndarray) -> np.ndarray:
        pieces = cc3d.connected_components(region, binary_image=True)
        chosen: np.ndarray = pieces == np.bincount(pieces[region]).argmax().item()
        return chosen

    return _reshape(labels, value, largest)


def fill_holes(labels: np.ndarray, value: int) -> Change:
    """Fill what the class encloses within an axial slice, which includes every hole in 3D."""

    def filled(region: np.ndarray) -> np.ndarray:
        for plane in region.reshape(-1, *region.shape[-2:]):
            gaps = cc3d.connected_components(~np.pad(plane, 1), connectivity=4, binary_image=True)
            plane[...] = gaps[1:-1, 1:-1] != gaps[0, 0]
        return region

    return _reshape(labels, value, filled)


def relabel_island(labels: np.ndarray, point: Sequence[int], value: int) -> Change:
    """Give the connected piece at `point` another class; 0 removes it."""
    old = labels[tuple(point)]
    box = box_holding(labels, old) if old else None
    if box is None:
        return Change.nothing()
    pieces = cc3d.connected_components(labels[box] == old, binary_image=True)
    clicked = pieces[tuple(index - side.start for index, side in zip(point, box, strict=True))]
    return Change.within(labels, box, pieces == clicked, value)


def fill_between(labels: np.ndarray, value: int, axis: int, confirmed: Sequence[int], spacing: Spacing) -> Change:
    """Morph the class from slice to slice: between the confirmed ones or, with fewer than two, those that hold it."""
    box = box_holding(labels, value, margin=1)
    if box is None:
        return Change.nothing()
    if len(confirmed) > 1:
        box = (*box[:axis], slice(confirmed[0], confirmed[-1] + 1), *box[axis + 1 :])
    region = labels[box] == value
    planes = np.moveaxis(region, axis, 0)
    keys = np.subtract(confirmed, confirmed[0]) if len(confirmed) > 1 else np.flatnonzero(planes.any((1, 2)))
    in_plane = np.delete(spacing, axis)

    @lru_cache(2)
    def depth(index: int) -> np.ndarray | None:
        """The signed distance to the class's border, positive inside."""
        plane = planes[index]
        if not plane.any():
            return None
        distance = ndimage.distance_transform_edt(plane == ndimage.binary_erosion(plane), in_plane) + in_plane.min() / 2
        return np.where(plane, distance, -np.maximum(distance - in_plane.min(), in_plane.min() / 2)).astype(np.float32)

    for first, last in pairwise(keys.tolist()):
        if last > first + 1:
            ends = depth(first), depth(last)
            # Towards an empty slice a shape dwindles, to vanish halfway.
            empty = -max((float(end.max()) for end in ends if end is not None), default=1)
            start, end = (empty if end is None else end for end in ends)
            for index in range(first + 1, last):
                planes[index] = start * (last - index) > end * (first - index)
    return reshaped(labels, box, value, region)
