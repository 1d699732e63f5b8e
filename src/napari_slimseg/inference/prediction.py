"""What a network thinks of an image. It stays on the model's small grid, and is enlarged only where asked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_slimseg.images import ClassTable, Image
from napari_slimseg.images.boxes import Box, bounding_box, span
from napari_slimseg.images.classes import name_key
from napari_slimseg.inference.runtimes import Runtime
from napari_slimseg.jobs import in_threads, runs_of, usable_cores
from napari_slimseg.models.card import Card
from napari_slimseg.models.grid import FULL_SCALE, Placement, place

_CHUNK_PIXELS = 1 << 22


def winners(probabilities: np.ndarray) -> np.ndarray:
    """The argmax over axis 1; numpy's own is many times slower there."""
    highest = probabilities.max(1)
    best = np.zeros_like(highest)
    for output in range(1, probabilities.shape[1]):
        np.maximum(best, (probabilities[:, output] == highest).view(np.uint8) * np.uint8(output), out=best)
    return best


@dataclass(frozen=True, eq=False)
class Prediction:
    """`probabilities` runs from 0 to 255 and has shape (planes, background and classes, rows, columns)."""

    classes: ClassTable
    placement: Placement
    probabilities: np.ndarray

    @classmethod
    def empty(cls, image: Image, card: Card) -> "Prediction":
        """One for an image and a model's card, which nothing is known of yet."""
        placement = place(image, card.grid)
        shape = (placement.slices.cells, len(card.classes) + 1, *card.grid.size)
        return cls(card.classes, placement, np.zeros(shape, np.uint8))

    def fill(self, runtime: Runtime, planes: Sequence[int]) -> None:
        """Run the first or only network on some planes."""
        self.probabilities[list(planes)] = runtime(self.placement, planes)

    @property
    def _slice_shape(self) -> tuple[int, int]:
        return self.placement.rows.length, self.placement.columns.length

    @cached_property
    def _enlarging(self) -> tuple[np.ndarray, np.ndarray]:
        return self.placement.rows.enlarging(), self.placement.columns.enlarging()

    def _planes_for(self, slices: range) -> tuple[np.ndarray, np.ndarray]:
        """The planes around some slices, and the matrix that interpolates the slices from them."""
        weights = self.placement.slices.enlarging(slices)
        used = span(weights.any(0))
        return self.probabilities[used], weights[:, used]

    def chunks(self) -> list[range]:
        """All slices, in runs that are small enough to enlarge at once."""
        return runs_of(max(1, _CHUNK_PIXELS // math.prod(self._slice_shape)), self.placement.slices.length)

    def blank(self, count: int) -> np.ndarray:
        """Empty labels for so many of the image's slices."""
        highest = max(entry.value for entry in self.classes)
        return np.zeros((count, *self._slice_shape), np.min_scalar_type(highest))

    def paint(self, slices: range, labels: np.ndarray) -> None:
        """Write some slices' labels into a `blank`, by enlarging each class's lead over the rest within its box."""
        planes, depth = self._planes_for(slices)
        best = winners(planes)
        for output, entry in enumerate(self.classes, 1):
            if (box := bounding_box((best == output).any(0), margin=1)) is not None:
                near = planes[:, :, *box]
                lead = near[:, output].astype(np.float32) - np.delete(near, output, 1).max(1)
                where, enlarged = self._enlarged(lead, depth, box)
                np.copyto(labels[:, *where], entry.value, where=enlarged > 0)

    def _enlarged(self, maps: np.ndarray, depth: np.ndarray, box: Box) -> tuple[Box, np.ndarray]:
        """Interpolate a box of the grid to the image; return where in a slice it lies, and the values."""
        rows, columns = (weights[:, side] for weights, side in zip(self._enlarging, box, strict=True))
        down, across = span(rows.any(1)), span(columns.any(1))
        return (down, across), rows[down] @ np.tensordot(depth, maps, 1) @ columns[across].T

    def one_slice(self, runtime: Runtime, index: int) -> np.ndarray:
        """One axial slice's labels, at once. A second stage and the clean-up need its neighbours, and are left out."""
        self.fill(runtime, self.placement.slices.cells_around(index))
        labels = self.blank(1)
        self.paint(range(index, index + 1), labels)
        return labels.reshape(labels.shape[1:])

    def output_for(self, name: str) -> int | None:
        """A class's place on axis 1 of `probabilities`; None if the model lacks it."""
        return next(
            (output for output, entry in enumerate(self.classes, 1) if name_key(entry.name) == name_key(name)), None
        )

    def probability(self, name: str, indices: Sequence[np.ndarray]) -> np.ndarray | None:
        """Look up a class's probability.

        Parameters
        ----------
        name
            The class's name, in any spelling that `name_key` takes for the same.
        indices
            The image's pixels to look at, one list for each of its axes.

        Returns
        -------
        numpy.ndarray or None
            From 0 to 1, on the grid that `indices` span. None for a class that the model lacks.
        """
        output = self.output_for(name)
        return None if output is None else self.at(self.probabilities[:, output], indices) / np.float32(FULL_SCALE)

    def above(self, output: int, threshold: float) -> np.ndarray:
        """Find where a class is likelier than a threshold.

        Parameters
        ----------
        output
            The class's, from `output_for`.
        threshold
            A probability from 0 to 1.

        Returns
        -------
        numpy.ndarray
            Boolean, as the image's (slices, rows, columns). A photo has one slice.
        """
        region = np.zeros((self.placement.slices.length, *self._slice_shape), bool)

        def fill(slices: range) -> None:
            planes, depth = self._planes_for(slices)
            if (box := bounding_box((planes[:, output] > FULL_SCALE * threshold).any(0), margin=1)) is not None:
                where, enlarged = self._enlarged(planes[:, output][:, *box].astype(np.float32), depth, box)
                np.greater(enlarged, FULL_SCALE * threshold, out=region[slices.start : slices.stop, *where])

        list(in_threads(fill, self.chunks(), usable_cores()))
        return region

    def at(self, maps: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
        """Look maps of the grid up at the image's pixels `indices`, one list for each of its axes, by nearest cell."""
        axes = (self.placement.slices, self.placement.rows, self.placement.columns)
        values = maps if len(indices) == len(axes) else maps[0]
        for dimension, (axis, pixels) in reversed(list(enumerate(zip(axes[-len(indices) :], indices, strict=True)))):
            values = values.take(np.rint(axis.to_cells(pixels)).astype(int), dimension, mode="clip")
        return values

    @cached_property
    def doubt(self) -> np.ndarray:
        """Twice the probability of the second likeliest class: 0 is sure and 255 a tie."""
        first, second = np.zeros((2, len(self.probabilities), *self.probabilities.shape[2:]), np.uint8)
        for output in self.probabilities.swapaxes(0, 1):
            np.maximum(second, np.minimum(first, output), out=second)
            np.maximum(first, output, out=first)
        return np.asarray(np.minimum(2 * second.astype(np.uint16), FULL_SCALE), np.uint8)

    def doubt_by_slice(self) -> np.ndarray:
        """The sum of `doubt` at each of the image's slices."""
        slices = self.placement.slices
        return np.interp(slices.to_cells(np.arange(slices.length)), range(slices.cells), self.doubt.sum((1, 2)))

    def doubt_of_case(self) -> float:
        """Doubtful volume as a share of doubtful and labelled volume; 1 where nothing was found."""
        doubtful = self.doubt.sum() / FULL_SCALE
        labelled = np.count_nonzero(self.probabilities[:, 0] <= FULL_SCALE // 2)
        return float(doubtful / (doubtful + labelled)) if labelled else 1
