"""How large a photo's pixels are, and how that is known."""

import math
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from napari_slimseg.analysis.tables import Exact, Row
from napari_slimseg.images import Photo
from napari_slimseg.settings import Settings


class Ruler(Settings):
    """A line between two upright indices, along something that is `mm` long."""

    start: tuple[float, float]
    end: tuple[float, float]
    mm: float = Field(gt=0)

    @property
    def pixel_mm(self) -> float:
        return self.mm / math.dist(self.start, self.end)


@dataclass(frozen=True)
class Scale:
    """`source` is the photo's own ruler, a number typed for it, another photo's scale, or a command's default."""

    pixel_mm: float
    source: Literal["ruler", "typed", "copied", "default"]

    @property
    def columns(self) -> Row:
        return {"pixel_mm": Exact(self.pixel_mm), "scale": self.source}


def setup_of(photo: Photo) -> str:
    """Equal for photos of one size, upright or on their side, from one camera at one zoom."""
    return f"{max(photo.shape)}×{min(photo.shape)} pixels from {photo.camera or 'an unnamed camera'}"
