"""A mask in progress at one moment."""

from dataclasses import dataclass, replace

import numpy as np

from napari_slimseg.editing.patch import Patch
from napari_slimseg.editing.provenance import Provenance, Standing
from napari_slimseg.editing.schema import Schema
from napari_slimseg.images import ClassTable, Mask


@dataclass(frozen=True, eq=False)
class Lesson(Mask):
    """A mask for training that knows how it came about.

    Attributes
    ----------
    drawn
        Where no model set the labels. None means everywhere.
    makers
        The names of the models whose results it took, latest last.
    schema
        Knows a model's classes again that the user has renamed.
    patient
        Equal for one patient's images, if it is known whose this is.
    """

    drawn: Patch | None = None
    makers: tuple[str, ...] = ()
    schema: Schema | None = None
    patient: str = ""


def as_named_in(mask: Mask, classes: ClassTable) -> ClassTable:
    """A model's `classes`, under the names that the person who made a mask has given them."""
    return mask.schema.as_renamed(classes) if isinstance(mask, Lesson) and mask.schema else classes


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A copy of an `Annotation` at one `revision`, which any thread may read. `retired` is as in `LabelMap`."""

    revision: int
    mask: Mask
    provenance: Patch
    retired: Patch
    standing: Standing
    schema: Schema

    @property
    def looked_at(self) -> frozenset[int]:
        """The classes in use that a model or a person searched the image for."""
        shown = self.schema.shown_values()
        return frozenset(shown.get(value, 0) for value in self.standing.looked_at) - {0}

    def exported_mask(self) -> Mask:
        """The mask for a file, which names its models as long as nobody has changed it."""
        is_unedited = not self.provenance.values.size
        return replace(self.mask, made_by=", ".join(self.standing.models) if is_unedited else "")

    def lesson(self) -> Lesson:
        """The mask for training. It vouches for strokes and what is confirmed, and names the classes looked at."""
        mask, box = self.mask, self.provenance.box
        known = self.looked_at.union(mask.values())
        vouched = np.full(mask.shape, self.standing.accepted)
        for axis, index in self.standing.slices:
            np.moveaxis(vouched, axis, 0)[index] = True
        vouched[box] |= self.provenance.values == Provenance.HAND.value
        vouched[box] &= self.provenance.values != Provenance.IGNORED.value
        classes = tuple(entry for entry in mask.classes if entry.value in known)
        makers = self.standing.models
        drawn = Patch(box, self.provenance.values != Provenance.MODEL.value) if makers else None
        partly = None if vouched.all() else vouched
        return Lesson(mask.labels, classes, mask.geometry, partly, drawn=drawn, makers=makers, schema=self.schema)
