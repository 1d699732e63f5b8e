"""Getting a study's case from its name: from memory, from what was loaded ahead, or from disk."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_slimseg.errors import SlimSegError
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.study.slot import InUseError
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.histories import Histories
from napari_slimseg.workbench.loading import Loaded, Prefetcher, claiming

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench

# Each holds its image and mask in memory.
_MOST_UNSAVED_CASES = 8


@dataclass(frozen=True)
class Arrival:
    """`loaded` is None for a case that was in memory. `passed_over` says why the one before it did not open."""

    name: str
    case: Case
    loaded: Loaded | None
    passed_over: str


class Opener:
    """One case is on its way at a time, and the latest wish wins.

    Attributes
    ----------
    opening
        The name of the case that is on its way.
    changed
        It has set out, failed or been cancelled.
    """

    changed = Signal()

    def __init__(self, bench: "Workbench", study: Study) -> None:
        self.opening: str | None = None
        self.prefetcher = Prefetcher(study, bench.tasks)
        self.histories = Histories()
        self._bench = bench
        self._study = study

    def open(self, names: Iterable[str], arrive: Callable[[Arrival], object], passed_over: str = "") -> None:
        """Open the first of these that opens: one bad file, or one that another window has, stops nothing."""
        bench, rest = self._bench, iter(names)
        if (name := next(rest, None)) is None:
            return
        if bench.case:
            bench.case.commit_stroke()
        self.stop()
        in_memory = self._in_memory()
        is_new = all(self._study.name_at(case.work.slot) != name for case in in_memory)
        if is_new and len(bench.unsaved()) >= _MOST_UNSAVED_CASES:
            raise SlimSegError("Too many cases are not saved to open another; make room on the study's disk first.")

        def failed(error: Exception) -> None:
            self.opening = None
            if isinstance(error, SlimSegError) and not isinstance(error, InUseError):
                self._study.note_failure(name, str(error))
            self.changed.emit()
            bench.report(error)
            self.open(rest, arrive, f"{name} was passed over: {error}")

        def start(prepared: Loaded | None) -> None:
            task = bench.tasks.start(
                self,
                "open",
                self._opening(name, in_memory, prepared),
                partial(self._land, name, arrive, passed_over),
                failed=failed,
                ended=lambda: self._on_cancel() if task.cancelled.is_set() else None,
                dropped=_release,
            )

        self.opening = name
        self.prefetcher.take(name, start, self._on_cancel)
        self.changed.emit()

    def stop(self) -> None:
        self._bench.tasks.cancel(self, "open")
        self.prefetcher.forget_taker()
        self.opening = None

    def _on_cancel(self) -> None:
        """By the user, unless another case has set out in its place."""
        if not self._bench.tasks.find(self, "open") and not self.prefetcher.has_taker:
            self.opening = None
            self.changed.emit()

    def _in_memory(self) -> list[Case]:
        """The study's cases that are open, or closed but not saved yet."""
        cases = self._bench.cases + self._bench.leaving
        return [case for case in cases if self._study.layout.holds(case.work.slot)]

    def _opening(self, name: str, in_memory: Sequence[Case], prepared: Loaded | None) -> Job[Case | Loaded]:
        yield Progress(f"Opening {name}", 0)
        for case in in_memory:
            if self._still_holds(case, name):
                return case
        return (yield from claiming(self._study, name, self._bench.options, prepared))

    def _still_holds(self, case: Case, name: str) -> bool:
        """Whether it is the case of this name, perhaps since a rename, and is open or cannot be saved."""
        study, work = self._study, case.work
        assert isinstance(work, StudyWork)
        if work.has_moved():
            case.autosave.flush()
            study.relist(thorough=True)
        elif study.name_at(work.slot) != name:
            return False
        if not study.is_at(name, work.fingerprint):
            return False
        case.autosave.flush()
        return not case.autosave.is_done

    def _land(self, name: str, arrive: Callable[[Arrival], object], passed_over: str, opened: Case | Loaded) -> None:
        bench = self._bench
        self.opening = None
        if isinstance(opened, Loaded):
            case = bench.new_case(opened.work)
            case.predictions = opened.predictions
            case.objection = str(opened.objection or "")
            self.histories.give_back(opened.work)
            arrive(Arrival(name, case, opened, passed_over))
        elif opened.autosave.reopen():
            bench.leaving = [case for case in bench.leaving if case is not opened]
            arrive(Arrival(name, opened, None, passed_over))
        else:  # It got saved at the last moment.
            self.open([name], arrive, passed_over)


def _release(opened: Case | Loaded) -> None:
    if isinstance(opened, Loaded):
        opened.work.release()
