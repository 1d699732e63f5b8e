"""The work on one case of a study, which other windows, programs and background jobs may touch too."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.images import Photo
from napari_slimseg.study.fingerprint import Fingerprint
from napari_slimseg.study.linking import Unlinked
from napari_slimseg.study.raters import Rater
from napari_slimseg.study.scales import Scale, setup_of
from napari_slimseg.study.slot import Stored
from napari_slimseg.study.work import Work

if TYPE_CHECKING:
    from napari_slimseg.study.study import Entry, Study

log = logging.getLogger(__name__)


class StudyWork(Work):
    """The work on a case, with the `name` and `path` that it had when it was opened.

    It `is_untouched` if it had no mask then: none of ours, and none that lay with the images.
    """

    def __init__(
        self, study: "Study", entry: "Entry", annotation: Annotation, stored: Stored, found: Fingerprint
    ) -> None:
        assert entry.case is not None
        super().__init__(annotation, entry.slot, stored, found)
        self.study = study
        self.name = entry.name
        self.path = entry.case.image.path
        self.is_untouched = not replace(entry, stored=stored).has_mask
        self._first_raters_scale = None if study.rater.is_first else self._read_first_raters_scale()

    @property
    def rater(self) -> Rater:
        return self.study.rater

    @property
    def scale(self) -> Scale | None:
        """Its own, or else the one that the first rater gave it, or else the one that was copied to photos like it."""
        photo = self.annotation.image
        if not isinstance(photo, Photo):
            return None
        copied = self.study.index.content.copied_scales.get(setup_of(photo))
        return self.notes.scale or self._first_raters_scale or (Scale(copied, "copied") if copied else None)

    def _read_first_raters_scale(self) -> Scale | None:
        record = replace(self.study.layout, rater=1).home(self.name).read().record
        is_this_photo = record.fingerprint and record.fingerprint.fits(self.fingerprint, self.annotation.image)
        return record.notes.scale if is_this_photo else None

    def claim_unless_changed(self) -> bool:
        """Claim the case, if neither its work nor its image has changed since it was read."""
        with self.study.writing:
            self.claim()
        if not self._is_as_read():
            self.release()
            return False
        return True

    def _is_as_read(self) -> bool:
        return self.study.name_at(self.slot) == self.name and not self.has_moved() and self.slot.read() == self.stored

    def has_moved(self) -> bool:
        """Whether its image is no longer where the list of cases has it."""
        return not self.study.is_at(self.study.name_at(self.slot) or "", self.fingerprint)

    def find_image(self) -> str | None:
        """List the study again, and return the name that its image has now."""
        self.study.relist(thorough=True)
        names = [self.study.name_at(self.slot) or "", *self.study.entries]
        return next((name for name in names if self.study.is_at(name, self.fingerprint)), None)

    def save_unless_changed(self) -> None:
        """For a job that worked on a copy: whatever a person has done to the case meanwhile goes first."""
        with self.study.writing:
            if self.claim_unless_changed():
                try:
                    self.save()
                finally:
                    self.release()

    def save(self) -> None:
        super().save()
        self.study.refresh(self.slot)

    def _prepare_to_save(self) -> None:
        self.study.index.flush()
        self.claim()

    def _make_way(self) -> None:
        stored = self.slot.read()
        aside = self.study.layout.set_aside(self.slot)
        self.study.add_unlinked(Unlinked(self.name, aside, stored, "it was changed elsewhere while the case was open"))
        log.warning(
            "The mask of %s was changed elsewhere while it was open. That version is kept as unlinked work.", self.name
        )
