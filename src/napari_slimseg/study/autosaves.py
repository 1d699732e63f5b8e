"""Work in the user's data folder: that on an image outside any study, and what a study's disk would not take."""

import logging
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.schema import Schema, SchemaKeeper
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats import open_image
from napari_slimseg.images import Image
from napari_slimseg.models.store import user_folder
from napari_slimseg.study.fingerprint import Fingerprint
from napari_slimseg.study.index import read_index
from napari_slimseg.study.layout import Layout
from napari_slimseg.study.migrations import common_schema
from napari_slimseg.study.protocol import classes_of
from napari_slimseg.study.record import Notes, Record, Whereabouts
from napari_slimseg.study.slot import Slot, Stored
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.study.work import Work, read_annotation, write_work

log = logging.getLogger(__name__)


def _folder() -> Path:
    return user_folder() / "autosaves"


def _new_slot() -> Slot:
    return Slot(_folder() / uuid.uuid4().hex)


class LoneWork(Work):
    """Kept in the data folder until the user saves the mask. `path` is where the image came from, if from a file."""

    def __init__(
        self, annotation: Annotation, path: Path | None, slot: Slot | None = None, stored: Stored | None = None
    ) -> None:
        super().__init__(annotation, slot or _new_slot(), stored or Stored(), Fingerprint())
        self.path = path

    def save(self) -> None:
        if self.is_a_persons:
            super().save()
        elif self.annotation.stroke is None:
            self.superseded(self.annotation.revision)  # A model's result alone is no work.

    def superseded(self, revision: int) -> None:
        """The user has saved `revision` elsewhere, so it need not be offered back."""
        with self._saving:
            if revision == self.annotation.revision:
                self.slot.delete()
                self.stored = Stored(Record(notes=self.notes))
                self._saved_revision = revision

    def _record(self, notes: Notes) -> Record:
        whereabouts = Whereabouts(name=self.annotation.image.name, path=str(self.path or ""))
        return super()._record(notes).changed(image=whereabouts, classes=self.annotation.schema)


class Rescue:
    """A copy of a study's case that could not be saved there."""

    def __init__(self, work: StudyWork) -> None:
        self.work = work
        self.slot = _new_slot()
        self._claim = self.slot.claim()
        self._stored = Stored()
        self._revision: int | None = None

    @property
    def is_current(self) -> bool:
        return self._revision == self.work.annotation.revision and self._stored.record.notes == self.work.notes

    def save(self) -> None:
        work = self.work
        if self.is_current or (snapshot := work.annotation.snapshot()) is None:
            return
        layout = work.study.layout
        whereabouts = Whereabouts(name=work.name, path=str(work.path), study=str(layout.folder), rater=layout.rater)
        fingerprint = work.fingerprint.with_picture(work.annotation.image)
        record = Record(fingerprint=fingerprint, notes=work.notes, image=whereabouts, classes=snapshot.schema)
        # The study may not have got to save its classes either, so these must be matched by name.
        by_name = replace(snapshot, schema=snapshot.schema.changed(id=""))
        self._stored = write_work(self.slot, by_name, record, self._stored.state, self._stored.file_checksum)
        self._revision = snapshot.revision

    def release(self) -> None:
        if self._claim:
            self._claim.release()


@dataclass(frozen=True)
class Leftover:
    """Edits that a crash, a closed window or a full disk left in the data folder."""

    slot: Slot
    stored: Stored
    image: Whereabouts

    def open_image(self) -> Image:
        path = Path(self.image.path)
        return open_image(path, self.image.name if path.is_dir() else None)

    def study_path(self) -> Path:
        """A study that never got to write its own folder is found by that of its images."""
        folder = Path(self.image.study)
        return folder if Layout(folder).exists() else folder.parent

    def rater(self) -> str | None:
        """Whose edits they are, in a study that is not one person's."""
        with suppress(FileError):
            if self.image.study and (index := read_index(Layout(Path(self.image.study)).index)) and index.is_shared:
                return next((rater.name for rater in index.raters if rater.number == self.image.rater), None)
        return None

    def name_in(self, study: Study) -> str:
        """The case that it was made on, which may have been renamed since."""
        if study.layout.rater != self.image.rater:
            raise SlimSegError(f"The study no longer lists the rater who edited {self.image.name}. {self._where}")
        sample = (self.stored.record.fingerprint or Fingerprint()).sample
        for entry in sorted(study.entries.values(), key=lambda entry: entry.name != self.image.name):
            with suppress(FileError):
                if entry.case and entry.case.image.sample() == sample:
                    return entry.name
        raise SlimSegError(f"The image of {self.image.name} is no longer in {study.images}. {self._where}")

    def fits(self, image: Image) -> bool:
        known = self.stored.record.fingerprint
        return known is None or known.fits(Fingerprint(), image)

    def read(self, image: Image, keeper: SchemaKeeper) -> Annotation:
        """Lay the edits on their image, which must not be flipped."""
        self._check_unchanged()
        if not self.fits(image):
            raise SlimSegError(
                f"{self.image.name} is no longer the picture that was edited; open that one. {self._where}"
            )
        return read_annotation(self.slot, self.stored, image, keeper)

    def restore(self, image: Image) -> LoneWork:
        lock = self.slot.claim()
        try:
            annotation = self.read(image, SchemaKeeper(self._own_schema()))
        finally:
            if lock:
                lock.release()
        work = LoneWork(annotation, Path(self.image.path) if self.image.path else None, self.slot, self.stored)
        work.claim()
        return work

    def discard(self) -> None:
        with self.slot.claimed():
            self._check_unchanged()
            self.slot.delete()

    def _own_schema(self) -> Schema:
        return self.stored.record.classes or common_schema(classes_of({self.slot: self.stored}))

    @property
    def _where(self) -> str:
        return f"The mask is kept as {self.slot.existing_mask()}."

    def _check_unchanged(self) -> None:
        if self.slot.read() != self.stored:
            raise SlimSegError(f"Another window has dealt with the edits to {self.image.name} meanwhile.")


def leftovers() -> list[Leftover]:
    """The autosaves that no living window holds, newest first."""
    found = []
    for slot in Slot.all_in(_folder()):
        with suppress(SlimSegError), slot.claimed():
            stored = slot.read()
            if stored.problem:
                log.warning("Some autosaved edits cannot be offered back: %s", stored.problem)
            elif stored.file_checksum is None or stored.record.image is None:
                continue
            elif stored.is_a_persons or stored.record.image.study:  # Taking all edits back is an edit of the study's.
                found.append(Leftover(slot, stored, stored.record.image))
            else:
                slot.delete()
    return sorted(found, key=lambda leftover: leftover.slot.record_path.stat().st_mtime, reverse=True)
