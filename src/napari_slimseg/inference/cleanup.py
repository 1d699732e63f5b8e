"""Removing the pieces that a card's rules call false, on the model's grid."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from napari_slimseg.images.boxes import bounding_box
from napari_slimseg.images.pieces import connected_pieces
from napari_slimseg.inference.prediction import winners
from napari_slimseg.models.arrays import HOST, Array, Arrays
from napari_slimseg.models.card import Card, IslandRule, LookAlikeRule, Rule
from napari_slimseg.models.grid import FULL_SCALE

# Among look-alikes the surest piece is the real one. At this power, size only keeps a speck from being taken for it.
_PROBABILITY_OVER_SIZE = 16
# A removed piece keeps one part in this many, so that it still shows as doubt, and a low threshold brings it back.
_FADING = 4


@dataclass(frozen=True)
class _Pieces:
    """For each connected component: its cells, and its mean and highest probability from 0 to 1."""

    sizes: np.ndarray
    means: np.ndarray
    peaks: np.ndarray

    @classmethod
    def measure(cls, components: np.ndarray, levels: np.ndarray) -> "_Pieces":
        sizes = np.bincount(components)
        means = np.bincount(components, levels) / np.maximum(sizes, 1)
        peaks = np.zeros(len(sizes), levels.dtype)
        np.maximum.at(peaks, components, levels)
        return cls(sizes, means / FULL_SCALE, peaks / FULL_SCALE)


def clean_up(probabilities: Array, card: Card, arrays: Arrays = HOST) -> np.ndarray:
    """Give false pieces to the next likeliest class.

    Parameters
    ----------
    probabilities
        A `Prediction`'s. They are changed in place.
    card
        Its `cleanup` rules are applied in their order.
    arrays
        Holds the probabilities.

    Returns
    -------
    numpy.ndarray
        Their `winners` after that.
    """
    output_of = {entry.value: output for output, entry in enumerate(card.classes, 1)}
    best = winners(probabilities, arrays)
    for rule in card.cleanup:
        outputs = [output_of[value] for value in card.component_group(rule.value)]
        _apply(rule, outputs, probabilities, best, arrays)
    return best


def _islands(rule: IslandRule, pieces: _Pieces) -> np.ndarray:
    largest = pieces.sizes.argmax()
    small = pieces.sizes < rule.min_share * pieces.sizes[largest]
    if rule.keep_sure:
        small &= pieces.peaks < pieces.means[largest]
    unsure = pieces.means < rule.min_probability
    if rule.speck_cells is not None:
        unsure &= pieces.sizes < rule.speck_cells
    return small | unsure


def _look_alikes(rule: LookAlikeRule, pieces: _Pieces) -> np.ndarray:
    real = np.argmax(pieces.sizes * pieces.means**_PROBABILITY_OVER_SIZE)
    return pieces.means < pieces.means[real] - rule.max_gap


def _apply(rule: Rule, outputs: list[int], probabilities: Array, best: np.ndarray, arrays: Arrays) -> None:
    region = reduce(np.logical_or, [best == output for output in outputs])
    if (box := bounding_box(region)) is None:
        return
    inside = np.ascontiguousarray(region[box])
    components = connected_pieces(inside)[inside]
    maps = [arrays.to_host(probabilities[:, output][box]) for output in outputs]
    pieces = _Pieces.measure(components, np.sum([levels[inside] for levels in maps], 0, dtype=int))
    is_false = _islands(rule, pieces) if isinstance(rule, IslandRule) else _look_alikes(rule, pieces)
    false_cells = np.unravel_index(np.flatnonzero(inside)[is_false[components]], inside.shape)
    plane, row, column = (index + side.start for index, side in zip(false_cells, box, strict=True))
    if not plane.size:
        return

    cells = arrays.to_host(probabilities[plane, :, row, column]).astype(int)
    kept = cells[:, outputs] // _FADING
    moved = (cells[:, outputs] - kept).sum(1)
    cells[:, outputs] = 0
    heirs = cells.argmax(1)
    cells[np.arange(len(cells)), heirs] += moved
    cells[:, outputs] = kept
    best[plane, row, column] = heirs
    probabilities[plane, :, row, column] = arrays.from_host(cells.clip(max=FULL_SCALE).astype(np.uint8))
