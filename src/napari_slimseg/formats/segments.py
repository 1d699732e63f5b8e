"""Formats that store each class as a mask of its own, folded into one array of labels."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from napari_slimseg.images import ClassTable

log = logging.getLogger(__name__)


def merge_segments(name: str, shape: Sequence[int], classes: ClassTable, regions: Iterable[np.ndarray]) -> np.ndarray:
    """Paint one boolean region per class. Where two overlap the smaller wins, so that none vanishes in another."""
    highest = max((entry.value for entry in classes), default=0)
    labels = np.zeros(shape, np.min_scalar_type(highest), order="F")
    sizes = np.full(highest + 1, np.inf)
    names = {entry.value: entry.name for entry in classes}
    overlaps = []
    for entry, region in zip(classes, regions, strict=True):
        # Indexing the transposes follows memory, since stored arrays have their first axis fastest.
        under = labels.T[region.T]
        sizes[entry.value] = under.size
        labels.T[region.T] = np.where(sizes[under] < under.size, under, entry.value)
        shared = Counter(under[under > 0].tolist())
        overlaps += [f"{entry.name} and {names[value]} in {count} voxels" for value, count in shared.items()]
    if overlaps:
        log.warning("%s has overlapping segments (%s); the smaller one is kept there.", name, "; ".join(overlaps))
    return labels
