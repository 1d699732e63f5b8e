"""Formats that store each class as a mask of its own, folded into one array of labels."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np

from napari_slimseg.images import ClassTable
from napari_slimseg.images.boxes import bounding_box

log = logging.getLogger(__name__)

_SHARE_INSIDE = 0.95


def merge_segments(
    name: str, shape: Sequence[int], classes: ClassTable, regions: Iterable[np.ndarray]
) -> tuple[np.ndarray, ClassTable]:
    """Paint one boolean region per class. Where two overlap the smaller wins, so that none vanishes in another.

    Parameters
    ----------
    name
        Of the file, for the notice about overlaps.
    shape
        Of each region. They are quickest with the first axis running fastest, as stored arrays have it.

    Returns
    -------
    labels, classes
        A class that lies almost wholly within another is marked as `inside` it.
    """
    highest = max((entry.value for entry in classes), default=0)
    labels = np.zeros(shape, np.min_scalar_type(highest), order="F")
    sizes = np.full(highest + 1, np.inf)
    overlaps: dict[tuple[int, int], int] = {}
    for entry, region in zip(classes, regions, strict=True):
        box = bounding_box(region.T)
        if box is None:
            continue
        part, where = labels.T[box], region.T[box]
        under = part[where]
        sizes[entry.value] = under.size
        part[where] = np.where(sizes[under] < under.size, under, entry.value)
        others, counts = np.unique(under[under > 0], return_counts=True)
        overlaps |= {(entry.value, other): count for other, count in zip(others.tolist(), counts.tolist(), strict=True)}
    if overlaps:
        names = {entry.value: entry.name for entry in classes}
        pairs = "; ".join(f"{names[new]} and {names[old]} in {count} voxels" for (new, old), count in overlaps.items())
        log.warning("%s has overlapping segments (%s); the smaller one is kept there.", name, pairs)
    hosts = _hosts(overlaps, sizes)
    return labels, tuple(entry.changed(inside=hosts.get(entry.value, entry.inside)) for entry in classes)


def _hosts(overlaps: dict[tuple[int, int], int], sizes: np.ndarray) -> dict[int, int]:
    """For each class that lies within larger ones, the smallest of those."""
    hosts: dict[int, int] = {}
    for pair, count in overlaps.items():
        inner, outer = sorted(pair, key=lambda value: sizes[value])
        if sizes[inner] < sizes[outer] and count >= _SHARE_INSIDE * sizes[inner]:
            hosts[inner] = min(outer, hosts.get(inner, outer), key=lambda value: sizes[value])
    return hosts
