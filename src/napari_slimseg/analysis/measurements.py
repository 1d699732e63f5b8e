"""Sizes, densities and shapes of what a mask holds."""

import math
from collections.abc import Iterator

import cc3d
import numpy as np
from scipy import ndimage, spatial

from napari_slimseg.analysis.tables import Row
from napari_slimseg.images import Image, Mask, Photo, Scan
from napari_slimseg.images.boxes import Box, bounding_box
from napari_slimseg.images.classes import covering, name_words

_COUNTED_ONE_BY_ONE = frozenset({"tumour", "tumours", "lesion", "lesions", "nodule", "metastasis", "cyst", "cancer"})
_PIXELS_FOR_STATISTICS = 250_000


def measure(image: Image, mask: Mask, pixel_mm: float | None = None) -> list[Row]:
    """One row for each class that occurs, and in a scan one more for each tumour. `pixel_mm` is a photo's scale."""
    rows: list[Row] = []
    present = mask.values()
    for entry in covering(mask.classes, present):
        if entry.value not in present or (box := bounding_box(mask.labels == entry.value)) is None:
            continue
        region = mask.labels[box] == entry.value
        if isinstance(image, Photo):
            rows.append({"class": entry.name, **_of_lesion(image, box, region, pixel_mm)})
            continue
        rows.append({"class": entry.name, "part": "all", **_of_structure(image, box, region)})
        if _COUNTED_ONE_BY_ONE.intersection(name_words(entry.name)):
            for number, piece in enumerate(_pieces(box, region), 1):
                rows.append({"class": entry.name, "part": str(number), **_of_structure(image, *piece)})
    return rows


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
    return {
        "volume_ml": values.size * abs(float(np.linalg.det(steps))) / 1000,
        "mean_hu": float(values.mean(dtype=float)),
        "sd_hu": float(values.std(dtype=float)),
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
