"""The voxels that an operation changes."""

from dataclasses import dataclass

import numpy as np

from napari_slimseg.images.boxes import Box

# Parts of this many voxels stay in the cache, which makes comparing two scans several times faster.
_PART = 1 << 18


@dataclass(frozen=True, eq=False)
class Change:
    """New `values` at `indices` into the flattened labels."""

    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def nothing(cls) -> "Change":
        return cls(np.empty(0, np.intp), np.empty(0, np.uint8))

    @classmethod
    def within(cls, labels: np.ndarray, box: Box, where: np.ndarray, value: int) -> "Change":
        """Set `value` where a boolean array of the size of `box` says."""
        # Working by rows costs one division a row of the box, not several a voxel.
        corners = np.ix_(*(range(side.start, side.stop) for side in box[:-1]), [box[-1].start])
        row_starts = np.ravel_multi_index(corners, labels.shape).ravel()
        offsets = row_starts - np.arange(len(row_starts)) * where.shape[-1]
        indices = np.flatnonzero(where)
        indices += np.repeat(offsets, where.sum(-1, np.int32).ravel())
        return cls(indices, np.full(len(indices), value, labels.dtype))

    def box(self, shape: tuple[int, ...]) -> Box | None:
        """A box that holds the change; None if it is empty. For a large change only the first axis is tight."""
        if not len(self):
            return None
        if len(self) > _PART:
            first, last = np.unravel_index([self.indices.min(), self.indices.max()], shape)[0].tolist()
            return slice(first, last + 1), *(slice(0, length) for length in shape[1:])
        return tuple(slice(int(along.min()), int(along.max()) + 1) for along in np.unravel_index(self.indices, shape))

    def beneath(self, labels: np.ndarray) -> "Change":
        """What its voxels have in `labels`."""
        return Change(self.indices, labels.take(self.indices))

    def only(self, keep: np.ndarray) -> "Change":
        return self if keep.all() else Change(self.indices[keep], self.values[keep])

    def __add__(self, other: "Change") -> "Change":
        return Change(np.concatenate([self.indices, other.indices]), np.concatenate([self.values, other.values]))

    def __len__(self) -> int:
        return len(self.indices)


def differences(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The indices at which two flat arrays differ."""
    starts = range(0, len(ours), _PART)
    return np.concatenate([np.flatnonzero(ours[at : at + _PART] != theirs[at : at + _PART]) + at for at in starts])
