"""Noticing, before a model runs, that its result would be nonsense."""

import numpy as np

from napari_slimseg.errors import UnsuitableImageError
from napari_slimseg.images import Image, Scan
from napari_slimseg.models.grid import ScanGrid
from napari_slimseg.models.model import Model

# A scan's width, as a multiple of what the model's grid spans, outside of which its spacing must be wrong.
_PLAUSIBLE_WIDTH = (1 / 8, 4)
_MAYBE_HOUNSFIELD = (None, "unknown")
# CT has this share of its voxels in fat or air, and that in tissue, and next to none above what 12 bits hold.
_FAT_HU, _LEAST_FAT = -25, 0.02
_TISSUE_HU, _LEAST_TISSUE = 10, 0.002
_HIGHEST_HU, _MOST_METAL = 4100, 0.02


def check_suitable(image: Image, model: Model) -> None:
    """Raise `UnsuitableImageError`, with the cause, unless `image` is the kind of input that the card states."""
    if objection := _objection(image, model):
        raise UnsuitableImageError(f"{image.name} {objection}.")


def _objection(image: Image, model: Model) -> str | None:
    grid, modality = model.card.grid, model.card.modality
    if not (isinstance(image, Scan) and isinstance(grid, ScanGrid)):
        if image.kind == grid.kind:
            return None
        return f"is a {image.kind}, but {model.name} is for {grid.kind}s; choose another model"
    if not image.geometry.oriented:
        return (
            "has no orientation or no voxel spacing in its header, so left and right may be swapped; check how it lies"
        )
    if modality and image.modality not in (None, modality):
        return f"has modality {image.modality}, but {model.name} is for {modality}; choose a series of that kind"
    if modality != "CT":
        return None
    if image.unit not in _MAYBE_HOUNSFIELD:
        return f"is a map in {image.unit}, not in Hounsfield units, which {model.name} needs; open the original CT"
    if not looks_like_hounsfield(image):
        sample = image.thinned()
        return (
            f"does not look like CT in Hounsfield units (its values run from {sample.min():.4g} to "
            f"{sample.max():.4g}), which {model.name} needs; open the original CT"
        )
    width = max(np.multiply(image.shape, image.geometry.spacing)[1:])
    field = grid.pixel_mm * max(grid.size)
    if not _PLAUSIBLE_WIDTH[0] <= width / field <= _PLAUSIBLE_WIDTH[1]:
        return f"is {width:.4g} mm wide, but {model.name} is for about {field:.3g} mm; check its voxel spacing"
    return None


def modality_of(image: Image) -> str | None:
    """The modality that a model trained on `image` expects. Only Hounsfield units count as "CT"."""
    if not isinstance(image, Scan):
        return None
    if image.modality in (None, "CT"):
        return "CT" if image.unit in _MAYBE_HOUNSFIELD and looks_like_hounsfield(image) else None
    return image.modality


def looks_like_hounsfield(scan: Scan) -> bool:
    """CT has fat or air below zero and tissue near it, even when clipped to a window; MR and scaled CT do not."""
    sample = scan.thinned()
    return bool(
        (sample < _FAT_HU).mean() > _LEAST_FAT
        and (sample > _TISSUE_HU).mean() > _LEAST_TISSUE
        and (sample > _HIGHEST_HU).mean() < _MOST_METAL
    )
