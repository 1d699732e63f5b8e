"""The pictures of a case in a report: a part of a slice or photo, with outlines and diameters as lines."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import PIL.Image
from skimage.measure import approximate_polygon, find_contours

from napari_slimseg.analysis.lesions import Lesion
from napari_slimseg.images import Image, Mask, Photo, Scan
from napari_slimseg.images.boxes import Box, bounding_box, intersection, whole
from napari_slimseg.images.image import WINDOWS

_LONGEST_SIDE = 900
_JPEG_QUALITY = 85
_AXIAL_LEVELS = (0.15, 0.4, 0.6, 0.85)
_MARGIN_MM = 25
_LEAST_CLOSE_UP_MM = 90
_CLOSE_UP_TO_DIAMETER = 1.7
_LEAST_CLOSE_UP_PIXELS = 60
# A photo's lesion that is wider than this share of it needs no close-up.
_LARGE_IN_A_PHOTO = 0.3
_LUNG_BELOW_HU = -200
_OUTLINE_TOLERANCE = 0.4
# The plane across each upright axis, and the patient's sides at its left and top.
_PLANES = (("Axial", "R", "A"), ("Coronal", "R", "S"), ("Sagittal", "A", "S"))


@dataclass(frozen=True)
class Outline:
    """An SVG path, in a plate's pixels."""

    colour: str
    path: str


@dataclass(frozen=True)
class Plate:
    """`jpeg` is base64 of a picture of `width` by `height` pixels, each `aspect` times as high as wide."""

    caption: str
    jpeg: str
    width: int
    height: int
    aspect: float
    outlines: Sequence[Outline]
    diameters: Sequence[tuple[float, ...]]
    sides: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layer:
    """A mask to outline, in one `colour` or else in those of its classes."""

    mask: Mask
    colour: str | None = None


def overview(image: Image, layers: Sequence[Layer], lesions: Sequence[Lesion]) -> list[Plate]:
    """A photo whole. Of a scan, the labelled part in four axial slices, and where it is largest in the other planes."""
    if isinstance(image, Photo):
        return [_plate(image, layers, whole(image.shape), "", lesions)]
    labelled = np.logical_or.reduce([layer.mask.labels for layer in layers])
    margin = tuple(round(_MARGIN_MM / step) for step in image.geometry.spacing)
    box = bounding_box(labelled, margin) or whole(image.shape)
    part = labelled[box]
    holding = np.flatnonzero(part.any((1, 2))) if part.any() else np.arange(len(part))
    levels = [(0, index) for index in np.unique(np.quantile(holding, _AXIAL_LEVELS, method="nearest")).tolist()]
    for axis, others in ((1, (0, 2)), (2, (0, 1))):
        counts = np.count_nonzero(part, others)
        levels.append((axis, int(counts.argmax()) if counts.any() else len(counts) // 2))
    plates = []
    for axis, index in levels:
        place = box[axis].start + index
        caption = f"{_PLANES[axis][0]} slice {place}"
        plates.append(_plate(image, layers, (*box[:axis], place, *box[axis + 1 :]), caption, ()))
    return plates


def close_up(image: Image, layers: Sequence[Layer], lesion: Lesion) -> Plate | None:
    """Where a lesion is widest. None if the whole photo shows it well enough."""
    *level, row, column = np.mean([lesion.diameter.start, lesion.diameter.end], 0).round().astype(int).tolist()
    side = _CLOSE_UP_TO_DIAMETER * lesion.diameter.length
    caption = f"{lesion.entry.name} {lesion.number}"
    if isinstance(image, Scan):
        reach = max(side, _LEAST_CLOSE_UP_MM) / 2 / np.array(image.geometry.spacing[1:])
        caption += f": {lesion.diameter.length:.1f} mm, in slice {level[0]}"
    elif lesion.diameter.length > _LARGE_IN_A_PHOTO * min(image.shape):
        return None
    else:
        reach = np.full(2, max(side, _LEAST_CLOSE_UP_PIXELS) / 2)
    around = tuple(
        slice(int(middle - far), int(middle + far) + 1) for middle, far in zip((row, column), reach, strict=True)
    )
    return _plate(image, layers, (*level, *intersection(around, whole(image.shape[-2:]))), caption, [lesion])


def _plate(
    image: Image, layers: Sequence[Layer], view: tuple[slice | int, ...], caption: str, lesions: Sequence[Lesion]
) -> Plate:
    """`view` indexes the image, and leaves two axes."""
    box: Box = tuple(side for side in view if isinstance(side, slice))
    sides: tuple[str, ...] = ()
    if isinstance(image, Scan):
        axis = next(axis for axis, side in enumerate(view) if isinstance(side, int))
        picture = PIL.Image.fromarray(np.interp(image.voxels[view], _window(image, lesions), (0, 255)).astype(np.uint8))
        down, across = np.delete(image.geometry.spacing, axis).tolist()
        aspect, sides = down / across, _PLANES[axis][1:] if image.geometry.oriented else ()
    else:
        picture, aspect = PIL.Image.fromarray(image.pixels[view]), 1.0
    full_size = np.array(picture.size)
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=_JPEG_QUALITY)

    def placed(point: Sequence[float]) -> list[float]:
        local = np.array([point[-1] - box[1].start, point[-2] - box[0].start]) + 0.5
        return (local * picture.size / full_size).round(1).tolist()

    diameters = [(*placed(one.diameter.start), *placed(one.diameter.end)) for one in lesions]
    outlines = [outline for layer in layers for outline in _outlines(layer, view, picture.size)]
    jpeg = base64.b64encode(stream.getvalue()).decode()
    return Plate(caption, jpeg, *picture.size, aspect, outlines, diameters, sides)


def _window(scan: Scan, lesions: Sequence[Lesion]) -> Sequence[float]:
    if not scan.is_hounsfield:
        return np.percentile(scan.thinned(), (0.5, 99.5)).tolist()
    return WINDOWS["lung" if any((lesion.mean or 0) < _LUNG_BELOW_HU for lesion in lesions) else "soft tissue"]


def _outlines(layer: Layer, view: tuple[slice | int, ...], size: tuple[int, int]) -> Iterator[Outline]:
    """What lies inside another class comes last, so that their shared border has its colour."""
    labels = np.asarray(PIL.Image.fromarray(layer.mask.labels[view]).resize(size, PIL.Image.Resampling.NEAREST))
    # Going on beyond the picture's edge, a structure gets no line there.
    labels = np.pad(labels, 1, "edge")
    for entry in sorted(layer.mask.classes, key=lambda entry: entry.inside is not None):
        region = labels == entry.value
        if box := bounding_box(region, margin=1):
            corner = np.array([side.start for side in box]) - 0.5
            lines = (approximate_polygon(line, _OUTLINE_TOLERANCE) + corner for line in find_contours(region[box], 0.5))
            path = "".join("M" + " ".join(f"{x:g},{y:g}" for y, x in line.tolist()) for line in lines)
            yield Outline(layer.colour or entry.colour, path)
