"""Correcting a mask: from a scribble or a click to the whole wrong part that it lies in.

A small network scores each cell near the stroke by its `Surroundings`. What scores above zero and hangs together with
the stroke changes with it. The networks come from recipes/train_stroke.py.
"""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from napari_slimseg.editing.change import Change
from napari_slimseg.editing.surroundings import Probability, Surroundings, surroundings
from napari_slimseg.graphs import load_graph
from napari_slimseg.images import Image
from napari_slimseg.images.boxes import Box, bounding_box
from napari_slimseg.images.pieces import connected_pieces
from napari_slimseg.shipped import SHIPPED

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_COARSEST_STRIDE = 8
# Added to the log odds. On the validation scans, strokes that are a little bold leave fewer voxels wrong.
_BOLDNESS = {"scan": 0.6, "photo": 0.0}


def snap(image: Image, labels: np.ndarray, stroke: Change, value: int, probability: Probability) -> Change:
    """The change that takes the part under `stroke` into the class `value`, or out of it for an eraser's stroke."""
    near = surroundings(image, labels, stroke, value, probability)
    (score,) = stroke_network(image.kind).run(None, {"evidence": padded(near.evidence)[None]})
    score = score[0, 0, *map(slice, near.open.shape)] + _BOLDNESS[image.kind]
    return scored_part(labels, stroke, value, near, score)


@cache
def stroke_network(kind: str) -> "InferenceSession":
    return load_graph((SHIPPED / "smart-stroke" / f"{kind}.onnx").read_bytes())


def padded(maps: np.ndarray) -> np.ndarray:
    return np.pad(maps, [(0, 0), *((0, -length % _COARSEST_STRIDE) for length in maps.shape[1:])])


def scored_part(labels: np.ndarray, stroke: Change, value: int, near: Surroundings, score: np.ndarray) -> Change:
    adding = bool(stroke.values[0])
    # Carrying the score over the mask's border lets the part meet the mask without a seam, and joins a thin rim up.
    weight = ndimage.gaussian_filter(near.open.astype(np.float32), 0.4)
    score = ndimage.gaussian_filter(score.clip(-6, 6) * near.open, 0.4) / np.maximum(weight, 1e-6) - 0.01
    pieces = connected_pieces((score > 0) | near.stroke)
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
