"""The few colours that a mask was painted in, before JPEG or resampling blended them along its edges."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from napari_slimseg.images.boxes import bounding_box

# A paint covers patches: this share of its pixels have four neighbours like them. Blends lie in thin lines.
_LEAST_SHARE_IN_PATCHES = 0.25
_FEWEST_IN_PATCHES = 4
# As shares of the brightest value: how far noise takes a colour, and how far a blend lies off the line between two.
_NOISE = 0.12
_CHROMA_NOISE = 0.22
_OFF_THE_LINE = 0.12
_FAR_OFF_THE_LINE = 0.35
# Sharpening filters overshoot by up to this share of an edge's height.
_OVERSHOOT = 0.3
_LEAST_SHARE_EXPLAINED = 0.7
_MOST_PAINTS = 255
_FEWEST_IN_A_THIN_PAINT = 16
_NARROWEST_SPOT = 4
_MOST_THIN_PAINTS = 8
_REACH = 6


@dataclass(frozen=True)
class Paints:
    """`colours` has one row for each paint, and `indices` says which each pixel got. `is_soft` if any had to change."""

    colours: np.ndarray
    indices: np.ndarray
    is_soft: bool


def find_paints(values: np.ndarray, *, is_lossy: bool) -> Paints | None:
    """Find the paints in greys (rows, columns) or colours (rows, columns, 3); None in a picture that is not a mask."""
    channels = np.atleast_3d(values)
    codes = values if values.ndim == 2 else _packed(values)
    present, counts, in_patches = _census(codes)
    colours = present[:, None] if values.ndim == 2 else present[:, None] >> [16, 8, 0] & 0xFF
    colours = colours.astype(float)
    scale = max(colours.max(), 1)
    covers = (in_patches >= _LEAST_SHARE_IN_PATCHES * counts) & (in_patches >= _FEWEST_IN_PATCHES)
    covers[counts.argmax()] = True
    chosen = [int(index) for index in np.argsort(-counts, kind="stable") if covers[index]]
    if is_lossy or not covers.all():
        noise = _CHROMA_NOISE if is_lossy and values.ndim == 3 else _NOISE
        chosen = _distinct(chosen, colours, noise * scale)
    if len(chosen) > _MOST_PAINTS:
        return None
    if len(chosen) < len(present):
        chosen = _with_thin_paints(chosen, colours, counts, channels, is_lossy=is_lossy)
        if not _explains(colours[chosen], colours, counts, scale):
            return None
    chosen.sort()
    is_soft = len(chosen) < len(present)
    if values.ndim == 2 and len(chosen) == 2:
        return Paints(colours[chosen], (values > int(colours[chosen].mean())).view(np.uint8), is_soft)
    indices, exact = np.zeros(codes.shape, np.uint8), np.zeros(codes.shape, bool)
    for index, code in enumerate(present[chosen].tolist()):
        where = codes == code
        indices[where] = index
        exact |= where
    if is_soft:
        indices[~exact] = _nearest_beside(channels, indices, ~exact, colours[chosen])
    return Paints(colours[chosen], indices, is_soft)


def _packed(rgb: np.ndarray) -> np.ndarray:
    return rgb[..., 0].astype(np.uint32) << 16 | rgb[..., 1].astype(np.uint32) << 8 | rgb[..., 2]


def _census(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The codes that occur, how often, and how often with four equal neighbours. Counting goes by runs, for speed."""
    flat = np.ascontiguousarray(codes).ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    present, which = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(which, np.diff(starts, append=flat.size))
    at_edge = np.zeros(codes.shape, bool)
    for one, other in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        differs = codes[one] != codes[other]
        at_edge[one] |= differs
        at_edge[other] |= differs
    on_edges = np.bincount(np.searchsorted(present, codes[at_edge]), minlength=len(present))
    return present.astype(int), counts, counts - on_edges


def _distinct(candidates: list[int], colours: np.ndarray, noise: float) -> list[int]:
    """Of colours within the noise of each other, the first."""
    kept = candidates[:1]
    for index in candidates[1:]:
        if len(kept) <= _MOST_PAINTS and np.abs(colours[kept] - colours[index]).max(1).min() > noise:
            kept.append(index)
    return kept


def _with_thin_paints(
    chosen: list[int], colours: np.ndarray, counts: np.ndarray, channels: np.ndarray, *, is_lossy: bool
) -> list[int]:
    """Add the colours that no blend of the others explains: a hair one pixel wide, or a spot that JPEG left uneven."""
    chosen = list(chosen)
    scale = max(colours.max(), 1)
    while len(chosen) < _MOST_THIN_PAINTS:
        off = _off_the_blends(colours[chosen], colours)
        if len(chosen) > 1 and not is_lossy:
            # Colour that was once JPEG strays from the lines too, but seldom twice alike.
            off[counts < _FEWEST_IN_A_THIN_PAINT] = 0
        is_far = off > (_FAR_OFF_THE_LINE if is_lossy else _OFF_THE_LINE) * scale
        if counts[is_far].sum() < (_FEWEST_IN_A_THIN_PAINT if len(chosen) > 1 else 1):
            break
        farthest = np.flatnonzero(is_far & (off >= (1 - _CHROMA_NOISE) * off.max()))
        candidate = int(farthest[counts[farthest].argmax()])
        if is_lossy and len(chosen) > 1 and not _is_a_spot(channels, colours[candidate], scale):
            break
        chosen.append(candidate)
    return chosen


def _is_a_spot(channels: np.ndarray, colour: np.ndarray, scale: float) -> bool:
    """JPEG halves the resolution of colour, which leaves false ones in a fringe two pixels wide."""
    from scipy import ndimage

    alike = (np.abs(channels - colour.astype(np.float32)) < _CHROMA_NOISE * scale).all(2)
    return bool(ndimage.minimum_filter(alike, _NARROWEST_SPOT).any())


def _off_the_blends(paints: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """How far each colour lies from the nearest blend of two paints."""
    distances = np.abs(colours - paints[0]).max(1)
    for start, end in combinations(paints, 2):
        along = ((colours - start) @ (end - start) / np.sum((end - start) ** 2)).clip(-_OVERSHOOT, 1 + _OVERSHOOT)
        distances = np.minimum(distances, np.abs(colours - start - np.outer(along, end - start)).max(1))
    return distances


def _explains(paints: np.ndarray, colours: np.ndarray, counts: np.ndarray, scale: float) -> bool:
    """In a mask most pixels are one of the paints, or all but; in a photo few are."""
    near = np.zeros(len(colours), bool)
    for paint in paints:
        near |= np.abs(colours - paint).max(1) <= max(_NOISE * scale / 8, 1)
    return bool(counts[near].sum() >= _LEAST_SHARE_EXPLAINED * counts.sum())


def _nearest_beside(channels: np.ndarray, indices: np.ndarray, blended: np.ndarray, paints: np.ndarray) -> np.ndarray:
    """For each blended pixel, the most similar paint nearby: between black and white, no grey class appears."""
    from scipy import ndimage

    box = bounding_box(blended, _REACH)
    assert box
    where = blended[box]
    colours = channels[box][where].astype(np.float32)
    penalty = np.float32(paints.max() ** 2 * paints.shape[1] + 1)
    best, nearest = np.full(len(colours), np.inf, np.float32), np.zeros(len(colours), np.uint8)
    for index, paint in enumerate(paints.astype(np.float32)):
        cost = ((colours - paint) ** 2).sum(1)
        if len(paints) > 2:
            exact = (indices[box] == index) & ~where
            close = exact.copy()
            close[where] = cost < (_NOISE * paints.max()) ** 2
            patches = exact | ndimage.minimum_filter(close, 3)
            cost += penalty * ~ndimage.maximum_filter(patches, 2 * _REACH + 1)[where]
        nearest[cost < best] = index
        best = np.minimum(best, cost)
    return nearest
