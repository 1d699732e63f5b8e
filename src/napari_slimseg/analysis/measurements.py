"""Sizes, densities and shapes of what a mask holds."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_slimseg.analysis.diameters import Diameter, longest_diameter
from napari_slimseg.analysis.lesion_rule import LesionRule
from napari_slimseg.analysis.lesions import Findings, lesions_of
from napari_slimseg.analysis.tables import Row
from napari_slimseg.errors import SlimSegError, UnsuitableImageError
from napari_slimseg.images import ClassTable, Image, LabelClass, Mask, Photo, Scan
from napari_slimseg.images.boxes import Box, enclosing
from napari_slimseg.images.classes import covering
from napari_slimseg.images.pieces import largest_piece

log = logging.getLogger(__name__)

_PIXELS_FOR_STATISTICS = 250_000


@dataclass(frozen=True)
class Measured:
    """The figures of one class.

    Attributes
    ----------
    own
        Of its voxels; None if it has none.
    inner, together
        The classes that lie inside it, and the figures of its voxels with theirs.
    findings, each
        If it is a class of lesions: those, and the figures of each.
    """

    entry: LabelClass
    own: Row | None
    inner: tuple[LabelClass, ...] = ()
    together: Row | None = None
    findings: Findings | None = None
    each: tuple[Row, ...] = ()

    def rows(self, kind: str) -> Iterator[Row]:
        """A photo's only piece has no row of its own, since that of its class says the same."""
        name, inner = self.entry.name, ", ".join(entry.name for entry in self.inner)
        if self.own:
            counts = {"lesions": len(self.each), "specks": self.findings.specks} if self.findings else {}
            yield {"class": name, "part": "all", **self.own, **counts, **({"without": inner} if inner else {})}
        if self.findings and (kind == "scan" or len(self.each) + self.findings.specks > 1):
            for number, figures in enumerate(self.each, 1):
                yield {"class": name, "part": str(number), **figures}
        if self.together:
            yield {"class": name, "part": f"with {inner}", **self.together}


def measure(
    image: Image, mask: Mask, pixel_mm: float | None = None, *, force: bool = False, rule: LesionRule | None = None
) -> list[Row]:
    """A row for each class that occurs, for each lesion, and for a class together with what lies inside it."""
    measured = measure_classes(image, mask, pixel_mm, force=force, rule=rule)
    return [row for one in measured for row in one.rows(image.kind)]


def measure_classes(
    image: Image, mask: Mask, pixel_mm: float | None = None, *, force: bool = False, rule: LesionRule | None = None
) -> list[Measured]:
    """Measure each class that a mask names or holds.

    Parameters
    ----------
    image, mask
        On one grid.
    pixel_mm
        A photo's scale. Without it, sizes are in pixels.
    force
        Measure even a scan whose header gives no spacing or orientation, in place of raising `UnsuitableImageError`.
    rule
        By default, lesions are known by the names of their classes.
    """
    if mask.shape != image.shape:
        raise SlimSegError(f"The mask has shape {mask.shape}, not {image.shape}; use the mask of this image.")
    if isinstance(image, Scan):
        check_spacing(image, force=force)
        _note_unit(image)
    boxes = {value: box for value, box in enumerate(ndimage.find_objects(mask.labels), 1) if box}
    classes = covering(mask.classes, boxes)
    rule = rule or LesionRule.by_name(classes, image.kind)
    measured = []
    for entry in classes:
        own = together = None
        findings = Findings() if entry.value in rule.values else None
        if box := boxes.get(entry.value):
            region = mask.labels[box] == entry.value
            own = _figures(image, box, region, pixel_mm)
            findings = findings and lesions_of(image, entry, box, region, rule)
        inner = inside(entry, classes)
        values = [one.value for one in (entry, *inner) if one.value in boxes]
        if inner and (box := enclosing(boxes[value] for value in values)):
            is_alone = values == [entry.value]
            together = own if is_alone else _figures(image, box, np.isin(mask.labels[box], values), pixel_mm)
        lesions = findings.lesions if findings else ()
        each = tuple(_figures(image, one.box, one.region, pixel_mm, one.diameter) for one in lesions)
        measured.append(Measured(entry, own, inner, together, findings, each))
    return measured


def size_column(kind: str, pixel_mm: float | None) -> str:
    if kind == "scan":
        return "volume_ml"
    return "area_mm2" if pixel_mm else "area_px2"


def absent(image: Image, name: str, pixel_mm: float | None = None) -> Row:
    """The row of a class that was looked for and is not there, with the columns that `measure` gives this image."""
    return {"class": name, "part": "all", size_column(image.kind, pixel_mm): 0.0}


def check_spacing(scan: Scan, *, force: bool = False) -> None:
    if not scan.geometry.oriented and not force:
        raise UnsuitableImageError(
            f"{scan.name} has no voxel spacing or no orientation in its header, so its sizes would be guesses; "
            "export it again with both."
        )


def _note_unit(scan: Scan) -> None:
    if not scan.is_hounsfield:
        log.warning(
            "%s is not in Hounsfield units (%s), so it has mean_value and sd_value in place of mean_hu and sd_hu.",
            scan.name,
            f"its unit is {scan.unit}" if scan.modality in (None, "CT") else f"its modality is {scan.modality}",
        )


def inside(host: LabelClass, classes: ClassTable) -> ClassTable:
    """The classes that lie inside `host`, however deep."""
    found = [host]
    for outer in found:
        found += [entry for entry in classes if entry.inside == outer.value and entry not in found]
    return tuple(found[1:])


def _figures(
    image: Image, box: Box, region: np.ndarray, pixel_mm: float | None, diameter: Diameter | None = None
) -> Row:
    length = (diameter or longest_diameter(image, box, region)).length
    is_cut_off = any(side.start == 0 or side.stop == end for side, end in zip(box, image.shape, strict=True))
    if isinstance(image, Photo):
        return {**_on_skin(image.pixels[box], region, length, pixel_mm), "cut_off": is_cut_off}
    values, unit = image.voxels[box][region], "hu" if image.is_hounsfield else "value"
    return {
        "volume_ml": values.size * image.geometry.voxel_ml,
        f"mean_{unit}": float(values.mean(dtype=float)),
        f"sd_{unit}": float(values.std(dtype=float)),
        "axial_diameter_mm": length,
        "cut_off": is_cut_off,
    }


def _on_skin(pixels: np.ndarray, region: np.ndarray, diameter: float, pixel_mm: float | None) -> Row:
    """Several pieces have no shape together, so that is the largest one's."""
    from skimage.color import rgb2lab
    from skimage.measure import perimeter_crofton

    unit, scale = ("mm", pixel_mm) if pixel_mm else ("px", 1.0)
    area = int(np.count_nonzero(region))
    thinned = (slice(None, None, 1 + int(math.sqrt(area / _PIXELS_FOR_STATISTICS))),) * 2
    colours = rgb2lab(pixels[thinned][region[thinned]])
    largest = largest_piece(region)
    return {
        f"area_{unit}2": area * scale**2,
        f"diameter_{unit}": diameter * scale,
        "asymmetry": _asymmetry(largest[thinned]),
        "border_irregularity": float(perimeter_crofton(largest)) ** 2 / (4 * math.pi * int(np.count_nonzero(largest))),
        "colour_spread": float(np.sqrt(colours.var(0).sum())),
    }


def _asymmetry(region: np.ndarray) -> float:
    """The share of the area that leaves the shape when it is mirrored, as a mean over its two principal axes."""
    points = np.argwhere(region)
    offsets = points - points.mean(0)
    axes = np.linalg.eigh(offsets.T @ offsets)[1].T
    mirrored = (points - 2 * np.outer(offsets @ axis, axis) for axis in axes)
    return float(1 - np.mean([ndimage.map_coordinates(region, at.T, order=0, mode="grid-constant") for at in mirrored]))
