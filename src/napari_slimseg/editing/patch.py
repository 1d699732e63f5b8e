"""The part of a large array that is not zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from napari_slimseg.images.boxes import Box, bounding_box, enclosing, span


@dataclass(frozen=True, eq=False)
class Patch:
    """`values` fill `box`, and all else is zero."""

    box: Box
    values: np.ndarray

    @classmethod
    def around(cls, array: np.ndarray) -> "Patch":
        box = bounding_box(array)
        return cls.empty(array.ndim) if box is None else cls(box, array[box].copy())

    @classmethod
    def empty(cls, ndim: int, dtype: DTypeLike = np.uint8) -> "Patch":
        return cls((slice(0, 0),) * ndim, np.zeros((0,) * ndim, dtype))

    @classmethod
    def union(cls, regions: Sequence["Patch"], ndim: int) -> "Patch":
        """Of some boolean patches."""
        box = enclosing(region.box for region in regions)
        if box is None:
            return cls.empty(ndim, bool)
        return cls(box, reduce(np.logical_or, (region.within(box) for region in regions)))

    def within(self, box: Box) -> np.ndarray:
        """That box of the large array. It may have steps."""
        indices = [
            np.arange(side.start, side.stop, side.step) - own.start for side, own in zip(box, self.box, strict=True)
        ]
        part = np.zeros([len(along) for along in indices], self.values.dtype)
        shared = tuple(
            span((along >= 0) & (along < length)) for along, length in zip(indices, self.values.shape, strict=True)
        )
        if part[shared].size:
            own = (
                slice(along[run][0], along[run][-1] + 1, side.step)
                for along, run, side in zip(indices, shared, box, strict=True)
            )
            part[shared] = self.values[*own]
        return part

    def at(self, points: np.ndarray) -> np.ndarray:
        """The large array's values at some `points`, a row for each."""
        local = points - [side.start for side in self.box]
        is_inside = ((local >= 0) & (local < self.values.shape)).all(1)
        values = np.zeros(len(points), self.values.dtype)
        values[is_inside] = self.values[*local[is_inside].T]
        return values

    def trimmed(self) -> "Patch":
        """The same array, in the smallest box."""
        tight = bounding_box(self.values)
        if tight is None:
            return Patch.empty(self.values.ndim, self.values.dtype)
        box = (slice(own.start + side.start, own.start + side.stop) for own, side in zip(self.box, tight, strict=True))
        return Patch(tuple(box), self.values[tight])
