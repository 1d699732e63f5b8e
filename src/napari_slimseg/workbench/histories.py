"""The undo histories of cases that the user has left."""

from collections.abc import Hashable

from napari_slimseg.editing.history import MOST_REMEMBERED_VOXELS, History
from napari_slimseg.study.record import labels_checksum
from napari_slimseg.study.work import Work

_MOST_CASES = 500


class Histories:
    """A history is given back only to the very mask that it led to. Beyond the limits, the oldest go."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, History] = {}

    def keep(self, work: Work) -> None:
        history = work.annotation.history
        if not (history.past or history.future):
            return
        while len(self._kept) >= _MOST_CASES or self._voxels() > MOST_REMEMBERED_VOXELS:
            del self._kept[next(iter(self._kept))]
        self._kept[_identity(work)] = history

    def give_back(self, work: Work) -> None:
        if self._kept and (history := self._kept.pop(_identity(work), None)):
            work.annotation.history = history

    def _voxels(self) -> int:
        return sum(history.voxels for history in self._kept.values())


def _identity(work: Work) -> Hashable:
    annotation = work.annotation
    return work.fingerprint.digest, labels_checksum(annotation.map.own()), annotation.standing
