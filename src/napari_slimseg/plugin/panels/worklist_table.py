"""A study's listed cases as a table. A thumbnail is made only when its row comes into view."""

import html
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt
from qtpy.QtGui import QColor, QImage, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.sources import Source
from napari_slimseg.notices import holding_notices
from napari_slimseg.plugin.napari_adapter import canvas_widget
from napari_slimseg.plugin.panels.parts import Context
from napari_slimseg.study.index import SortKey
from napari_slimseg.study.thumbnails import thumbnail
from napari_slimseg.workbench.review import Review
from napari_slimseg.workbench.tasks import Tasks, as_job

_THUMBNAIL = 36
_KEPT_THUMBNAILS = 1000
_MOST_WAITING = 12
_COLUMNS: dict[str, SortKey] = {"case": "name", "status": "status", "doubt": "doubt"}
_UNSAVED = "NOT SAVED"
_COLOURS = {
    "reviewed": "#3ddc84",
    "nothing to segment": "#3ddc84",
    "edited": "#ffd400",
    "failed": "#ff7043",
    _UNSAVED: "#ff4040",
}
Role = Qt.ItemDataRole


class Thumbnails:
    """Drawn one at a time, and not while a case is being opened, since a scan must be read whole for it."""

    def __init__(self, review: Review, tasks: Tasks, on_drawn: Callable[[], object]) -> None:
        self._review = review
        self._tasks = tasks
        self._on_drawn = on_drawn
        self._kept: OrderedDict[Source, QPixmap] = OrderedDict()
        self._waiting: list[Source] = []
        self._blank = QPixmap(_THUMBNAIL, _THUMBNAIL)
        self._blank.fill(Qt.GlobalColor.transparent)

    def of(self, source: Source | None) -> QPixmap:
        if source is None:
            return self._blank
        if source not in self._kept and source not in self._waiting:
            self._waiting = [*self._waiting[-_MOST_WAITING:], source]
        self._draw_next()
        return self._kept.get(source, self._blank)

    def _draw_next(self) -> None:
        if self._waiting and not self._review.opening and not self._tasks.find(self, "draw"):
            source = self._waiting[0]
            self._tasks.start(self, "draw", as_job(partial(_draw, source)), partial(self._keep, source), quiet=True)

    def _keep(self, source: Source, pixels: np.ndarray | None) -> None:
        self._waiting = [other for other in self._waiting if other is not source]
        self._kept[source] = self._blank
        if pixels is not None:
            picture = QImage(pixels.tobytes(), _THUMBNAIL, _THUMBNAIL, 3 * _THUMBNAIL, QImage.Format.Format_RGB888)
            self._kept[source] = QPixmap.fromImage(picture.copy())
        if len(self._kept) > _KEPT_THUMBNAILS:
            self._kept.popitem(last=False)
        self._on_drawn()
        self._draw_next()


def _draw(source: Source) -> np.ndarray | None:
    """Whatever there is to say about the file is said when its case opens."""
    with suppress(SlimSegError), holding_notices():
        return np.asarray(thumbnail(source.open(), _THUMBNAIL))
    return None


class WorklistModel(QAbstractTableModel):
    def __init__(self, review: Review, tasks: Tasks) -> None:
        super().__init__()
        self.review = review
        self.names = review.queue.names
        self._thumbnails = Thumbnails(review, tasks, self.redraw)

    def rowCount(self, _parent: QModelIndex | None = None) -> int:
        return len(self.names)

    def columnCount(self, _parent: QModelIndex | None = None) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, _orientation: Qt.Orientation, role: int = Role.DisplayRole) -> object:
        return list(_COLUMNS)[section % len(_COLUMNS)] if role == Role.DisplayRole else None

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> object:
        name, column = self.names[index.row()], index.column()
        entry = self.review.study.entries.get(name)
        if entry is None or role not in (Role.DisplayRole, Role.ToolTipRole, Role.ForegroundRole, Role.DecorationRole):
            return None
        if role == Role.DecorationRole:
            return self._thumbnails.of(entry.case.image if entry.case else None) if column == 0 else None
        if role == Role.ToolTipRole:
            return "".join(f"<p>{html.escape(line)}</p>" for line in self.review.describe(name))
        status = _UNSAVED if self.review.is_unsaved(name) else self.review.status_of(name)
        if role == Role.ForegroundRole:
            return QColor(_COLOURS[status]) if column == 1 and status in _COLOURS else None
        notes = entry.stored.record.notes
        title = f"{name} ✎" if notes.comment else name
        return (title, status, "" if notes.doubt is None else f"{notes.doubt:.2f}")[column]

    def rearrange(self) -> None:
        self.beginResetModel()
        self.names = self.review.queue.names
        self.endResetModel()

    def redraw(self) -> None:
        if self.names:
            self.dataChanged.emit(self.index(0, 0), self.index(len(self.names) - 1, len(_COLUMNS) - 1))


class Worklist(QTableView):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.cases: WorklistModel | None = None
        self._context = context
        self._bench = context.stage.bench
        self._marked: str | None = None
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setIconSize(QSize(_THUMBNAIL, _THUMBNAIL))
        self.setAutoScroll(False)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(_THUMBNAIL + 2)
        self.horizontalHeader().setSortIndicatorShown(True)
        self.horizontalHeader().sectionClicked.connect(self._sort)
        self.clicked.connect(self._open)

    def show_review(self, review: Review) -> None:
        self.cases = WorklistModel(review, self._bench.tasks)
        self.setModel(self.cases)
        header = self.horizontalHeader()
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.resizeSection(1, 78)
        header.resizeSection(2, 62)
        self._context.links.connect(review.queue.changed, self._rearrange)
        self._context.links.connect(review.changed, self._refresh)
        self._rearrange()

    def _rearrange(self) -> None:
        assert self.cases is not None
        index = self.cases.review.study.index.content
        order = Qt.SortOrder.DescendingOrder if index.descending else Qt.SortOrder.AscendingOrder
        self.horizontalHeader().setSortIndicator(list(_COLUMNS.values()).index(index.sort_by), order)
        self.cases.rearrange()
        self._refresh()
        self.scrollToTop()

    def _refresh(self) -> None:
        """The marked row is the open case, whatever was clicked."""
        assert self.cases is not None
        review, names = self.cases.review, self.cases.names
        name = review.opening or (review.position if review.case else None)
        self.cases.redraw()
        if name not in names:
            self.clearSelection()
            return
        cell = self.cases.index(names.index(name), 0)
        if not self.selectionModel().isSelected(cell):
            self.selectRow(cell.row())
        if name != self._marked:
            self._marked = name
            self.scrollTo(cell, QAbstractItemView.ScrollHint.PositionAtCenter)

    def _sort(self, column: int) -> None:
        descending = self.horizontalHeader().sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        self._bench.attempt(
            partial(self._bench.need_review().queue.sort, list(_COLUMNS.values())[column], descending=descending)
        )

    def _open(self, cell: QModelIndex) -> None:
        assert self.cases is not None
        canvas_widget(self._context.stage.viewer).setFocus()
        self._marked = self.cases.names[cell.row()]  # It is in sight already, and must not jump from under the mouse.
        self._bench.attempt(partial(self.cases.review.go_to, self._marked))
