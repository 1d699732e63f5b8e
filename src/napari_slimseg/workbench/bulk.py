"""What acts on all of a study's cases at once: segmenting, exporting, and work that has lost its image."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.sources import Source
from napari_slimseg.formats.volume import reading
from napari_slimseg.images import Image
from napari_slimseg.images.image import unflipped
from napari_slimseg.inference.batch import Result, run_here
from napari_slimseg.inference.segmenting import Options
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.model import Model
from napari_slimseg.study import exports
from napari_slimseg.study.exports import Request
from napari_slimseg.study.linking import Unlinked
from napari_slimseg.study.record import FINISHED
from napari_slimseg.study.slot import InUseError, Stored
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.study.visiting import Export
from napari_slimseg.study.work import read_for_another_image
from napari_slimseg.workbench.segmenter import Proposal
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench
    from napari_slimseg.workbench.review import Review


def _is_unreviewed_prediction(stored: Stored) -> bool:
    """A mask that came from elsewhere is not a model's to fill in."""
    return stored.status in ("predicted", "edited") and bool(stored.state and stored.state.models)


@dataclass(eq=False)
class _CaseTask:
    """A study's case for the batch segmenter. It is claimed only for the moment of saving."""

    study: Study
    name: str
    source: Source
    options: Options
    again: bool
    _work: StudyWork | None = field(default=None, init=False)

    def models(self) -> Sequence[Model]:
        return self.study.models(self.source.kind)

    def open(self) -> Image | None:
        work = self.study.open_work(self.name)
        if not (work.is_untouched or (self.again and _is_unreviewed_prediction(work.stored))):
            return None
        self._work = work
        return work.annotation.image

    def store(self, image: Image, results: Sequence[Result]) -> None:
        work, self._work = self._work, None
        assert work is not None
        Proposal.of(image, results).give_to(work)
        with suppress(InUseError):
            work.save_unless_changed()


class Bulk:
    """`exported` gives the file that an export has written, or the folder of several."""

    exported = Signal(object)

    def __init__(self, bench: "Workbench", review: "Review") -> None:
        self._bench = bench
        self._review = review
        self._study = review.study

    def segment_new(self) -> None:
        """Segment every case that has no mask, and then list the most doubtful first."""
        self._segment(again=False, then=partial(self._review.queue.sort, "doubt", descending=True))

    def repredict(self) -> None:
        """Run the protocol on every case that is not reviewed. Edits and confirmed slices stay."""
        case = self._review.case
        self._segment(again=True, then=lambda: None)
        if (
            case
            and case is self._bench.case
            and case.annotation.standing.models
            and case.work.expected_status not in FINISHED
        ):
            self._bench.segmenter.segment()

    def _segment(self, *, again: bool, then: Callable[[], object]) -> None:
        if self._study.rater.starts_from == "nothing":
            raise SlimSegError(f"{self._study.rater.name} outlines from nothing, so no case is segmented.")

        def done(failures: int) -> None:
            then()
            self._bench.say(f"{failures} cases failed; the list says why." if failures else "All are segmented.")

        self.run("segment", partial(self._segmenting, self._bench.options, again=again), done)

    def _segmenting(self, options: Options, *, again: bool) -> Job[int]:
        study = self._study
        for kind in study.index.content.protocols:
            study.models(kind)  # One missing model is one error, and not one for each case.
        tasks = []
        for entry in study.entries.values():
            is_wanted = not entry.has_mask or (again and _is_unreviewed_prediction(entry.stored))
            if entry.case and is_wanted and study.model_names(entry.case.image.kind):
                tasks.append(_CaseTask(study, entry.name, entry.case.image, options, again))
        stopped = threading.Event()

        def stop_if_asked(*_: object) -> None:
            if stopped.is_set():
                raise InterruptedError

        failures = 0
        with closing(run_here(tasks, stop_if_asked)) as outcomes:
            try:
                yield Progress("Segmenting", 0)
                for done, outcome in enumerate(outcomes, 1):
                    study.note_failure(outcome.task.name, str(outcome.error or ""))
                    failures += outcome.error is not None
                    yield Progress(f"Segmented {outcome.task.name}", done / len(tasks))
            finally:
                stopped.set()
        return failures

    def catch_up(self) -> None:
        self._bench.tasks.start(self, "catch up", self._study.catching_up(), quiet=True, ended=self._review.refresh)

    def export(self, folder: Path, request: Request) -> None:
        """Write into a folder or, if that holds anything, into a new one in it. So nothing is ever replaced."""

        def exporting() -> Job[tuple[Path, Export[list[Path]]]]:
            place = folder
            with reading(folder):
                is_in_use = folder.is_dir() and any(folder.iterdir())
            if is_in_use:
                place = folder / f"slimseg {request.format} {datetime.now():%Y-%m-%d %H%M%S}"
            return place, (yield from exports.exporting(self._study, place, request))

        def done(outcome: tuple[Path, Export[list[Path]]]) -> None:
            place, export = outcome
            written = export.result
            what = written[0].name if len(written) == 1 else f"{len(written)} files"
            self._bench.say(
                " ".join(filter(None, [f"Saved {what} in {place}.", export.shortfall, self._bench.message]))
            )
            self.exported.emit(written[0] if len(written) == 1 else place)

        self.run(f"export {request.format}", exporting, done)

    def run[T](self, purpose: str, job: Callable[[], Job[T]], done: Callable[[T], object]) -> None:
        """Run a job on the study's files, once they hold the latest edits."""
        bench = self._bench
        if bench.case:
            bench.case.commit_stroke()
        cases = [case for case in bench.cases + bench.leaving if isinstance(case.work, StudyWork)]
        for case in cases:
            case.work.notice_direct_writes()

        def saved_first() -> Job[T]:
            yield Progress("Saving", 0)
            unsaved = [case.name for case in cases if not case.autosave.flush()]
            if unsaved:
                raise SlimSegError(f"The edits to {unsaved[0]} are not saved yet, so the study is out of date.")
            return (yield from job())

        bench.say("")
        bench.tasks.start(self, purpose, saved_first(), done, ended=self._review.refresh)

    def relink(self, work: Unlinked) -> None:
        """Lay unlinked work on the open case, as one undo step. It is not reviewed until it has been seen there."""
        case = self._bench.need_case()
        if case is not self._review.case:
            raise SlimSegError("Open the case that this work belongs to first.")
        image, keeper = unflipped(case.image), case.annotation.keeper

        def lay(theirs: Annotation) -> None:
            theirs.standing = replace(theirs.standing, accepted=False, relinked=work.stored.file_checksum)
            case.replace_mask(theirs)
            notes, own = work.stored.record.notes, case.work.notes
            case.note(comment=notes.comment or own.comment, pixel_mm=own.pixel_mm or notes.pixel_mm)
            self._bench.say(f"The work on {work.name} now lies on {case.name}. Check it; undo takes it off again.")

        job = as_job(partial(read_for_another_image, work.slot, work.stored, image, keeper), "Relinking")
        self._bench.tasks.start(case, "segment", job, lay)

    def discard(self, work: Unlinked) -> None:
        self._study.discard(work)
        self._review.refresh()
