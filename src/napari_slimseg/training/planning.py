"""What a new model's card takes from its training data."""

from collections import Counter
from collections.abc import Sequence

import cc3d
import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import ClassTable, Image, Mask, Scan
from napari_slimseg.models.card import Card
from napari_slimseg.models.grid import Grid, PhotoGrid, ScanGrid
from napari_slimseg.training.examples import LABEL_ZOOM, Example
from napari_slimseg.training.recipes import Recipe

_CASES_FOR_BODIES = 30
_FEWEST_CASES_FOR_BODIES = 5


def plan_grid(recipe: Recipe, cases: Sequence[tuple[Image, Mask]]) -> Grid:
    """Fill in what the recipe leaves open: the usual field of view fits, and the window spans what is labelled."""
    if recipe.kind == "photo":
        return PhotoGrid(size=recipe.size)
    scans = [(image, mask) for image, mask in cases if isinstance(image, Scan)]
    fitting = [max(np.multiply(scan.shape, scan.geometry.spacing)[1:] / recipe.size) for scan, _ in scans]
    return ScanGrid(
        size=recipe.size,
        pixel_mm=recipe.pixel_mm or round(float(np.median(fitting)), 3),
        slice_mm=recipe.slice_mm,
        context_mm=recipe.context_mm,
        window=recipe.window or _labelled_window(scans),
    )


def _labelled_window(scans: Sequence[tuple[Scan, Mask]]) -> tuple[float, float]:
    labelled = np.concatenate([scan.voxels[mask.labels > 0][::7] for scan, mask in scans])
    if not labelled.size:
        raise SlimSegError(
            "The first cases hold no labels to choose a window from; give one with --set window=[LOW,HIGH]."
        )
    low, high = np.percentile(labelled, [0.5, 99.5]).tolist()
    margin = 0.1 * (high - low) or 1
    return low - margin, high + margin


def find_sketched(parent: Card | None, classes: ClassTable, examples: Sequence[Example]) -> tuple[int, ...]:
    """The classes that neither the parent nor this run has seen labelled throughout a scan."""
    learned = {entry.value for entry in parent.classes} - set(parent.sketched) if parent else set()
    learned |= {value for example in examples if example.known.mean() > 0.5 for value in example.holding}
    return tuple(entry.value for entry in classes if entry.value not in learned)


def find_bodies(examples: Sequence[Example]) -> tuple[tuple[int, ...], ...]:
    """Group the classes that the labels show to come in one piece: an organ alone, or with the tumours in it."""
    complete = [example for example in examples if example.known.min() == 1]
    volumes = [
        np.stack([example.labels(index)[::LABEL_ZOOM, ::LABEL_ZOOM] for index in example.packed])
        for example in complete[:_CASES_FOR_BODIES]
    ]
    cases_of = Counter(value for example in complete for value in example.holding)

    def in_one_piece(values: list[int]) -> bool:
        regions = (np.isin(volume, values) for volume in volumes)
        sizes = [np.bincount(cc3d.connected_components(region)[region]) for region in regions if region.any()]
        whole = [pieces.max() > 0.98 * pieces.sum() for pieces in sizes]
        return len(whole) >= _FEWEST_CASES_FOR_BODIES and bool(np.mean(whole) >= 0.8)

    bodies = {value: [value] for value in sorted(cases_of) if in_one_piece([value])}
    for value in sorted(cases_of.keys() - bodies.keys()):
        hosts = [body for body in bodies.values() if in_one_piece([*body, value])]
        if len(hosts) == 1:
            hosts[0].append(value)
    return tuple(map(tuple, bodies.values()))
