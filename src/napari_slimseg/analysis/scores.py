"""How well a predicted mask agrees with a reference.

Where both lack a class, the case has no score for it and stays out of every mean. Where only one
lacks it, Dice and IoU are 0, and the distances, which are undefined, stay out of their means.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

from napari_slimseg.images import Mask
from napari_slimseg.images.boxes import bounding_box


@dataclass(frozen=True)
class Agreement:
    """One class in one case. Distances are in mm, or for a photo in pixels."""

    case: str
    name: str
    shared: int
    predicted: int
    reference: int
    hausdorff95: float = math.nan
    surface_distance: float = math.nan

    @property
    def dice(self) -> float:
        return 2 * self.shared / (self.predicted + self.reference)

    @property
    def iou(self) -> float:
        return self.shared / (self.predicted + self.reference - self.shared)


def compare(
    case: str, predicted: Mask, reference: Mask, groups: Mapping[str, Sequence[int]], *, distances: bool = True
) -> list[Agreement]:
    """Score each named group of class values, on two masks of one grid, where the reference is vouched for."""
    spacing = reference.geometry.spacing if reference.geometry else (1, 1)
    ours = predicted.labels if reference.vouched is None else predicted.labels * reference.vouched
    labelled = bounding_box(np.logical_or(ours, reference.labels))
    if labelled is None:
        return []
    cropped = [np.ascontiguousarray(labels[labelled]) for labels in (ours, reference.labels)]
    agreements = []
    for name, values in groups.items():
        first, second = (np.logical_or.reduce([labels == value for value in values]) for labels in cropped)
        if (box := bounding_box(first | second)) is None:
            continue
        first, second = first[box], second[box]
        counts = (int(np.count_nonzero(region)) for region in (first & second, first, second))
        apart = _surface_distances(first, second, spacing) if distances and first.any() and second.any() else ()
        agreements.append(Agreement(case, name, *counts, *apart))
    return agreements


def _surface_distances(first: np.ndarray, second: np.ndarray, spacing: Sequence[float]) -> tuple[float, float]:
    """The larger of the two directed 95th percentiles, and the mean over both surfaces' voxels."""
    surfaces = [np.argwhere(region & ~ndimage.binary_erosion(region)) * spacing for region in (first, second)]
    there, back = (spatial.KDTree(target).query(source)[0] for source, target in (surfaces, surfaces[::-1]))
    return float(max(np.percentile(there, 95), np.percentile(back, 95))), float(np.concatenate([there, back]).mean())


@dataclass(frozen=True)
class Summary:
    """Means over cases, but for `pooled_iou`, which counts all cases' pixels together."""

    dice: float
    iou: float
    pooled_iou: float
    hausdorff95: float
    surface_distance: float


def summarise(agreements: Iterable[Agreement]) -> dict[str, Summary]:
    by_class = defaultdict(list)
    for agreement in agreements:
        by_class[agreement.name].append(agreement)
    return {
        name: Summary(
            _mean(row.dice for row in rows),
            _mean(row.iou for row in rows),
            sum(row.shared for row in rows) / sum(row.predicted + row.reference - row.shared for row in rows),
            _mean(row.hausdorff95 for row in rows),
            _mean(row.surface_distance for row in rows),
        )
        for name, rows in by_class.items()
    }


def mean_of_classes(summaries: Iterable[Summary]) -> Summary:
    return Summary(*map(_mean, zip(*(vars(summary).values() for summary in summaries), strict=True)))


def _mean(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan


def wilcoxon(first: Iterable[Agreement], second: Iterable[Agreement]) -> tuple[int, float, float]:
    """Test each case's mean Dice in two sets of predictions: the number of pairs, the mean difference, two-sided p."""
    from scipy import stats

    ours, theirs = _dice_by_case(first), _dice_by_case(second)
    # A case without scores has an empty reference and an empty prediction, which is perfect.
    differences = [ours.get(case, 1) - theirs.get(case, 1) for case in sorted(ours.keys() | theirs.keys())]
    return len(differences), _mean(differences), float(stats.wilcoxon(differences).pvalue) if any(differences) else 1


def _dice_by_case(agreements: Iterable[Agreement]) -> dict[str, float]:
    scores = defaultdict(list)
    for agreement in agreements:
        scores[agreement.case].append(agreement.dice)
    return {case: _mean(dice) for case, dice in scores.items()}
