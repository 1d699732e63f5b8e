"""Every key, and what the mouse does. A key can be changed here."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import (
    QAbstractItemView,
    QDialog,
    QHeaderView,
    QKeySequenceEdit,
    QLineEdit,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from napari_slimseg.errors import SlimSegError
from napari_slimseg.plugin.panels.parts import Context, Panel, row, text_label

_MOUSE = (
    "In a scan, the wheel scrolls slices and Ctrl-wheel zooms. A drag with the right button sets window and level. "
    "A drag with the middle button, or with the space bar held, pans."
)
_HINT = "Click a key and press another to change it. Backspace clears it."
_KEY_COLUMN = 1


class KeyList(QDialog):
    def __init__(self, context: Context, dock: QWidget) -> None:
        super().__init__(dock)
        self._keys = context.keys
        self._opener = Panel(context)
        self.button = self._opener.button("Keys", self._open, "List the keys, and change them", "F1")
        self.search = QLineEdit(placeholderText="Search")
        self.search.textChanged.connect(self._filter)
        self.table = QTableWidget(0, 3)
        self.table.setHorizontalHeaderLabels(["Command", "Key", "What it does"])
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self.table.horizontalHeader().setStretchLastSection(True)
        self.table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.table.setWordWrap(False)
        for signal in (self.table.cellClicked, self.table.cellDoubleClicked):
            signal.connect(self._edit)
        self.message = text_label(_HINT)
        self.reset = QPushButton("Reset all keys", autoDefault=False)
        self.reset.clicked.connect(lambda: self._change(self._keys.keymap.reset))
        column = QVBoxLayout(self)
        for part in (text_label(_MOUSE), self.search, self.table, row(self.message, self.reset)):
            column.addWidget(part)
        self.message.parentWidget().layout().setStretch(0, 1)
        self._closer = QShortcut(self)
        self._closer.activated.connect(self.close)
        self.setWindowTitle("SlimSeg keys")
        self.resize(760, 600)

    def _open(self) -> None:
        self._refresh()
        self.open()
        self.search.setFocus()

    def _refresh(self) -> None:
        self.table.setRowCount(len(self._keys.bindings))
        for line, (name, binding) in enumerate(self._keys.bindings.items()):
            self.table.removeCellWidget(line, _KEY_COLUMN)
            for place, text in enumerate((name, self._keys.label(name), binding.tip)):
                self.table.setItem(line, place, QTableWidgetItem(text))
        self._closer.setKey(QKeySequence(self._keys.keymap.key_of("Keys")))

    def _filter(self, text: str) -> None:
        found = {item.row() for item in self.table.findItems(text, Qt.MatchFlag.MatchContains)}
        for line in range(self.table.rowCount()):
            self.table.setRowHidden(line, line not in found)

    def _edit(self, line: int) -> None:
        self._refresh()
        field = QKeySequenceEdit()
        field.setMaximumSequenceLength(1)
        field.keySequenceChanged.connect(partial(self._rebind, self.table.item(line, 0).text()))
        self.table.setCellWidget(line, _KEY_COLUMN, field)
        field.setFocus()

    def _rebind(self, name: str, key: QKeySequence) -> None:
        if key.toString() == "Esc":
            self._refresh()
        elif not key.isEmpty():
            self._change(partial(self._keys.rebind, name, QKeySequence() if key.toString() == "Backspace" else key))

    def _change(self, change: Callable[[], object]) -> None:
        try:
            change()
            self.message.setText(_HINT)
        except SlimSegError as error:
            self.message.setText(str(error))
        self._refresh()
