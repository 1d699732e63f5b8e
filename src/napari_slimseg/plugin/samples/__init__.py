"""File > Open Sample. The CT is from TotalSegmentator's tests (Wasserthal et al.; Apache-2.0, see the licence here)."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_slimseg.images import Photo

if TYPE_CHECKING:
    from napari_slimseg.plugin.views.layers import LayerData

SAMPLE_CT = Path(__file__).with_name("example_ct.nii.gz")


def abdominal_ct() -> list["LayerData"]:
    from napari_slimseg.plugin.readers import read

    return read(str(SAMPLE_CT))


def synthetic_lesion() -> list["LayerData"]:
    from napari_slimseg.plugin.views.layers import image_layer_data

    return [image_layer_data(draw_lesion()[0], None)]


def draw_lesion() -> tuple[Photo, np.ndarray]:
    """A mottled brown patch on skin, and where it is. It shows no real person."""
    from scipy import ndimage

    random = np.random.default_rng(7)
    y, x = np.mgrid[-1:1:600j, -4 / 3 : 4 / 3 : 800j]

    def texture(grain: float) -> np.ndarray:
        field: np.ndarray = ndimage.gaussian_filter(random.normal(size=y.shape), grain)
        return field / float(field.std())

    angle = np.arctan2(y, x)
    depth = 0.52 + 0.05 * np.sin(3 * angle) + 0.03 * np.cos(5 * angle) + 0.015 * texture(10) - np.hypot(y, x / 1.25)
    pigment = (0.75 + 0.7 * depth + 0.09 * texture(18) + 0.08 * texture(2)) / (1 + np.exp(-depth / 0.015))
    shade = 1 - 0.06 * (x**2 + y**2) + 0.008 * texture(1.5) + 0.008 * texture(25)
    pixels = np.array([226, 188, 170]) * shade[..., None] * np.exp(-pigment[..., None] * [0.8, 1.2, 1.4])
    return Photo("synthetic lesion", pixels.clip(0, 255).astype(np.uint8)), depth > 0
