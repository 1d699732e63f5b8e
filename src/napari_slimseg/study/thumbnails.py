"""Small pictures of cases."""

import numpy as np
import PIL.Image
from PIL import ImageOps

from napari_slimseg.images import Image, Photo
from napari_slimseg.images.image import WINDOWS


def thumbnail(image: Image, side: int) -> PIL.Image.Image:
    """A square picture. Of a scan it shows the middle axial slice."""
    if isinstance(image, Photo):
        pixels, extent = image.pixels, np.array(image.shape, float)
    else:
        pixels = np.interp(image.voxels[image.shape[0] // 2], WINDOWS["soft tissue"], (0, 255)).astype(np.uint8)
        extent = np.multiply(image.shape, image.geometry.spacing)[1:]
    rows, columns = np.maximum(np.rint(extent * side / extent.max()), 1).astype(int).tolist()
    small = PIL.Image.fromarray(pixels).resize((columns, rows), reducing_gap=2).convert("RGB")
    return ImageOps.pad(small, (side, side))
