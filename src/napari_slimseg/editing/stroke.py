"""A stroke of the brush, eraser, polygon or fill, from press to release."""

import numpy as np
from numpy.typing import ArrayLike

from napari_slimseg.editing.change import Change


class Stroke:
    """Paint that lies in `labels` for the eye only, until `lift` takes it off again to be made an edit or dropped.

    Attributes
    ----------
    is_scribble
        False for a polygon or a fill, which say exactly what they mean.
    """

    def __init__(self, labels: np.ndarray) -> None:
        self.is_scribble = True
        self._labels = labels.ravel()
        self._covered = np.zeros(labels.size, bool)  # Pages that are never written take no memory.
        self._beneath: list[Change] = []
        self._wanted: list[np.ndarray] = []

    def cover(self, indices: np.ndarray, values: ArrayLike) -> None:
        """Note where paint is about to go, for a canvas that writes into the array itself."""
        fresh = ~self._covered[indices]
        self._covered[indices] = True
        self._beneath.append(Change(indices[fresh], self._labels[indices[fresh]]))
        self._wanted.append(np.broadcast_to(values, indices.shape)[fresh].astype(self._labels.dtype))

    def paint(self, indices: np.ndarray, values: ArrayLike) -> None:
        self.cover(indices, values)
        self._labels[indices] = values

    def lift(self) -> Change:
        """Put back what lay beneath, and return what was painted, also over voxels that had that class already."""
        if not self._beneath:
            return Change.nothing()
        indices = np.concatenate([part.indices for part in self._beneath])
        beneath = np.concatenate([part.values for part in self._beneath])
        painted = Change(indices, self._labels[indices])
        self._labels[indices] = beneath
        # A canvas may spare some of what it announced, such as other classes.
        return painted.only((painted.values != beneath) | (painted.values == np.concatenate(self._wanted)))
