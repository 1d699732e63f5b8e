"""The classes of the mask in hand in numbers, kept up to date while they are on view."""

from pathlib import Path

from qtpy.QtCore import QTimer
from qtpy.QtGui import QShowEvent

from napari_slimseg.analysis.tables import Row, write_csv
from napari_slimseg.plugin.panels.parts import Context, Panel, heading, row
from napari_slimseg.plugin.panels.results import ResultTable, sideways

_QUIET_MS = 250
_OF_A_SCAN = {"volume_ml": "mL", "mean_hu": "HU", "mean_value": "mean"}
_SHOWN_ELSEWHERE = ("class", "part", "without", "lesions", "specks", "pixel_mm", "scale")


class MeasurePanel(Panel):
    """`rows` has every figure, of which the table shows what fits."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.rows: list[Row] = []
        self.table = ResultTable()
        self.save = self.button(
            "Save CSV", self._save, "Save all figures of this case. The Export page does a whole study"
        )
        self.stack(row(heading("Whole classes"), self.save), self.table, stretch=False)
        self._timer = QTimer(self, singleShot=True, interval=_QUIET_MS, timeout=self._measure)
        self.listen(self.bench.switched, self._on_switch)
        self.listen(self.bench.edited, self._schedule)
        self.listen(self.bench.scaling.changed, self._schedule)
        self._on_switch()

    def showEvent(self, _event: QShowEvent | None) -> None:
        self._schedule()

    def _on_switch(self) -> None:
        self._show([])
        self._schedule()

    def _schedule(self) -> None:
        self.save.enabled = False
        self.bench.files.stop_measuring()
        if self.isVisible():
            self._timer.start()

    def _measure(self) -> None:
        self.bench.files.measure(self._show)

    def _show(self, rows: list[Row]) -> None:
        self.rows = rows
        self.save.enabled = bool(rows)
        classes = [one for one in rows if not str(one["part"]).isdigit()]
        if self.bench.kind == "scan":
            self.table.show_rows([
                {"class": _title(one), **{unit: one[column] for column, unit in _OF_A_SCAN.items() if column in one}}
                for one in classes
            ])  # fmt: skip
        else:
            figures = [
                {"title": _title(one), **{column: one[column] for column in one if column not in _SHOWN_ELSEWHERE}}
                for one in classes
            ]
            self.table.show_rows(sideways(figures, "title"))

    def _save(self) -> None:
        name, rows = self.bench.need_case().image.name, self.rows
        if path := self.ask_where("Save the measurements", Path(f"{name}.csv"), {"CSV": ".csv"}):
            write_csv(path, [{"case": name, **one} for one in rows])


def _title(figures: Row) -> str:
    if "without" in figures:
        return f"{figures['class']} without {figures['without']}"
    return str(figures["class"]) if figures["part"] == "all" else f"{figures['class']} {figures['part']}"
