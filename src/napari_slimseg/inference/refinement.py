"""A model's second stage: a 3D network on a crop around what the first pass found, weighed against that pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_slimseg.images.boxes import Box, bounding_box
from napari_slimseg.models.arrays import HOST
from napari_slimseg.models.card import Card, Refinement
from napari_slimseg.models.grid import FULL_SCALE, Axis, Placement, ScanGrid

# Maps (1, 3, slices, rows, columns) to probabilities from 0 to 255 of (1, the rest and the refined classes, ...).
RefinerRuntime = Callable[[np.ndarray], np.ndarray]

# No organs lie farther apart. The limit keeps a false find in the legs from stretching the crop.
_LONGEST_CROP_MM = 400
_FEWEST_CELLS = 16
# What a probability that was rounded to 0 counts as.
_ROUNDED_AWAY = 0.1 / FULL_SCALE
# Where both stages give the refined classes no more than this together, there is nothing to weigh.
_NEGLIGIBLE = 3


@dataclass(frozen=True, eq=False)
class Refined:
    """The refiner's `probabilities`, from 0 to 255, within a `box` of planes, rows and columns.

    Their shape is (planes, everything else and the refined classes, rows, columns).
    """

    box: Box
    probabilities: np.ndarray

    @classmethod
    def nowhere(cls, classes: int) -> "Refined":
        """For a scan in which the first pass found none of the refined classes."""
        return cls((slice(0, 0),) * 3, np.zeros((0, classes + 1, 0, 0), np.uint8))

    def on_plane(self, plane: int, size: tuple[int, int]) -> np.ndarray:
        """One whole plane of them, from 0 to 1. Outside the box all are 0."""
        planes, rows, columns = self.box
        maps = np.zeros((self.probabilities.shape[1], *size), np.float32)
        if planes.start <= plane < planes.stop:
            maps[:, rows, columns] = self.probabilities[plane - planes.start] / FULL_SCALE
        return maps


def refine(
    placement: Placement, scouts: Sequence[int], best: np.ndarray, card: Card, refiner: RefinerRuntime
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
        return Refined.nowhere(len(refinement.classes))

    slices = _slices_between(heights[box[0]][[0, -1]], placement, refinement)
    rows, columns = map(_widened, box[1:], grid.size, refinement.architecture.multiple[1:])
    at = slices.to_pixels(np.arange(slices.cells)).clip(0, slices.length - 1)
    planes = slice(math.ceil(at[0]), math.floor(at[-1]) + 1)
    (probabilities,) = refiner(_inputs(placement, at, rows, columns))
    on_planes = _interpolated(probabilities.swapaxes(0, 1), slices.to_cells(np.arange(planes.start, planes.stop)))
    return Refined((planes, rows, columns), on_planes)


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


def _inputs(placement: Placement, at: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    first, last = math.floor(at[0]), math.ceil(at[-1])
    planes = np.stack([placement.plane(index, HOST)[0, rows, columns] for index in range(first, last + 1)])
    inputs = np.empty((1, 3, len(at), *planes.shape[1:]), np.float32)
    inputs[0, 0] = _interpolated(planes, at - first) / np.float32(FULL_SCALE)
    inputs[0, 1] = _fractions(placement.rows.cells)[rows, None]
    inputs[0, 2] = _fractions(placement.columns.cells)[columns]
    return inputs


def _fractions(cells: int) -> np.ndarray:
    return (np.arange(cells) + 0.5) / cells


def _interpolated(stack: np.ndarray, positions: np.ndarray) -> np.ndarray:
    positions = positions.clip(0, len(stack) - 1)
    return np.stack([mixed(stack[math.floor(at)], stack[math.ceil(at)], at % 1) for at in positions.tolist()])


def mixed(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """Bytes that lie a `share` of the way from `first` to `second`. Whole numbers are several times faster."""
    parts = 256
    weight = np.uint16(round(share * parts))
    if not weight:
        return first
    return ((first * (parts - weight) + second * weight + parts // 2) // parts).astype(np.uint8)


def blend(probabilities: np.ndarray, refined: Refined, card: Card) -> None:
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
    """
    assert card.refinement
    weight, floor = card.refinement.weight, card.refinement.floor
    outputs = list(card.refined_outputs)
    planes, rows, columns = refined.box
    for first_pass, second_pass in zip(probabilities[planes, :, rows, columns], refined.probabilities, strict=True):
        claimed = first_pass[outputs].sum(0, dtype=np.uint16)
        where = np.nonzero((claimed > _NEGLIGIBLE) | (second_pass[0] < FULL_SCALE - _NEGLIGIBLE))
        cells = first_pass[:, *where] / np.float32(FULL_SCALE)
        ours = cells[outputs] + _ROUNDED_AWAY
        cells[outputs] = 0
        cells[0] += _ROUNDED_AWAY
        rest = cells.sum(0)
        theirs = second_pass[:, *where] / np.float32(FULL_SCALE) + floor
        cells *= (theirs[0] / rest) ** weight
        cells[outputs] = ours * (theirs[1:] / ours) ** weight
        first_pass[:, *where] = cells * (FULL_SCALE / cells.sum(0)) + 0.5
