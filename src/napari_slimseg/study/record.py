"""The JSON record beside a mask: whose image it is, and who made what. docs/studies.md describes the format."""

import base64
from typing import Literal

import numpy as np
from isal import isal_zlib
from pydantic import Field, computed_field

from napari_slimseg.editing.patch import Patch
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.editing.schema import Schema
from napari_slimseg.editing.snapshot import Snapshot
from napari_slimseg.images import ClassTable, LabelClass
from napari_slimseg.settings import Settings
from napari_slimseg.study.fingerprint import Fingerprint
from napari_slimseg.study.raters import Signature
from napari_slimseg.study.scales import Ruler, Scale

Status = Literal["new", "predicted", "edited", "reviewed", "nothing to segment", "unusable", "failed"]
ACCEPTED: tuple[Status, ...] = ("reviewed", "nothing to segment")
FINISHED: tuple[Status, ...] = (*ACCEPTED, "unusable")


class PackedPatch(Settings):
    """An upright array as base64 of zlib. It fills `box`, a start and a stop for each axis, or else the image."""

    data: str
    dtype: Literal["uint8", "uint16"] = "uint8"
    box: tuple[tuple[int, int], ...] | None = None

    @classmethod
    def of(cls, patch: Patch) -> "PackedPatch":
        data = base64.b64encode(isal_zlib.compress(patch.values.tobytes(), 1)).decode()
        box = tuple((side.start, side.stop) for side in patch.box)
        return cls.model_validate({"data": data, "dtype": patch.values.dtype.name, "box": box})

    def unpacked(self, shape: tuple[int, ...]) -> Patch:
        box = self.box or tuple((0, length) for length in shape)
        values = np.frombuffer(isal_zlib.decompress(base64.b64decode(self.data)), self.dtype)
        return Patch(tuple(slice(*side) for side in box), values.reshape([stop - start for start, stop in box]))


class State(Settings):
    """All that is known of one version of a mask.

    Attributes
    ----------
    checksum, file_checksum
        The CRC-32 of its labels, and of its file, which is quicker to check.
    schema_id
        Of the schema whose values it uses. Under any other, its classes are matched by name.
    shown_as
        For each value that its voxels have or had, the class that the file shows them as; None for background.
    looked_at
        None means every class that the file names.
    former_names
        Version 1 renamed classes case by case; this has their earlier names with their values.
    """

    checksum: int
    file_checksum: int | None = None
    schema_id: str = ""
    shown_as: dict[int, LabelClass | None] = Field(default_factory=dict)
    looked_at: tuple[int, ...] | None = None
    former_names: dict[str, int] = Field(default_factory=dict)
    models: tuple[str, ...]
    relinked: int | None = None
    flipped: tuple[int, ...] = ()
    labelled_voxels: int
    voxels_by_hand: int
    voxels_by_tool: int
    confirmed_slices: tuple[tuple[int, int], ...]
    confirmed_whole: bool
    provenance: PackedPatch
    retired: PackedPatch | None = None

    @classmethod
    def of(cls, snapshot: Snapshot, file: bytes) -> "State":
        mask, standing = snapshot.mask, snapshot.standing
        provenance = snapshot.provenance.values
        retired = snapshot.retired.values
        values = {*mask.values(), *np.unique(retired[retired != 0]).tolist()}
        return cls(
            checksum=labels_checksum(mask.labels),
            file_checksum=file_checksum(file),
            schema_id=snapshot.schema.id,
            shown_as=_shown_as(values, snapshot.schema),
            looked_at=tuple(sorted(standing.looked_at)),
            models=standing.models,
            relinked=standing.relinked,
            flipped=tuple(sorted(mask.geometry.flipped)) if mask.geometry else (),
            labelled_voxels=int(np.count_nonzero(mask.labels)),
            voxels_by_hand=_count(provenance, Provenance.HAND),
            voxels_by_tool=_count(provenance, Provenance.TOOL) + _count(provenance, Provenance.THRESHOLD),
            confirmed_slices=tuple(sorted(standing.slices)),
            confirmed_whole=standing.accepted,
            provenance=PackedPatch.of(snapshot.provenance),
            retired=PackedPatch.of(snapshot.retired) if retired.size else None,
        )

    @property
    def status(self) -> Status:
        if self.confirmed_whole:
            return "reviewed" if self.labelled_voxels else "nothing to segment"
        if self.voxels_by_hand or self.voxels_by_tool or self.confirmed_slices:
            return "edited"
        return "predicted" if self.models else "new"

    def never_looked_at(self, schema: Schema) -> ClassTable:
        """The classes of which this mask says nothing, as far as can be told without reading it."""
        if self.schema_id != schema.id:
            return ()
        shown = schema.shown_values()
        known = {shown.get(value) for value in (*self.shown_as, *(self.looked_at or ()))}
        return tuple(entry for entry in schema.classes() if entry.value not in known)

    def is_behind(self, schema: Schema) -> bool:
        """Whether the file names or numbers a class otherwise than `schema` now does."""
        return self.schema_id != schema.id or self.shown_as != _shown_as(set(self.shown_as), schema)


class Notes(Settings):
    """What is known of a case apart from its mask.

    Attributes
    ----------
    pixel_mm, ruler
        A photo's own scale, and the line that gave it unless it was typed.
    signature
        Of the last verdict. It counts only while the case is finished.
    saw_others
        The rater has been shown another's mask of this case.
    """

    unusable: bool = False
    comment: str = ""
    pixel_mm: float | None = Field(default=None, gt=0)
    ruler: Ruler | None = None
    doubt: float | None = None
    signature: Signature | None = None
    saw_others: bool = False

    @property
    def scale(self) -> Scale | None:
        return Scale(self.pixel_mm, "ruler" if self.ruler else "typed") if self.pixel_mm else None

    @property
    def are_a_persons(self) -> bool:
        return bool(self.unusable or self.comment or self.pixel_mm)


class Whereabouts(Settings):
    """Where the image of an autosave is: its `path` if it came from a file, and its `study` and `rater` if any."""

    name: str
    path: str = ""
    study: str = ""
    rater: int = 1


class Record(Settings):
    """Format version 2.

    Two files cannot be replaced at once. So the record is written first, and `states` has that of the new mask and
    then that of the old: whichever mask a crash leaves, its own state is there. `image` and `classes` are for
    autosaves, since a study knows both.
    """

    format_version: Literal[2] = 2
    fingerprint: Fingerprint | None = None
    notes: Notes = Notes()
    image: Whereabouts | None = None
    classes: Schema | None = None
    states: tuple[State, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        """For those who read the file. We never believe it, but go by the mask that is there."""
        if self.notes.unusable:
            return "unusable"
        return self.states[0].status if self.states else "new"


def labels_checksum(labels: np.ndarray) -> int:
    """Of the values, whatever their type."""
    narrow = labels if labels.dtype == np.uint8 else labels.astype(np.min_scalar_type(int(labels.max())))
    return int(isal_zlib.crc32(np.ascontiguousarray(narrow).data))


def file_checksum(content: bytes) -> int:
    return int(isal_zlib.crc32(content))


def _count(provenance: np.ndarray, author: Provenance) -> int:
    return int(np.count_nonzero(provenance == author.value))


def _shown_as(values: set[int], schema: Schema) -> dict[int, LabelClass | None]:
    shown = schema.shown_values()
    classes = {entry.value: entry for entry in schema.classes()}
    return {value: classes.get(shown.get(value, 0)) for value in sorted(values)}
