"""The way to and from a model's grid, shared by training and inference.

A network sees *planes* of a fixed size with values from 0 to 1. A photo is one plane. A scan is a
stack of them, centred on the body, each the mean of enough slices to reach the model's thickness.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Literal, Self

import numpy as np
import PIL.Image
from pydantic import Field, model_validator

from napari_slimseg.images import Image, Photo, Scan
from napari_slimseg.images.boxes import span
from napari_slimseg.images.geometry import Geometry, affine_from_axes
from napari_slimseg.images.image import WINDOWS
from napari_slimseg.models.arrays import HOST, Array, Arrays
from napari_slimseg.settings import Settings

Side = Annotated[int, Field(ge=32, le=2048)]

# Planes and probabilities are kept as bytes, in which this stands for 1.
FULL_SCALE = 255
# The share of the input's range that the units on either side of the window get, where a grid sees them.
_TAIL = 0.1
# Slices are averaged in groups that come out at most this share of a slice thicker than asked for.
_THICKER_BY = 0.4
_BANDS = 8
# The middle 90% of a disc's mass spans four fifths of its width.
_BULK, _WIDTH_PER_BULK = (0.05, 0.95), 1.25

# Muscle, organs and bone lie above this, and fat and air below, even in CT clipped to a liver window.
_TISSUE_HU = -30
# A body is cut off if this share of the scan's first or last column is tissue.
_CUT_OFF = 0.04
# A premature baby's trunk is a quarter as wide as an adult's.
_MOST_ZOOM = 4


class ScanGrid(Settings):
    """How a scan is shown to a network.

    Attributes
    ----------
    size
        Rows and columns of a plane.
    pixel_mm
        Their spacing. It widens for a body that would not fit.
    slice_mm
        Thinner slices are averaged up to about this thickness.
    context_mm
        The input's channels: the scan at these distances towards the feet.
    window
        The values, in Hounsfield units for CT, that become 0 and 1.
    full_range
        If given, these become 0 and 1 instead, and the window 0.1 to 0.9: air then differs from fat, and bone from
        contrast agent, at little cost to the soft tissues.
    least_body_mm
        If given, a narrower body, such as a child's, is shown enlarged to this width, unless the scan cuts it off.
    """

    kind: Literal["scan"] = "scan"
    size: tuple[Side, Side]
    pixel_mm: float = Field(gt=0)
    slice_mm: float = Field(ge=0)
    context_mm: tuple[float, ...] = Field(min_length=1, max_length=31)
    window: tuple[float, float]
    full_range: tuple[float, float] | None = Field(default=None, exclude_if=lambda limits: limits is None)
    least_body_mm: float | None = Field(default=None, gt=0, exclude_if=lambda width: width is None)

    @model_validator(mode="after")
    def _window_rises(self) -> Self:
        if self.window[0] >= self.window[1]:
            raise ValueError(f"window {self.window} must run from low to high")
        if self.full_range and not (self.full_range[0] < self.window[0] and self.window[1] < self.full_range[1]):
            raise ValueError(f"full_range {self.full_range} must reach beyond the window on both sides")
        return self

    def normalised(self, values: Array) -> Array:
        """The input, from 0 to 1, for an array of the scan's values."""
        if self.full_range is None:
            return _ramp(values, *self.window)
        (lowest, highest), (low, high) = self.full_range, self.window
        tails = _ramp(values, lowest, low) + _ramp(values, high, highest)
        return _TAIL * tails + (1 - 2 * _TAIL) * _ramp(values, low, high)

    def level(self, value: float) -> float:
        """`normalised`, for one value."""
        return float(self.normalised(np.array(value)))

    @property
    def level_per_unit(self) -> float:
        """How much the input rises for one unit within the window."""
        low, high = self.window
        return (self.level(high) - self.level(low)) / (high - low)

    @property
    def channels(self) -> int:
        return len(self.context_mm)


def _ramp(values: Array, low: float, high: float) -> Array:
    return (values.clip(low, high) - low) / (high - low)


class PhotoGrid(Settings):
    """A photo is stretched to `size` rows and columns, and its sRGB values are scaled to 0 to 1."""

    kind: Literal["photo"] = "photo"
    size: tuple[Side, Side]

    @property
    def channels(self) -> int:
        return 3


Grid = Annotated[ScanGrid | PhotoGrid, Field(discriminator="kind")]


@dataclass(frozen=True)
class Axis:
    """Lays `cells` of the grid along `length` pixels of the image: cell i lies at pixel first + i × step."""

    length: int
    cells: int
    first: float
    step: float

    @classmethod
    def spanning(cls, length: int, cells: int) -> "Axis":
        step = length / cells
        return cls(length, cells, (step - 1) / 2, step)

    def to_pixels(self, cells: np.ndarray) -> np.ndarray:
        return self.first + cells * self.step

    def to_cells(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels - self.first) / self.step

    def cells_around(self, pixel: int) -> range:
        position = float(np.clip(self.to_cells(np.array(pixel)), 0, self.cells - 1))
        return range(math.floor(position), math.ceil(position) + 1)

    def shrinking(self) -> np.ndarray:
        """The (cells, length) matrix that resamples with antialiasing. Cells outside the image get 0."""
        return _tent_weights(self.to_pixels(np.arange(self.cells)), self.length, max(self.step, 1))

    def enlarging(self, pixels: range | None = None) -> np.ndarray:
        """The (pixels, cells) matrix that interpolates linearly. Pixels outside the grid get 0."""
        return _tent_weights(self.to_cells(np.array(pixels or range(self.length))), self.cells, 1)


def _tent_weights(positions: np.ndarray, count: int, radius: float) -> np.ndarray:
    weights = np.maximum(1 - np.abs(positions[:, None] - np.arange(count)) / radius, 0)
    normalised: np.ndarray = weights / np.maximum(weights.sum(1, keepdims=True), 1e-9)
    return normalised.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Placement:
    """An image on a model's grid.

    Attributes
    ----------
    slices, rows, columns
        Where the grid lies on the image. A photo has one slice.
    context
        The offsets, in planes, of those that make up one input.
    plane
        Gives a plane as whole numbers up to 255, of shape (colours, rows, columns). Each is resampled when first
        asked for, so that one slice's result need not wait for the whole scan.
    plane_mm
        The distance from one plane to the next; 0 for a photo.
    """

    slices: Axis
    rows: Axis
    columns: Axis
    context: np.ndarray
    plane: Callable[[int, Arrays], Array]
    plane_mm: float = 0

    def planes(self) -> np.ndarray:
        return np.stack([self.plane(index, HOST) for index in range(self.slices.cells)])

    def detached(self) -> "Placement":
        """Resample every plane now, and let go of the image."""
        return replace(self, plane=kept_planes(self.planes()))

    def batch(
        self, positions: Sequence[float], arrays: Arrays = HOST, reach: tuple[float, float] = (-np.inf, np.inf)
    ) -> Array:
        """The network's inputs at some positions in planes, looking no farther than `reach` for context."""
        at = np.add.outer(positions, self.context.clip(*reach)).clip(0, self.slices.cells - 1).ravel()
        below, above = (
            arrays.xp.stack([self.plane(index, arrays) for index in indices.astype(int).tolist()])
            for indices in (np.floor(at), np.ceil(at))
        )
        shares = (at % 1).reshape(-1, 1, 1, 1)
        channels = below * arrays.floats((1 - shares) / FULL_SCALE) + above * arrays.floats(shares / FULL_SCALE)
        return channels.reshape(len(positions), -1, self.rows.cells, self.columns.cells)

    def inputs(self, position: float, reach: tuple[float, float] = (-np.inf, np.inf)) -> np.ndarray:
        """`batch`, for one position."""
        return self.batch([position], reach=reach)[0]


def kept_planes(planes: np.ndarray) -> Callable[[int, Arrays], Array]:
    """A `Placement.plane` for planes that are resampled already."""

    @cache
    def stacked(arrays: Arrays) -> list[Array]:
        return list(arrays.from_host(planes))

    def plane(index: int, arrays: Arrays) -> Array:
        return stacked(arrays)[index]

    return plane


def place(image: Image, grid: Grid) -> Placement:
    """Put an image on a grid.

    Parameters
    ----------
    image
        One of the other kind than the grid's is made to fit, for users who run a model anyway.
    grid
        A model's.

    Returns
    -------
    Placement
    """
    if isinstance(image, Photo):
        return _place_photo(image, grid)
    if isinstance(grid, PhotoGrid):
        grid = ScanGrid(size=grid.size, pixel_mm=0.1, slice_mm=0, context_mm=(0, 0, 0), window=WINDOWS["soft tissue"])
    return _place_scan(_enlarged(image, grid), grid)


def _place_photo(photo: Photo, grid: Grid) -> Placement:
    small = PIL.Image.fromarray(photo.pixels).resize(grid.size[::-1], PIL.Image.Resampling.BILINEAR, reducing_gap=2)
    colours = small if isinstance(grid, PhotoGrid) else small.convert("L")
    copies = 1 if isinstance(grid, PhotoGrid) else grid.channels
    plane = np.atleast_3d(np.asarray(colours)).transpose(2, 0, 1).copy()
    rows, columns = map(Axis.spanning, photo.shape, grid.size)
    return Placement(Axis.spanning(1, 1), rows, columns, np.zeros(copies), kept_planes(plane[None]))


def _place_scan(scan: Scan, grid: ScanGrid) -> Placement:
    slice_mm = scan.geometry.spacing[0]
    group = max(1, int(grid.slice_mm / slice_mm + _THICKER_BY))
    slices = Axis(scan.shape[0], -(-scan.shape[0] // group), (group - 1) / 2, group)
    rows, columns = _axes_around_body(scan, grid)
    low, high = grid.full_range or grid.window

    @cache
    def constants(arrays: Arrays) -> tuple[list[tuple[Array, slice]], Array, Array]:
        bands = [(arrays.floats(weights), used) for weights, used in _bands(rows.shrinking())]
        return bands, arrays.floats(columns.shrinking().T), arrays.floats(np.array([low]))

    @cache
    def run_of_planes(number: int, arrays: Arrays) -> list[Array]:
        xp = arrays.xp
        bands, across, air = constants(arrays)
        length = arrays.planes_at_once * group
        slab = arrays.floats(scan.voxels[number * length : (number + 1) * length])
        # Clipping before resampling makes a scan that was already clipped the same input. NaN becomes air.
        xp.clip(xp.fmax(slab, air, out=slab), None, high, out=slab)
        averaged = _averaged(slab, group, arrays) - low
        resampled = xp.concatenate([down @ averaged[:, used] for down, used in bands], 1) @ across
        if grid.full_range:
            levels = grid.normalised(resampled + low) * FULL_SCALE
        else:
            levels = resampled * (FULL_SCALE / (high - low))
        return list(arrays.cast(levels + 0.5, "uint8")[:, None])

    def plane(index: int, arrays: Arrays) -> Array:
        number, place_in_run = divmod(index, arrays.planes_at_once)
        return run_of_planes(number, arrays)[place_in_run]

    plane_mm = slice_mm * group
    return Placement(slices, rows, columns, np.array(grid.context_mm) / plane_mm, plane, plane_mm)


def _enlarged(scan: Scan, grid: ScanGrid) -> Scan:
    if grid.least_body_mm is None:
        return scan
    across = _tissue(scan, grid).mean((0, 1))
    width_mm = np.ptp(_bulk(across)) * _WIDTH_PER_BULK * scan.shape[2] * scan.geometry.spacing[2]
    if width_mm >= grid.least_body_mm or max(across[0], across[-1]) > _CUT_OFF:
        return scan
    spacing = np.multiply(scan.geometry.spacing, min(grid.least_body_mm / width_mm, _MOST_ZOOM))
    return replace(scan, geometry=Geometry(scan.shape, affine_from_axes("IPL", tuple(spacing))))


def _tissue(scan: Scan, grid: ScanGrid) -> np.ndarray:
    return scan.thinned() > max(_TISSUE_HU, grid.window[0])


def _bands(matrix: np.ndarray) -> list[tuple[np.ndarray, slice]]:
    """A matrix that is 0 away from its diagonal, as runs of its rows with only the columns that they use."""
    runs = np.array_split(matrix, _BANDS)
    spans = [span(run.any(0)) for run in runs]
    return [(run[:, used], used) for run, used in zip(runs, spans, strict=True)]


def _averaged(slab: Array, group: int, arrays: Arrays) -> Array:
    """The mean of each `group` of slices. The last may be incomplete."""
    if group == 1:
        return slab
    whole = len(slab) - len(slab) % group
    means = slab[:whole].reshape(-1, group, *slab.shape[1:]).mean(1)
    return means if whole == len(slab) else arrays.xp.concatenate([means, slab[whole:].mean(0)[None]])


def _axes_around_body(scan: Scan, grid: ScanGrid) -> tuple[Axis, Axis]:
    tissue = _tissue(scan, grid)
    lengths = np.array(scan.shape[1:])
    spacing = np.array(scan.geometry.spacing[1:])
    starts, ends = np.transpose([_bulk(tissue.sum((0, 2))), _bulk(tissue.sum((0, 1)))]) * lengths
    body_mm = np.minimum((ends - starts) * _WIDTH_PER_BULK, lengths) * spacing
    steps = max(grid.pixel_mm, *(body_mm / grid.size)) / spacing
    firsts = (starts + ends - 1) / 2 - steps * (np.array(grid.size) - 1) / 2
    rows, columns = map(Axis, scan.shape[1:], grid.size, firsts.tolist(), steps.tolist())
    return rows, columns


def _bulk(profile: np.ndarray) -> np.ndarray:
    """Where the middle 90% of a profile starts and ends, as fractions: the table and arms hardly move these."""
    mass = np.concatenate([[0], np.cumsum(profile + 1e-6)])
    return np.interp(_BULK, mass / mass[-1], np.linspace(0, 1, len(mass)))
