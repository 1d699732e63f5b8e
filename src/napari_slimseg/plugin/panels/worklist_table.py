"""A study's cases as a table. A thumbnail is made only when its row comes into view."""

import html
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt
from qtpy.QtGui import QColor, QImage, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QTableView

from napari_slimseg.errors import SlimSegError
from napari_slimseg.notices import holding_notices
from napari_slimseg.plugin.runner import Runner, as_job
from napari_slimseg.study.study import Entry
from napari_slimseg.study.thumbnails import thumbnail

THUMBNAIL = 36
_KEPT_THUMBNAILS = 1000
_MOST_WAITING = 12
_COLUMNS: dict[str, Callable[[Entry], Any]] = {
    "case": lambda entry: entry.name,
    "status": lambda entry: entry.status,
    "doubt": lambda entry: -1 if entry.doubt is None else entry.doubt,
}
_COLOURS = {"reviewed": "#3ddc84", "nothing to segment": "#3ddc84", "edited": "#ffd400", "failed": "#ff7043"}
Role = Qt.ItemDataRole


class WorklistModel(QAbstractTableModel):
    def __init__(self, entries: list[Entry], runner: Runner) -> None:
        super().__init__()
        self.entries, self.runner = list(entries), runner
        self._thumbnails: OrderedDict[Entry, QPixmap] = OrderedDict()
        self._waiting: list[Entry] = []
        self._drawing = False
        self._blank = QPixmap(THUMBNAIL, THUMBNAIL)
        self._blank.fill(Qt.GlobalColor.transparent)

    def rowCount(self, _parent: QModelIndex | None = None) -> int:
        return len(self.entries)

    def columnCount(self, _parent: QModelIndex | None = None) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, _orientation: Qt.Orientation, role: int = Role.DisplayRole) -> object:
        return list(_COLUMNS)[section % len(_COLUMNS)] if role == Role.DisplayRole else None

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> object:
        entry, column = self.entries[index.row()], index.column()
        if role == Role.DisplayRole:
            return (entry.name, entry.status, "" if entry.doubt is None else f"{entry.doubt:.2f}")[column]
        if role == Role.ToolTipRole:
            return f"<p>{html.escape(entry.reason or entry.name)}</p>"
        if role == Role.ForegroundRole and column == 1 and entry.status in _COLOURS:
            return QColor(_COLOURS[entry.status])
        return self._thumbnail(entry) if role == Role.DecorationRole and column == 0 else None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self.beginResetModel()
        self.entries.sort(key=list(_COLUMNS.values())[column], reverse=order == Qt.SortOrder.DescendingOrder)
        self.endResetModel()

    def redraw(self) -> None:
        self.dataChanged.emit(self.index(0, 0), self.index(len(self.entries) - 1, len(_COLUMNS) - 1))

    def _thumbnail(self, entry: Entry) -> QPixmap:
        if entry not in self._thumbnails and entry not in self._waiting:
            self._waiting = [*self._waiting[-_MOST_WAITING:], entry]
            self._draw_next()
        return self._thumbnails.get(entry, self._blank)

    def _draw_next(self) -> None:
        """One at a time, since a scan must be read whole for it."""
        if self._waiting and not self._drawing:
            self._drawing, entry = True, self._waiting[0]
            self.runner.start(
                as_job(partial(_draw, entry)),
                partial(self._keep, entry),
                ended=partial(setattr, self, "_drawing", False),
            )

    def _keep(self, entry: Entry, pixels: np.ndarray | None) -> None:
        self._waiting = [other for other in self._waiting if other is not entry]
        self._thumbnails[entry] = self._blank
        if pixels is not None:
            picture = QImage(pixels.tobytes(), THUMBNAIL, THUMBNAIL, 3 * THUMBNAIL, QImage.Format.Format_RGB888)
            self._thumbnails[entry] = QPixmap.fromImage(picture.copy())
        if len(self._thumbnails) > _KEPT_THUMBNAILS:
            self._thumbnails.popitem(last=False)
        self.redraw()
        self._draw_next()


def _draw(entry: Entry) -> np.ndarray | None:
    """Whatever there is to say about the file is said when its case opens."""
    with suppress(SlimSegError), holding_notices():
        if entry.case:
            return np.asarray(thumbnail(entry.case.image.open(), None, THUMBNAIL))
    return None


def worklist_view() -> QTableView:
    table = QTableView()
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    table.setIconSize(QSize(THUMBNAIL, THUMBNAIL))
    table.setTextElideMode(Qt.TextElideMode.ElideLeft)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(THUMBNAIL + 2)
    table.horizontalHeader().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
    table.setSortingEnabled(True)
    return table
