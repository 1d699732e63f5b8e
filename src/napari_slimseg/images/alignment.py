"""Laying a mask on an image. For scans only position in the patient counts: equal shapes prove nothing."""

import logging
from dataclasses import replace

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.geometry import Geometry
from napari_slimseg.images.image import Image
from napari_slimseg.images.mask import Mask

log = logging.getLogger(__name__)


def aligned(mask: Mask, target: Image | Mask, name: str) -> Mask:
    """Return `mask`, which messages call `name`, on the grid of `target`."""
    source, geometry = mask.geometry, target.geometry
    if source is None or geometry is None:
        if mask.shape != target.shape:
            raise SlimSegError(f"{name} has shape {mask.shape}, not {target.shape}; use the mask of this image.")
        return replace(mask, geometry=geometry)
    if source.matches(geometry):
        return replace(mask, geometry=geometry)
    labels = _resampled(mask.labels, source, geometry)
    before, after = _volume(mask.labels, source), _volume(labels, geometry)
    if before and not after:
        raise SlimSegError(f"{name} lies wholly outside the image; use the mask of this image, or mend its header.")
    log.warning(
        "%s is on another grid and was placed by position; %.0f%% of its volume remains.",
        name,
        100 * after / (before or 1),
    )
    vouched = None if mask.vouched is None else _resampled(mask.vouched, source, geometry)
    return Mask(labels, mask.classes, geometry, vouched)


def _resampled(values: np.ndarray, source: Geometry, target: Geometry) -> np.ndarray:
    from scipy import ndimage

    to_source = np.linalg.solve(source.affine, target.affine)
    nearest: np.ndarray = ndimage.affine_transform(values, to_source, 0, target.shape, order=0, mode="grid-constant")
    return nearest


def _volume(labels: np.ndarray, geometry: Geometry) -> float:
    return float(np.count_nonzero(labels) * abs(np.linalg.det(geometry.affine)))
