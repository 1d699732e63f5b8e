"""A read-only table of rows that fits a narrow dock."""

import html
from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QSizePolicy, QTableWidget, QTableWidgetItem

from napari_slimseg.analysis.tables import Row, cell_text, columns_of, heading

_ROW_HEIGHT = 17
_NUMBER = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class ResultTable(QTableWidget):
    """The first column takes the width that the others leave, and its tooltips have its whole texts."""

    def __init__(self, decimals: int | None = None) -> None:
        super().__init__()
        self.decimals = decimals
        self.rows: Sequence[Row] = ()
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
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
        self.horizontalHeader().setMinimumSectionSize(30)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(_ROW_HEIGHT)
        self.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)

    def show_rows(self, rows: Sequence[Row]) -> None:
        self.rows, columns = rows, columns_of(rows)
        self.setRowCount(len(rows))
        self.setColumnCount(len(columns))
        self.setHorizontalHeaderLabels([heading(column) for column in columns])
        for line, row in enumerate(rows):
            for place, column in enumerate(columns):
                item = QTableWidgetItem(cell_text(row.get(column), self.decimals))
                if place:
                    item.setTextAlignment(_NUMBER)
                else:
                    item.setToolTip(f"<p>{html.escape(item.text())}</p>")
                self.setItem(line, place, item)
        self.resizeColumnsToContents()
        if columns:
            self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)


def sideways(rows: Sequence[Row], title: str) -> list[Row]:
    """A line for each column, for a few rows of many figures. The column `title` names each row."""
    columns = [column for column in columns_of(rows) if column != title]
    return [{"": heading(column), **{str(row[title]): row.get(column) for row in rows}} for column in columns]
