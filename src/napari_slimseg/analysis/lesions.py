"""The single lesions of a mask."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_slimseg.analysis.diameters import Diameter, longest_diameter
from napari_slimseg.analysis.lesion_rule import LesionRule
from napari_slimseg.images import Image, LabelClass, Mask, Scan
from napari_slimseg.images.boxes import Box, box_holding
from napari_slimseg.images.pieces import connected_pieces


@dataclass(frozen=True, eq=False)
class Lesion:
    """One connected piece, whose `region` fills `box`.

    Attributes
    ----------
    number
        Its rank by size within its class, from 1.
    size
        In mL, or a photo's pixels.
    mean
        Of a scan's values.
    """

    entry: LabelClass
    number: int
    box: Box
    region: np.ndarray
    size: float
    diameter: Diameter
    mean: float | None

    def holds(self, point: tuple[int, ...]) -> bool:
        local = [index - side.start for index, side in zip(point, self.box, strict=True)]
        is_in_box = all(0 <= index < length for index, length in zip(local, self.region.shape, strict=True))
        return is_in_box and bool(self.region[*local])

    @property
    def point(self) -> tuple[int, ...]:
        """Its voxel that is nearest to the middle of its diameter."""
        corner = np.array([side.start for side in self.box])
        middle = np.mean([self.diameter.start, self.diameter.end], 0) - corner
        level = middle[:-2].astype(int).tolist()
        pixels = np.argwhere(self.region[*level])
        nearest = pixels[np.square(pixels - middle[-2:]).sum(1).argmin()]
        return tuple(np.add([*level, *nearest], corner).tolist())


@dataclass(frozen=True)
class Findings:
    """The `lesions` of each class in turn, largest first, and how many `specks` are too small to be any."""

    lesions: tuple[Lesion, ...] = ()
    specks: int = 0


def find_lesions(image: Image, mask: Mask, rule: LesionRule) -> Findings:
    by_class = [
        lesions_of(image, entry, box, mask.labels[box] == entry.value, rule)
        for entry in mask.classes
        if entry.value in rule.values and (box := box_holding(mask.labels, entry.value))
    ]
    lesions = tuple(lesion for found in by_class for lesion in found.lesions)
    return Findings(lesions, sum(found.specks for found in by_class))


def lesions_of(image: Image, entry: LabelClass, box: Box, region: np.ndarray, rule: LesionRule) -> Findings:
    """Of one class, whose `region` fills `box`. Voxels that share a corner are connected."""
    pieces = connected_pieces(region)
    sizes = np.bincount(pieces[region])[1:]
    boxes = ndimage.find_objects(pieces)
    count = int(np.count_nonzero(sizes >= rule.fewest_voxels(image)))
    lesions = []
    for number, index in enumerate(np.argsort(-sizes, kind="stable")[:count].tolist(), 1):
        inner = boxes[index]
        outer = tuple(
            slice(side.start + part.start, side.start + part.stop) for side, part in zip(box, inner, strict=True)
        )
        piece, size, mean = pieces[inner] == index + 1, float(sizes[index]), None
        if isinstance(image, Scan):
            size *= image.geometry.voxel_ml
            mean = float(image.voxels[outer][piece].mean(dtype=float))
        lesions.append(Lesion(entry, number, outer, piece, size, longest_diameter(image, outer, piece), mean))
    return Findings(tuple(lesions), len(sizes) - count)
