"""What becomes of a stroke of the brush, eraser, polygon or fill."""

from dataclasses import dataclass

import numpy as np

from napari_slimseg.editing.change import Change
from napari_slimseg.editing.operations import Structure
from napari_slimseg.images import ClassTable, Image, Scan


@dataclass
class Brush:
    """A `smart` scribble is a prompt for the whole part under it. A `hounsfield` range limits where strokes act."""

    smart: bool = False
    hounsfield: tuple[float, float] | None = None

    def limited(self, change: Change, image: Image) -> Change:
        if self.hounsfield is None or not isinstance(image, Scan):
            return change
        values = image.voxels[np.unravel_index(change.indices, image.shape)]
        return change.only((values >= self.hounsfield[0]) & (values <= self.hounsfield[1]))


def nested_erasure(stroke: Change, labels: np.ndarray, classes: ClassTable, in_hand: int) -> Change:
    """Keep an eraser that is meant for a tumour from making a hole in its liver.

    It is meant for the class in hand if that lies inside another or is under the stroke, and otherwise for the class
    that the stroke mostly covers.
    """
    beneath = labels.take(stroke.indices)
    if stroke.values.any() or not beneath.any():
        return stroke
    structure = Structure.of(in_hand, classes)
    if not (structure.host or (in_hand and in_hand in beneath)):
        structure = Structure.of(int(np.bincount(beneath[beneath != 0]).argmax()), classes)
    if not structure.host:
        return stroke
    others = stroke.only(~np.isin(beneath, [structure.value, structure.host]))
    return structure.released(labels, stroke.indices[beneath == structure.value]) + others


def around_its_parts(outline: Change, labels: np.ndarray, classes: ClassTable) -> Change:
    """Keep a polygon around a liver from wiping out its tumours. A fill of nothing but a tumour is meant for that."""
    if not len(outline):
        return outline
    is_part = np.isin(labels.take(outline.indices), Structure.of(int(outline.values[0]), classes).parts)
    return outline if is_part.all() else outline.only(~is_part)
