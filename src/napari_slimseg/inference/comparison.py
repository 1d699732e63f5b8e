"""Where two models disagree."""

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Image
from napari_slimseg.images.classes import merge_by_name
from napari_slimseg.inference.segmenting import Options, segmenting
from napari_slimseg.jobs import Job
from napari_slimseg.models.model import Model


def comparing(image: Image, first: Model, second: Model, options: Options) -> Job[np.ndarray]:
    """Run two models, and find where their masks differ.

    Parameters
    ----------
    image
        A scan or a photo.
    first, second
        Their classes are matched by name. A voxel in a class that only one of them knows is no disagreement.
    options
        For both.

    Returns
    -------
    numpy.ndarray
        1 where they disagree, in the image's shape.
    """
    classes, mapping = merge_by_name(first.card.classes, second.card.classes)
    shared = [entry.value for entry in first.card.classes if entry.value in mapping.values()]
    if not shared:
        raise SlimSegError(f"{first.name} and {second.name} have no class in common; choose another pair.")
    ours = (yield from segmenting(image, first, options))[0].labels.ravel()
    theirs = (yield from segmenting(image, second, options))[0].renumbered(mapping, classes).labels.ravel()
    differing = np.flatnonzero(ours != theirs)
    disagreement = np.zeros(image.shape, np.uint8)
    disagreement.put(differing, np.isin(ours[differing], [0, *shared]) & np.isin(theirs[differing], [0, *shared]))
    return disagreement
