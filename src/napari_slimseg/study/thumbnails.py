"""Small pictures of cases."""

import numpy as np
import PIL.Image
from PIL import ImageOps

from napari_slimseg.images import Image, Mask, Photo
from napari_slimseg.images.image import WINDOWS


def thumbnail(image: Image, mask: Mask | None, side: int) -> PIL.Image.Image:
    """A square picture with the mask's outlines. Of a scan it shows the axial slice with the most labels."""
    if isinstance(image, Photo):
        pixels, labels, extent = image.pixels, mask.labels if mask else None, np.array(image.shape, float)
    else:
        labelled = np.count_nonzero(mask.labels[:, ::4, ::4], (1, 2)) if mask else np.zeros(1)
        index = int(labelled.argmax()) if labelled.any() else image.shape[0] // 2
        pixels = np.interp(image.voxels[index], WINDOWS["soft tissue"], (0, 255)).astype(np.uint8)
        labels, extent = mask.labels[index] if mask else None, np.multiply(image.shape, image.geometry.spacing)[1:]
    rows, columns = np.maximum(np.rint(extent * side / extent.max()), 1).astype(int).tolist()
    small = np.array(PIL.Image.fromarray(pixels).resize((columns, rows), reducing_gap=2).convert("RGB"))
    if mask and labels is not None:
        labels = np.asarray(PIL.Image.fromarray(labels).resize((columns, rows), PIL.Image.Resampling.NEAREST))
        around = np.pad(labels, 1, mode="edge")
        edge = (
            (around[:-2, 1:-1] != labels)
            | (around[2:, 1:-1] != labels)
            | (around[1:-1, :-2] != labels)
            | (around[1:-1, 2:] != labels)
        )
        for entry in mask.classes:
            small[edge & (labels == entry.value)] = entry.rgb
    return ImageOps.pad(PIL.Image.fromarray(small), (side, side))
