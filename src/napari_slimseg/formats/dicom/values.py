"""From a slice's stored values to what they measure, and whether that is Hounsfield units."""

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.dicom.frames import Frame, decode
from napari_slimseg.formats.volume import rescaled
from napari_slimseg.images.hounsfield import AIR, may_be_hounsfield

_RESCALE = "PixelValueTransformationSequence"
# Values of Image Type, from the standard's multi-energy and perfusion images.
_MAPS = frozenset({
    "MAT_SPECIFIC", "MAT_FRACTIONAL", "MAT_VALUE_BASED", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY",
    "RCBF", "RCBV", "MTT", "TTP",
})  # fmt: skip


def real_values(frame: Frame, dataset: Dataset) -> np.ndarray:
    """A frame of `dataset`, through its look-up table or its rescale. In CT, bright padding becomes air."""
    if dataset.get("SamplesPerPixel", 1) > 1:
        raise SlimSegError("it is a colour picture, not a slice of a scan; choose the original series")
    stored = decode(dataset, frame.index)
    padding = _padding(stored, dataset) if dataset.get("Modality") == "CT" else None
    if dataset.get("ModalityLUTSequence"):
        values = apply_modality_lut(stored, dataset)
    else:
        slope, intercept = frame.value(_RESCALE, "RescaleSlope") or 1, frame.value(_RESCALE, "RescaleIntercept") or 0
        values = rescaled(stored, float(slope), float(intercept))
    if padding is not None and values[0, 0] > AIR:
        from scipy import ndimage

        # Metal may have the padding's value too, but does not reach the corners.
        pieces, _ = ndimage.label(padding)
        corners = pieces[[0, 0, -1, -1], [0, -1, 0, -1]]
        values = np.where(np.isin(pieces, corners[corners > 0]), np.int16(AIR), values)
    return values


def _padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """Where the values are the stated padding's; None unless it is in the corner."""
    value = dataset.get("PixelPaddingValue")
    if not isinstance(value, int):
        return None
    limit = dataset.get("PixelPaddingRangeLimit")
    # Writers confuse signed and unsigned here, so only the bits count.
    lowest, highest = np.sort(np.array([value, limit if isinstance(limit, int) else value]).astype(stored.dtype))
    return (stored >= lowest) & (stored <= highest) if lowest <= stored[0, 0] <= highest else None


def unit_of(frame: Frame, values: np.ndarray) -> str | None:
    """What the `values` of a CT slice are in, if not in Hounsfield units."""
    header = frame.header
    if header.get("Modality") != "CT":
        return None
    table = header.get("ModalityLUTSequence")
    stated = str((table[0].get("ModalityLUTType") if table else frame.value(_RESCALE, "RescaleType")) or "HU").strip()
    if stated.upper() in ("HU", "HOUNSFIELD UNITS", "HOUNSFIELD UNIT", "HOUNSFIELD_UNIT"):
        return None
    if stated.upper() != "US":
        return stated
    # Many scanners call true Hounsfield units unspecified.
    kind = next((kind for kind in header.get("ImageType") or () if kind in _MAPS), None)
    return kind or (None if may_be_hounsfield(values) else "unknown")
