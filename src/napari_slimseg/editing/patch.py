"""The part of a large array that is not zero."""

from dataclasses import dataclass

import numpy as np

from napari_slimseg.images.boxes import Box, bounding_box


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
    def empty(cls, ndim: int) -> "Patch":
        return cls((slice(0, 0),) * ndim, np.zeros((0,) * ndim, np.uint8))
