"""What a network thinks of an image. It stays on the model's small grid, and is enlarged only where asked."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_slimseg.images import ClassTable, Image
from napari_slimseg.images.boxes import Box, bounding_box, span
from napari_slimseg.images.classes import name_key
from napari_slimseg.inference.runtimes import Runtime
from napari_slimseg.jobs import in_threads, runs_of, usable_cores
from napari_slimseg.models.arrays import HOST, Array, Arrays
from napari_slimseg.models.card import Card
from napari_slimseg.models.grid import FULL_SCALE, Placement, place

# What the weights of a pixel that lies wholly within some cells add up to, less rounding.
_WHOLE = 0.9999


def winners(probabilities: Array, arrays: Arrays = HOST) -> np.ndarray:
    """The argmax over axis 1, on the host. numpy's own is many times slower there."""
    highest = arrays.xp.amax(probabilities, 1)
    best = arrays.xp.zeros_like(highest)
    for output in range(1, probabilities.shape[1]):
        best[probabilities[:, output] == highest] = output
    return arrays.to_host(best)


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's probabilities for an image.

    Attributes
    ----------
    probabilities
        From 0 to 255, of shape (planes, background and classes, rows, columns).
    arrays
        Holds them while they are worked out. A finished prediction is on the host.
    """

    classes: ClassTable
    placement: Placement
    probabilities: Array
    arrays: Arrays = HOST

    @classmethod
    def empty(cls, image: Image, card: Card, arrays: Arrays = HOST) -> "Prediction":
        """One for an image and a model's card, which nothing is known of yet."""
        placement = place(image, card.grid)
        shape = (placement.slices.cells, len(card.classes) + 1, *card.grid.size)
        return cls(card.classes, placement, arrays.zeros(shape, "uint8"), arrays)

    def on_host(self) -> "Prediction":
        return replace(self, probabilities=self.arrays.to_host(self.probabilities), arrays=HOST)

    def fill(self, runtime: Runtime, planes: Sequence[int]) -> None:
        """Run the first or only network on some planes."""
        self.probabilities[list(planes)] = runtime(self.placement, planes)

    @property
    def _slice_shape(self) -> tuple[int, int]:
        return self.placement.rows.length, self.placement.columns.length

    @cached_property
    def _enlarging(self) -> list[tuple[np.ndarray, Array]]:
        """The matrices for the rows and the columns, each on the host and as `arrays` holds it."""
        matrices = self.placement.rows.enlarging(), self.placement.columns.enlarging()
        return [(matrix, self.arrays.from_host(matrix)) for matrix in matrices]

    def _planes_for(self, slices: range) -> tuple[slice, Array]:
        """The planes around some slices, and the matrix that interpolates the slices from them."""
        weights = self.placement.slices.enlarging(slices)
        used = span(weights.any(0))
        return used, self.arrays.floats(weights[:, used])

    def chunks(self) -> list[range]:
        """All slices, in runs that are small enough to enlarge at once."""
        slices = max(1, self.arrays.pixels_at_once // math.prod(self._slice_shape))
        return runs_of(slices, self.placement.slices.length)

    def blank(self, count: int) -> Array:
        """Empty labels for so many of the image's slices."""
        fits_a_byte = all(entry.value <= np.iinfo(np.uint8).max for entry in self.classes)
        return self.arrays.zeros((count, *self._slice_shape), "uint8" if fits_a_byte else "int32")

    def finished(self, labels: Array) -> np.ndarray:
        """A painted `blank` on the host, in the type that masks have."""
        highest = max(entry.value for entry in self.classes)
        return self.arrays.to_host(labels).astype(np.min_scalar_type(highest), copy=False)

    def paint(self, slices: range, labels: Array, best: np.ndarray | None = None) -> None:
        """Write some slices' likeliest classes into a `blank`. Each class is enlarged only within its box.

        Parameters
        ----------
        slices
            Of the image.
        labels
            As many.
        best
            The `winners` of all planes, if they are known already.
        """
        arrays = self.arrays
        used, depth = self._planes_for(slices)
        planes = self.probabilities[used]
        best = winners(planes, arrays) if best is None else best[used]
        highest_lead = arrays.zeros(labels.shape, "float32")
        for output, entry in enumerate(self.classes, 1):
            if (box := bounding_box((best == output).any(0), margin=1)) is not None:
                over_background = arrays.cast(planes[:, output, *box], "float32") - planes[:, 0, *box]
                where, lead = self._enlarged(over_background, depth, box)
                so_far = highest_lead[:, *where]
                labels[:, *where][lead > so_far] = entry.value
                so_far[...] = arrays.xp.maximum(lead, so_far, out=lead)

    def _enlarged(self, maps: Array, depth: Array, box: Box) -> tuple[Box, Array]:
        """Interpolate a box of the grid to the image; return where in a slice it lies, and the values."""
        where, matrices = [], []
        for (weights, matrix), side in zip(self._enlarging, box, strict=True):
            where.append(span(weights[:, side].sum(1) > _WHOLE))
            matrices.append(matrix[where[-1], side])
        rows, columns = matrices
        return tuple(where), rows @ self.arrays.xp.tensordot(depth, maps, 1) @ columns.T

    def one_slice(self, runtime: Runtime, index: int) -> np.ndarray:
        """One axial slice's labels, at once. A second stage and the clean-up need its neighbours, and are left out."""
        self.fill(runtime, self.placement.slices.cells_around(index))
        labels = self.blank(1)
        self.paint(range(index, index + 1), labels)
        return self.finished(labels)[0]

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
        for where, levels in self._parts_above(output, FULL_SCALE * threshold):
            np.greater(levels, FULL_SCALE * threshold, out=region[where])
        return region

    def enlarged(self, output: int) -> np.ndarray:
        """A class's probability from 0 to 1, as the image's (slices, rows, columns)."""
        probability = np.zeros((self.placement.slices.length, *self._slice_shape), np.float32)
        for where, levels in self._parts_above(output, 0):
            np.minimum(levels / FULL_SCALE, 1, out=probability[where])
        return probability

    def _parts_above(self, output: int, level: float) -> Iterator[tuple[Box, np.ndarray]]:
        """Boxes of the image outside which a class stays at or under a `level`, with its values in them."""

        def part(slices: range) -> tuple[Box, np.ndarray] | None:
            used, depth = self._planes_for(slices)
            maps = self.probabilities[used, output]
            if (box := bounding_box((maps > level).any(0), margin=1)) is None:
                return None
            where, levels = self._enlarged(maps[:, *box].astype(np.float32), depth, box)
            return (slice(slices.start, slices.stop), *where), levels

        return filter(None, in_threads(part, self.chunks(), usable_cores()))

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
