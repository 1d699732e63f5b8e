"""How well two raters agree, on the cases that both have accepted."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from napari_slimseg.analysis.lesions import find_lesions
from napari_slimseg.analysis.measurements import check_spacing, inside, size_column
from napari_slimseg.analysis.reliability import intraclass_correlation, limits_of_agreement
from napari_slimseg.analysis.scores import Agreement, compare
from napari_slimseg.analysis.tables import Row
from napari_slimseg.editing.snapshot import Snapshot
from napari_slimseg.errors import FileError, SlimSegError, UnsuitableImageError
from napari_slimseg.images import Scan
from napari_slimseg.images.image import Kind
from napari_slimseg.jobs import Job
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.study.visiting import Export, is_accepted, listing, visiting
from napari_slimseg.study.work import Work

_CLASSES_IN_A_SENTENCE = 4


@dataclass(frozen=True)
class _Pair:
    """One class in one case. `scores` is None where neither rater has any of it, and `lesions` for other classes."""

    case: str
    kind: Kind
    name: str
    scores: Agreement | None
    voxel_size: float
    pixel_mm: float | None
    lesions: tuple[int, int] | None
    is_blind: bool


@dataclass
class Comparison:
    """The work of the rater of `study`, called 1, against that of `other`, called 2. Cases are added one by one."""

    study: Study
    other: Study
    force: bool = False
    _pairs: list[_Pair] = field(default_factory=list)

    def add(self, work: StudyWork) -> Work | None:
        """Return the other's version of an accepted case, if they have accepted it too."""
        image = work.annotation.image
        try:
            theirs = self.other.accepted_version(work) if work.annotation.standing.accepted else None
        except FileError as error:
            raise UnsuitableImageError(f"{self.other.rater.name}'s work on it cannot be read: {error}") from error
        if theirs is None:
            return None
        if isinstance(image, Scan):
            check_spacing(image, force=self.force)
        first, second = work.annotation.copy(), theirs.annotation.copy()
        groups, rule = _groups(first, second), first.schema.lesion_rule(image.kind)
        scores = {one.name: one for one in compare(work.name, first.mask, second.mask, groups)}
        found = [find_lesions(image, snapshot.mask, rule).lesions for snapshot in (first, second)]
        is_blind = all(one.notes.signature is None or one.notes.signature.blind for one in (work, theirs))
        voxel_size = image.geometry.voxel_ml if image.geometry else 1.0
        scale = work.scale or theirs.scale
        for name, (value, *_) in groups.items():
            ours, others = (sum(lesion.entry.value == value for lesion in lesions) for lesions in found)
            counts = (ours, others) if value in rule.values else None
            pixel_mm = scale.pixel_mm if scale else None
            self._pairs.append(
                _Pair(work.name, image.kind, name, scores.get(name), voxel_size, pixel_mm, counts, is_blind)
            )
        return theirs

    def check_not_empty(self) -> None:
        if not self._pairs:
            raise SlimSegError(
                f"{self.study.rater.name} and {self.other.rater.name} have accepted no case and class in common yet."
            )

    def by_case(self, names: Mapping[str, str]) -> list[Row]:
        raters = {"rater_1": self.study.rater.name, "rater_2": self.other.rater.name}
        has_scales = self._has_scales()
        return [
            {"case": names[pair.case], "class": pair.name, **_figures(pair, has_scales), **raters}
            for pair in self._pairs
        ]

    def by_class(self) -> list[Row]:
        """Cases where neither has the class have no Dice and no difference in percent, but count for the ICC."""
        by_class = defaultdict(list)
        for pair in self._pairs:
            by_class[pair.kind, pair.name].append(pair)
        has_scales = self._has_scales()
        rows: list[Row] = []
        for (kind, name), pairs in by_class.items():
            dice = [pair.scores.dice for pair in pairs if pair.scores]
            distances = [far for pair in pairs if not math.isnan(far := _distances(pair, has_scales)[0])]
            sizes = [_sizes(pair, has_scales) for pair in pairs]
            bias, lower, upper = limits_of_agreement([both for both in sizes if any(both)])
            rows.append({
                "class": name,
                "cases": len(pairs),
                "found_by_neither": len(pairs) - len(dice),
                "found_by_one": len(dice) - len(distances),
                "dice_mean": statistics.fmean(dice) if dice else None,
                "dice_sd": statistics.stdev(dice) if len(dice) > 1 else None,
                "dice_median": float(statistics.median(dice)) if dice else None,
                f"hausdorff95_mean_{_unit(kind, has_scales)}": statistics.fmean(distances) if distances else None,
                "size_icc": intraclass_correlation(sizes),
                "size_bias_percent": bias,
                "size_lower_limit_percent": lower,
                "size_upper_limit_percent": upper,
                "not_blind": sum(not pair.is_blind for pair in pairs),
                "rater_1": self.study.rater.name,
                "rater_2": self.other.rater.name,
            })  # fmt: skip
        return rows

    def _has_scales(self) -> bool:
        """Photos are compared in mm only if all have a scale, so that no column mixes units."""
        return all(pair.pixel_mm for pair in self._pairs if pair.kind == "photo")


def agreeing(study: Study, rater: str) -> Job[Export[Comparison]]:
    yield from listing(study)
    comparison = Comparison(study, study.of_rater(rater))
    left_out = yield from visiting(study, is_accepted, comparison.add)
    comparison.check_not_empty()
    return Export(comparison, left_out)


def overlaps(first: Snapshot, second: Snapshot) -> str:
    """A sentence on the classes in which two masks of one image agree least."""
    scores = sorted(
        compare("", first.mask, second.mask, _groups(first, second), distances=False), key=lambda one: one.dice
    )
    if not scores:
        return "Neither has outlined a class that both looked at."
    return f"Dice {', '.join(f'{one.dice:.2f} for {one.name}' for one in scores[:_CLASSES_IN_A_SENTENCE])}."


def _groups(first: Snapshot, second: Snapshot) -> dict[str, list[int]]:
    """The classes that both looked at. A liver counts with its tumours, whether or not a rater told the two apart."""
    groups = {}
    for entry in first.mask.classes:
        if entry.value in first.looked_at & second.looked_at:
            inner = inside(entry, first.mask.classes)
            name = f"{entry.name} with {', '.join(one.name for one in inner)}" if inner else entry.name
            groups[name] = [entry.value, *(one.value for one in inner)]
    return groups


def _unit(kind: Kind, has_scales: bool) -> str:
    return "mm" if kind == "scan" or has_scales else "px"


def _step(pair: _Pair, has_scales: bool) -> float:
    return pair.pixel_mm if pair.pixel_mm and has_scales else 1.0


def _sizes(pair: _Pair, has_scales: bool) -> tuple[float, float]:
    size = pair.voxel_size * _step(pair, has_scales) ** 2
    return (pair.scores.predicted * size, pair.scores.reference * size) if pair.scores else (0.0, 0.0)


def _distances(pair: _Pair, has_scales: bool) -> tuple[float, float]:
    step = _step(pair, has_scales)
    return (pair.scores.hausdorff95 * step, pair.scores.surface_distance * step) if pair.scores else (math.nan,) * 2


def _figures(pair: _Pair, has_scales: bool) -> Row:
    unit, size = _unit(pair.kind, has_scales), size_column(pair.kind, pair.pixel_mm if has_scales else None)
    return {
        "dice": pair.scores.dice if pair.scores else None,
        "iou": pair.scores.iou if pair.scores else None,
        **dict(zip((f"hausdorff95_{unit}", f"surface_distance_{unit}"), _distances(pair, has_scales), strict=True)),
        **dict(zip((f"{size}_1", f"{size}_2"), _sizes(pair, has_scales), strict=True)),
        **dict(zip(("lesions_1", "lesions_2"), pair.lesions or (None, None), strict=True)),
        "blind": pair.is_blind,
    }
