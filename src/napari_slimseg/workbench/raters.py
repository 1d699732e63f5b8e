"""Who is rating the open study, and comparing with the others once both have given their verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from napari_slimseg.analysis.tables import Row
from napari_slimseg.errors import SlimSegError
from napari_slimseg.study.agreement import Comparison, agreeing, overlaps
from napari_slimseg.study.index import IndexFile, read_index
from napari_slimseg.study.layout import Layout
from napari_slimseg.study.raters import Rater, Start
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.study.visiting import Export
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.review import Review
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench


@dataclass(frozen=True)
class Question:
    """A study that stays closed until the user says who they are, and is `then` gone through."""

    folder: Path
    index: IndexFile
    then: Callable[[Review], object]

    @classmethod
    def about(cls, folder: Path, then: Callable[[Review], object]) -> "Question | None":
        layout = Layout.find(folder)
        if layout and (index := read_index(layout.index)) and index.is_shared:
            return cls(folder, IndexFile(layout.index, index, writable=True), then)
        return None


class Raters:
    """Another's mask is shown only on request, and only on a case that both have accepted.

    Attributes
    ----------
    compared_with
        The rater whose outlines are laid over each such case.
    changed
        The raters, the one at work, the `question` or `compared_with` may have.
    outline_changed
        Gives the other rater's labels on the case in hand and their name, or None when there is nothing to show.
    """

    changed = Signal()
    outline_changed = Signal(object, str)

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self.question: Question | None = None
        self.compared_with: str | None = None
        self._theirs: Study | None = None
        bench.study_opened.connect(self._on_study)
        bench.switched.connect(self._show_outline)

    @property
    def all(self) -> tuple[Rater, ...]:
        if self.question:
            return self.question.index.content.all_raters
        return self._bench.review.study.raters if self._bench.review else ()

    @property
    def current(self) -> Rater | None:
        return self._bench.review.study.rater if self._bench.review else None

    @property
    def others(self) -> list[str]:
        current = self.current
        return [rater.name for rater in self.all if rater != current] if current else []

    def ask(self, question: Question) -> None:
        self.question = question
        self.changed.emit()
        answers = {rater.name: partial(self.choose, rater.name) for rater in self.all}
        self._bench.say("Who is rating? For masks of your own, choose New rater on the Cases page.", answers)

    def choose(self, name: str) -> None:
        """Go on with the work of this rater."""
        if question := self.question:
            self._bench.open_study(question.folder, question.then, name)
        else:
            self._bench.open_study(self._bench.need_review().study.images, rater=name)

    def add(self, name: str, starts_from: Start = "prediction") -> None:
        """Hand the study to a new rater, who sees nothing of the others' work."""
        index = self.question.index if self.question else self._bench.need_review().study.index
        index.change(lambda content: content.with_new_rater(name, starts_from))
        index.flush()
        self.choose(index.content.raters[-1].name)

    def rename(self, name: str) -> None:
        """The one at work."""
        self._need_study().rename_rater(name)
        self._bench.note_protocol_edit()
        self.changed.emit()

    def compare_with(self, name: str | None) -> None:
        """Lay a rater's outlines over this case and the following ones, or with None stop that."""
        study = self._need_study()
        self._compare_with(name)

        def listed(theirs: Study) -> None:
            self._theirs = theirs
            self._show_outline()

        if name is not None:
            self._bench.tasks.start(self, "list", as_job(partial(study.of_rater, name), "Listing the cases"), listed)

    def toggle_comparing(self) -> None:
        self.compare_with(None if self.compared_with else self.need_other())

    def need_other(self) -> str:
        """The rater to compare with: the one who is overlaid, or else the earliest other."""
        self._need_study()
        if not self.others:
            raise SlimSegError("The study has only one rater; add another first.")
        return self.compared_with or self.others[0]

    def measure_agreement(self, then: Callable[[list[Row]], object], name: str | None = None) -> None:
        """Give a row for each class, over the cases that both have accepted."""
        study, name = self._need_study(), name or self.need_other()

        def done(export: Export[Comparison]) -> None:
            self._bench.add_notice(export.shortfall)
            then(export.result.by_class())

        self._bench.need_review().bulk.run("agreement", partial(agreeing, study, name), done)

    def _need_study(self) -> Study:
        if self.question:
            raise SlimSegError("Say who is rating first.")
        return self._bench.need_review().study

    def _compare_with(self, name: str | None) -> None:
        self._bench.tasks.cancel(self)
        self.compared_with, self._theirs = name, None
        self.changed.emit()
        self.outline_changed.emit(None, "")

    def _on_study(self) -> None:
        self.question = None
        self._compare_with(None)

    def _show_outline(self) -> None:
        bench, case, theirs = self._bench, self._bench.case, self._theirs
        if theirs is None:
            return
        bench.tasks.cancel(self, "outline")
        self.outline_changed.emit(None, "")
        if not (case and isinstance(work := case.work, StudyWork) and work.study.index is theirs.index):
            return
        name, own = theirs.rater.name, case.annotation.snapshot()
        if not (own and (own.standing.accepted or work.notes.saw_others)):
            bench.tasks.post(partial(bench.add_notice, f"{name}'s outline stays hidden until you have accepted yours."))
            return

        def read() -> tuple[np.ndarray | None, str]:
            if other := theirs.accepted_version(work):
                return other.annotation.labels, overlaps(own, other.annotation.copy())
            return None, ""

        bench.tasks.start(self, "outline", as_job(read), lambda found: self._land(case, name, *found), quiet=True)

    def _land(self, case: Case, name: str, labels: np.ndarray | None, agreement: str) -> None:
        if labels is None:
            self._bench.add_notice(f"{name} has not accepted this case.")
            return
        case.note(saw_others=True)
        self.outline_changed.emit(labels, name)
        self._bench.add_notice(f"{name}'s outline is yellow. {agreement}")
