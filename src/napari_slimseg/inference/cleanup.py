"""Removing stray islands, on the model's grid."""

import cc3d
import numpy as np

from napari_slimseg.images.boxes import bounding_box
from napari_slimseg.inference.prediction import winners
from napari_slimseg.models.card import Card

# A piece this large beside the largest is real: a second lesion, or a lobe that the edge of the scan cut off.
_REAL_SHARE = 0.2


def remove_islands(probabilities: np.ndarray, card: Card) -> None:
    """Give each body's stray pieces to the next likeliest class, in place."""
    output_of = {entry.value: output for output, entry in enumerate(card.classes, 1)}
    best = winners(probabilities)
    for body in card.bodies:
        outputs = [output_of[value] for value in body]
        region = np.logical_or.reduce([best == output for output in outputs])
        if (box := bounding_box(region)) is None:
            continue
        pieces = cc3d.connected_components(region[box])
        sizes = np.bincount(pieces[region[box]])
        plane, row, column = (
            index + side.start
            for index, side in zip(
                np.nonzero(region[box] & (sizes < _REAL_SHARE * sizes.max())[pieces]), box, strict=True
            )
        )
        for output in outputs:
            probabilities[plane, output, row, column] = 0
        best[plane, row, column] = probabilities[plane, :, row, column].argmax(1)
