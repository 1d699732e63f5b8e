"""The Measure tab: the mask in hand in numbers, kept up to date while it is on view."""

from functools import partial
from pathlib import Path

from magicgui.widgets import FloatSpinBox
from qtpy.QtCore import QTimer
from qtpy.QtGui import QShowEvent

from napari_slimseg.analysis.measurements import measure
from napari_slimseg.analysis.tables import Row, to_csv
from napari_slimseg.atomic import write_bytes
from napari_slimseg.plugin.panels.parts import Panel, form
from napari_slimseg.plugin.panels.results import ResultTable
from napari_slimseg.plugin.runner import Task, as_job
from napari_slimseg.plugin.workspace import Workspace

_QUIET_MS = 250


def write_csv(path: Path, rows: list[Row]) -> None:
    """With a byte-order mark, without which Excel garbles every name that is not ASCII."""
    write_bytes(path, to_csv(rows).encode("utf-8-sig"))


class MeasurePanel(Panel):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.table = ResultTable(decimals=2)
        self.scale = FloatSpinBox(
            label="mm per pixel", min=0, max=10, step=0.0001, tooltip="The photos' scale, if you know it"
        )
        self.scale.native.setSpecialValueText("unknown")
        self.scale_form = form(self.scale)
        self.save = self.button("Save CSV", self._save, "Save this table. The Study tab saves one for all cases")
        self.stack(self.table, self.scale_form, self.save, stretch=False)
        self._task: Task | None = None
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._measure)
        for signal in (workspace.switched, workspace.edited, self.scale.changed):
            signal.connect(self._schedule)

    @property
    def pixel_mm(self) -> float | None:
        return self.scale.value or None

    def showEvent(self, _event: QShowEvent | None) -> None:
        self._schedule()

    def _schedule(self) -> None:
        self.save.enabled = False
        if self._task:
            self._task.cancelled.set()
        if self.isVisible():
            self._timer.start(_QUIET_MS)

    def _measure(self) -> None:
        self.scale_form.visible = self.workspace.kind == "photo"
        if mask := self.workspace.mask:
            work = partial(measure, mask.annotation.image, mask.annotation.mask(), self.pixel_mm)
            self._task = self.workspace.runner.start(as_job(work), self._show)
        else:
            self._show([])

    def _show(self, rows: list[Row]) -> None:
        self.table.show_rows(rows)
        self.save.enabled = bool(rows)

    def _save(self) -> None:
        name = self.workspace.need_mask().annotation.image.name
        if path := self.ask_where("Save the measurements", Path(f"{name}.csv"), {"CSV": ".csv"}):
            write_csv(path, [{"case": name, **row} for row in self.table.rows])
