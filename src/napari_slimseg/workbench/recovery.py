"""Offering back what a crash, a closed window or a full disk left unfinished: edits, and training runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.image import unflipped
from napari_slimseg.models.store import discard_run, unfinished_runs
from napari_slimseg.study.autosaves import Leftover, LoneWork, leftovers
from napari_slimseg.study.layout import Layout
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench
    from napari_slimseg.workbench.review import Review


Answers = dict[str, Callable[[], object]]


@dataclass(frozen=True)
class Offer:
    text: str
    answers: Answers


class Recovery:
    """Asks about the first of `offers`. What the user puts off, or what fails, is offered again at the next start.

    Attributes
    ----------
    image_in_hand
        Gives the image that the user has selected, for edits to one that came from no file. A window sets it.
    """

    changed = Signal()

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self.offers: list[Offer] = []
        self.image_in_hand: Callable[[], Case] = bench.need_case

    def look(self) -> None:
        self._bench.tasks.start(self, "look", as_job(self._find_offers), self._set_offers, quiet=True)

    def answer(self, choice: str) -> None:
        offer, *rest = self.offers
        if choice in offer.answers:
            offer.answers[choice]()
        self._set_offers(rest)

    def _set_offers(self, offers: list[Offer]) -> None:
        self.offers = offers
        self.changed.emit()

    def _find_offers(self) -> list[Offer]:
        offers = []
        for leftover in leftovers():
            restore = self._restore_in_study if leftover.image.study else self._restore
            answers: Answers = {"Restore": partial(restore, leftover), "Discard": leftover.discard}
            whose = f"{rater}'s" if (rater := leftover.rater()) else "Your"
            offers.append(Offer(f"{whose} edits to {leftover.image.name} were never saved.", answers))
        for folder in unfinished_runs():
            answers = {"Resume": partial(self._bench.teaching.resume, folder), "Discard": partial(discard_run, folder)}
            offers.append(Offer(f"The training of {folder.name} was cut short.", answers))
        return offers

    def _restore(self, leftover: Leftover) -> None:
        """Open the image again from its file. One that came from none must be in hand."""
        bench = self._bench
        if leftover.image.path:
            job = as_job(lambda: leftover.restore(leftover.open_image()), "Restoring")
            bench.tasks.start(
                leftover.slot, "restore", job, lambda work: bench.show(bench.new_case(work)), dropped=LoneWork.release
            )
            return
        try:
            case = self.image_in_hand()
        except SlimSegError as error:
            raise SlimSegError(f"{leftover.image.name} came from no file; add it again and select it first.") from error
        self._lay_on(leftover, case)

    def _restore_in_study(self, leftover: Leftover) -> None:
        def go_there(review: "Review") -> None:
            review.go_to(leftover.name_in(review.study), partial(self._lay_on, leftover))

        review = self._bench.review
        if review and review.study.layout == Layout(Path(leftover.image.study), leftover.image.rater):
            go_there(review)
        else:
            self._bench.open_study(leftover.study_path(), go_there, leftover.rater())

    def _lay_on(self, leftover: Leftover, case: Case) -> None:
        """The autosave goes only once its edits are saved in their new place."""
        case.replace_mask(leftover.read(unflipped(case.image), case.annotation.keeper))
        case.note(**dict(leftover.stored.record.notes))

        def hand_over() -> None:
            if case.autosave.flush() and case.work.is_saved:
                leftover.discard()

        self._bench.tasks.start(leftover.slot, "restore", as_job(hand_over), quiet=True)
