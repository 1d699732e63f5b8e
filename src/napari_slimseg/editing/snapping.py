"""The smart stroke: from a scribble to the whole part that it lies in.

Each voxel near the stroke gets a score from how far it is, both straight and across the image's edges, from how
it looks beside the stroke and beside the mask's two sides, and from the model's opinion. What scores above zero
and hangs together with the stroke changes with it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cc3d
import numpy as np
from scipy import ndimage

from napari_slimseg.editing.change import Change
from napari_slimseg.images import Image, Photo
from napari_slimseg.images.boxes import Box, bounding_box

Likelihood = Callable[[Sequence[np.ndarray]], np.ndarray | None]

_REACH_MM = 55
_COARSE_VOXELS = {"scan": 110_000, "photo": 40_000}
_EDGE_COST = 8

# Weights on `Surroundings.evidence`, by kind of image and whether the stroke adds, from a logistic regression like that
# of benchmarks/corrections.py --fit. The eraser's for scans are moved halfway to the brush's: thick wrong inclusions
# are too rare in real masks to teach it to follow edges.
WEIGHTS = {
    ("scan", True): (4.9, 2.6, -3.31, -1.26, -0.01, 1.79, -0.62, -1.56, 0.28, 0.05, 0.56),
    ("scan", False): (3.16, 0.84, -1.96, -1.16, -0.92, 1.68, -0.1, -0.96, 0.44, 0.12, 0.33),
    ("photo", False): (0.84, 0.25, -0.81, -1.07, -0.8, 1.77, -0.19, -0.81, 0.86, -0.1, 0.49),
    ("photo", True): (1.18, -0.5, -0.52, -0.36, -2.67, 1.24, 0.36, -0.21, 0.59, -0.05, 0.55),
}


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The image around a stroke, on a grid that takes every few pixels.

    Attributes
    ----------
    open
        What could change: the other side of the class's border from where the stroke wants it.
    evidence
        One map for each of the `WEIGHTS`.
    """

    box: Box
    stroke: np.ndarray
    open: np.ndarray
    evidence: np.ndarray


def snap(image: Image, labels: np.ndarray, stroke: Change, value: int, likelihood: Likelihood) -> Change:
    """The change that takes the part under `stroke` into the class `value`, or out of it for an eraser's stroke."""
    adding = bool(stroke.values[0])
    near = surroundings(image, labels, stroke, value, likelihood)
    score = np.tensordot(np.array(WEIGHTS[image.kind, adding], np.float32), near.evidence, 1)
    # Carrying the score over the mask's border lets the part meet the mask without a seam.
    weight = ndimage.gaussian_filter(near.open.astype(np.float32), 0.8)
    score = ndimage.gaussian_filter(score.clip(-3, 3) * near.open, 0.8) / np.maximum(weight, 1e-6) - 0.01
    pieces = cc3d.connected_components((score > 0) & near.open | near.stroke)
    part = ndimage.binary_dilation(np.isin(pieces, pieces[near.stroke]), np.ones((3,) * labels.ndim))
    inner = bounding_box(part, margin=1)
    assert inner is not None
    box, chosen = _enlarged(np.where(part, score, -np.abs(score))[inner], inner, near.box)
    # A stroke that takes a part from another class may take the rest of that part too.
    sources = {0, int(np.bincount(labels.take(stroke.indices).astype(int)).argmax())} if adding else {value}
    chosen &= np.logical_or.reduce([labels[box] == source for source in sources])
    return Change.within(labels, box, chosen, value if adding else 0)


def _enlarged(score: np.ndarray, inner: Box, coarse: Box) -> tuple[Box, np.ndarray]:
    """Interpolate a box of the coarse grid to every pixel; return where that lies, and where it is positive."""
    for axis, side in enumerate(coarse):
        count = score.shape[axis]
        positions = np.arange((count - 1) * side.step + 1) / side.step
        weights = np.maximum(1 - np.abs(positions - np.arange(count)[:, None]), 0).astype(np.float32)
        score = np.moveaxis(np.moveaxis(score, axis, -1) @ weights, -1, axis)
    starts = (side.start + part.start * side.step for side, part in zip(coarse, inner, strict=True))
    return tuple(slice(start, start + length) for start, length in zip(starts, score.shape, strict=True)), score > 0


def surroundings(image: Image, labels: np.ndarray, stroke: Change, value: int, likelihood: Likelihood) -> Surroundings:
    points = np.array(np.unravel_index(stroke.indices, labels.shape))
    box, spacing = _coarse_box(image, points)
    look = _look(image, box)
    marked = np.zeros(look.shape[1:], bool)
    cells = [np.rint((along - side.start) / side.step).astype(int) for along, side in zip(points, box, strict=True)]
    marked.put(np.ravel_multi_index(cells, marked.shape, "clip"), True)
    adding = bool(stroke.values[0])
    is_open = (labels[box] == value) != adding
    chance = likelihood([np.arange(side.start, side.stop, side.step) for side in box])
    odds = (
        np.zeros(marked.shape)
        if chance is None
        else np.log((chance + 0.004) / (1.004 - chance)) * (1 if adding else -1)
    )

    def distance_to(region: np.ndarray) -> np.ndarray:
        return ndimage.distance_transform_edt(~region, spacing) if region.any() else np.full(region.shape, 50.0)

    def unlike(region: np.ndarray) -> np.ndarray:
        if not region.any():
            return np.zeros(region.shape)
        return np.log1p(np.linalg.norm(look.T - np.median(look[:, region], 1), axis=-1).T)

    straight, depth = distance_to(marked), distance_to(~is_open)
    own_depth = float(np.median(depth[marked])) + spacing.min()
    length = float(np.linalg.norm(np.ptp(np.argwhere(marked), axis=0) * spacing))
    evidence = [
        np.ones(marked.shape),
        np.log1p(straight / 4),
        # A cell on an edge has paid half of its cost, though it may lie inside.
        np.log1p(ndimage.minimum_filter(_across_edges(marked, look, spacing), 3) / 4),
        np.log1p(depth),
        np.minimum(depth / own_depth, 4),
        np.full(marked.shape, np.log(own_depth)),
        np.full(marked.shape, np.log1p(length)),
        unlike(marked),
        unlike(is_open & (depth > 2.5 * own_depth)),
        odds,
        np.minimum(odds - np.median(odds[marked]), 0),
    ]
    return Surroundings(box, marked, is_open, np.array(evidence, np.float32))


def _coarse_box(image: Image, points: np.ndarray) -> tuple[Box, np.ndarray]:
    """The coarse grid, and its spacing in mm. A photo has no scale, so its long side counts as 200 mm."""
    shape = np.array(image.shape)
    spacing = np.array(image.geometry.spacing) if image.geometry else np.full(2, 200 / shape.max())
    reach = shape if isinstance(image, Photo) else (_REACH_MM / spacing).astype(int)
    starts, stops = np.maximum(points.min(1) - reach, 0), np.minimum(points.max(1) + reach + 1, shape)
    cell_mm = (np.prod((stops - starts) * spacing) / _COARSE_VOXELS[image.kind]) ** (1 / len(shape))
    steps = np.maximum(np.rint(cell_mm / spacing), 1).astype(int)
    # The grid passes through the stroke's own slice.
    starts += (points[:, 0] - starts) % steps
    return tuple(map(slice, starts.tolist(), stops.tolist(), steps.tolist())), spacing * steps


def _look(image: Image, box: Box) -> np.ndarray:
    """Smoothed values, colours first, in units of about the faintest difference that is an edge."""
    values = (
        np.moveaxis(image.pixels[box], -1, 0) / 6
        if isinstance(image, Photo)
        else image.voxels[box].clip(-150, 300)[None] / 12
    )
    return ndimage.gaussian_filter(values.astype(np.float32), (0,) * (values.ndim - 2) + (0.6, 0.6))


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
