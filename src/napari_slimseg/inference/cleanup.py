"""Removing stray and doubtful pieces, on the model's grid."""

from collections.abc import Callable

import cc3d
import numpy as np

from napari_slimseg.images.boxes import bounding_box
from napari_slimseg.inference.prediction import winners
from napari_slimseg.models.card import Card

# A piece this large beside the largest is real: a second lesion, or a lobe that the edge of the scan cut off.
_REAL_SHARE = 0.2
# The mean probability, of 255, that a speck of an organ, any tumour and any skin lesion needs: an organ may be absent
# from a scan, and most faint tumours are vessels. A photo was taken for its lesion, so little is asked there.
_SURE_ORGAN, _SURE_TUMOUR, _SURE_LESION = 185, 220, 175
_SPECK_CELLS = 250
_NEARLY_AS_SURE = 8

# From the pieces' sizes and mean probabilities to which of them are false.
Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]


def remove_islands(probabilities: np.ndarray, card: Card) -> None:
    """Give false pieces to the next likeliest class, in place."""
    output_of = {entry.value: output for output, entry in enumerate(card.classes, 1)}
    best = winners(probabilities)

    def is_stray(sizes: np.ndarray, sure: np.ndarray) -> np.ndarray:
        unsure = (sizes < _SPECK_CELLS) & (sure < _SURE_ORGAN) if card.grid.kind == "scan" else sure < _SURE_LESION
        return (sizes < _REAL_SHARE * sizes.max()) | unsure

    for value in card.sketched:
        _remove(probabilities, best, [output_of[value]], _less_sure_than_the_best)
    for body in card.bodies:
        outputs = [output_of[value] for value in body]
        _remove(probabilities, best, outputs, is_stray)
        for tumour in outputs[1:]:
            _remove(probabilities, best, [tumour], lambda _, sure: sure < _SURE_TUMOUR)


def _less_sure_than_the_best(sizes: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """Look-alikes can be as large as the real thing, but are less sure; size only keeps a speck from leading."""
    return sure < sure[np.argmax(sizes * (sure / 255) ** 16)] - _NEARLY_AS_SURE


def _remove(probabilities: np.ndarray, best: np.ndarray, outputs: list[int], is_false: Rule) -> None:
    region = np.logical_or.reduce([best == output for output in outputs])
    if (box := bounding_box(region)) is None:
        return
    inside = np.nonzero(region[box])
    pieces = cc3d.connected_components(region[box])[inside]
    plane, row, column = (index + side.start for index, side in zip(inside, box, strict=True))
    likelihood = sum(probabilities[plane, output, row, column].astype(int) for output in outputs)
    sizes = np.bincount(pieces)
    false = is_false(sizes, np.bincount(pieces, likelihood) / np.maximum(sizes, 1))[pieces]
    plane, row, column = plane[false], row[false], column[false]
    # A quarter stays, so that the piece still shows as doubt, and a low threshold brings it back.
    cells = probabilities[plane, :, row, column].astype(int)
    kept = cells[:, outputs] // 4
    moved, cells[:, outputs] = (cells[:, outputs] - kept).sum(1), 0
    best[plane, row, column] = heirs = cells.argmax(1)
    cells[np.arange(len(cells)), heirs] += moved
    cells[:, outputs] = kept
    probabilities[plane, :, row, column] = cells.clip(max=255)
