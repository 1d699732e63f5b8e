"""The legend's list. Each class has an eye, and the selected one also Solo and Delete."""

import html
from dataclasses import dataclass

from psygnal import Signal
from qtpy.QtCore import QModelIndex, QRect, QSize, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QResizeEvent
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from napari_slimseg.images import LabelClass
from napari_slimseg.plugin.napari_adapter import icon
from napari_slimseg.plugin.panels.parts import ACCENT

_HINT = "The eye hides it. Once it is selected, the dot shows it alone and × deletes it."
_ROW = 18
_COLUMNS = 2
_FEWEST_ROWS = 3
_PLAIN, _FAINT, _LIT = "#d0d0d0", "#707880", "#ffd43b"


@dataclass(frozen=True)
class Entry:
    label: LabelClass
    host: str
    is_locked: bool
    is_hidden: bool
    is_solo: bool


def _zones(cell: QRect, *, is_selected: bool) -> dict[str, QRect]:
    """Only the selected class has Delete, so that a click that was meant to select one cannot hit it."""
    lefts = {"hide": cell.left()}
    if is_selected:
        lefts |= {"solo": cell.right() - 2 * _ROW, "delete": cell.right() - _ROW}
    return {name: QRect(left, cell.top(), _ROW, _ROW) for name, left in lefts.items()}


class _Painter(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        entry: Entry = index.data(Qt.ItemDataRole.UserRole)
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        cell, zones = option.rect, _zones(option.rect, is_selected=is_selected)
        if is_selected:
            painter.fillRect(cell, QColor(ACCENT))
        painter.fillRect(QRect(cell.left() + _ROW, cell.top() + 3, 8, _ROW - 6), QColor(entry.label.colour))
        text = cell.adjusted(_ROW + 12, 0, -2 * _ROW if is_selected else 0, 0)
        if entry.is_locked:
            icon("lock", _LIT).paint(painter, QRect(text.left(), text.top() + 3, _ROW - 6, _ROW - 6))
            text.adjust(_ROW - 4, 0, 0, 0)
        icons = {
            "hide": ("visibility_off", _FAINT)
            if entry.is_hidden
            else ("visibility", _PLAIN if is_selected else _FAINT),
            "solo": ("circle", _LIT if entry.is_solo else _PLAIN),
            "delete": ("delete_shape", _PLAIN),
        }
        for name, zone in zones.items():
            icon(*icons[name]).paint(painter, zone.adjusted(2, 2, -2, -2))
        usual = option.palette.text().color()
        painter.setPen(QColor("white") if is_selected else QColor(_FAINT) if entry.is_hidden else usual)
        # Long names, such as those of ribs and vertebrae, differ at their ends.
        name = option.fontMetrics.elidedText(entry.label.name, Qt.TextElideMode.ElideMiddle, text.width())
        painter.drawText(text, Qt.AlignmentFlag.AlignVCenter, name)

    def sizeHint(self, _option: QStyleOptionViewItem, _index: QModelIndex) -> QSize:
        return self.parent().gridSize()


class ClassList(QListWidget):
    """`asked` gives a class's value, and "select", "hide", "solo", "delete" or "menu"."""

    asked = Signal(int, str)

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self._selected = 0
        self.setItemDelegate(_Painter(self))
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumHeight(_FEWEST_ROWS * _ROW)
        self.setAutoScroll(False)

    def show_entries(self, entries: list[Entry], selected: int) -> None:
        if entries != self.entries:
            if len(entries) != len(self.entries):
                self.clear()
                self.addItems([""] * len(entries))
            self.entries = entries
            for line, entry in enumerate(entries):
                _fill(self.item(line), entry)
        values = [entry.label.value for entry in entries]
        self.setCurrentRow(values.index(selected) if selected in values else -1)
        if selected != self._selected and selected in values:
            self.scrollToItem(self.currentItem())
        self._selected = selected

    def zone(self, line: int, name: str) -> QRect:
        return _zones(self.visualItemRect(self.item(line)), is_selected=True)[name]

    def sizeHint(self) -> QSize:
        return QSize(0, _FEWEST_ROWS * _ROW)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.setGridSize(QSize((self.viewport().width() - 2) // _COLUMNS, _ROW))
        super().resizeEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._click(event, may_delete=True)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._click(event, may_delete=False)

    def mouseMoveEvent(self, _event: QMouseEvent) -> None:
        """A drag would move the mark without selecting the class."""

    def mouseReleaseEvent(self, _event: QMouseEvent) -> None:
        pass

    def _click(self, event: QMouseEvent, *, may_delete: bool) -> None:
        position = event.position().toPoint()
        if (item := self.itemAt(position)) is None:
            return
        zones = _zones(self.visualItemRect(item), is_selected=item.isSelected())
        what = next((name for name, zone in zones.items() if zone.contains(position)), "select")
        if event.button() == Qt.MouseButton.RightButton:
            what = "menu"
        if may_delete or what != "delete":
            self.asked.emit(self.entries[self.row(item)].label.value, what)


def _fill(item: QListWidgetItem, entry: Entry) -> None:
    facts = [
        f"{entry.label.value}: {entry.label.name}",
        entry.host and f"inside {entry.host}",
        entry.is_locked and "locked",
    ]
    about = html.escape(", ".join(str(fact) for fact in facts if fact))
    item.setText(entry.label.name)
    item.setData(Qt.ItemDataRole.UserRole, entry)
    item.setToolTip(f"<p>{about}</p><p>{_HINT}</p>")
