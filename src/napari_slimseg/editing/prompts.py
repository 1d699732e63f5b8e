"""The ways in which a user points at a structure. All are in upright indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_slimseg.editing.patch import Patch
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.boxes import Box, along, enclosing, intersection, whole

# A stroke's core is what lies at least this share as deep in it as its deepest point.
_CORE_DEPTH = 0.7
_MOST_CORE_CELLS = 256


@dataclass(frozen=True, eq=False)
class Marks:
    """A click or a scribble: `points`, a row for each, that the structure must `include`, or else must leave out."""

    points: np.ndarray
    include: bool = True

    @classmethod
    def click(cls, point: ArrayLike, shape: tuple[int, ...], *, include: bool = True) -> "Marks":
        """A click at the nearest index in an image of this `shape`."""
        index = _index(point, shape)
        if (index < 0).any() or (index >= shape).any():
            raise SlimSegError(f"The point {tuple(index.tolist())} is outside the image, whose shape is {shape}.")
        return cls(index[None], include)

    @cached_property
    def box(self) -> Box:
        return tuple(map(slice, self.points.min(0).tolist(), (self.points.max(0) + 1).tolist()))

    @cached_property
    def core(self) -> np.ndarray:
        """The points along a stroke's middle. They are what was meant, while its rim may spill over a small lesion."""
        local = self.points - self.points.min(0)
        cells = local[:, local.any(0)] // (1 + local.max() // _MOST_CORE_CELLS) + 1
        if not cells.size:
            return self.points
        stroke = np.zeros(cells.max(0) + 2, bool)
        stroke[*cells.T] = True
        depth = ndimage.distance_transform_edt(stroke)[*cells.T]
        core: np.ndarray = self.points[depth >= _CORE_DEPTH * depth.max()]
        return core


@dataclass(frozen=True)
class Bounds:
    """A `box` around the structure. One that lies in a single slice says nothing about the slices before and behind."""

    box: Box

    @classmethod
    def between(cls, corner: ArrayLike, opposite: ArrayLike, shape: tuple[int, ...]) -> "Bounds":
        """The part of a box that is in an image of this `shape`. Both corners belong to it."""
        first, last = np.sort([_index(corner, shape), _index(opposite, shape)], axis=0)
        start, stop = np.maximum(first, 0), np.minimum(last + 1, shape)
        if (start >= stop).any():
            raise SlimSegError(f"That box is outside the image, whose shape is {shape}.")
        if np.count_nonzero(stop - start > 1) < 2:
            raise SlimSegError("That box is only a line; give two opposite corners.")
        return cls(tuple(map(slice, start.tolist(), stop.tolist())))

    @property
    def centre(self) -> np.ndarray:
        return np.array([(side.start + side.stop - 1) // 2 for side in self.box])

    @property
    def open_axis(self) -> int | None:
        """The axis along which it is one slice thick."""
        return next((axis for axis, side in enumerate(self.box) if side.stop - side.start == 1), None)


@dataclass(frozen=True, eq=False)
class Outline:
    """A slice that is known: the structure is the `region` on it, which may be empty, and nothing else."""

    axis: int
    index: int
    region: Patch

    @classmethod
    def of(cls, structure: Patch, axis: int, index: int) -> "Outline":
        box = along(structure.box, axis, index, index + 1)
        return cls(axis, index, Patch(box, structure.within(box)).trimmed())

    @property
    def box(self) -> Box:
        return self.region.box


Prompt = Marks | Bounds | Outline


def excludes(prompt: Prompt) -> bool:
    return isinstance(prompt, Marks) and not prompt.include


def takes_back(prompt: Prompt, earlier: Prompt) -> bool:
    """Whether both mark the same points, so that only the later counts."""
    return isinstance(prompt, Marks) and isinstance(earlier, Marks) and np.array_equal(prompt.points, earlier.points)


def limits_of(prompts: Sequence[Prompt], shape: tuple[int, ...]) -> Box:
    """Where the structure may be: within a box's sides, except those beyond which the user has since included more."""
    limits = list(whole(shape))
    included = enclosing(prompt.box for prompt in prompts if not excludes(prompt))
    for bounds in prompts:
        if isinstance(bounds, Bounds) and included:
            for axis, (side, reached) in enumerate(zip(bounds.box, included, strict=True)):
                if axis != bounds.open_axis:
                    start = side.start if reached.start == side.start else 0
                    limits[axis] = slice(start, side.stop if reached.stop == side.stop else shape[axis])
    return tuple(limits)


def obeying(region: Patch, prompts: Sequence[Prompt], shape: tuple[int, ...]) -> Patch:
    """Make a region agree with each prompt to the voxel, which is finer than the network sees."""
    required = [prompt.box for prompt in prompts if not (excludes(prompt) or isinstance(prompt, Bounds))]
    box = enclosing([intersection(region.box, limits_of(prompts, shape)), *required])
    if box is None:
        return Patch.empty(len(shape), bool)
    values, start = region.within(box), np.array([side.start for side in box])
    for prompt in prompts:
        if isinstance(prompt, Marks):
            local = prompt.points - start
            values[*local[((local >= 0) & (local < values.shape)).all(1)].T] = prompt.include
        elif isinstance(prompt, Outline) and box[axis := prompt.axis].start <= prompt.index < box[axis].stop:
            plane = (slice(None),) * axis + (prompt.index - start[axis],)
            values[plane] = prompt.region.within(box)[plane]
    return Patch(box, values).trimmed()


def _index(point: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    complaint = SlimSegError(f"A point in this image is {len(shape)} indices, which {point!r} is not.")
    try:
        numbers = np.asarray(point, float)
    except (TypeError, ValueError) as error:
        raise complaint from error
    if numbers.shape != (len(shape),) or not (np.abs(numbers) < np.iinfo(np.int32).max).all():
        raise complaint
    return np.rint(numbers).astype(np.intp)
