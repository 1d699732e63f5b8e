"""Sizes, densities and shapes of what a mask holds."""

import logging
import math
from collections.abc import Iterator

import cc3d
import numpy as np
from scipy import ndimage, spatial

from napari_slimseg.analysis.tables import Row
from napari_slimseg.errors import SlimSegError, UnsuitableImageError
from napari_slimseg.images import ClassTable, Image, LabelClass, Mask, Photo, Scan
from napari_slimseg.images.boxes import Box
from napari_slimseg.images.classes import covering, name_words

log = logging.getLogger(__name__)

_COUNTED_ONE_BY_ONE = frozenset({"tumour", "tumours", "lesion", "lesions", "nodule", "metastasis", "cyst", "cancer"})
_PIXELS_FOR_STATISTICS = 250_000


def measure(image: Image, mask: Mask, pixel_mm: float | None = None, *, force: bool = False) -> list[Row]:
    """Measure each class that occurs.

    Parameters
    ----------
    image, mask
        On one grid.
    pixel_mm
        A photo's scale. Without it, sizes are in pixels.
    force
        Measure even a scan whose header gives no spacing or orientation, in place of raising `UnsuitableImageError`.

    Returns
    -------
    list of Row
        One for each class; in a scan one more for each tumour; and one for a class together with what lies inside it.
    """
    if mask.shape != image.shape:
        raise SlimSegError(f"The mask has shape {mask.shape}, not {image.shape}; use the mask of this image.")
    if isinstance(image, Scan):
        _check_header(image, force=force)
    boxes = {value: box for value, box in enumerate(ndimage.find_objects(mask.labels), 1) if box}
    classes = covering(mask.classes, boxes)
    rows: list[Row] = []
    for entry in classes:
        if box := boxes.get(entry.value):
            rows += _rows(image, box, mask.labels[box] == entry.value, entry.name, "all", pixel_mm)
        inner = _inside(entry, classes)
        if inner and (values := {entry.value, *(other.value for other in inner)}.intersection(boxes)):
            box = _around([boxes[value] for value in values])
            part = f"with {', '.join(other.name for other in inner)}"
            rows += _rows(image, box, np.isin(mask.labels[box], list(values)), entry.name, part, pixel_mm)
    return rows


def absent(image: Image, name: str, pixel_mm: float | None = None) -> Row:
    """The row of a class that was looked for and is not there, with the columns that `measure` gives this image."""
    if isinstance(image, Scan):
        return {"class": name, "part": "all", "volume_ml": 0.0}
    return {"class": name, "area_mm2" if pixel_mm else "area_px2": 0.0}


def _check_header(scan: Scan, *, force: bool) -> None:
    if not scan.geometry.oriented and not force:
        raise UnsuitableImageError(
            f"{scan.name} has no voxel spacing or no orientation in its header, so its sizes would be guesses; "
            "export it again with both."
        )
    if not scan.is_hounsfield:
        log.warning(
            "%s is not in Hounsfield units (%s), so it has mean_value and sd_value in place of mean_hu and sd_hu.",
            scan.name,
            f"its unit is {scan.unit}" if scan.modality in (None, "CT") else f"its modality is {scan.modality}",
        )


def _inside(host: LabelClass, classes: ClassTable) -> list[LabelClass]:
    """The classes that lie inside `host`, however deep."""
    found = [host]
    for outer in found:
        found += [entry for entry in classes if entry.inside == outer.value and entry not in found]
    return found[1:]


def _around(boxes: list[Box]) -> Box:
    sides = zip(*boxes, strict=True)
    return tuple(slice(min(one.start for one in side), max(one.stop for one in side)) for side in sides)


def _rows(image: Image, box: Box, region: np.ndarray, name: str, part: str, pixel_mm: float | None) -> Iterator[Row]:
    if isinstance(image, Photo):
        yield {"class": name if part == "all" else f"{name} {part}", **_of_lesion(image, box, region, pixel_mm)}
        return
    yield {"class": name, "part": part, **_of_structure(image, box, region)}
    if part == "all" and _COUNTED_ONE_BY_ONE.intersection(name_words(name)):
        for number, piece in enumerate(_pieces(box, region), 1):
            yield {"class": name, "part": str(number), **_of_structure(image, *piece)}


def _pieces(box: Box, region: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
    """The connected pieces, largest first."""
    pieces = cc3d.connected_components(region)
    boxes = ndimage.find_objects(pieces)
    for index in np.argsort(-np.bincount(pieces[region])[1:], kind="stable"):
        inner = boxes[index]
        outer = tuple(
            slice(side.start + part.start, side.start + part.stop) for side, part in zip(box, inner, strict=True)
        )
        yield outer, pieces[inner] == index + 1


def _of_structure(scan: Scan, box: Box, region: np.ndarray) -> Row:
    values, steps = scan.voxels[box][region], scan.geometry.affine[:3, :3]
    unit = "hu" if scan.is_hounsfield else "value"
    return {
        "volume_ml": values.size * abs(float(np.linalg.det(steps))) / 1000,
        f"mean_{unit}": float(values.mean(dtype=float)),
        f"sd_{unit}": float(values.std(dtype=float)),
        "axial_diameter_mm": max(_diameter(plane, steps[:, 1:]) for plane in region if plane.any()),
        "cut_off": _touches_edge(box, scan.shape),
    }


def _of_lesion(photo: Photo, box: Box, region: np.ndarray, pixel_mm: float | None) -> Row:
    from skimage.color import rgb2lab
    from skimage.measure import perimeter_crofton

    unit, scale = ("mm", pixel_mm) if pixel_mm else ("px", 1.0)
    area = int(np.count_nonzero(region))
    thinned = (slice(None, None, 1 + int(math.sqrt(area / _PIXELS_FOR_STATISTICS))),) * 2
    colours = rgb2lab(photo.pixels[box][thinned][region[thinned]])
    return {
        f"area_{unit}2": area * scale**2,
        f"diameter_{unit}": _diameter(region, np.eye(2) * scale),
        "asymmetry": _asymmetry(region[thinned]),
        "border_irregularity": float(perimeter_crofton(region)) ** 2 / (4 * math.pi * area),
        "colour_spread": float(np.sqrt(colours.var(0).sum())),
        "cut_off": _touches_edge(box, photo.shape),
    }


def _touches_edge(box: Box, shape: tuple[int, ...]) -> bool:
    return any(side.start == 0 or side.stop == length for side, length in zip(box, shape, strict=True))


def _diameter(region: np.ndarray, steps: np.ndarray) -> float:
    """The longest distance across a 2D region, between the middles of its pixels' outer edges."""
    rows = np.flatnonzero(region.any(1))
    columns = region[rows].argmax(1), region.shape[1] - 1 - region[rows, ::-1].argmax(1)
    ends = np.concatenate([np.column_stack([rows, column]) for column in columns])
    edges = (ends[:, None] + [(-0.5, 0), (0.5, 0), (0, -0.5), (0, 0.5)]).reshape(-1, 2)
    return float(spatial.distance.pdist(edges[spatial.ConvexHull(edges).vertices] @ steps.T).max())


def _asymmetry(region: np.ndarray) -> float:
    """The share of the area that leaves the shape when it is mirrored, as a mean over its two principal axes."""
    points = np.argwhere(region)
    offsets = points - points.mean(0)
    axes = np.linalg.eigh(offsets.T @ offsets)[1].T
    mirrored = (points - 2 * np.outer(offsets @ axis, axis) for axis in axes)
    return float(1 - np.mean([ndimage.map_coordinates(region, at.T, order=0, mode="grid-constant") for at in mirrored]))
