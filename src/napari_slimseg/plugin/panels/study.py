"""A study's cases, and what is done to many of them at once."""

from collections.abc import Callable
from typing import get_args

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMessageBox, QSizePolicy

from napari_slimseg.plugin.panels.parts import Command, Context, Panel, Picker, fix_lines, row, text_label
from napari_slimseg.plugin.panels.worklist_table import Worklist
from napari_slimseg.study.record import Status
from napari_slimseg.workbench.review import Review


class StudyPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        on = self._on_review
        self.segment = self.menu_button(
            "Segment all",
            {
                "Segment all new cases": on(lambda review: review.bulk.segment_new()),
                "Re-predict all unreviewed cases": on(lambda review: review.bulk.repredict()),
            },
            "Run the study's models on many cases. Edits and confirmed slices stay",
        )
        self.search = self.text_field("Search names and comments", lambda _: self._filter())
        self.status = self.picker(lambda _: self._filter(), "List only the cases of one status")
        self.status.offer([("all", None), *((status, status) for status in get_args(Status))])
        self.status.setFixedWidth(110)
        self.status.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.table = Worklist(context)
        self.summary = text_label()
        fix_lines(self.summary, 2)
        self.unlinked = Picker(tip="Work that lies on no image")
        self.relink = self.button(
            "Relink", on(lambda review: review.bulk.relink(self.unlinked.value)), "Lay this work on the open case"
        )
        self.discard = self.button("Discard", on(self._discard), "Delete this work")
        self.unlinked_row = row(self.unlinked, self.relink, self.discard)
        self.unlinked_row.layout().setStretch(0, 1)
        self.empty = text_label("The cases of a folder are listed here.")
        self.empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.body = Panel(context)
        self.body.column.setContentsMargins(0, 0, 0, 0)
        self.body.stack(
            row(self.search, self.status),
            self.table,
            self.unlinked_row,
            self.summary,
            self.segment,
            stretch=False,
        )
        self.stack(self.empty, self.body, stretch=False)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.listen(self.bench.study_opened, self._show_study)
        self._show_study()

    def _on_review(self, command: Callable[[Review], object]) -> Command:
        return lambda: command(self.bench.need_review())

    def _show_study(self) -> None:
        review = self.bench.review
        self.empty.setHidden(review is not None)
        self.body.setHidden(review is None)
        if review:
            self.search.setText(review.queue.search)
            self.status.setCurrentIndex(self.status.values.index(review.queue.status))
            self.table.show_review(review)
            self.listen(review.changed, self._refresh)
            self._refresh()

    def _refresh(self) -> None:
        if (review := self.bench.review) is None:
            return
        self.summary.setText(", ".join(f"{count} {status}" for status, count in review.counts().most_common()))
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
