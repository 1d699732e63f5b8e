"""Hounsfield units, and recognising CT that was saved as the scanner stores it, without its intercept."""

import numpy as np

USUAL_INTERCEPT = -1024
AIR = -1000
# Any CT has fat or air below this, even when it is clipped to a window.
FAT = -25

# In stored values. Beyond these lies only the padding around the round field of view, signed or unsigned.
_LOWEST, _HIGHEST = -200, 30_000
# Air and lung end, then comes next to nothing, and then fat, water and enhanced organs.
_AIR_ENDS, _TISSUE_STARTS, _TISSUE_ENDS = 450, 850, 1300
_LOWEST_AIR = -1100
_LEAST_FAT_OR_AIR = 0.005
_MOST_PADDING = 0.4
_LEAST_TISSUE = 0.05
_TISSUE_TO_GAP = 5
_FEWEST_TISSUE_VALUES = 20


def lacks_intercept(sample: np.ndarray) -> bool:
    """Whether an even sample of a scan's voxels has air near 0, tissue near 1024, and a gap between, as no MR has."""
    tissue = sample[(sample >= _TISSUE_STARTS) & (sample < _TISSUE_ENDS)]
    if tissue.size < _LEAST_TISSUE * sample.size:
        return False
    is_padding = _is_padding(sample)
    inside = sample[~is_padding]
    gap = np.count_nonzero((inside >= _AIR_ENDS) & (inside < _TISSUE_STARTS))
    if tissue.size < _TISSUE_TO_GAP * gap or tissue.size < np.count_nonzero(inside >= _TISSUE_ENDS):
        return False
    if not (inside < _AIR_ENDS).any() or is_padding.mean() > _MOST_PADDING:
        return False
    # True air, which may pass for padding, lies around a drawn phantom whose bone has one value.
    return not (is_padding & (sample >= USUAL_INTERCEPT)).any() or len(np.unique(tissue)) >= _FEWEST_TISSUE_VALUES


def may_be_hounsfield(sample: np.ndarray) -> bool:
    """Whether a sample has the fat or air of any CT. An MR has a few negative values at most, and padding is no air."""
    below_fat = np.count_nonzero((sample < FAT) & (sample >= _LOWEST_AIR))
    return bool(below_fat > _LEAST_FAT_OR_AIR * sample.size)


def with_intercept(stored: np.ndarray) -> np.ndarray:
    """Hounsfield units, with air in place of the padding."""
    units: np.ndarray = np.empty_like(stored, np.float32 if stored.dtype.kind == "f" else np.int16)
    for plane, target in zip(stored, units, strict=True):
        target[...] = np.where(_is_padding(plane), 0, plane)
    units += USUAL_INTERCEPT
    return units


def _is_padding(stored: np.ndarray) -> np.ndarray:
    return (stored < _LOWEST) | (stored > _HIGHEST)
