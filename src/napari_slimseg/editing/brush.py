"""What becomes of a stroke of the brush, eraser, polygon or fill."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.change import Change
from napari_slimseg.editing.snapping import snap
from napari_slimseg.images import Scan


class Probabilities(Protocol):
    """A model's view of the image."""

    def probability(self, name: str, indices: Sequence[np.ndarray]) -> np.ndarray | None:
        """A class's probability on the grid that `indices` span; None for a class that the model lacks."""


@dataclass
class Brush:
    """A `smart` stroke takes the whole part under it along. A `hounsfield` range limits where strokes act."""

    smart: bool = False
    hounsfield: tuple[float, float] | None = None

    def apply(self, stroke: Change, annotation: Annotation, model: Probabilities | None) -> None:
        stroke = self._within_range(stroke, annotation)
        snapped = self._snapped(stroke, annotation, model) if self.smart else Change.nothing()
        annotation.apply_stroke(stroke, self._within_range(snapped, annotation))

    def _snapped(self, stroke: Change, annotation: Annotation, model: Probabilities | None) -> Change:
        correction = stroke.only(annotation.labels.take(stroke.indices) != stroke.values)
        if not len(correction):
            return Change.nothing()
        # An eraser's stroke is about the class that it mostly took away.
        erased = annotation.labels.take(correction.indices)
        value = int(correction.values[0] or np.bincount(erased.astype(int)).argmax())

        def probability(indices: Sequence[np.ndarray]) -> np.ndarray | None:
            return model.probability(annotation.name_of(value), indices) if model else None

        return snap(annotation.image, annotation.labels, correction, value, probability)

    def _within_range(self, change: Change, annotation: Annotation) -> Change:
        if self.hounsfield is None or not isinstance(annotation.image, Scan):
            return change
        values = annotation.image.voxels[np.unravel_index(change.indices, annotation.image.shape)]
        return change.only((values >= self.hounsfield[0]) & (values <= self.hounsfield[1]))
