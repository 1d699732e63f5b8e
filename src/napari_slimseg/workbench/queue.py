"""The order in which a study's cases are gone through, and which of them are listed."""

from collections.abc import Callable
from typing import Any

from psygnal import Signal

from napari_slimseg.study.index import SortKey
from napari_slimseg.study.naming import code_of
from napari_slimseg.study.record import Status
from napari_slimseg.study.study import Entry, Study

_SORT_KEYS: dict[SortKey, Callable[[Entry], Any]] = {
    "name": lambda entry: entry.name,
    "status": lambda entry: entry.status,
    "doubt": lambda entry: entry.stored.record.notes.doubt or 0,
}


class Queue:
    """`names` changes only when the user sorts or filters, or cases come and go. So no row moves under the mouse."""

    changed = Signal()

    def __init__(self, study: Study) -> None:
        self._study = study
        self.status: Status | None = None
        self.search = ""
        self.names: list[str] = []
        self._arrange()

    def sort(self, key: SortKey, *, descending: bool = False) -> None:
        """The study remembers the order."""
        self._study.index.change(lambda index: index.changed(sort_by=key, descending=descending))
        self._arrange()

    def filter(self, status: Status | None = None, search: str = "") -> None:
        """List only the cases of one status, and whose name or comment holds some text, or that have it as code."""
        self.status = status
        self.search = search
        self._arrange()

    def follow_study(self) -> None:
        if self._study.entries.keys() != self._known:
            self._arrange()

    def after(self, name: str | None) -> list[str]:
        """The other listed cases in order, going round from one, which itself need not be listed."""
        place = self._places.get(name or "", -1)
        later = [other for other in self.names if self._places[other] > place]
        return later + [other for other in self.names if self._places[other] < place]

    def _arrange(self) -> None:
        index = self._study.index.content
        entries = sorted(self._study.entries.values(), key=_SORT_KEYS[index.sort_by], reverse=index.descending)
        self._places = {entry.name: place for place, entry in enumerate(entries)}
        self._known = set(self._places)
        self.names = [entry.name for entry in entries if self._is_listed(entry)]
        self.changed.emit()

    def _is_listed(self, entry: Entry) -> bool:
        record, search = entry.stored.record, self.search.strip().casefold()
        is_its_code = record.fingerprint is not None and search == code_of(record.fingerprint.sample)
        is_found = is_its_code or search in f"{entry.name}\n{record.notes.comment}".casefold()
        return self.status in (None, entry.status) and is_found
