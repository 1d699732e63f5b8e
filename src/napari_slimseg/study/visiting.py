"""Going through a study's cases for an export. A case that cannot be read stops nothing, and is named."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from napari_slimseg.errors import SlimSegError, UnsuitableImageError
from napari_slimseg.jobs import Job, Progress, in_threads
from napari_slimseg.study.record import ACCEPTED
from napari_slimseg.study.study import Entry, Study
from napari_slimseg.study.study_work import StudyWork

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Export[T]:
    """`left_out` has a sentence for each case that could not be read, measured or written."""

    result: T
    left_out: list[str]

    @property
    def shortfall(self) -> str:
        return f"INCOMPLETE: {len(self.left_out)} of the cases failed. {self.left_out[0]}" if self.left_out else ""


def has_mask(entry: Entry) -> bool:
    return entry.has_mask and entry.status != "unusable"


def is_accepted(entry: Entry) -> bool:
    return entry.status in ACCEPTED


def listing(study: Study) -> Job[None]:
    """Check every byte of the images that have work, as each export does first."""
    yield Progress("Listing the cases", 0)
    study.relist(thorough=True)
    if unlinked := study.unlinked():
        log.warning(
            "The work on %d cases lies on no image and is left out, such as %s.", len(unlinked), unlinked[0].name
        )


def visiting(study: Study, is_wanted: Callable[[Entry], bool], visit: Callable[[StudyWork], object]) -> Job[list[str]]:
    """Visit the wanted cases of a `listing`, and return why any was left out. `visit` may find a case unsuitable."""
    names = [entry.name for entry in study.entries.values() if is_wanted(entry) or entry.status == "failed"]
    if not names:
        raise SlimSegError("The study has no such case yet; segment or review some first.")

    def read(name: str) -> StudyWork | str:
        try:
            return study.open_work(name)
        except SlimSegError as error:
            return f"{name} is left out: {error}"

    left_out = []
    for done, (name, work) in enumerate(zip(names, in_threads(read, names, threads=1), strict=True)):
        yield Progress(f"Reading {name}", done / len(names))
        if isinstance(work, str):
            left_out.append(work)
        elif is_wanted(replace(study.entries[name], stored=work.stored)):
            try:
                visit(work)
            except UnsuitableImageError as error:
                left_out.append(f"{name} is left out: {error}")
    return left_out
