"""Noticing what other windows and programs do to an open study."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from napari_slimseg.errors import SlimSegError
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench
    from napari_slimseg.workbench.review import Review


@dataclass(frozen=True)
class _Situation:
    """A lost image is searched for again whenever its mask changes, or the study lists other cases."""

    case: Case
    their_mask: int | None
    listed: frozenset[str]

    @classmethod
    def of(cls, case: Case, work: StudyWork, *, is_outdated: bool) -> "_Situation":
        their_mask = work.slot.mask_checksum() if is_outdated else None
        return cls(case, their_mask, frozenset(work.study.entries))


class Lookout:
    """A case with unsaved edits is never taken from the user. Saving keeps the other version aside instead."""

    def __init__(self, bench: "Workbench", review: "Review") -> None:
        self._bench = bench
        self._review = review
        self._searched_for: _Situation | None = None

    def poll(self) -> None:
        with suppress(SlimSegError):
            self._poll_protocol()
        case = self._review.case
        if case and case is self._bench.case and not self._review.opening:
            case.annotation.follow_schema()
            with suppress(SlimSegError):
                self._poll_case(case)

    def _poll_protocol(self) -> None:
        index = self._review.study.index
        protocols = index.content.protocols
        if self._review.unsaved_protocol():
            index.flush()
            self._bench.saving_changed.emit()
        index.refresh()
        if index.content.protocols != protocols:
            self._bench.models_chosen.emit()

    def _poll_case(self, case: Case) -> None:
        work = case.work
        assert isinstance(work, StudyWork)
        is_outdated = work.is_outdated()
        if not work.is_saved:
            case.autosave.schedule()
        elif not work.has_moved():
            self._searched_for = None
            if is_outdated:
                self._reopen(case, "Another program changed this mask; this is its version.", self._review.position)
        elif (situation := _Situation.of(case, work, is_outdated=is_outdated)) != self._searched_for:
            self._searched_for = situation
            done = partial(self._reopen, case, f"The image of {case.name} has been renamed or moved.")
            self._bench.tasks.start(case, "search", as_job(work.find_image), done, quiet=True)

    def _reopen(self, case: Case, reason: str, name: str | None) -> None:
        review = self._review
        review.refresh()
        if name and case is self._bench.case and case.work.is_saved and not review.opening:
            self._bench.close_case(case)
            review.go_to(name, lambda _: self._bench.say(reason))
        elif name:
            self._searched_for = None
