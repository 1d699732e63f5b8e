"""What a new model's card takes from its training data."""

from collections.abc import Sequence
from itertools import islice
from statistics import median

import numpy as np
from scipy import ndimage

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import ClassTable, Image, Mask, Scan
from napari_slimseg.images.pieces import connected_pieces
from napari_slimseg.models.card import Card, IslandRule, LookAlikeRule, Rule
from napari_slimseg.models.grid import Grid, PhotoGrid, ScanGrid
from napari_slimseg.training.examples import LABEL_ZOOM, Example
from napari_slimseg.training.recipes import Recipe

_WINDOW_PERCENTILES = (0.5, 99.5)
_WINDOW_MARGIN = 0.1
_EVERY_NTH_VOXEL = 7
# Shapes are judged on this many fully labelled cases, and a finding must hold in this share of them.
_FEWEST_CASES, _MOST_CASES = 5, 30
_USUALLY = 0.8
_ONE_PIECE = 0.98
_ENCLOSED = 0.5
_THROUGHOUT = 0.5
_LOOK_ALIKE_GAP = 0.03
_MOST_PIECES = 3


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
        full_range=recipe.full_range,
    )


def _labelled_window(scans: Sequence[tuple[Scan, Mask]]) -> tuple[float, float]:
    labelled = np.concatenate([scan.voxels[mask.labels > 0][::_EVERY_NTH_VOXEL] for scan, mask in scans])
    if not labelled.size:
        raise SlimSegError(
            "The first cases hold no labels to choose a window from; give one with --set window=[LOW,HIGH]."
        )
    low, high = np.percentile(labelled, _WINDOW_PERCENTILES).tolist()
    margin = _WINDOW_MARGIN * (high - low) or 1
    return low - margin, high + margin


def with_nesting(classes: ClassTable, examples: Sequence[Example]) -> ClassTable:
    """Fill in `inside` where the labels show a class as scattered pieces within one organ, as tumours are."""
    volumes = _label_volumes(examples)
    organs = [entry.value for entry in classes if entry.inside is None and _in_one_piece([entry.value], volumes)]
    nested = []
    for entry in classes:
        hosts = []
        if entry.inside is None and entry.value not in organs:
            hosts = [organ for organ in organs if _encloses(organ, entry.value, volumes)]
        nested.append(entry.changed(inside=hosts[0]) if len(hosts) == 1 else entry)
    return tuple(nested)


def plan_cleanup(card: Card, parent: Card | None, examples: Sequence[Example]) -> tuple[Rule, ...]:
    """Choose a new model's clean-up.

    A threshold suits only the weights that it was chosen for, so a class that these labels teach gets none: its
    pieces are judged against each other, and the best one always stays.

    Parameters
    ----------
    card
        The new model's.
    parent
        Its parent's. A class that the labels do not teach is held to the parent, and keeps the parent's rules.
    examples
        The training set.

    Returns
    -------
    tuple of Rule
    """
    compact = [value for value in sketched_classes(card, parent, examples) if not _is_scattered(value, examples)]
    rules: list[Rule] = [LookAlikeRule(value=value, max_gap=_LOOK_ALIKE_GAP) for value in compact]
    if parent is None:
        volumes = _label_volumes(examples)
        outermost = [entry.value for entry in card.classes if entry.inside is None]
        whole = [value for value in outermost if _in_one_piece(card.component_group(value), volumes)]
        return (*rules, *map(_largest_or_sure, whole))
    taught = {value for example in examples for value in example.annotated}
    for rule in parent.cleanup:
        if isinstance(rule, LookAlikeRule):
            continue
        if rule.value not in taught:
            rules.append(rule)
        elif rule.min_share:
            rules.append(_largest_or_sure(rule.value))
    return tuple(rules)


def _largest_or_sure(value: int) -> IslandRule:
    return IslandRule(value=value, min_share=1, keep_sure=True)


def sketched_classes(card: Card, parent: Card | None, examples: Sequence[Example]) -> list[int]:
    """The classes that neither the parent nor this run has seen labelled throughout a scan."""
    if card.grid.kind != "scan":
        return []
    learned = {entry.value for entry in parent.classes} - set(parent.sketched) if parent else set()
    learned |= {value for example in examples if example.known.mean() > _THROUGHOUT for value in example.holding}
    return [entry.value for entry in card.classes if entry.value not in learned]


def _is_scattered(value: int, examples: Sequence[Example]) -> bool:
    """Whether its labels come in many pieces, as ribs do, so that no one piece is the real one."""
    regions = (example.labels(index) == value for example in examples for index in example.holding.get(value, ()))
    counts = [int(connected_pieces(region).max()) for region in islice(regions, _MOST_CASES)]
    return bool(counts) and median(counts) > _MOST_PIECES


def _label_volumes(examples: Sequence[Example]) -> list[np.ndarray]:
    complete = [example for example in examples if example.known.min() == 1]
    return [
        np.stack([example.labels(index)[::LABEL_ZOOM, ::LABEL_ZOOM] for index in example.packed])
        for example in complete[:_MOST_CASES]
    ]


def _in_one_piece(values: Sequence[int], volumes: Sequence[np.ndarray]) -> bool:
    regions = (np.isin(volume, values) for volume in volumes)
    sizes = [np.bincount(connected_pieces(region)[region]) for region in regions if region.any()]
    return _usually([pieces.max() > _ONE_PIECE * pieces.sum() for pieces in sizes])


def _encloses(host: int, value: int, volumes: Sequence[np.ndarray]) -> bool:
    regions = ((volume, volume == value) for volume in volumes)
    rims = [volume[ndimage.binary_dilation(region) & ~region] for volume, region in regions if region.any()]
    return _usually([np.mean(rim == host) > _ENCLOSED for rim in rims if rim.size])


def _usually(findings: Sequence[object]) -> bool:
    return len(findings) >= _FEWEST_CASES and sum(map(bool, findings)) >= _USUALLY * len(findings)
