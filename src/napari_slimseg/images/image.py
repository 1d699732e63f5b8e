"""The two kinds of image."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar, Literal

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.geometry import Geometry

Kind = Literal["scan", "photo"]

FLIP_AXES = {"head-foot": 0, "front-back": 1, "left-right": 2}
# The Hounsfield units that show as black and as white.
WINDOWS = {"soft tissue": (-160, 240), "liver": (-15, 135), "lung": (-1350, 150), "bone": (-500, 1300)}


@dataclass(frozen=True, eq=False)
class Scan:
    """A volume.

    Attributes
    ----------
    name
        What messages call it.
    voxels
        Upright, as `geometry` has them.
    modality
        DICOM's code for it, where the source says.
    unit
        What the values are in, where they are known not to be Hounsfield units, such as "MGML" or "unknown".
    """

    kind: ClassVar[Kind] = "scan"
    name: str
    voxels: np.ndarray
    geometry: Geometry
    modality: str | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.voxels, np.ndarray) or self.voxels.dtype.kind not in "biuf":
            raise SlimSegError("A scan's voxels are a NumPy array of real numbers; open a file with open_image.")
        if not isinstance(self.geometry, Geometry) or self.voxels.shape != self.geometry.shape:
            raise SlimSegError(f"Voxels of shape {self.voxels.shape} need a Geometry of that upright shape.")

    @property
    def is_hounsfield(self) -> bool:
        """As far as the source says."""
        return self.modality in (None, "CT") and self.unit is None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.voxels.shape

    def flip(self, axis: int) -> "Scan":
        """Correct a scan whose header is wrong about one upright axis. Its masks still fit the source."""
        geometry = replace(self.geometry, flipped=self.geometry.flipped ^ {axis})
        return replace(self, voxels=np.flip(self.voxels, axis), geometry=geometry)

    def thinned(self) -> np.ndarray:
        """An even sample of the voxels that is enough for statistics, however large the scan."""
        slices, rows, columns = (max(1, length // most) for length, most in zip(self.shape, (24, 96, 96), strict=True))
        return self.voxels[::slices, ::rows, ::columns]


@dataclass(frozen=True, eq=False)
class Photo:
    """A colour picture.

    Attributes
    ----------
    name
        What messages call it.
    pixels
        8-bit RGB of shape (rows, columns, 3), the right way up.
    exif_orientation
        How they were turned from those in the file; 1 is not at all.
    camera
        Its make, model and zoom, as far as the file says.
    """

    kind: ClassVar[Kind] = "photo"
    geometry: ClassVar[None] = None
    name: str
    pixels: np.ndarray
    exif_orientation: int = 1
    camera: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.pixels, np.ndarray) or self.pixels.dtype != np.uint8 or self.pixels.shape[2:] != (3,):
            raise SlimSegError("A photo's pixels are uint8 of shape (rows, columns, 3); use Photo.from_array.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[:2]

    @classmethod
    def from_array(cls, name: str, array: np.ndarray) -> "Photo":
        """Make a photo from grey, RGB or RGBA values of any depth.

        Other types than 8-bit are scaled by the fewest bits that hold them, since cameras put
        10, 12 and 14 bits in 16-bit files; floats up to 1 are fractions of white.
        """
        channels = np.atleast_3d(array)
        if np.ndim(array) not in (2, 3) or channels.shape[2] > 4 or not channels.size:
            raise SlimSegError(f"An array of shape {np.shape(array)} is no photo; give it (rows, columns, channels).")
        colours = channels[..., :3] if channels.shape[2] >= 3 else channels[..., :1]
        if colours.dtype != np.uint8:
            colours = np.nan_to_num(colours.astype(np.float32), copy=False, posinf=0, neginf=0)
            peak = float(colours.max())
            white = 1 if peak <= 1 else next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if peak < 2**bits), peak)
            colours = (colours * (255 / white)).clip(0, 255).round().astype(np.uint8)
        return cls(name, np.broadcast_to(colours, (*colours.shape[:2], 3)))


Image = Scan | Photo


def unflipped(image: Image) -> Image:
    """An image as its file has it."""
    if isinstance(image, Scan):
        return reduce(Scan.flip, image.geometry.flipped, image)
    return image
