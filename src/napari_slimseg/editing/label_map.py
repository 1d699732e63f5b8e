"""Labels that follow the merging and deleting of classes, and can follow them back."""

from collections.abc import Mapping

import numpy as np

from napari_slimseg.editing.change import Change
from napari_slimseg.editing.patch import Patch


class LabelMap:
    """Each voxel has its *own* value, and *shows* the one that its class has been merged into, or 0 once deleted.

    `shown` is the array that a viewer draws and a file gets. Own values are kept only where they differ from it.
    """

    def __init__(self, labels: np.ndarray) -> None:
        self.shown = np.require(labels, requirements=["C", "W"])
        self.shown_values: Mapping[int, int] = {0: 0}
        self._retired: np.ndarray | None = None

    def follow(self, shown_values: Mapping[int, int]) -> bool:
        """Show each own value as `shown_values` says from now on, and return whether any voxel changed."""
        moved = [own for own, shown in shown_values.items() if shown != self.shown_values.get(own, own)]
        indices = np.flatnonzero(np.isin(self.own(), moved)) if moved else np.empty(0, np.intp)
        change = Change(indices, self.own_at(indices))
        self.shown_values = shown_values
        if max(shown_values) > np.iinfo(self.shown.dtype).max:
            self.shown = self.shown.astype(np.uint16)
        if all(own == shown for own, shown in shown_values.items()):
            self._retired = None
        elif self._retired is None:
            self._retired = np.zeros(self.shown.shape, np.uint16)  # Pages that are never written take no memory.
        self.write(change)
        return bool(len(change))

    def own(self) -> np.ndarray:
        retired = self.retired()
        if not retired.values.size:
            return self.shown
        own = self.shown.copy()
        np.copyto(own[retired.box], retired.values, "unsafe", where=retired.values != 0)
        return own

    def own_at(self, indices: np.ndarray) -> np.ndarray:
        shown = self.shown.take(indices)
        if self._retired is None:
            return shown
        retired = self._retired.take(indices)
        return np.where(retired, retired, shown).astype(shown.dtype)

    def write(self, change: Change) -> None:
        """Give some voxels new own values."""
        shown = change.values
        if self._retired is not None:
            table = np.arange(max(self.shown_values) + 1)
            table[list(self.shown_values)] = list(self.shown_values.values())
            shown = table[change.values]
            self._retired.ravel()[change.indices] = np.where(shown == change.values, 0, change.values)
        self.shown.ravel()[change.indices] = shown

    def retired(self) -> Patch:
        """The own values that differ from what is shown."""
        return Patch.empty(self.shown.ndim) if self._retired is None else Patch.around(self._retired)

    def restore(self, retired: Patch) -> None:
        """Take back what `retired` gave, when a saved mask is read again."""
        where = retired.values != 0
        if where.any():
            self.write(Change(Change.within(self.shown, retired.box, where, 0).indices, retired.values[where]))

    def flip(self, axis: int) -> None:
        self.shown[...] = np.flip(self.shown, axis)
        if self._retired is not None:
            self._retired = np.flip(self._retired, axis).copy()
