"""The voxels that an operation changes."""

from dataclasses import dataclass

import numpy as np

from napari_slimseg.images.boxes import Box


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

    def only(self, keep: np.ndarray) -> "Change":
        return self if keep.all() else Change(self.indices[keep], self.values[keep])

    def __add__(self, other: "Change") -> "Change":
        return Change(np.concatenate([self.indices, other.indices]), np.concatenate([self.values, other.values]))

    def __len__(self) -> int:
        return len(self.indices)


def reshaped(labels: np.ndarray, box: Box, value: int, region: np.ndarray) -> Change:
    """Make `region` the class's shape within `box`. It grows into background only, never into another class."""
    part = labels[box]
    return Change.within(labels, box, region & (part == 0), value) + Change.within(
        labels, box, ~region & (part == value), 0
    )
