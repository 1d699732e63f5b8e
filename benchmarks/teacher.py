"""A simulated person who corrects masks from the true ones, for the benchmarks of fine-tuning."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from common import overlap

from napari_slimseg.editing.patch import Patch
from napari_slimseg.editing.snapshot import Lesson
from napari_slimseg.images import Mask
from napari_slimseg.training.memory import keep_freed_memory

ACCEPTS_FROM_IOU = 0.8
_FRACTIONS = np.array([0.15, 0.35, 0.5, 0.65, 0.85])


@contextmanager
def own_store() -> Iterator[None]:
    logging.disable(logging.WARNING)
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as os.environ["XDG_DATA_HOME"]:
        yield


def five_slices(region: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The slices to correct, counted from the feet among those that hold the region, and all the others."""
    holding = np.flatnonzero(region.any((1, 2)))[::-1]
    chosen = holding[(_FRACTIONS * len(holding)).astype(int)].tolist()
    return chosen, np.setdiff1d(range(len(region)), chosen)


def is_acceptable(predicted: np.ndarray, true: np.ndarray) -> bool:
    return overlap(predicted, true)[1] > ACCEPTS_FROM_IOU


def as_lesson(predicted: Mask, wanted: np.ndarray, slices: list[int] | None = None) -> Lesson:
    """What the viewer hands over once `wanted` is painted and accepted, or confirmed on some slices."""
    vouched = None
    if slices is not None:
        vouched = np.zeros(wanted.shape, bool)
        vouched[slices] = True
        wanted = np.where(vouched, wanted, predicted.labels)
    drawn = Patch.around(wanted != predicted.labels)
    return Lesson(wanted, predicted.classes, predicted.geometry, vouched, drawn=drawn, makers=(predicted.made_by,))
