"""Laying a mask on an image. For scans only position in the patient counts: equal shapes prove nothing."""

import logging
from dataclasses import replace
from itertools import product

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.geometry import Geometry
from napari_slimseg.images.image import Image
from napari_slimseg.images.mask import Mask

log = logging.getLogger(__name__)

_LEAST_SHARE_INSIDE = 0.98
_VOXELS_TO_TEST = 100_000
_SAME_MM = 0.01


def aligned(mask: Mask, target: Image | Mask, name: str) -> Mask:
    """Return `mask`, which messages call `name`, on the grid of `target`. One that does not fit is refused."""
    source, geometry = mask.geometry, target.geometry
    if source is None or geometry is None:
        return _resized(mask, target, name)
    if source.flipped != geometry.flipped:
        mask = _regridded(mask, replace(source, flipped=geometry.flipped))
        source = replace(source, flipped=geometry.flipped)
    if source.matches(geometry):
        return replace(mask, geometry=geometry)
    if _ignores_tilt(source, geometry):
        log.warning("%s was saved without the scan's tilt, and was laid on it slice by slice.", name)
        return _regridded(mask, geometry)
    if _lost_header(source, geometry):
        raise SlimSegError(
            f"{name} or its image has lost the position in its header, so nothing says how the two fit; "
            "save the mask again with the image's header."
        )
    share = _share_inside(mask.labels, source, geometry)
    if not share:
        raise SlimSegError(f"{name} lies wholly outside the image; use the mask of this image, or mend its header.")
    if share < _LEAST_SHARE_INSIDE and not _is_crop(geometry, source):
        raise SlimSegError(
            f"Only {share:.0%} of {name} lies inside the image; use the mask of this image, or mend its header."
        )
    log.warning("%s is on another grid and was placed by position; %.0f%% of it is in the image.", name, 100 * share)
    vouched = None if mask.vouched is None else _resampled(mask.vouched, source, geometry)
    return replace(mask, labels=_resampled(mask.labels, source, geometry), geometry=geometry, vouched=vouched)


def same_aspect(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether one picture may be the other scaled, give or take the rounding of its sides."""
    (rows, columns), (other_rows, other_columns) = sorted((first, second))
    return abs(rows * other_columns - columns * other_rows) < max(other_rows, other_columns)


def _resized(mask: Mask, target: Image | Mask, name: str) -> Mask:
    if mask.shape == target.shape:
        return replace(mask, geometry=target.geometry)
    if len(mask.shape) != 2 or len(target.shape) != 2 or not same_aspect(mask.shape, target.shape):
        raise SlimSegError(f"{name} has shape {mask.shape}, not {target.shape}; use the mask of this image.")
    log.warning("%s has %d×%d pixels, and was scaled to %d×%d.", name, *mask.shape[::-1], *target.shape[::-1])
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(mask.shape, target.shape, strict=True)
    )
    vouched = None if mask.vouched is None else mask.vouched[rows][:, columns]
    return replace(mask, labels=mask.labels[rows][:, columns], vouched=vouched)


def _regridded(mask: Mask, geometry: Geometry) -> Mask:
    """The same stored array, under another geometry."""
    source = mask.geometry
    assert source
    vouched = None if mask.vouched is None else geometry.upright(source.as_stored(mask.vouched))
    return replace(mask, labels=geometry.upright(source.as_stored(mask.labels)), geometry=geometry, vouched=vouched)


def _ignores_tilt(mask: Geometry, image: Geometry) -> bool:
    """Programs built on ITK stack a tilted scan's slices straight, and save its masks so."""
    first_slice = [0, 1, 3]
    return (
        image.is_sheared
        and not mask.is_sheared
        and mask.stored_shape == image.stored_shape
        and np.allclose(mask.stored_affine[:, first_slice], image.stored_affine[:, first_slice], 0, _SAME_MM)
        and mask.stored_affine[:3, 2] @ image.stored_affine[:3, 2] > 0
    )


def _lost_header(mask: Geometry, image: Geometry) -> bool:
    """A script that saves a bare array keeps the shape, and leaves the origin at zero."""
    if not (mask.oriented and image.oriented):
        return True
    at_zero = not mask.stored_affine[:3, 3].any() or not image.stored_affine[:3, 3].any()
    same_room = _holds(mask, image) and _holds(image, mask)
    return at_zero and sorted(mask.shape) == sorted(image.shape) and not same_room


def _is_crop(image: Geometry, mask: Geometry) -> bool:
    """Whether the image is a part cut from the mask's own grid."""
    offset = np.linalg.solve(mask.affine, image.affine)
    return _holds(mask, image) and np.allclose(offset, np.rint(offset), 0, 0.01)


def _holds(outer: Geometry, inner: Geometry) -> bool:
    corners = np.array(list(product(*((0, length - 1) for length in inner.shape))))
    return bool(_are_inside(corners, inner, outer).all())


def _share_inside(labels: np.ndarray, source: Geometry, target: Geometry) -> float:
    step = 1 + np.count_nonzero(labels) // _VOXELS_TO_TEST
    voxels = [np.insert(np.argwhere(plane)[::step], 0, index, axis=1) for index, plane in enumerate(labels)]
    inside = _are_inside(np.concatenate(voxels), source, target)
    return float(inside.mean()) if inside.size else 1


def _are_inside(indices: np.ndarray, source: Geometry, target: Geometry) -> np.ndarray:
    to_target = np.linalg.solve(target.affine, source.affine)
    moved = np.rint(indices @ to_target[:3, :3].T + to_target[:3, 3])
    return ((moved >= 0) & (moved < target.shape)).all(1)


def _resampled(values: np.ndarray, source: Geometry, target: Geometry) -> np.ndarray:
    from scipy import ndimage

    to_source = np.linalg.solve(source.affine, target.affine)
    nearest: np.ndarray = ndimage.affine_transform(values, to_source, 0, target.shape, order=0, mode="grid-constant")
    return nearest
