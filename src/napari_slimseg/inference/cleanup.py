"""Removing the pieces that a card's rules call false, on the model's grid."""

from dataclasses import dataclass

import cc3d
import numpy as np

from napari_slimseg.images.boxes import bounding_box
from napari_slimseg.inference.prediction import winners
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


def clean_up(probabilities: np.ndarray, card: Card) -> None:
    """Give false pieces to the next likeliest class.

    Parameters
    ----------
    probabilities
        A `Prediction`'s. They are changed in place.
    card
        Its `cleanup` rules are applied in their order.
    """
    output_of = {entry.value: output for output, entry in enumerate(card.classes, 1)}
    best = winners(probabilities)
    for rule in card.cleanup:
        _apply(rule, [output_of[value] for value in card.component_group(rule.value)], probabilities, best)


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


def _apply(rule: Rule, outputs: list[int], probabilities: np.ndarray, best: np.ndarray) -> None:
    region = np.logical_or.reduce([best == output for output in outputs])
    if (box := bounding_box(region)) is None:
        return
    inside = np.nonzero(region[box])
    components = cc3d.connected_components(region[box])[inside]
    plane, row, column = (index + side.start for index, side in zip(inside, box, strict=True))
    levels = np.sum([probabilities[plane, output, row, column] for output in outputs], 0, dtype=int)
    pieces = _Pieces.measure(components, levels)
    is_false = _islands(rule, pieces) if isinstance(rule, IslandRule) else _look_alikes(rule, pieces)
    plane, row, column = (index[is_false[components]] for index in (plane, row, column))

    cells = probabilities[plane, :, row, column].astype(int)
    kept = cells[:, outputs] // _FADING
    moved = (cells[:, outputs] - kept).sum(1)
    cells[:, outputs] = 0
    heirs = cells.argmax(1)
    cells[np.arange(len(cells)), heirs] += moved
    cells[:, outputs] = kept
    best[plane, row, column] = heirs
    probabilities[plane, :, row, column] = cells.clip(max=FULL_SCALE)
