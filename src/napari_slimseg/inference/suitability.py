"""Noticing, before a model runs, that its result would be nonsense."""

import numpy as np

from napari_slimseg.errors import UnsuitableImageError
from napari_slimseg.images import Image, Scan
from napari_slimseg.models.model import Model

_PLAUSIBLE_WIDTH_MM = (50, 1500)


def check_suitable(image: Image, model: Model) -> None:
    if objection := _objection(image, model):
        raise UnsuitableImageError(f"{image.name} {objection}.")


def _objection(image: Image, model: Model) -> str | None:
    kind = model.card.grid.kind
    if image.kind != kind:
        return f"is a {image.kind}, but {model.name} is for {kind}s; choose another model"
    if not isinstance(image, Scan):
        return None
    if not image.geometry.oriented:
        return "has no orientation in its header, so left and right may be swapped; check how it lies"
    if not model.card.hounsfield:
        return None
    if image.modality not in (None, "CT"):
        return f"has modality {image.modality}, but {model.name} is for CT; choose a CT series"
    if not looks_like_hounsfield(image):
        sample = image.thinned()
        return (
            f"does not look like CT in Hounsfield units (its values run from {sample.min():.4g} to "
            f"{sample.max():.4g}), which {model.name} needs; open the original CT"
        )
    width = max(np.multiply(image.shape, image.geometry.spacing)[1:])
    if not _PLAUSIBLE_WIDTH_MM[0] <= width <= _PLAUSIBLE_WIDTH_MM[1]:
        return f"is {width:.4g} mm wide, which no patient is; check its voxel spacing"
    return None


def looks_like_hounsfield(scan: Scan) -> bool:
    """CT has fat or air below zero and tissue near it, even when clipped to a window; MR and scaled CT do not."""
    sample = scan.thinned()
    return bool((sample < -25).mean() > 0.02 and (sample > 10).mean() > 0.002 and (sample > 4100).mean() < 0.02)
