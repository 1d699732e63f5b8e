"""The Study tab's Export button."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari_slimseg.analysis.tables import Row
from napari_slimseg.jobs import Job
from napari_slimseg.plugin.panels.measure import write_csv
from napari_slimseg.plugin.panels.parts import Panel
from napari_slimseg.plugin.workspace import Workspace
from napari_slimseg.study import exports
from napari_slimseg.study.study import Study

RunOnStudy = Callable[[Callable[[Study], Job[Any]], Callable[[Any], object]], None]


class ExportMenu(Panel):
    def __init__(self, workspace: Workspace, run: RunOnStudy, pixel_mm: Callable[[], float | None]) -> None:
        super().__init__(workspace)
        self._run, self._pixel_mm = run, pixel_mm
        actions = {"Measurements (CSV)": self._csv, "nnU-Net data set": self._nnunet, "Contact sheet": self._sheet}
        self.menu = self.menu_button("Export", actions, "Save the study for other tools")
        self.column.setContentsMargins(0, 0, 0, 0)
        self.stack(self.menu, stretch=False)

    def _csv(self) -> None:
        if path := self.ask_where("Save the measurements", Path("measurements.csv"), {"CSV": ".csv"}):
            self._run(partial(exports.measuring, pixel_mm=self._pixel_mm()), partial(self._save_csv, path))

    def _save_csv(self, path: Path, measured: tuple[list[Row], bool]) -> None:
        rows, is_complete = measured
        write_csv(path, rows)
        if is_complete:  # Otherwise the notice of what was left out stays on view.
            self.workspace.say(f"Saved {path.name}.")

    def _nnunet(self) -> None:
        if folder := self.ask_folder("An empty folder for the data set"):
            job = partial(exports.exporting_nnunet, folder=folder)
            self._run(job, lambda count: self.workspace.say(f"Exported {count} reviewed cases."))

    def _sheet(self) -> None:
        if path := self.ask_where("Save the contact sheet", Path("overview.png"), {"PNG": ".png"}):
            job = partial(exports.drawing_contact_sheets, path=path)
            self._run(job, lambda _: self.workspace.say(f"Saved {path.name}."))
