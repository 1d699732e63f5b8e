"""A read-only table of rows that fits a narrow dock."""

import html
from collections.abc import Sequence

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QResizeEvent
from qtpy.QtWidgets import QAbstractItemView, QSizePolicy, QTableView

from napari_slimseg.analysis.tables import Row, cell_text, columns_of, heading

Role = Qt.ItemDataRole

_ROW_HEIGHT = 17
_LEAST_FIRST_WIDTH = 100
_ROWS_THAT_DECIDE_WIDTHS = 30


class _Model(QAbstractTableModel):
    """Only the cells on view are ever made, so thousands of rows cost nothing."""

    def __init__(self, decimals: int | None) -> None:
        super().__init__()
        self.decimals = decimals
        self.rows: Sequence[Row] = ()
        self.columns: list[str] = []

    def rowCount(self, _parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, _parent: QModelIndex | None = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> object:
        is_title = role == Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return heading(self.columns[section]) if is_title else None

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> object:
        if role == Role.TextAlignmentRole and index.column():
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role not in (Role.DisplayRole, Role.ToolTipRole):
            return None
        text = cell_text(self.rows[index.row()].get(self.columns[index.column()]), self.decimals)
        return text if role == Role.DisplayRole else f"<p>{html.escape(text)}</p>"


class ResultTable(QTableView):
    """The first column takes the width that the others leave, and its tooltips have its whole texts."""

    def __init__(self, decimals: int | None = None) -> None:
        super().__init__()
        self._model = _Model(decimals)
        self.setModel(self._model)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setWordWrap(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setMinimumHeight(90)
        all_spare_height = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        all_spare_height.setVerticalStretch(1)
        self.setSizePolicy(all_spare_height)
        self.setStyleSheet("QHeaderView::section { padding: 1px 4px; }")
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setResizeContentsPrecision(_ROWS_THAT_DECIDE_WIDTHS)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(_ROW_HEIGHT)
        self.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)

    @property
    def rows(self) -> Sequence[Row]:
        return self._model.rows

    def show_rows(self, rows: Sequence[Row]) -> None:
        self._model.beginResetModel()
        self._model.rows, self._model.columns = rows, columns_of(rows)
        self._model.endResetModel()
        self.resizeColumnsToContents()
        self._fit_first_column()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self._fit_first_column()

    def _fit_first_column(self) -> None:
        others = self.horizontalHeader().length() - self.columnWidth(0)
        self.setColumnWidth(0, max(self.viewport().width() - others, _LEAST_FIRST_WIDTH))


def sideways(rows: Sequence[Row], title: str) -> list[Row]:
    """A line for each column, for a few rows of many figures. The column `title` names each row."""
    columns = [column for column in columns_of(rows) if column != title]
    return [{"": heading(column), **{str(row[title]): row.get(column) for row in rows}} for column in columns]
