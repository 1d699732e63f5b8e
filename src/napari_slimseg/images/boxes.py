"""Bounding boxes, which keep work on a large image to the part that matters."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[slice, ...]


def span(flags: ArrayLike, margin: int = 0) -> slice:
    """From the first true flag to the last, and `margin` more on each side."""
    found = np.flatnonzero(flags)
    if not found.size:
        return slice(0, 0)
    return slice(max(int(found[0]) - margin, 0), min(int(found[-1]) + 1 + margin, np.size(flags)))


def bounding_box(region: ArrayLike, margin: int | tuple[int, ...] = 0) -> Box | None:
    """The box around the true part of `region`; None if there is none."""
    box, rest = [], np.asarray(region)
    for extra in np.broadcast_to(margin, rest.ndim).tolist():
        flags = rest.any(tuple(range(1, rest.ndim)))
        if not flags.any():
            return None
        box.append(span(flags, extra))
        rest = np.asarray(rest[box[-1]].any(0))
    return tuple(box)


def whole(shape: Iterable[int]) -> Box:
    return tuple(slice(0, length) for length in shape)


def along(box: Box, axis: int, start: int, stop: int) -> Box:
    """The same box with other ends along one axis."""
    return (*box[:axis], slice(start, stop), *box[axis + 1 :])


def intersection(first: Box, second: Box) -> Box:
    """What two boxes share, which may be empty."""
    sides = []
    for one, other in zip(first, second, strict=True):
        start = max(one.start, other.start)
        sides.append(slice(start, max(start, min(one.stop, other.stop))))
    return tuple(sides)


def enclosing(boxes: Iterable[Box]) -> Box | None:
    """The box around some boxes; None if all are empty."""
    solid = [box for box in boxes if all(side.start < side.stop for side in box)]
    return (
        tuple(slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in zip(*solid, strict=True))
        or None
    )


def box_holding(labels: np.ndarray, value: int, margin: int | tuple[int, ...] = 0) -> Box | None:
    """The box around one class. Going slice by slice spares a copy of the scan, which is slower than the search."""
    if labels.ndim < 3:
        return bounding_box(labels == value, margin)
    holds, shadow = np.zeros(len(labels), bool), np.zeros(labels.shape[1:], bool)
    for index, plane in enumerate(labels):
        region = plane == value
        if region.any():
            holds[index], shadow = True, shadow | region
    first, *others = np.broadcast_to(margin, labels.ndim).tolist()
    box = bounding_box(shadow, tuple(others))
    return box and (span(holds, first), *box)
