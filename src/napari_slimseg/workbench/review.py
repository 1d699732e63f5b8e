"""Going through a study: one case is open, the next are prepared, and a verdict is only ever about what was seen."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_slimseg.errors import SlimSegError, UnsuitableImageError
from napari_slimseg.study.fingerprint import Fingerprint
from napari_slimseg.study.record import FINISHED, Status
from napari_slimseg.study.study import Study
from napari_slimseg.workbench.bulk import Bulk
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.opener import Arrival, Opener
from napari_slimseg.workbench.outside import Lookout
from napari_slimseg.workbench.queue import Queue
from napari_slimseg.workbench.segmenter import look_at_the_labels
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench

Then = Callable[[Case], object]


@dataclass
class _Verdict:
    """The last acceptance or rejection, and where it led: to `arrived_at`, which had so many undo `steps` then."""

    name: str
    fingerprint: Fingerprint
    revert: Then
    arrived_at: Case | None = None
    steps: int = 0
    has_moved_on: bool = False


class Review:
    """The sitting's way through one study.

    Attributes
    ----------
    case
        The study's open case, which need not be the one in hand.
    position
        The name of the case that is open or was open last.
    changed
        A status, the open case or the unlinked work may have changed.
    """

    changed = Signal()

    def __init__(self, bench: "Workbench", study: Study) -> None:
        self.study = study
        self.queue = Queue(study)
        self.bulk = Bulk(bench, self)
        self.lookout = Lookout(bench, self)
        self.case: Case | None = None
        self.position: str | None = None
        self._bench = bench
        self._opener = Opener(bench, study)
        self._verdict: _Verdict | None = None
        self._has_protocol_edits = False
        self.queue.changed.connect(self._prepare_next)
        self._opener.changed.connect(self._on_opener_change)
        bench.saving_changed.connect(self.refresh)

    @property
    def opening(self) -> str | None:
        """The name of the case that is on its way."""
        return self._opener.opening

    def resume(self) -> None:
        """Go to where the user left off, or else to the first case that waits."""
        last = self.study.last_case
        self._open(chain([last] if last in self.study.entries else [], self._waiting(), self.queue.names))
        self.bulk.catch_up()

    def go_to(self, name: str, then: Then | None = None) -> None:
        self._verdict = None
        if then or name != self.opening:
            self._open([name], then)

    def next(self) -> None:
        self._step(self.queue.after(self.opening or self.position))

    def previous(self) -> None:
        self._step(self.queue.after(self.opening or self.position)[::-1])

    def skip(self) -> None:
        """Go to the next case that is not finished, keeping any edits."""
        self._verdict = None
        self._advance()

    def accept(self) -> None:
        """Say that the mask on screen is right, even if empty, and go to the next case that waits."""
        case = self._need_case_on_screen()
        was_accepted = case.annotation.standing.accepted
        notes = case.work.notes
        case.accept()

        def revert(case: Case) -> None:
            case.note(unusable=notes.unusable, signature=notes.signature)
            if not was_accepted:
                case.annotation.take_back_acceptance()

        self._finish(revert)

    def reject(self) -> None:
        """Mark the case unusable and go on, or take that mark off."""
        case = self._need_case_on_screen()
        if case.work.notes.unusable:
            case.note(unusable=False)
            self.changed.emit()
            return
        case.check_seen()
        signature = case.work.notes.signature
        case.note(unusable=True, signature=case.work.signature())
        self._finish(lambda case: case.note(unusable=False, signature=signature))

    def comment(self, text: str) -> None:
        if self.case:
            self.case.note(comment=text)

    def take_back_verdict(self) -> bool:
        """If a verdict was the last thing that the user did, go back to its case and take it back."""
        verdict, case = self._verdict, self._bench.case
        if verdict is None or case is not verdict.arrived_at or case is None:
            return False
        if len(case.annotation.history.past) != verdict.steps:
            return False
        self._verdict = None

        def revert(case: Case) -> None:
            if case.work.fingerprint.digest != verdict.fingerprint.digest:
                raise SlimSegError(f"{verdict.name} is another picture now; find that case to take its verdict back.")
            verdict.revert(case)
            self.changed.emit()

        if not verdict.has_moved_on:
            self._opener.stop()
            revert(case)
        else:
            self._open([self.study.name_with_work(verdict.fingerprint) or verdict.name], revert)
        return True

    def status_of(self, name: str) -> Status:
        """What is on disk, or for a case whose save is still to come, what will be."""
        case = self._in_memory(name)
        if case is None:
            return self.study.entries[name].status
        # The list learns of a save only a moment after it.
        return case.work.stored.status if case.work.is_saved else case.work.expected_status

    def progress(self) -> str:
        """The open case's status, and how far the study has come."""
        done = sum(count for status, count in self.counts().items() if status in FINISHED)
        return f"{self.status_of(self.position or '')} · {done} of {len(self.study.entries)} done"

    def describe(self, name: str) -> list[str]:
        """What there is to know of a case without opening it."""
        entry = self.study.entries[name]
        lines = [name, entry.reason, entry.stored.record.notes.comment]
        if signature := entry.stored.signature:
            lines.append(f"By {self.study.rater.name}, {signature.time:%Y-%m-%d %H:%M}.")
        if (state := entry.stored.state) and entry.kind:
            lines.append(f"Predicted by {', '.join(state.models)}." if state.models else "")
            missed = [missing.name for missing in state.never_looked_at(self.study.keeper(entry.kind).schema)]
            lines.append(f"Never looked at: {', '.join(missed)}." if missed else "")
        return [line for line in lines if line]

    def is_unsaved(self, name: str) -> bool:
        case = self._in_memory(name)
        return bool(case and case.autosave.problem)

    def counts(self) -> Counter[Status]:
        counts = Counter(entry.status for entry in self.study.entries.values())
        in_memory = {self.study.name_at(case.work.slot) for case in self._bench.cases + self._bench.leaving}
        for name in filter(None, in_memory):
            counts[self.study.entries[name].status] -= 1
            counts[self.status_of(name)] += 1
        return +counts

    def follow_protocol(self) -> None:
        """The user has changed the classes or the models."""
        self._has_protocol_edits = True
        self._prepare_next()
        self.bulk.catch_up()
        self._bench.saving_changed.emit()

    def unsaved_protocol(self) -> str:
        problem = self.study.index.problem
        self._has_protocol_edits &= problem is not None
        return str(problem) if self._has_protocol_edits else ""

    def refresh(self) -> None:
        if self.case and not self.case.autosave.problem:
            self.position = self.study.name_at(self.case.work.slot) or self.position
        self.queue.follow_study()
        self.changed.emit()

    def note_closed(self, case: Case) -> None:
        if case is self.case:
            self._opener.histories.keep(case.work)
            self.case = None

    def close(self) -> None:
        self._opener.stop()
        self._opener.prefetcher.stop()
        self._bench.tasks.cancel(self.bulk)
        self._bench.saving_changed.disconnect(self.refresh)
        if self.case:
            self._bench.close_case(self.case)

    def _need_case_on_screen(self) -> Case:
        if self.opening:
            raise SlimSegError(f"{self.opening} is still being opened.")
        if self.case is None:
            raise SlimSegError("No case of the study is open; click one under Cases.")
        if self.case is not self._bench.case:
            raise SlimSegError(f"The image in hand is no case of the study; click {self.position} in the list first.")
        return self.case

    def _finish(self, revert: Then) -> None:
        assert self.case is not None
        assert self.position is not None
        verdict = self._verdict = _Verdict(self.position, self.case.work.fingerprint, revert)

        def arrive(case: Case) -> None:
            verdict.has_moved_on = verdict.arrived_at not in (None, case)
            verdict.arrived_at = case
            verdict.steps = len(case.annotation.history.past)

        arrive(self.case)
        self.case.autosave.schedule()
        self.changed.emit()
        self._advance(arrive)

    def _advance(self, then: Then | None = None) -> None:
        waiting = self._waiting()
        if first := next(waiting, None):
            self._open(chain([first], waiting), then)
        else:
            self._bench.say("No other case is waiting.")

    def _step(self, names: Sequence[str]) -> None:
        self._verdict = None
        if not names:
            raise SlimSegError("No other case is listed.")
        self._open(names)

    def _waiting(self) -> Iterator[str]:
        """Lazily, since the next one or two of thousands are all that is wanted."""
        position = self.position
        for name in self.queue.after(self.opening or position):
            if name in self.study.entries and name != position and self.status_of(name) not in (*FINISHED, "failed"):
                yield name

    def _prepare_next(self) -> None:
        if self.case and not self.opening:
            self._opener.prefetcher.prepare(self._waiting(), self._bench.options)

    def _in_memory(self, name: str) -> Case | None:
        cases = self._bench.cases + self._bench.leaving
        return next((case for case in cases if self.study.name_at(case.work.slot) == name), None)

    def _open(self, names: Iterable[str], then: Then | None = None) -> None:
        self._opener.open(names, partial(self._arrive, then))

    def _on_opener_change(self) -> None:
        self._prepare_next()
        self.refresh()

    def _arrive(self, then: Then | None, arrival: Arrival) -> None:
        bench, case, loaded = self._bench, arrival.case, arrival.loaded
        left = None if self.case is case else self.case
        if left:
            self.note_closed(left)
        self.case = case
        self.position = arrival.name
        bench.show(case, instead_of=left)
        if loaded:
            look_at_the_labels(case)
        may_force = loaded and isinstance(loaded.objection, UnsuitableImageError)
        anyway = {"Run anyway": partial(bench.segmenter.segment, force=True)} if may_force else None
        bench.say(" ".join([arrival.passed_over, *(loaded.notices if loaded else ()), case.objection]).strip(), anyway)
        if case.annotation.standing.models and not case.annotation.standing.accepted:
            with suppress(SlimSegError):
                bench.segmenter.with_probabilities(case, lambda: None, quiet=True)
        bench.tasks.start(self, "remember", as_job(partial(self.study.note_opened, arrival.name)), quiet=True)
        self._prepare_next()
        if then:
            then(case)
        self.refresh()
