"""How a mask in progress is stored: an ordinary mask file, and beside it a JSON record of who made what.

Two files cannot be replaced at once. So the record is written first, and holds the state of both the new mask
and the old one, each under its checksum: whichever mask a crash leaves, its own state is there.
"""

import base64
import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock, Timeout
from isal import isal_zlib
from pydantic import ValidationError

from napari_slimseg.atomic import write_bytes
from napari_slimseg.editing.annotation import Annotation, Confirmed, Maker
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats import open_mask, save_mask
from napari_slimseg.formats.names import stem
from napari_slimseg.images import Image, Mask
from napari_slimseg.settings import Settings, first_fault

Status = Literal["new", "predicted", "edited", "reviewed", "nothing to segment", "unusable", "failed"]


class State(Settings):
    """Goes with the mask whose labels have this `checksum`. `makers` is an upright array, as base64 of zlib."""

    checksum: int
    models: tuple[str, ...]
    former_names: dict[str, int]
    labelled_voxels: int
    voxels_by_hand: int
    voxels_by_tool: int
    confirmed_slices: tuple[tuple[int, int], ...]
    confirmed_whole: bool
    makers: str


class Record(Settings):
    """Format version 1. `states` has the newest first. `image` says where a lone image is; a study knows."""

    format_version: Literal[1] = 1
    status: Status = "new"
    unusable: bool = False
    reason: str = ""
    doubt: float | None = None
    image: str = ""
    image_name: str = ""
    flipped: tuple[int, ...] = ()
    states: tuple[State, ...] = ()


@dataclass(frozen=True)
class Slot:
    """The place of one mask and its record."""

    mask: Path

    @property
    def record_path(self) -> Path:
        return self.mask.with_name(f"{stem(self.mask)}.json")

    def lock(self) -> FileLock:
        """Claim the slot against other windows. The system frees it if this process dies."""
        lock = FileLock(self.mask.with_name(f".{stem(self.mask)}.lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise InUseError(
                f"{stem(self.mask).removesuffix('_seg')} is open in another window; close it there."
            ) from error
        except OSError as error:
            raise FileError(self.mask.parent, f"could not be written ({error.strerror}); free space there") from error
        return lock

    @contextmanager
    def claimed(self) -> Iterator[None]:
        lock = self.lock()
        try:
            yield
        finally:
            lock.release()

    def record(self) -> Record:
        try:
            return Record.model_validate_json(self.record_path.read_bytes())
        except FileNotFoundError:
            return Record()
        except ValidationError as error:
            remedy = "upgrade napari-slimseg, or move it away to keep only the mask"
            raise FileError(
                self.record_path, f"is damaged or from a newer release ({first_fault(error)}); {remedy}"
            ) from error

    def note(self, **changes: object) -> None:
        write_bytes(self.record_path, self.record().changed(**changes).model_dump_json(indent=1).encode())

    def load(self, image: Image) -> Annotation | None:
        """A mask that another tool has changed since counts as imported."""
        if not self.mask.exists():
            return None
        annotation = Annotation.imported(image, open_mask(self.mask, image))
        checksum = _checksum(annotation.labels)
        state = next((state for state in self.record().states if state.checksum == checksum), None)
        if state is not None:
            makers = np.frombuffer(isal_zlib.decompress(base64.b64decode(state.makers)), np.uint8)
            annotation.makers = makers.reshape(image.shape).copy()
            annotation.confirmed = Confirmed(frozenset(state.confirmed_slices), state.confirmed_whole)
            annotation.models, annotation.former_names = state.models, state.former_names
        return annotation

    def save(self, annotation: Annotation, **changes: object) -> None:
        """Save a consistent copy, though another thread may be editing. `changes` go into the record."""
        revision = None
        while revision != annotation.revision:
            revision = annotation.revision
            labels, makers, confirmed = annotation.labels.copy(), annotation.makers.copy(), annotation.confirmed
        geometry = annotation.image.geometry
        by_hand = int(np.count_nonzero(makers == Maker.HAND.value))
        state = State(
            checksum=_checksum(labels),
            models=annotation.models,
            former_names=annotation.former_names,
            labelled_voxels=int(np.count_nonzero(labels)),
            voxels_by_hand=by_hand,
            voxels_by_tool=int(np.count_nonzero(makers)) - by_hand,
            confirmed_slices=tuple(sorted(confirmed.slices)),
            confirmed_whole=confirmed.whole,
            makers=base64.b64encode(isal_zlib.compress(makers.data, 1)).decode(),
        )
        record = self.record()
        changes = {
            "status": _status(state),
            "reason": "",
            "flipped": sorted(geometry.flipped) if geometry else (),
        } | changes
        self.note(states=(state, *self._state_on_disk(record, annotation.image)), **changes)
        if geometry and self.mask.exists() and hasattr(geometry.header, "resampled"):
            geometry = replace(geometry, header=None)  # The resampled image beside the mask is written only once.
        save_mask(Mask(labels, annotation.classes, geometry), self.mask, overwrite=True)
        self.note(states=(state,))

    def _state_on_disk(self, record: Record, image: Image) -> tuple[State, ...]:
        """Only after an interrupted save are there two states, and the mask must be read to tell which is its own."""
        if len(record.states) < 2 or not self.mask.exists():
            return record.states[:1]
        checksum = _checksum(np.ascontiguousarray(open_mask(self.mask, image).labels))
        return tuple(state for state in record.states if state.checksum == checksum)[:1]

    def delete(self) -> None:
        for path in self.mask.parent.glob(f"{glob.escape(stem(self.mask))}[._]*"):
            path.unlink(missing_ok=True)


class InUseError(SlimSegError):
    """Another window has the case."""


def _checksum(labels: np.ndarray) -> int:
    """Of the values, whatever their type."""
    narrow = labels if labels.dtype == np.uint8 else labels.astype(np.min_scalar_type(int(labels.max())))
    return int(isal_zlib.crc32(narrow.data))


def _status(state: State) -> Status:
    if state.confirmed_whole:
        return "reviewed" if state.labelled_voxels else "nothing to segment"
    return "edited" if state.voxels_by_hand or state.voxels_by_tool or state.confirmed_slices else "predicted"
