"""Where to look next."""

from collections.abc import Iterable

import numpy as np

# A neighbour shows the same mistake, and teaches a model little more.
_APART_MM = 6


def most_doubtful(doubt: np.ndarray, seen: Iterable[int], slice_mm: float) -> int | None:
    """The slice with the most `doubt` that is not close to one already `seen`; None when no doubt is left."""
    left = doubt.astype(float)
    apart = int(_APART_MM / slice_mm)
    for index in seen:
        left[max(index - apart, 0) : index + apart + 1] = 0
    return int(left.argmax()) if left.any() else None
