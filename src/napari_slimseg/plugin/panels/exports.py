"""What leaves a study: tables, a report and masks. And how well two raters agree."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from napari_slimseg.analysis.tables import Row
from napari_slimseg.plugin.panels.parts import Context, Panel, Picker, labelled, row
from napari_slimseg.plugin.panels.results import ResultTable, sideways
from napari_slimseg.study.export_formats import COMPARING_FORMATS, MASK_FORMATS
from napari_slimseg.study.exports import Request

_NAMES = {"no DICOM patient's name": None, "only codes": "codes", "the files' names": "files"}


class ExportPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.names = Picker(
            tip="What cases are called. By default a report has codes, and the rest have the files' names, "
            "unless DICOM's tags show that to be a patient's. The key to any codes stays in the study"
        )
        self.names.offer(list(_NAMES.items()))
        self.against = Picker(tip="Add the agreement with this rater, and their outlines, on cases that both accepted")
        self.tables = self.button(
            "Tables",
            partial(self._export, "tables"),
            "Save CSV files with a row for each patient, for each class, and for each lesion",
            "Shift-E",
        )
        self.report = self.button(
            "Report", partial(self._export, "report"), "Save one HTML file with each case's outlines and figures"
        )
        formats = {"NIfTI, or PNG for photos": "masks"} | {entry.title: name for name, entry in MASK_FORMATS.items()}
        formats["nnU-Net data set, with the images"] = "nnunet"
        self.masks = self.menu_button(
            "Masks", {title: partial(self._export, name) for title, name in formats.items()}, "Save all reviewed masks"
        )
        self.open = self.button("Open the last export", self._open_last, "In your browser or file manager")
        self.agree = self.button(
            "Agreement", self._measure_agreement, "Compare the cases that both raters have accepted"
        )
        self.agreement = ResultTable()
        self.stack(
            labelled("Names", self.names),
            labelled("Compare", self.against),
            row(self.tables, self.report, self.masks),
            row(self.open, self.agree),
            self.agreement,
            stretch=False,
        )
        self._last: Path | None = None
        self.listen(self.bench.study_opened, self._on_study)
        self.listen(self.bench.raters.changed, self._list_raters)
        self._on_study()

    def _on_study(self) -> None:
        self._note_export(None)
        self.agreement.show_rows([])
        self.against.offer([("with nobody", None)])
        self._list_raters()
        if review := self.bench.review:
            self.listen(review.bulk.exported, self._note_export)

    def _list_raters(self) -> None:
        self.against.offer([("with nobody", None), *((f"with {name}", name) for name in self.bench.raters.others)])

    def _export(self, export_format: str) -> None:
        bulk = self.bench.need_review().bulk
        against = self.against.value if export_format in COMPARING_FORMATS else None
        if folder := self.ask_folder("A folder for the export"):
            bulk.export(folder, Request(export_format, self.names.value, against))

    def _note_export(self, path: Path | None) -> None:
        self._last = path
        self.open.enabled = path is not None

    def _open_last(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._last)))

    def _measure_agreement(self) -> None:
        self.bench.raters.measure_agreement(self._show_agreement, self.against.value)

    def _show_agreement(self, rows: list[Row]) -> None:
        brief = [
            {"class": one["class"], "cases": one["cases"], "dice": one["dice_mean"], "size_icc": one["size_icc"]}
            for one in rows
        ]
        self.agreement.show_rows(sideways(rows, "class") if len(rows) == 1 else brief)
