"""Prompting from a script."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from napari_slimseg.editing.prompts import Bounds, Marks, Prompt, takes_back
from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.in_memory import Foreign, as_image
from napari_slimseg.images import Image, Mask
from napari_slimseg.images.classes import class_table
from napari_slimseg.inference.prompting.drawing import Drawing
from napari_slimseg.inference.prompting.prompter import Prompter


def segment_at(
    image: Image | Foreign,
    include: Iterable[ArrayLike] = (),
    exclude: Iterable[ArrayLike] = (),
    box: ArrayLike | None = None,
) -> Mask:
    """Segment whatever structure is at some clicks or in a box, as the viewer does.

    Parameters
    ----------
    image
        A scan or a photo, or anything that `as_image` makes one of.
    include, exclude
        Points in the structure, and points outside it: indices into ``scan.voxels``, which is upright, or
        ``photo.pixels``.
    box
        Two opposite corners, both inside the box. If they lie in one slice, the structure may go on to others.

    Returns
    -------
    Mask
        The structure has the value 1.

    Examples
    --------
    >>> scan = open_image("ct.nii.gz")  # doctest: +SKIP
    >>> vertebra = segment_at(scan, include=[(40, 300, 256)], exclude=[(52, 300, 256)])  # doctest: +SKIP
    >>> tumour = segment_at(scan, box=[(25, 180, 120), (25, 230, 175)])  # doctest: +SKIP
    """
    image = as_image(image)
    wanted: list[Prompt] = [Marks.click(point, image.shape) for point in include]
    unwanted = [Marks.click(point, image.shape, include=False) for point in exclude]
    if box is not None:
        corners = np.asarray(box, object)
        if corners.ndim == 0 or len(corners) != 2:
            raise SlimSegError("A box is two opposite corners, such as [(10, 20), (50, 80)] in a photo.")
        wanted.insert(0, Bounds.between(corners[0], corners[1], image.shape))
    if not wanted:
        raise SlimSegError("segment_at needs a point to include or a box.")
    if any(takes_back(marks, prompt) for marks in unwanted for prompt in wanted):
        raise SlimSegError("A point is both included and excluded; give it only once.")
    region = Drawing(Prompter(image)).with_prompts([*wanted, *unwanted]).region
    labels = np.zeros(image.shape, np.uint8)
    labels[region.box] = region.values
    return Mask(labels, class_table({1: "structure"}), image.geometry)
