"""The way to and from a promptable network's grid: a fixed number of cells, over a part of an image of any size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_slimseg.editing.patch import Patch
from napari_slimseg.images.boxes import Box, bounding_box, intersection, whole

# Reading more voxels than this along a cell's side takes longer than the network, and adds nothing.
_VOXELS_READ_PER_CELL = 1.7
# The half-width of the antialiasing filter, in cells.
_FILTER = 0.7


@dataclass(frozen=True, eq=False)
class Crop:
    """`cells` along each axis that span `extent` voxels around `centre`, in an image of this `shape`.

    Voxel i spans i to i + 1. A crop may reach beyond the image.
    """

    centre: np.ndarray
    extent: np.ndarray
    cells: int
    shape: tuple[int, ...]

    @property
    def start(self) -> np.ndarray:
        return np.asarray(self.centre - self.extent / 2)

    @property
    def step(self) -> np.ndarray:
        """Voxels per cell."""
        return self.extent / self.cells

    def cells_of(self, points: np.ndarray) -> np.ndarray:
        """The cells that hold the middles of some voxels, whether or not the crop has such cells."""
        return np.floor((points + 0.5 - self.start) / self.step).astype(np.intp)

    def marked(self, points: np.ndarray) -> np.ndarray:
        cells = self.cells_of(points)
        marks = np.zeros((self.cells,) * len(self.shape), bool)
        marks[*cells[((cells >= 0) & (cells < self.cells)).all(1)].T] = True
        return marks

    def voxels_of(self, cells: Box) -> Box:
        """The image's part of a box of cells."""
        edges = self.start + np.array([(side.start, side.stop) for side in cells]).T * self.step
        starts, stops = np.clip([np.floor(edges[0]), np.ceil(edges[1])], 0, self.shape).astype(int).tolist()
        return tuple(map(slice, starts, stops))

    def cuts_off(self, box: Box) -> bool:
        """Whether some of a box of the image lies beyond it."""
        return intersection(box, self.voxels_of(whole((self.cells,) * len(box)))) != box

    def sample(self, read: Callable[[Box], np.ndarray], outside: float = 0, blur: np.ndarray | float = 0) -> np.ndarray:
        """Resample an image.

        Parameters
        ----------
        read
            Gives a box of the image, which may have steps. Any channels come last.
        outside
            The value beyond the image.
        blur
            The least half-width of the filter, in voxels.
        """
        strides = np.maximum(np.rint(self.step / _VOXELS_READ_PER_CELL), 1).astype(int)
        widths = np.maximum(np.maximum(strides, _FILTER * self.step), blur)
        around = self.voxels_of((slice(-1, self.cells + 1),) * len(self.shape))
        box = tuple(slice(side.start, side.stop, stride) for side, stride in zip(around, strides.tolist(), strict=True))
        weights = [
            _interpolation(np.arange(side.start, side.stop, side.step) + 0.5, self._middles(axis), widths[axis])
            for axis, side in enumerate(box)
        ]
        values = _separable(read(box).astype(np.float32), weights)
        for axis, length in enumerate(self.shape):
            # A cell that holds any of the image shows it, so that a prompt at the border lies on something.
            is_outside = np.abs(self._middles(axis) - length / 2) >= (length + self.step[axis]) / 2
            np.moveaxis(values, axis, 0)[is_outside] = outside
        return values

    def region(self, logits: np.ndarray) -> Patch:
        """The voxels at which the interpolated `logits` are positive."""
        cells = bounding_box(logits > 0, margin=1)
        if cells is None:
            return Patch.empty(logits.ndim, bool)
        box = self.voxels_of(cells)
        weights = [
            _interpolation(self._middles(axis)[run], np.arange(side.start, side.stop) + 0.5, self.step[axis])
            for axis, (run, side) in enumerate(zip(cells, box, strict=True))
        ]
        return Patch(box, _separable(logits[cells], weights) > 0)

    def _middles(self, axis: int) -> np.ndarray:
        return np.asarray(self.start[axis] + (np.arange(self.cells) + 0.5) * self.step[axis])


def _interpolation(sources: np.ndarray, targets: np.ndarray, width: float) -> np.ndarray:
    """A triangular filter's weights, a row for each target. Beyond the sources, the outermost goes on."""
    weights = np.maximum(1 - np.abs(targets.clip(sources[0], sources[-1])[:, None] - sources) / width, 0)
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def _separable(values: np.ndarray, weights: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply each of the first axes by its matrix."""
    for axis, matrix in enumerate(weights):
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        if after:
            values = (matrix @ values.reshape(*before, matrix.shape[1], -1)).reshape(*before, len(matrix), *after)
        else:
            values = (values.reshape(-1, matrix.shape[1]) @ matrix.T).reshape(*before, len(matrix))
    return values
