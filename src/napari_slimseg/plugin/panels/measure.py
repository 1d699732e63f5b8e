"""The Measure tab: the mask in hand in numbers, kept up to date while it is on view."""

from pathlib import Path

from magicgui.widgets import FloatSpinBox
from qtpy.QtCore import QTimer
from qtpy.QtGui import QShowEvent

from napari_slimseg.analysis.tables import Row, write_csv
from napari_slimseg.plugin.panels.parts import Context, Panel, form
from napari_slimseg.plugin.panels.results import ResultTable

_QUIET_MS = 250


class MeasurePanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.table = ResultTable(decimals=2)
        self.scale = FloatSpinBox(
            label="mm per pixel", min=0, max=10, step=0.0001, tooltip="This photo's scale, if you know it"
        )
        self.scale.native.setSpecialValueText("unknown")
        self.scale_form = form(self.scale)
        self.save = self.button("Save CSV", self._save, "Save this table. The Study tab saves one for all cases")
        self.stack(self.table, self.scale_form, self.save, stretch=False)
        self._timer = QTimer(self, singleShot=True, interval=_QUIET_MS, timeout=self._measure)
        self.scale.changed.connect(self._set_scale)
        self.listen(self.bench.switched, self._on_switch)
        self.listen(self.bench.edited, self._schedule)
        self._on_switch()

    def showEvent(self, _event: QShowEvent | None) -> None:
        self._schedule()

    def _on_switch(self) -> None:
        case = self.bench.case
        self.scale_form.native.setVisible(self.bench.kind == "photo")
        with self.scale.changed.blocked():
            self.scale.value = (case.work.notes.pixel_mm or 0) if case else 0
        self.table.show_rows([])
        self._schedule()

    def _set_scale(self, pixel_mm: float) -> None:
        self.bench.attempt(lambda: self.bench.scaling.set_pixel_mm(pixel_mm or None))
        self._schedule()

    def _schedule(self) -> None:
        self.save.enabled = False
        self.bench.files.stop_measuring()
        if self.isVisible():
            self._timer.start()

    def _measure(self) -> None:
        self.bench.files.measure(self._show)

    def _show(self, rows: list[Row]) -> None:
        self.table.show_rows(rows)
        self.save.enabled = bool(rows)

    def _save(self) -> None:
        name, rows = self.bench.need_case().image.name, self.table.rows
        if path := self.ask_where("Save the measurements", Path(f"{name}.csv"), {"CSV": ".csv"}):
            write_csv(path, [{"case": name, **row} for row in rows])
