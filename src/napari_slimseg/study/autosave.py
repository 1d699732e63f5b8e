"""Saving every edit soon after it is made, off the caller's thread."""

import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats import open_image
from napari_slimseg.formats.names import stem, usual_ending
from napari_slimseg.images import Image, Scan
from napari_slimseg.models.store import user_folder
from napari_slimseg.study.record import InUseError, Slot

log = logging.getLogger(__name__)

_DELAY_SECONDS = 1
_RETRY_SECONDS = 3


class Autosave:
    """Keeps `slot` up to date with `annotation`, and holds its lock until closed and saved.

    Its threads are not daemons, so even quitting waits for the last edit. `notes` go into the record.
    """

    def __init__(self, annotation: Annotation, slot: Slot, lock: FileLock | None = None, **notes: object) -> None:
        self.annotation, self.slot, self.notes = annotation, slot, notes
        self.saved_revision = annotation.revision
        self._lock = lock
        self._closed = False
        self._failed_at: int | None = None
        self._timer: threading.Timer | None = None
        self._saving = threading.RLock()
        annotation.watchers.append(self._schedule)

    @property
    def is_saved(self) -> bool:
        return self.saved_revision == self.annotation.revision

    def _schedule(self, seconds: float = _DELAY_SECONDS) -> None:
        if self._timer is None and threading.main_thread().is_alive():
            self._timer = threading.Timer(seconds, self._on_timer)
            self._timer.start()

    def _on_timer(self) -> None:
        self._timer = None
        self.flush()

    def flush(self) -> bool:
        """Save now; return whether all is saved. A failure is told at each edit, and tried again until it passes."""
        with self._saving:
            revision = self.annotation.revision
            try:
                if not self.is_saved:
                    self._lock = self._lock or self.slot.lock()
                    self.slot.save(self.annotation, **self.notes)
            except SlimSegError as error:
                if self._failed_at != revision:
                    log.error("Your edits to %s are NOT saved yet: %s", self.annotation.image.name, error)
                self._failed_at = revision
                self._schedule(_RETRY_SECONDS)
                return False
            if self._failed_at is not None:
                log.warning("Your edits to %s are saved again.", self.annotation.image.name)
            self.saved_revision, self._failed_at = revision, None
            if self._closed and self.is_saved:
                self._let_go()
            return True

    def _let_go(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None
        # Without this cycle, the case's arrays are freed at once and not at some later garbage collection.
        with suppress(ValueError):
            self.annotation.watchers.remove(self._schedule)

    def superseded(self, revision: int) -> None:
        """The user has saved `revision` elsewhere, so a lone image's autosave need not be offered back."""
        with self._saving:
            if revision == self.annotation.revision and self.slot.mask.parent == _folder():
                self.saved_revision = revision
                self.slot.delete()

    def close(self) -> None:
        self._closed = True
        threading.Thread(target=self.flush).start()

    def reopen(self) -> bool:
        """Take a closed autosave back into use, if it still holds the case because edits are unsaved."""
        with self._saving:
            self._closed = self._lock is None
            return not self._closed


def _folder() -> Path:
    return user_folder() / "autosaves"


def lone_autosave(annotation: Annotation, path: Path | None) -> Autosave:
    """The autosave for an image outside any study. `path` is where the image came from, if from a file."""
    image = annotation.image
    slot = Slot(_folder() / f"{uuid.uuid4().hex}{usual_ending(image.kind)}")
    return Autosave(annotation, slot, image=str(path or ""), image_name=image.name)


@dataclass(frozen=True)
class Leftover:
    """Edits to a lone image that were never saved. `image` is None if it came from no file."""

    slot: Slot
    name: str
    image: Path | None

    def open_image(self) -> Image:
        if self.image is None:
            raise SlimSegError(
                f"{self.name} came from no file; add it again, then reopen this dock. Its mask is {self.slot.mask}."
            )
        return as_recorded(open_image(self.image, self.name if self.image.is_dir() else None), self.slot)

    def restore(self, image: Image) -> Autosave:
        lock = self.slot.lock()
        annotation = self.slot.load(image)
        if annotation is None:
            raise FileError(self.slot.mask, "is gone; another window has dealt with it")
        return Autosave(annotation, self.slot, lock)


def as_recorded(image: Image, slot: Slot) -> Image:
    """Flip a scan as it was flipped when its mask was made."""
    for axis in slot.record().flipped:
        image = image.flip(axis) if isinstance(image, Scan) else image
    return image


def leftovers() -> Iterator[Leftover]:
    """The autosaves that no living window holds, newest first. A model's result alone is no work, and is dropped."""
    masks = [path for path in _folder().glob("[!.]*") if path.suffix != ".json" and not stem(path).endswith("_image")]
    for slot in map(Slot, sorted(masks, key=lambda path: -path.stat().st_mtime)):
        with suppress(InUseError, FileError):
            slot.lock().release()
            record = slot.record()
            if record.status == "predicted":
                slot.delete()
            else:
                yield Leftover(slot, record.image_name, Path(record.image) if record.image else None)
