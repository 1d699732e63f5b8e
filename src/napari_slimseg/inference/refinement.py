"""A model's second stage: a 3D network on a crop around what the first pass found, weighed against that pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_slimseg.images.boxes import Box, bounding_box
from napari_slimseg.jobs import runs_of
from napari_slimseg.models.arrays import HOST, Array, Arrays
from napari_slimseg.models.card import Card, Refinement
from napari_slimseg.models.grid import FULL_SCALE, Axis, Placement, ScanGrid

# Maps (1, 3, slices, rows, columns) to probabilities from 0 to 255 of (1, the rest and the refined classes, ...).
RefinerRuntime = Callable[[Array], Array]

# No organs lie farther apart. The limit keeps a false find in the legs from stretching the crop.
_LONGEST_CROP_MM = 400
_FEWEST_CELLS = 16
# What a probability that was rounded to 0 counts as.
_ROUNDED_AWAY = 0.1 / FULL_SCALE
# Where both stages give the refined classes no more than this together, there is nothing to weigh.
_NEGLIGIBLE = 3
# Bytes are mixed in so many parts, so that the products fit 16 bits, which is several times faster than floats.
_PARTS = 128


@dataclass(frozen=True, eq=False)
class Refined:
    """The refiner's `probabilities`, from 0 to 255, within a `box` of planes, rows and columns.

    Their shape is (planes, everything else and the refined classes, rows, columns).
    """

    box: Box
    probabilities: Array

    @classmethod
    def nowhere(cls, classes: int, arrays: Arrays = HOST) -> "Refined":
        """For a scan in which the first pass found none of the refined classes."""
        return cls((slice(0, 0),) * 3, arrays.zeros((0, classes + 1, 0, 0), "uint8"))

    def on_plane(self, plane: int, size: tuple[int, int]) -> np.ndarray:
        """One whole plane of them, from 0 to 1. Outside the box all are 0."""
        planes, rows, columns = self.box
        maps = np.zeros((self.probabilities.shape[1], *size), np.float32)
        if planes.start <= plane < planes.stop:
            maps[:, rows, columns] = self.probabilities[plane - planes.start] / FULL_SCALE
        return maps


def refine(
    placement: Placement,
    scouts: Sequence[int],
    best: np.ndarray,
    card: Card,
    refiner: RefinerRuntime,
    arrays: Arrays = HOST,
) -> Refined:
    """Run the second stage.

    Parameters
    ----------
    placement
        The scan on the model's grid.
    scouts
        The planes that the first pass has seen.
    best
        Its likeliest output in each of their cells.
    card
        A two-stage model's.
    refiner
        Runs its second network.
    arrays
        Holds what that takes and gives.

    Returns
    -------
    Refined
    """
    refinement, grid = card.refinement, card.grid
    assert refinement
    assert isinstance(grid, ScanGrid)
    found = np.isin(best, card.refined_outputs, kind="table")
    heights = np.multiply(scouts, placement.plane_mm)
    together = np.abs(heights[:, None] - heights) <= _LONGEST_CROP_MM / 2
    found[~together[np.argmax(together @ found.sum((1, 2)))]] = False
    if (box := bounding_box(found, (0, *[round(refinement.margin_mm / grid.pixel_mm)] * 2))) is None:
        return Refined.nowhere(len(refinement.classes), arrays)

    slices = _slices_between(heights[box[0]][[0, -1]], placement, refinement)
    rows, columns = map(_widened, box[1:], grid.size, refinement.architecture.multiple[1:])
    at = slices.to_pixels(np.arange(slices.cells)).clip(0, slices.length - 1)
    planes = slice(math.ceil(at[0]), math.floor(at[-1]) + 1)
    (probabilities,) = refiner(_inputs(placement, at, (rows, columns), arrays))
    positions = slices.to_cells(np.arange(planes.start, planes.stop))
    return Refined((planes, rows, columns), _interpolated(probabilities.swapaxes(0, 1), positions, arrays))


def _slices_between(ends_mm: np.ndarray, placement: Placement, refinement: Refinement) -> Axis:
    """The crop's slices, laid along the planes. Beyond the scan's ends they repeat its last plane."""
    length_mm = np.ptp(ends_mm) + 2 * refinement.margin_mm
    cells = _rounded_up(length_mm / refinement.slice_mm, refinement.architecture.multiple[0])
    step = refinement.slice_mm / placement.plane_mm
    first = round(ends_mm.mean() / placement.plane_mm - step * (cells - 1) / 2)
    return Axis(placement.slices.cells, cells, first, step)


def _rounded_up(cells: float, multiple: int) -> int:
    return multiple * math.ceil(max(cells, _FEWEST_CELLS, 2 * multiple) / multiple)


def _widened(side: slice, length: int, multiple: int) -> slice:
    cells = min(_rounded_up(side.stop - side.start, multiple), length - length % multiple)
    start = min(max((side.start + side.stop - cells) // 2, 0), length - cells)
    return slice(start, start + cells)


def _inputs(placement: Placement, at: np.ndarray, box: Box, arrays: Arrays) -> Array:
    rows, columns = box
    first, last = math.floor(at[0]), math.ceil(at[-1])
    planes = arrays.xp.stack([placement.plane(index, arrays) for index in range(first, last + 1)])[:, 0, rows, columns]
    inputs = arrays.zeros((1, 3, len(at), *planes.shape[1:]), "float32")
    inputs[0, 0] = arrays.cast(_interpolated(planes, at - first, arrays), "float32") / FULL_SCALE
    inputs[0, 1] = arrays.floats(_fractions(placement.rows.cells)[rows, None])
    inputs[0, 2] = arrays.floats(_fractions(placement.columns.cells)[columns])
    return inputs


def _fractions(cells: int) -> np.ndarray:
    return (np.arange(cells) + 0.5) / cells


def _interpolated(stack: Array, positions: np.ndarray, arrays: Arrays) -> Array:
    positions = positions.clip(0, len(stack) - 1)
    runs = (positions[run] for run in runs_of(arrays.planes_at_once, len(positions)))
    return arrays.xp.concatenate([mixed(stack, np.floor(at), np.ceil(at), at % 1, arrays) for at in runs])


def mixed(stack: Array, firsts: np.ndarray, seconds: np.ndarray, shares: np.ndarray, arrays: Arrays) -> Array:
    """Bytes that lie `shares` of the way from the planes `firsts` of a `stack` to the planes `seconds`."""
    weights = arrays.from_host(np.rint(shares * _PARTS).astype(np.int16).reshape(-1, *[1] * (stack.ndim - 1)))
    first, second = (stack[indices.astype(int)] for indices in (firsts, seconds))
    return arrays.cast((first * (_PARTS - weights) + second * weights + _PARTS // 2) // _PARTS, "uint8")


def blend(probabilities: Array, refined: Refined, card: Card, arrays: Arrays = HOST) -> None:
    """Take the weighted geometric mean of both stages.

    It decides between the refined classes and everything else. How "everything else" divides up, and so any class
    that fine-tuning added, is the first pass's alone. `training.losses.through_refiner` is the same for logits.

    Parameters
    ----------
    probabilities
        The first pass's, as a `Prediction` holds them. They are changed in place.
    refined
        From `refine`.
    card
        A two-stage model's.
    arrays
        Holds both.
    """
    assert card.refinement
    weight, floor = card.refinement.weight, card.refinement.floor
    outputs = list(card.refined_outputs)
    planes, rows, columns = refined.box
    in_box = probabilities[planes, :, rows, columns]
    for run in runs_of(arrays.planes_at_once, len(in_box)):
        first_pass = in_box[run.start : run.stop].swapaxes(0, 1)
        second_pass = refined.probabilities[run.start : run.stop].swapaxes(0, 1)
        claimed = first_pass[outputs].sum(0, dtype=arrays.xp.int16)
        where = arrays.xp.where((claimed > _NEGLIGIBLE) | (second_pass[0] < FULL_SCALE - _NEGLIGIBLE))
        cells = arrays.cast(first_pass[:, *where], "float32") / FULL_SCALE
        ours = cells[outputs] + _ROUNDED_AWAY
        cells[outputs] = 0
        cells[0] += _ROUNDED_AWAY
        rest = cells.sum(0)
        theirs = arrays.cast(second_pass[:, *where], "float32") / FULL_SCALE + floor
        cells *= (theirs[0] / rest) ** weight
        cells[outputs] = ours * (theirs[1:] / ours) ** weight
        first_pass[:, *where] = arrays.cast(cells * (FULL_SCALE / cells.sum(0)) + 0.5, "uint8")
