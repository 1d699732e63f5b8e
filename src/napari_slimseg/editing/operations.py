"""Operations on one class of a mask. Each works within the class's bounding box."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import cc3d
import numpy as np
from scipy import ndimage

from napari_slimseg.editing.change import Change
from napari_slimseg.editing.morphology import isotropic_dilation, isotropic_erosion, reach
from napari_slimseg.images import ClassTable
from napari_slimseg.images.boxes import Box, bounding_box, box_holding, enclosing
from napari_slimseg.images.pieces import connected_pieces, largest_piece

Spacing = Sequence[float]


@dataclass(frozen=True)
class Structure:
    """The class that an operation acts on.

    Attributes
    ----------
    host
        The class that it lies inside, which it may grow into and shrinks back to. 0 is background.
    parts
        The classes that lie inside it. They count towards its shape, and are never changed.
    """

    value: int
    host: int = 0
    parts: tuple[int, ...] = ()

    @classmethod
    def of(cls, value: int, classes: ClassTable) -> "Structure":
        host = next((entry.inside for entry in classes if entry.value == value), None)
        return cls(value, host or 0, tuple(entry.value for entry in classes if entry.inside == value))

    def region(self, labels: np.ndarray) -> np.ndarray:
        region: np.ndarray = labels == self.value
        for part in self.parts:
            region |= labels == part
        return region

    def reshaped(self, labels: np.ndarray, box: Box, region: np.ndarray) -> Change:
        """Make `region` its shape within `box`. It takes background and its host, never another class."""
        part = labels[box]
        is_free = (part == 0) | (part == self.host) if self.host else part == 0
        gained = Change.within(labels, box, region & is_free, self.value)
        return gained + self.released(labels, Change.within(labels, box, ~region & (part == self.value), 0).indices)

    def released(self, labels: np.ndarray, indices: np.ndarray) -> Change:
        """Take some of its voxels from it. They go back to its host, unless their piece nowhere touches that."""
        values = np.zeros(len(indices), labels.dtype)
        if self.host and len(indices) and (box := box_holding(labels, self.value, margin=1)):
            own = labels[box] == self.value
            pieces = connected_pieces(own)
            touches = np.zeros(int(pieces.max()) + 1, bool)
            touches[pieces[own & isotropic_dilation(labels[box] == self.host, 1, (1,) * labels.ndim)]] = True
            points = np.unravel_index(indices, labels.shape)
            values[touches[pieces[*(along - side.start for along, side in zip(points, box, strict=True))]]] = self.host
        return Change(indices, values)


def _reshape(
    labels: np.ndarray,
    structure: Structure,
    shape: Callable[[np.ndarray], np.ndarray],
    margin: int | tuple[int, ...] = 0,
) -> Change:
    box = box_holding(labels, structure.value, margin)
    return Change.nothing() if box is None else structure.reshaped(labels, box, shape(structure.region(labels[box])))


def _margin(radius: float, spacing: Spacing) -> tuple[int, ...]:
    return tuple(voxels + 1 for voxels in reach(radius, spacing))


def grow(labels: np.ndarray, structure: Structure, radius: float, spacing: Spacing) -> Change:
    return _reshape(
        labels, structure, lambda region: isotropic_dilation(region, radius, spacing), _margin(radius, spacing)
    )


def shrink(labels: np.ndarray, structure: Structure, radius: float, spacing: Spacing) -> Change:
    return _reshape(labels, structure, lambda region: isotropic_erosion(region, radius, spacing), margin=1)


def smooth(labels: np.ndarray, structure: Structure, radius: float, spacing: Spacing) -> Change:
    """Close dents, then cut off spurs, that a ball of this radius does not fit."""

    def closed_then_opened(region: np.ndarray) -> np.ndarray:
        for step in (isotropic_dilation, isotropic_erosion, isotropic_erosion, isotropic_dilation):
            region = step(region, radius, spacing)
        return region

    return _reshape(labels, structure, closed_then_opened, _margin(radius, spacing))


def replace_region(labels: np.ndarray, structure: Structure, region: np.ndarray) -> Change:
    box = enclosing(filter(None, [bounding_box(region), box_holding(labels, structure.value)]))
    return Change.nothing() if box is None else structure.reshaped(labels, box, region[box])


def keep_largest(labels: np.ndarray, structure: Structure) -> Change:
    return _reshape(labels, structure, largest_piece)


def remove_specks(labels: np.ndarray, structure: Structure, fewest_voxels: float) -> Change:
    if (box := box_holding(labels, structure.value)) is None:
        return Change.nothing()
    region = labels[box] == structure.value
    pieces = connected_pieces(region)[region]
    region[region] = (np.bincount(pieces) >= fewest_voxels)[pieces]
    return structure.reshaped(labels, box, region)


def fill_holes(labels: np.ndarray, structure: Structure) -> Change:
    """Fill what the class encloses within an axial slice, which includes every hole in 3D."""

    def filled(region: np.ndarray) -> np.ndarray:
        for plane in region.reshape(-1, *region.shape[-2:]):
            gaps = cc3d.connected_components(~np.pad(plane, 1), connectivity=4, binary_image=True)
            plane[...] = gaps[1:-1, 1:-1] != gaps[0, 0]
        return region

    return _reshape(labels, structure, filled)


def relabel_island(labels: np.ndarray, point: Sequence[int], value: int) -> Change:
    """Give the connected piece at `point` another value."""
    old = labels[tuple(point)]
    box = box_holding(labels, old) if old else None
    if box is None:
        return Change.nothing()
    pieces = connected_pieces(labels[box] == old)
    clicked = pieces[tuple(index - side.start for index, side in zip(point, box, strict=True))]
    return Change.within(labels, box, pieces == clicked, value)


def remove_island(labels: np.ndarray, point: Sequence[int], classes: ClassTable) -> Change:
    structure = Structure.of(int(labels[tuple(point)]), classes)
    return structure.released(labels, relabel_island(labels, point, 0).indices)


def key_slices(holding: Collection[int], painted: Collection[int], confirmed: Collection[int]) -> list[int]:
    """The slices that `fill_between` takes as given, of those that hold a class, where it was painted, and confirmed.

    Confirmed slices that lack the class bound it only if it was reviewed on one of them. Otherwise they were
    confirmed for other classes, before this one was drawn.
    """
    vouched = {*painted, *confirmed}
    if len(vouched) > 1 and set(confirmed) & set(holding):
        return sorted(vouched)
    between = (index for index in confirmed if min(holding, default=0) < index < max(holding, default=0))
    return sorted({*holding, *between})


def fill_between(labels: np.ndarray, structure: Structure, axis: int, keys: Sequence[int], spacing: Spacing) -> Change:
    """Morph the class from each of the sorted `keys`, slices along `axis`, to the next."""
    box = box_holding(labels, structure.value, margin=1)
    if box is None or len(keys) < 2:
        return Change.nothing()
    box = (*box[:axis], slice(keys[0], keys[-1] + 1), *box[axis + 1 :])
    region = structure.region(labels[box])
    morph(region, axis, [key - keys[0] for key in keys], spacing)
    return structure.reshaped(labels, box, region)


def morph(region: np.ndarray, axis: int, keys: Sequence[int], spacing: Spacing) -> None:
    """Replace the slices between the sorted `keys` by shape-based interpolation, in place."""
    planes = np.moveaxis(region, axis, 0)
    in_plane = np.delete(spacing, axis)

    @lru_cache(2)
    def depth(index: int) -> np.ndarray | None:
        """The signed distance to the class's border, positive inside."""
        plane = planes[index]
        if not plane.any():
            return None
        distance = ndimage.distance_transform_edt(plane == ndimage.binary_erosion(plane), in_plane) + in_plane.min() / 2
        return np.where(plane, distance, -np.maximum(distance - in_plane.min(), in_plane.min() / 2)).astype(np.float32)

    for first, last in pairwise(keys):
        if last > first + 1:
            ends = depth(first), depth(last)
            # Towards an empty slice a shape dwindles, to vanish halfway.
            empty = -max((float(end.max()) for end in ends if end is not None), default=1)
            start, end = (empty if end is None else end for end in ends)
            for index in range(first + 1, last):
                planes[index] = start * (last - index) > end * (first - index)
