"""The Study tab: a folder of cases, gone through one key at a time."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

from qtpy.QtWidgets import QMessageBox, QSizePolicy

from napari_slimseg.plugin.panels.parts import Command, Context, Panel, Picker, row, text_label
from napari_slimseg.plugin.panels.worklist_table import Worklist
from napari_slimseg.study.exports import Request
from napari_slimseg.study.recent import recent_studies
from napari_slimseg.study.record import Status
from napari_slimseg.workbench.review import Review

_RECENT_BUTTONS = 5


class StudyPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        on = self._on_review
        self.open_folder = self.button("Open folder", self._open_folder, "Open images as a study")
        self.recent = self.menu_button("Recent", {}, "The studies that you opened last")
        self.segment = self.menu_button(
            "Segment",
            {
                "Segment all new cases": on(lambda review: review.bulk.segment_new()),
                "Re-predict all unreviewed cases": on(lambda review: review.bulk.repredict()),
            },
            "Run the study's models on many cases. Edits and confirmed slices stay",
        )
        exports = {
            "Measurements (CSV)": on(self._csv),
            "nnU-Net data set": on(self._nnunet),
            "Report": on(self._report),
        }
        self.export = self.menu_button("Export", exports, "Save the study for other tools")
        self.search = self.text_field("Search names and comments", lambda _: self._filter())
        self.status = self.picker(lambda _: self._filter(), "List only the cases of one status")
        self.status.offer([("all", None), *((status, status) for status in get_args(Status))])
        self.status.setFixedWidth(110)
        self.status.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.table = Worklist(context)
        self.summary = text_label()
        self.comment = self.text_field("Comment on this case", lambda text: self.bench.need_review().comment(text))
        self.previous = self.button("◀", on(Review.previous), "The previous listed case", "PageUp")
        self.accept = self.button(
            "Accept, next", on(Review.accept), "This mask is right, even if empty; go to the next that waits", "N"
        )
        self.skip = self.button(
            "Skip", on(Review.skip), "Go to the next case that waits, keeping your edits", "Shift-N"
        )
        self.unusable = self.button(
            "Unusable", on(Review.reject), "Leave this case out and go on, or take that back", "Shift-U"
        )
        self.next = self.button("▶", on(Review.next), "The next listed case", "PageDown")
        for arrow in (self.previous, self.next):
            arrow.native.setFixedWidth(26)
        self.teach = self.button(
            "Fine-tune on reviewed", self.bench.teaching.train_on_reviewed, "Train on every reviewed case"
        )
        self.unlinked = Picker(tip="Work that lies on no image")
        self.relink = self.button(
            "Relink", on(lambda review: review.bulk.relink(self.unlinked.value)), "Lay this work on the open case"
        )
        self.discard = self.button("Discard", on(self._discard), "Delete this work")
        self.unlinked_row = row(self.unlinked, self.relink, self.discard)
        self.unlinked_row.layout().setStretch(0, 1)
        self.welcome = Panel(context)
        self.recent_buttons = [
            self.button(folder.name, partial(self.bench.open_study, folder), "")
            for folder in recent_studies()[:_RECENT_BUTTONS]
        ]
        self.welcome.stack(text_label("Open a folder of scans or photos."), *self.recent_buttons)
        self.body = Panel(context)
        self.body.column.setContentsMargins(0, 0, 0, 0)
        verdicts = row(self.previous, self.accept, self.skip, self.unusable, self.next)
        self.body.stack(
            row(self.search, self.status),
            self.table,
            self.unlinked_row,
            self.summary,
            self.comment,
            verdicts,
            self.teach,
            stretch=False,
        )
        self.stack(
            row(self.open_folder, self.recent, self.segment, self.export), self.welcome, self.body, stretch=False
        )
        self.listen(self.bench.study_opened, self._show_study)
        self._show_study()

    def _on_review(self, command: Callable[[Review], object]) -> Command:
        return lambda: command(self.bench.need_review())

    def _open_folder(self) -> None:
        if folder := self.ask_folder("A folder of cases"):
            self.bench.open_study(folder)

    def _show_study(self) -> None:
        review = self.bench.review
        self.fill_menu(
            self.recent, {str(folder): partial(self.bench.open_study, folder) for folder in recent_studies()}
        )
        self.welcome.setHidden(review is not None)
        self.body.setHidden(review is None)
        if review:
            self.search.setText(review.queue.search)
            self.status.setCurrentIndex(self.status.values.index(review.queue.status))
            self.table.show_review(review)
            review.changed.connect(self._refresh)
            self._refresh()

    def _refresh(self) -> None:
        review = self.bench.need_review()
        self.summary.setText(", ".join(f"{count} {status}" for status, count in review.counts().most_common()))
        comment = review.case.work.notes.comment if review.case else ""
        if comment != self.comment.text():
            self.comment.setText(comment)
        self.comment.setEnabled(review.case is not None)
        unlinked = review.study.unlinked()
        self.unlinked.offer([(f"Unlinked: {work.name} ({work.reason})", work) for work in unlinked])
        self.unlinked_row.setVisible(bool(unlinked))

    def _filter(self) -> None:
        self.bench.need_review().queue.filter(self.status.value, self.search.text())

    def _discard(self, review: Review) -> None:
        work = self.unlinked.value
        if (
            QMessageBox.question(self, "SlimSeg", "Delete this unlinked work for good?")
            == QMessageBox.StandardButton.Yes
        ):
            review.bulk.discard(work)

    def _csv(self, review: Review) -> None:
        if path := self.ask_where("Save the measurements", Path("measurements.csv"), {"CSV": ".csv"}):
            review.bulk.export_measurements(path)

    def _nnunet(self, review: Review) -> None:
        if folder := self.ask_folder("An empty folder for the data set"):
            review.bulk.export(folder, Request("nnunet"))

    def _report(self, review: Review) -> None:
        if folder := self.ask_folder("A folder for the report"):
            review.bulk.export(folder, Request("report"))
