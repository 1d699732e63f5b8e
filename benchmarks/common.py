"""What the benchmarks share."""

from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from napari_slimseg.formats.datasets import find_cases, read_description
from napari_slimseg.formats.opening import open_mask
from napari_slimseg.images import Image, Mask


def labelled_cases(folder: Path, *patterns: str) -> Iterator[tuple[Image, Mask]]:
    """The cases of a data set whose path matches a pattern, with their true masks."""
    classes, _ = read_description(folder)
    for case in find_cases(folder)[0]:
        if case.masks and any(fnmatch(case.image.path.as_posix(), pattern) for pattern in patterns):
            image = case.image.open()
            mask = open_mask(case.mask, image)
            yield image, Mask(np.ascontiguousarray(mask.labels), classes or mask.classes, mask.geometry)


def overlap(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Dice and IoU of two regions; 1 if both are empty."""
    shared, total = np.count_nonzero(first & second), np.count_nonzero(first) + np.count_nonzero(second)
    return (2 * shared / total, shared / (total - shared)) if total else (1, 1)


def mean_dice(labels: np.ndarray, truth: np.ndarray) -> float:
    """Over the classes that the truth holds."""
    return float(np.mean([overlap(labels == value, truth == value)[0] for value in Mask(truth).values()]))
