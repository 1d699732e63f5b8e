"""What becomes of a stroke of the brush, eraser, polygon or fill."""

from dataclasses import dataclass

import numpy as np

from napari_slimseg.editing.change import Change
from napari_slimseg.images import Image, Scan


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
