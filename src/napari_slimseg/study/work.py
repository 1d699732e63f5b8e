"""One image's annotation and notes, on their way from and to a slot."""

import threading
from contextlib import suppress
from dataclasses import replace

import numpy as np
from filelock import FileLock

from napari_slimseg.atomic import write_bytes
from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.patch import Patch
from napari_slimseg.editing.provenance import Standing
from napari_slimseg.editing.schema import Schema, SchemaKeeper
from napari_slimseg.editing.snapshot import Snapshot
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats import open_mask, save_mask
from napari_slimseg.formats.names import usual_ending
from napari_slimseg.formats.saving import encode_mask
from napari_slimseg.formats.volume import reading
from napari_slimseg.images import ClassTable, Image, Mask, Scan
from napari_slimseg.images.classes import covering, is_unnamed
from napari_slimseg.notices import holding_notices
from napari_slimseg.study.documents import write_document
from napari_slimseg.study.fingerprint import Fingerprint
from napari_slimseg.study.raters import Rater, Signature
from napari_slimseg.study.record import Notes, Record, State, Status, labels_checksum
from napari_slimseg.study.scales import Scale
from napari_slimseg.study.slot import Slot, Stored


class Work:
    """Ties an annotation to the slot that it was read from, as `stored`, and is saved to.

    `fingerprint` is of the image as it was opened, so whatever happens to its file, the record tells the truth.
    """

    def __init__(self, annotation: Annotation, slot: Slot, stored: Stored, fingerprint: Fingerprint) -> None:
        self.annotation = annotation
        self.slot = slot
        self.stored = stored
        self.fingerprint = fingerprint
        self.notes = stored.record.notes
        self._saved_revision: int | None = annotation.revision
        self._claim: FileLock | None = None
        self._saving = threading.RLock()

    @property
    def is_saved(self) -> bool:
        return self._is_mask_saved and self.notes == self.stored.record.notes

    @property
    def _is_mask_saved(self) -> bool:
        state = self.stored.state
        return self._saved_revision == self.annotation.revision and not (
            state and state.is_behind(self.annotation.schema)
        )

    @property
    def is_a_persons(self) -> bool:
        annotation = self.annotation
        standing = annotation.standing
        return bool(self.notes.are_a_persons or standing.accepted or standing.slices or annotation.provenance.any())

    @property
    def expected_status(self) -> Status:
        """What the status will be once it is saved, as far as that can be told without going through the mask."""
        standing = self.annotation.standing
        if self.notes.unusable:
            return "unusable"
        if standing.accepted:
            return "reviewed"
        if self.annotation.history.past or self.stored.is_a_persons:
            return "edited"
        return "predicted" if standing.models else "new"

    @property
    def rater(self) -> Rater:
        return Rater.at_this_computer()

    @property
    def scale(self) -> Scale | None:
        """A photo's."""
        return self.notes.scale

    def signature(self) -> Signature:
        """For a verdict that is given now."""
        return Signature.now(self.rater, blind=not self.notes.saw_others)

    def note(self, **changes: object) -> None:
        self.notes = self.notes.changed(**changes)

    def claim(self) -> None:
        self._claim = self._claim or self.slot.claim()

    def release(self) -> None:
        if self._claim:
            self._claim.release()
            self._claim = None

    def is_outdated(self) -> bool:
        """Whether another program has changed the mask. One that is merely gone is saved again."""
        if not self._saving.acquire(blocking=False):
            return False
        try:
            checksum = self.slot.mask_checksum()
            if checksum is None and self.stored.file_checksum is not None:
                self._saved_revision = None
            return checksum not in (None, self.stored.file_checksum)
        finally:
            self._saving.release()

    def notice_direct_writes(self) -> None:
        """A script may write into the labels' array, and tell nobody."""
        state = self.stored.state
        if state and self.is_saved and state.checksum != labels_checksum(self.annotation.labels):
            self.annotation.note_direct_write()

    def save(self) -> None:
        """Save a consistent copy, though another thread may be editing. While a stroke is open, nothing is saved."""
        with self._saving:
            if self.is_saved:
                return
            self._prepare_to_save()
            notes = self.notes
            if self._is_mask_saved and self.slot.mask_checksum() == self.stored.file_checksum:
                record = self._record(notes).changed(states=self.stored.record.states)
                write_document(self.slot.record_path, record)
                self.stored = replace(self.stored, record=record)
            elif snapshot := self.annotation.snapshot():
                self._save_mask(snapshot, notes)

    def _save_mask(self, snapshot: Snapshot, notes: Notes) -> None:
        on_disk = self.slot.mask_checksum()
        if on_disk not in (None, self.stored.file_checksum):
            self._make_way()
            on_disk = None
        previous = self.stored.state if on_disk is not None else None
        self.stored = write_work(self.slot, snapshot, self._record(notes), previous, on_disk)
        self._saved_revision = snapshot.revision

    def _record(self, notes: Notes) -> Record:
        self.fingerprint = self.fingerprint.with_picture(self.annotation.image)
        return Record(fingerprint=self.fingerprint, notes=notes)

    def _prepare_to_save(self) -> None:
        self.claim()

    def _make_way(self) -> None:
        """Deal with a mask that somebody else has written to the slot since we read it."""


def write_work(slot: Slot, snapshot: Snapshot, record: Record, previous: State | None, on_disk: int | None) -> Stored:
    """Write the record, and then the mask unless the file with the checksum `on_disk` is the same already."""
    kind = "scan" if snapshot.mask.geometry else "photo"
    content = encode_mask(snapshot.mask, usual_ending(kind))
    state = State.of(snapshot, content)
    is_new_mask = state.file_checksum != on_disk
    record = record.changed(states=(state, previous) if previous and is_new_mask else (state,))
    write_document(slot.record_path, record)
    if on_disk is None and snapshot.mask.geometry:
        save_mask(snapshot.mask, slot.mask_path(kind), overwrite=True)  # Writes a resampled image too, if need be.
    elif is_new_mask:
        write_bytes(slot.mask_path(kind), content)
    return Stored(record, state.file_checksum, state)


def read_annotation(slot: Slot, stored: Stored, image: Image, keeper: SchemaKeeper) -> Annotation:
    """Lay a slot's mask on its image. One that another program has changed counts as imported."""
    if stored.problem:
        raise FileError(stored.problem.path, stored.problem.problem)
    state = stored.state
    latest = state or next(iter(stored.record.states), None)
    mask = open_mask(slot.existing_mask() or slot.mask_path(image.kind), image)
    for axis in latest.flipped if latest else ():
        assert isinstance(image, Scan)
        image = image.flip(axis)
        mask = Mask(np.flip(mask.labels, axis), mask.classes, image.geometry)
    if state is None:
        return Annotation.imported(image, replace(mask, classes=_names_for(mask, latest, keeper)), keeper)
    if labels_checksum(mask.labels) != state.checksum:
        raise FileError(slot.base, "does not fit this image, or was changed just now; open it again")
    with reading(slot.record_path):
        return _as_it_was(image, mask, state, keeper, stored.record.classes)


def read_for_another_image(slot: Slot, stored: Stored, image: Image, keeper: SchemaKeeper) -> Annotation:
    """For relinking. Where the mask must be placed anew, only its labels carry over, as imported.

    A scan whose header has been mended still has the same voxels, so there they go by index.
    """
    with suppress(SlimSegError), holding_notices():
        return read_annotation(slot, stored, image, keeper)
    path = slot.existing_mask() or slot.mask_path(image.kind)
    mask, ours = open_mask(path), image.geometry
    if mask.geometry and ours and mask.geometry.stored_shape == ours.stored_shape:
        mask = Mask(ours.upright(mask.geometry.as_stored(mask.labels)), mask.classes, ours)
    else:
        mask = open_mask(path, image)
    return Annotation.imported(image, replace(mask, classes=_names_for(mask, stored.state, keeper)), keeper)


def _as_it_was(image: Image, mask: Mask, state: State, keeper: SchemaKeeper, theirs: Schema | None) -> Annotation:
    """`theirs` is the schema that an autosave was written under. It names the merged and deleted classes."""
    schema = keeper.schema
    if state.schema_id == schema.id and schema.shown_values().keys() >= state.shown_as.keys():
        annotation = Annotation(image, Mask(mask.labels), keeper)
        if state.retired:
            annotation.map.restore(state.retired.unpacked(image.shape))
        looked_at = frozenset(state.looked_at or ())
    else:
        classes = covering(_names_for(mask, state, keeper), mask.values())
        annotation = Annotation(image, Mask(mask.labels, classes), keeper)
        retired = tuple(entry for entry in theirs.entries if entry.becomes is not None) if theirs else ()
        values = keeper.schema.values_for((*retired, *classes))
        if state.retired and retired:
            own = state.retired.unpacked(image.shape)
            ours = {entry.value: values.get(entry.value, 0) for entry in retired}
            annotation.map.restore(Patch(own.box, Mask(own.values).renumbered(ours, ()).labels))
        searched = values.keys() if state.looked_at is None else values.keys() & set(state.looked_at)
        looked_at = frozenset(values[value] for value in searched)
    provenance = state.provenance.unpacked(image.shape)
    annotation.provenance[provenance.box] = provenance.values
    slices = frozenset(state.confirmed_slices)
    annotation.standing = Standing(slices, state.confirmed_whole, state.models, looked_at, state.relinked)
    return annotation


def _names_for(mask: Mask, latest: State | None, keeper: SchemaKeeper) -> ClassTable:
    """The classes that a mask in a slot holds or was looked at for.

    Most programs save a mask without its class names. Its values then mean what they meant when we wrote it.
    """
    looked_at = latest.looked_at if latest else None
    classes = {entry.value: entry for entry in mask.classes}
    if all(map(is_unnamed, mask.classes)):
        remembered = (*keeper.schema.classes(), *(latest.shown_as.values() if latest else ()))
        classes |= {entry.value: entry for entry in remembered if entry}
    elif looked_at is None:
        return mask.classes
    known = {*mask.values(), *(looked_at or ())}
    return tuple(entry for value, entry in classes.items() if value in known)
