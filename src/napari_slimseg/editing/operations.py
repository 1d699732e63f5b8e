"""Operations on one class of a mask. Each works within the class's bounding box."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import cc3d
import numpy as np
from scipy import ndimage

from napari_slimseg.editing.change import Change, reshaped
from napari_slimseg.editing.morphology import grown, reach, shrunk
from napari_slimseg.images.boxes import bounding_box

Spacing = Sequence[float]


def _reshape(
    labels: np.ndarray, value: int, shape: Callable[[np.ndarray], np.ndarray], margin: int | tuple[int, ...] = 0
) -> Change:
    box = bounding_box(labels == value, margin)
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
    box = bounding_box(labels == old) if old else None
    if box is None:
        return Change.nothing()
    pieces = cc3d.connected_components(labels[box] == old, binary_image=True)
    clicked = pieces[tuple(index - side.start for index, side in zip(point, box, strict=True))]
    return Change.within(labels, box, pieces == clicked, value)


def fill_between(labels: np.ndarray, value: int, axis: int, confirmed: Sequence[int], spacing: Spacing) -> Change:
    """Morph the class from slice to slice: between the confirmed ones or, with fewer than two, those that hold it."""
    margin = tuple(labels.shape[axis] if other == axis else 1 for other in range(3))
    in_plane = [step for other, step in enumerate(spacing) if other != axis]

    def interpolated(region: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(region, axis, 0)
        keys = confirmed if len(confirmed) > 1 else np.flatnonzero(planes.any((1, 2))).tolist()
        for first, last in pairwise(keys):
            if last > first + 1:
                start, end = _depths(planes[first], planes[last], in_plane)
                for index in range(first + 1, last):
                    planes[index] = start * (last - index) + end * (index - first) > 0
        return region

    return _reshape(labels, value, interpolated, margin)


def _depths(first: np.ndarray, last: np.ndarray, spacing: Spacing) -> tuple[np.ndarray, np.ndarray]:
    """Signed distances, positive inside. Towards an empty slice a shape dwindles, to vanish halfway."""

    def depth(region: np.ndarray) -> np.ndarray:
        inside, outside = (ndimage.distance_transform_edt(side, spacing) for side in (region, ~region))
        return np.asarray(inside - outside, np.float32)

    start, end = (depth(region) if region.any() else None for region in (first, last))
    deepest = max((float(known.max()) for known in (start, end) if known is not None), default=1)
    empty = np.full(first.shape, -deepest, np.float32)
    return empty if start is None else start, empty if end is None else end
