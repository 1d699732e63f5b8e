"""A read-only table of rows."""

from collections.abc import Sequence

from qtpy.QtWidgets import QAbstractItemView, QSizePolicy, QTableWidget, QTableWidgetItem

from napari_slimseg.analysis.tables import Row, cell_text, columns_of


class ResultTable(QTableWidget):
    def __init__(self, decimals: int) -> None:
        super().__init__()
        self.decimals = decimals
        self.rows: Sequence[Row] = ()
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setMinimumHeight(90)
        all_spare_height = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        all_spare_height.setVerticalStretch(1)
        self.setSizePolicy(all_spare_height)
        self.setStyleSheet("QHeaderView::section { padding: 1px 4px; }")
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(17)
        self.verticalHeader().setDefaultSectionSize(17)

    def show_rows(self, rows: Sequence[Row]) -> None:
        self.rows, columns = rows, columns_of(rows)
        self.setRowCount(len(rows))
        self.setColumnCount(len(columns))
        self.setHorizontalHeaderLabels([column.replace("_", "\n", 1).replace("_", " ") for column in columns])
        for line, row in enumerate(rows):
            for place, column in enumerate(columns):
                self.setItem(line, place, QTableWidgetItem(cell_text(row.get(column), self.decimals)))
        self.resizeColumnsToContents()
