"""Growing and shrinking by a ball in millimetres, fast enough for a liver at full resolution."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np


def reach(radius: float, spacing: Sequence[float]) -> tuple[int, ...]:
    """How many voxels the ball spans from its centre along each axis."""
    return tuple(int(radius / step + 1e-6) for step in spacing)


def isotropic_dilation(region: np.ndarray, radius: float, spacing: Sequence[float]) -> np.ndarray:
    """Dilate by a ball, as scikit-image's function of this name does, but without a distance transform.

    Parameters
    ----------
    region
        A boolean array.
    radius
        Of the ball, in the units of `spacing`.
    spacing
        A voxel's size along each axis.

    Returns
    -------
    numpy.ndarray
        True within `radius` of the region.

    Examples
    --------
    >>> isotropic_dilation(np.array([[0, 0, 1, 0, 0]], bool), 2, (1, 2)).astype(int)
    array([[0, 1, 1, 1, 0]])
    """
    # Eight voxels go to a byte, with a margin as wide as the ball. Any shift is then one run of the flat array.
    *outer, widest = reach(radius, spacing)
    margins = [*((side, side) for side in outer), (0, widest // 8 + 1)]
    packed = np.pad(np.ascontiguousarray(np.packbits(region, -1)), margins)
    strides = np.array(packed.strides[:-1])
    margin = strides @ outer

    # A ball is a bundle of rows. Each width is made once, and shifted to where the ball has it.
    starts_by_width = defaultdict(list)
    for offset in np.ndindex(*(2 * side + 1 for side in outer)):
        left = radius**2 - np.square(np.subtract(offset, outer) * spacing[:-1]).sum()
        if left > -1e-6:
            starts_by_width[reach(max(left, 0) ** 0.5, spacing[-1:])[0]].append(strides @ offset)
    rows, result = packed.ravel(), np.zeros_like(packed)
    middle = result.ravel()[margin : result.size - margin]
    for width in range(widest + 1):
        rows = _widened(rows) if width else rows
        for start in starts_by_width[width]:
            middle |= rows[start : start + len(middle)]
    inner = (slice(side, side + length) for side, length in zip(outer, region.shape, strict=False))
    return np.unpackbits(result[*inner], -1, region.shape[-1]).view(bool)


def _widened(bits: np.ndarray) -> np.ndarray:
    """Set both neighbours of each set bit."""
    wider: np.ndarray = bits | bits << 1 | bits >> 1
    wider[1:] |= bits[:-1] << 7
    wider[:-1] |= bits[1:] >> 7
    return wider


def isotropic_erosion(region: np.ndarray, radius: float, spacing: Sequence[float]) -> np.ndarray:
    """The counterpart of `isotropic_dilation`. The array's edge is no border, since an organ goes on beyond it."""
    return ~isotropic_dilation(~region, radius, spacing)
