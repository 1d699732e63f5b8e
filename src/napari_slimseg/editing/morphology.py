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
    # A ball is a bundle of rows. Each width is made once, then shifted into place eight voxels to the byte.
    outer = np.array(reach(radius, spacing[:-1]))
    rows_by_width = defaultdict(list)
    for offset in np.ndindex(*(2 * outer + 1)):
        left = radius**2 - np.square((offset - outer) * spacing[:-1]).sum()
        if left > -1e-6:
            rows_by_width[reach(max(left, 0) ** 0.5, spacing[-1:])[0]].append(offset)
    widened = region.copy()
    packed = np.packbits(region, -1)
    result = np.zeros((*(packed.shape[:-1] + 2 * outer), packed.shape[-1]), np.uint8)

    def shifted(offset: Sequence[int]) -> np.ndarray:
        return result[tuple(slice(start, start + length) for start, length in zip(offset, region.shape, strict=False))]

    for width in range(max(rows_by_width) + 1):
        if width:
            widened[..., width:] |= region[..., :-width]
            widened[..., :-width] |= region[..., width:]
        if width in rows_by_width:
            packed = np.packbits(widened, -1)
            for offset in rows_by_width[width]:
                shifted(offset)[...] |= packed
    return np.unpackbits(shifted(outer.tolist()), -1, region.shape[-1]).view(bool)


def isotropic_erosion(region: np.ndarray, radius: float, spacing: Sequence[float]) -> np.ndarray:
    """The counterpart of `isotropic_dilation`. The array's edge is no border, since an organ goes on beyond it."""
    return ~isotropic_dilation(~region, radius, spacing)
