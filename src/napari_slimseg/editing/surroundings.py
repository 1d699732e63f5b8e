"""What there is to know about the place where a stroke was drawn, as maps on a coarse grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_slimseg.editing.change import Change
from napari_slimseg.images import Image, Photo
from napari_slimseg.images.boxes import Box

Probability = Callable[[Sequence[np.ndarray]], np.ndarray | None]

_CELLS = {"scan": 64_000, "photo": 30_000}
_FAR_MM = 50.0
_EDGE_COST = 8
_ONE_GREY_LEVEL = 0.004


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The image around a stroke, on a grid that takes every few pixels.

    Attributes
    ----------
    spacing
        Of the grid, in mm. A photo has no scale, so its long side counts as 200 mm.
    open
        What could change: the other side of the class's border from where the stroke wants it.
    evidence
        Maps with values of about 1, which the smart stroke's networks were trained on in this order.
    """

    box: Box
    spacing: np.ndarray
    stroke: np.ndarray
    open: np.ndarray
    evidence: np.ndarray


def surroundings(
    image: Image, labels: np.ndarray, stroke: Change, value: int, probability: Probability
) -> Surroundings:
    points = np.array(np.unravel_index(stroke.indices, labels.shape))
    adding = bool(stroke.values[0])

    def laid_out(reach_mm: float, cells: int) -> tuple[Box, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        box, spacing = _coarse_box(image, points, reach_mm, cells)
        is_open = (labels[box] == value) != adding
        return box, spacing, _marked(points, box), is_open, _distance_to(~is_open, spacing)

    # The deeper a stroke lies in what is wrong, the larger the part. A shallow one gets a finer grid instead.
    _, spacing, marked, _, depth = laid_out(15, _CELLS[image.kind] // 8)
    reach_mm = 30 + 4 * min(float(np.median(depth[marked])), 15)
    box, spacing, marked, is_open, depth = laid_out(reach_mm * (1 if labels.ndim == 3 else 2), _CELLS[image.kind])

    look = _look(image, box)
    direction = 1 if adding else -1
    contrast = (look.T - np.median(look[:, marked], 1)).T
    believed = probability([np.arange(side.start, side.stop, side.step) for side in box])
    odds = np.zeros(marked.shape) if believed is None else _log_odds(believed) * direction / 3
    own_depth = float(np.median(depth[marked])) + spacing.min()
    evidence = [
        np.full(marked.shape, direction),
        np.full(marked.shape, np.log(own_depth) - 1.5),
        marked * 3,
        is_open * 2 - 1,
        (labels[box] != value) & (labels[box] != 0),
        3 - np.log1p(_distance_to(marked, spacing)),
        3 - np.log1p(_across_edges(marked, look, spacing) / 4),
        np.log1p(depth) - 1,
        np.minimum(depth / own_depth, 3) - 1,
        odds,
        odds - np.median(odds[marked]),
        np.log1p(np.linalg.norm(contrast, axis=0)) - 1,
        *np.arcsinh(contrast) / 2,
        *look / 10,
    ]
    return Surroundings(box, spacing, marked, is_open, np.array(evidence, np.float32))


def _log_odds(probability: np.ndarray) -> np.ndarray:
    return np.log((probability + _ONE_GREY_LEVEL) / (1 + _ONE_GREY_LEVEL - probability))


def _coarse_box(image: Image, points: np.ndarray, reach_mm: float, cells: int) -> tuple[Box, np.ndarray]:
    shape = np.array(image.shape)
    spacing = np.array(image.geometry.spacing) if image.geometry else np.full(2, 200 / shape.max())
    reach = (reach_mm / spacing).astype(int)
    starts, stops = np.maximum(points.min(1) - reach, 0), np.minimum(points.max(1) + reach + 1, shape)
    steps = np.ones(len(shape), int)
    while np.ceil((stops - starts) / steps).prod() > 1.25 * cells:
        sizes = (steps + 0.5) * spacing
        steps += sizes <= sizes.min() * 1.01
    # The grid passes through the stroke's own slice.
    starts += (points[:, 0] - starts) % steps
    return tuple(map(slice, starts.tolist(), stops.tolist(), steps.tolist())), spacing * steps


def _marked(points: np.ndarray, box: Box) -> np.ndarray:
    marked = np.zeros([len(range(side.start, side.stop, side.step)) for side in box], bool)
    cells = [np.rint((along - side.start) / side.step).astype(int) for along, side in zip(points, box, strict=True)]
    marked.put(np.ravel_multi_index(cells, marked.shape, "clip"), True)
    return marked


def _distance_to(region: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(~region, spacing) if region.any() else np.full(region.shape, _FAR_MM)


def _look(image: Image, box: Box) -> np.ndarray:
    """Smoothed values, colours first, in units of about the faintest difference that is an edge."""
    values = (
        (np.moveaxis(image.pixels[box], -1, 0) - 128.0) / 6
        if isinstance(image, Photo)
        else np.nan_to_num(image.voxels[box].astype(np.float32), nan=-1000).clip(-125, 275)[None] / 12
    )
    return ndimage.gaussian_filter(values.astype(np.float32), (0,) * (values.ndim - 2) + (0.5, 0.5))


def _across_edges(start: np.ndarray, look: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The cheapest path's length from `start`, where each change of look adds to it. Sweeps stand in for Dijkstra."""
    distance = np.where(start, 0, 1e4).astype(np.float32)
    costs = [
        np.moveaxis(np.hypot(step, _EDGE_COST * np.linalg.norm(np.diff(look, axis=axis + 1), axis=0)), axis, 0)
        for axis, step in enumerate(spacing.tolist())
    ]
    for axis in (*range(start.ndim),) * 2:
        planes, cost = np.moveaxis(distance, axis, 0), costs[axis]
        for ordered, steps in ((planes, cost), (planes[::-1], cost[::-1])):
            travelled = np.concatenate([np.zeros_like(ordered[:1]), steps.cumsum(0)])
            ordered[...] = np.minimum.accumulate(ordered - travelled) + travelled
    return np.maximum(distance, 0)
