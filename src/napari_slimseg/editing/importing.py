"""Taking in a mask from elsewhere, which may not say what its values mean."""

import numpy as np

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.schema import Schema, SchemaKeeper
from napari_slimseg.images import ClassTable, Image, LabelClass, Mask
from napari_slimseg.images.classes import covering, is_unnamed

# Two masks of one image that agree in this share of their voxels number their classes alike.
_AGREEMENT = 0.5


def imported(image: Image, mask: Mask, keeper: SchemaKeeper, current: np.ndarray | None = None) -> Annotation:
    """Make an annotation of somebody's mask, in the values of the keeper's schema.

    Classes without names stay classes of their own, unless it is clear what they are: the one class of a photo's
    mask is the one that the models find, and values that agree with the image's `current` labels mean the same.
    """
    classes = covering(mask.classes, mask.values())
    if all(map(is_unnamed, classes)):
        classes = _recognised(image, mask, classes, keeper.schema, current)
    return Annotation.imported(image, Mask(mask.labels, classes, mask.geometry, mask.vouched), keeper)


def _recognised(
    image: Image, mask: Mask, unnamed: ClassTable, schema: Schema, current: np.ndarray | None
) -> ClassTable:
    predicted = [entry for entry in schema.entries if entry.predicted]
    if image.kind == "photo" and len(unnamed) <= 1 and len(predicted) == 1:
        return (
            LabelClass(value=unnamed[0].value if unnamed else 1, name=predicted[0].name, colour=predicted[0].colour),
        )
    labelled = mask.labels != 0
    if current is not None and labelled.any() and np.mean(mask.labels[labelled] == current[labelled]) > _AGREEMENT:
        ours = {entry.value: entry for entry in schema.classes()}
        return tuple(ours.get(entry.value, entry) for entry in unnamed)
    return unnamed
