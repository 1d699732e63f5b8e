"""The Study tab: a folder of cases, gone through one key at a time."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QAbstractItemView, QHeaderView

from napari_slimseg.errors import SlimSegError
from napari_slimseg.jobs import Job, T
from napari_slimseg.plugin.layers import image_layer_data
from napari_slimseg.plugin.mask_layer import MaskLayer
from napari_slimseg.plugin.panels.export_menu import ExportMenu
from napari_slimseg.plugin.panels.parts import Panel, row, text_label
from napari_slimseg.plugin.panels.worklist_table import WorklistModel, worklist_view
from napari_slimseg.plugin.runner import as_job
from napari_slimseg.plugin.segmenting import Segmentation
from napari_slimseg.plugin.slicing import show_labelled_slice
from napari_slimseg.plugin.workspace import Workspace
from napari_slimseg.study.autosave import Autosave
from napari_slimseg.study.record import Status
from napari_slimseg.study.study import Entry, Study
from napari_slimseg.study.worklist import Loaded, Method, Worklist
from napari_slimseg.training.examples import Case

_REFRESH_MS = 1500


class StudyPanel(Panel):
    def __init__(
        self,
        workspace: Workspace,
        train_on: Callable[[Sequence[Case], str], object],
        pixel_mm: Callable[[], float | None],
    ) -> None:
        super().__init__(workspace)
        self._train_on, self._pixel_mm = train_on, pixel_mm
        self.worklist: Worklist | None = None
        self.cases = WorklistModel([], workspace.runner)
        self.current: tuple[Entry, MaskLayer] | None = None
        self.opening = False
        self._recent: list[tuple[Entry, Autosave]] = []
        self.table = worklist_view()
        self.table.clicked.connect(lambda index: self.go_to(self.cases.entries[index.row()]))
        self.summary = text_label("Open a folder of scans or photos.")
        self.open_folder = self.button(
            "Open folder", lambda: self.open(self.ask_folder("A folder of cases")), "Open images as a study"
        )
        self.segment_all = self.button(
            "Segment all", self._segment_all, "Segment every new case, to sort them by doubt"
        )
        self.export = ExportMenu(workspace, self.read_files, pixel_mm)
        self.accept = self.button(
            "Accept, next", self._accept, "This mask is right, even if empty; go to the next case", "N"
        )
        self.skip = self.button("Skip", self._advance, "Go to the next case, keeping your edits", "Shift-N")
        self.unusable = self.button("Unusable", self._reject, "Leave this case out, and go to the next", "Shift-U")
        self.teach = self.button("Fine-tune on reviewed", self._teach, "Train the chosen model on every reviewed case")
        top, bottom = row(self.open_folder, self.segment_all, self.export), row(self.accept, self.skip, self.unusable)
        self.stack(top, self.table, self.summary, bottom, self.teach, stretch=False)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._refresh)
        workspace.model_chosen.connect(self._prepare_next)
        workspace.on_close(self._close_worklist)

    def _need(self) -> Worklist:
        if self.worklist is None:
            raise SlimSegError("Open a folder in the Study tab first.")
        return self.worklist

    def _need_case(self) -> tuple[Entry, MaskLayer]:
        if self.current is None or not self._is_shown(self.current[1]):
            raise SlimSegError("No case of a study is open; click one in the Study tab.")
        return self.current

    def _is_shown(self, mask: MaskLayer) -> bool:
        """False once the user has removed either of a case's layers."""
        return mask in self.workspace.masks() and mask.image_layer in self.workspace.viewer.layers

    @property
    def _method(self) -> Method:
        return Method(tuple(map(self.workspace.model_for, ("scan", "photo"))), self.workspace.options)

    def open(self, folder: Path | None) -> None:
        if folder:
            self.workspace.runner.start(as_job(partial(Study.open, folder), "Listing the cases"), self._show_study)

    def _show_study(self, study: Study) -> None:
        self._clear()
        self._close_worklist()
        self.worklist, self.cases = Worklist(study), WorklistModel(study.entries, self.workspace.runner)
        self.table.setModel(self.cases)
        header = self.table.horizontalHeader()
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.resizeSection(1, 74)
        header.resizeSection(2, 50)
        self.cases.modelReset.connect(self._prepare_next)
        self._timer.start(_REFRESH_MS)
        self._refresh()
        # A dock that was closed leaves its case in the viewer, still locked and autosaved.
        shown = {mask.autosave.slot: mask for mask in self.workspace.masks() if self._is_shown(mask)}
        self.current = next(((entry, shown[entry.slot]) for entry in study.entries if entry.slot in shown), None)
        if self.current:
            self._prepare_next()
        else:
            self._advance()

    def _close_worklist(self) -> None:
        if self.worklist:
            self.worklist.close()

    def _refresh(self) -> None:
        for entry, autosave in self._recent:
            if autosave.is_saved and entry.status != "failed":
                entry.refresh()
        counts = Counter(entry.status for entry in self.cases.entries)
        self.summary.setText(", ".join(f"{count} {status}" for status, count in counts.most_common()))
        self.cases.redraw()

    def _upcoming(self, after: Entry | None) -> list[Entry]:
        """The cases that wait, in the table's order, going round from one."""
        entries = self.cases.entries
        start = entries.index(after) + 1 if after in entries else 0
        waiting = (entry for entry in entries[start:] + entries[:start] if entry is not after)
        return [entry for entry in waiting if not entry.is_finished and entry.status != "failed"]

    def _prepare_next(self) -> None:
        if self.worklist and self.current:
            cell = self.cases.index(self.cases.entries.index(self.current[0]), 0)
            self.table.selectRow(cell.row())
            self.table.scrollTo(cell, QAbstractItemView.ScrollHint.PositionAtCenter)
            self.worklist.prepare(self._upcoming(self.current[0]), self._method)

    def _advance(self) -> None:
        self._need()
        self._try(self._upcoming(self.current[0] if self.current else None))

    def go_to(self, entry: Entry) -> None:
        if self.current is None or entry is not self.current[0] or not self._is_shown(self.current[1]):
            self._try([entry], asked_for=True)

    def _try(self, entries: list[Entry], *, asked_for: bool = False) -> None:
        """Open the first of these that opens: one bad file, or one that another window has, stops nothing."""
        if self.opening:
            return
        if not entries:
            self._refresh()
            self.workspace.say("No other case is waiting.")
            return

        if self.current and not self._is_shown(self.current[1]):
            self._clear()

        def failed(error: Exception) -> None:
            self.workspace.report(error)
            self._refresh()
            if not asked_for:
                self._try(entries[1:])

        self.opening = True
        job, ended = self._need().opening(entries[0], self._method), partial(setattr, self, "opening", False)
        self.workspace.runner.start(
            job,
            partial(self._show_case, entries[0]),
            failed=failed,
            ended=ended,
            dropped=lambda opened: opened[0].close(),
        )

    def _show_case(self, entry: Entry, opened: tuple[Autosave, Loaded]) -> None:
        (autosave, loaded), workspace = opened, self.workspace
        assert entry.case is not None
        previous = self._leave()
        with workspace.paused():
            shown = image_layer_data(loaded.annotation.image, entry.case.image.path)
            image_layer = workspace.add_layer(shown, previous.image_layer if previous else None)
            mask = workspace.add_mask(image_layer, autosave, previous.layer if previous else None)
            mask.prediction = loaded.prediction
        workspace.viewer.reset_view()
        self.current = entry, mask
        self._recent = [*self._recent[-1:], (entry, autosave)]
        show_labelled_slice(workspace.viewer, image_layer, mask.annotation.labels)
        if loaded.prediction:
            entry.status = "predicted"
        anyway = {"Run anyway": lambda: Segmentation(workspace).start(force=True)}
        workspace.say(" ".join([*loaded.notices, loaded.objection]).strip(), anyway if loaded.objection else None)
        self._prepare_next()
        self._refresh()

    def _leave(self) -> MaskLayer | None:
        """Let go of the open case. Its layers stay, for the next; anything else that was laid on it goes first."""
        if self.current is None:
            return None
        (entry, mask), self.current = self.current, None
        self._need().leave(entry, mask.autosave)
        for other in self.workspace.masks():
            if other is not mask and other.image_layer is mask.image_layer:
                self.workspace.remove(other.layer)
        return mask

    def _clear(self) -> None:
        if previous := self._leave():
            for layer in (previous.layer, previous.image_layer):
                self.workspace.remove(layer)

    def _accept(self) -> None:
        if self.opening:
            return
        entry, mask = self._need_case()
        mask.annotation.confirm_whole()
        self._finish(entry, mask, "reviewed" if mask.annotation.labels.any() else "nothing to segment")

    def _reject(self) -> None:
        if not self.opening:
            self._finish(*self._need_case(), "unusable")

    def _finish(self, entry: Entry, mask: MaskLayer, status: Status) -> None:
        entry.status = status
        mask.autosave.notes["unusable"] = status == "unusable"
        mask.annotation.touch()
        self._advance()

    def read_files(self, job: Callable[[Study], Job[T]], done: Callable[[T], object]) -> None:
        """Run a job on the study's files, once they hold the latest edits."""
        worklist, current = self._need(), self.current

        def saved_first() -> Job[T]:
            if not all([worklist.flush(), current is None or current[1].autosave.flush()]):
                raise SlimSegError("Some edits are not saved yet, so the study is out of date; free some space.")
            return (yield from job(worklist.study))

        self.workspace.runner.start(saved_first(), done, ended=self._refresh)

    def _segment_all(self) -> None:
        worklist, method = self._need(), self._method
        self.read_files(lambda _: worklist.segmenting_all(method), lambda _: self._sort_by_doubt())

    def _sort_by_doubt(self) -> None:
        self.table.sortByColumn(2, Qt.SortOrder.DescendingOrder)
        self.table.scrollToTop()

    def _teach(self) -> None:
        study, kind = self._need().study, self.workspace.kind

        def train(reviewed: list[Entry]) -> None:
            cases = [partial(study.lesson, entry) for entry in reviewed if entry.case and entry.case.image.kind == kind]
            if not cases:
                raise SlimSegError("No case is reviewed yet; accept some first.")
            self._train_on(cases, kind)

        self.read_files(lambda _: as_job(partial(study.with_status, "reviewed", "nothing to segment")), train)
