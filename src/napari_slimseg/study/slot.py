"""The place on disk of one mask and its record, and what is there now."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from napari_slimseg.atomic import unwritable, write_bytes
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats import open_mask
from napari_slimseg.formats.names import usual_ending
from napari_slimseg.study.documents import read_document
from napari_slimseg.study.migrations import upgraded_record
from napari_slimseg.study.raters import Signature
from napari_slimseg.study.record import FINISHED, Record, State, Status, file_checksum, labels_checksum

_MASK_ENDINGS = (usual_ending("scan"), usual_ending("photo"))
_RECORD = ".json"
# The evenly resampled image that goes with the mask of a scan with uneven slices.
_COMPANION = f"_image{usual_ending('scan')}"


class InUseError(SlimSegError):
    """Another window has the case."""


@dataclass(frozen=True)
class Stored:
    """What a slot held when it was read.

    Attributes
    ----------
    file_checksum
        Of the mask's file; None if there is none.
    state
        The one in the record that belongs to this mask. None if another program has changed the mask since.
    problem
        Why the record or the mask cannot be read.
    """

    record: Record = field(default_factory=Record)
    file_checksum: int | None = None
    state: State | None = None
    problem: FileError | None = None

    @property
    def status(self) -> Status:
        if self.problem:
            return "failed"
        if self.record.notes.unusable:
            return "unusable"
        if self.file_checksum is None:
            return "new"
        return self.state.status if self.state else "edited"

    @property
    def signature(self) -> Signature | None:
        return self.record.notes.signature if self.status in FINISHED else None

    @property
    def is_a_persons(self) -> bool:
        """Whether it holds anything that running a model would not bring back."""
        return self.status not in ("new", "predicted") or self.record.notes.are_a_persons

    @property
    def worth(self) -> tuple[bool, bool]:
        """Of two for one image, the case gets the one that is worth more."""
        return self.is_a_persons, self.file_checksum is not None


@dataclass(frozen=True)
class Slot:
    """`base` is the path of its files without their endings."""

    base: Path

    @classmethod
    def all_in(cls, folder: Path) -> list["Slot"]:
        bases = set()
        for parent, _, names in os.walk(folder):
            for name in names:
                ending = next((ending for ending in (_RECORD, *_MASK_ENDINGS) if name.endswith(ending)), None)
                if ending and not name.startswith(".") and not name.endswith(_COMPANION):
                    bases.add(os.path.join(parent, name.removesuffix(ending)))  # noqa: PTH118 (several times faster)
        return [cls(Path(base)) for base in sorted(bases)]

    def _file(self, ending: str) -> Path:
        return Path(f"{self.base}{ending}")

    @property
    def record_path(self) -> Path:
        return self._file(_RECORD)

    def mask_path(self, kind: str) -> Path:
        return self._file(usual_ending(kind))

    def existing_mask(self) -> Path | None:
        return next((path for path in map(self._file, _MASK_ENDINGS) if path.exists()), None)

    def files(self) -> list[Path]:
        return [path for path in map(self._file, (*_MASK_ENDINGS, _COMPANION, _RECORD)) if path.exists()]

    def mask_checksum(self) -> int | None:
        try:
            mask = self.existing_mask()
            return None if mask is None else file_checksum(mask.read_bytes())
        except OSError as error:
            raise FileError(
                self.base, f"could not be read ({error.strerror}); check its permissions and its drive"
            ) from error

    def read(self) -> Stored:
        record = Record()
        try:
            remedy = "move it away to keep only the mask"
            record = read_document(self.record_path, Record, remedy, upgraded_record) or record
            checksum = self.mask_checksum()
            return Stored(record, checksum, None if checksum is None else self._state_of_mask(record, checksum))
        except FileError as error:
            return Stored(record, problem=error)

    def _state_of_mask(self, record: Record, checksum: int) -> State | None:
        for state in record.states:
            if state.file_checksum == checksum:
                return state
        # Another program may have saved the same labels in other bytes.
        labels = open_mask(self.existing_mask() or self.base).labels
        return next(
            (state for state in record.states if state.checksum == labels_checksum(np.flip(labels, state.flipped))),
            None,
        )

    def claim(self) -> FileLock | None:
        """Hold the slot against other windows, until released or this process dies.

        None where no lock can be had, as on a read-only or some network drives. Saving then still notices a mask
        that somebody else has written.
        """
        lock = FileLock(self.base.with_name(f".{self.base.name}.lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            name = self.base.name.removesuffix("_seg")
            raise InUseError(f"{name} is open in another window; close it there.") from error
        except OSError:
            return None
        return lock

    @contextmanager
    def claimed(self) -> Iterator[None]:
        lock = self.claim()
        try:
            yield
        finally:
            if lock:
                lock.release()

    def move_to(self, other: "Slot") -> None:
        """The record is in both places while the mask moves, so a crash never parts the two."""
        with _changing(other.base):
            other.base.parent.mkdir(parents=True, exist_ok=True)
            if self.record_path.exists():
                write_bytes(other.record_path, self.record_path.read_bytes())
            for path in set(self.files()) - {self.record_path}:
                path.replace(other._file(path.name.removeprefix(self.base.name)))
            self.record_path.unlink(missing_ok=True)

    def copy_to(self, other: "Slot") -> None:
        draft = Slot(other.base.with_name(f".{other.base.name}"))
        with _changing(other.base):
            other.base.parent.mkdir(parents=True, exist_ok=True)
            for path in self.files():
                shutil.copyfile(path, draft._file(path.name.removeprefix(self.base.name)))
        draft.move_to(other)

    def delete(self) -> None:
        with _changing(self.base):
            for path in self.files():
                path.unlink(missing_ok=True)


@contextmanager
def _changing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unwritable(path, error) from error
