"""A study in figures: a row for each case, a row for each class of each case, and a row for each lesion."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_slimseg.analysis.lesion_rule import LesionRule
from napari_slimseg.analysis.measurements import Measured, absent, inside, measure_classes, size_column
from napari_slimseg.analysis.tables import Cell, Exact, Row, columns_of
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.editing.snapshot import Snapshot
from napari_slimseg.images import ClassTable, LabelClass
from napari_slimseg.images.image import Kind
from napari_slimseg.jobs import Job
from napari_slimseg.study.scales import Scale
from napari_slimseg.study.slot import Stored
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.study.visiting import Export, has_mask, visiting

Names = Mapping[str, str]

_SHAPE = ("asymmetry", "border_irregularity", "colour_spread")


@dataclass(frozen=True)
class CaseFigures:
    """All that the tables say of one case. `classes` has those that were looked at, by value."""

    name: str
    kind: Kind
    stored: Stored
    classes: Mapping[int, Measured]
    long_rows: Sequence[Row]
    models: tuple[str, ...]
    edited_percent: float | None
    slice_mm: float | None
    scale: Scale | None

    @classmethod
    def of(cls, work: StudyWork, pixel_mm: float | None = None, *, force: bool = False) -> "CaseFigures":
        """`pixel_mm` is the scale of a photo that has none."""
        image, snapshot = work.annotation.image, work.annotation.copy()
        scale = work.scale or (Scale(pixel_mm, "default") if pixel_mm and image.kind == "photo" else None)
        pixel_mm = scale.pixel_mm if scale else None
        rule = snapshot.schema.lesion_rule(image.kind)
        measured = measure_classes(image, snapshot.mask, pixel_mm, force=force, rule=rule)
        rows = [row for one in measured for row in one.rows(image.kind)]
        known = [one for one in measured if one.own or one.entry.value in snapshot.looked_at]
        if work.stored.file_checksum is not None:
            rows += [absent(image, one.entry.name, pixel_mm) for one in known if not one.own]
        return cls(
            work.name,
            image.kind,
            work.stored,
            {one.entry.value: one for one in known},
            [{**row, **_scale_columns(image.kind, scale)} for row in rows or [{}]],
            snapshot.standing.models,
            _edited_percent(snapshot) if snapshot.standing.models else None,
            image.geometry.slice_mm if image.geometry else None,
            scale,
        )

    def without_regions(self) -> "CaseFigures":
        """Light enough to keep for thousands of cases."""
        light = {
            value: replace(one, findings=one.findings and replace(one.findings, lesions=()))
            for value, one in self.classes.items()
        }
        return replace(self, classes=light)

    def lesion_rows(self) -> Iterator[Row]:
        for one in self.classes.values():
            for number, figures in enumerate(one.each, 1):
                yield {
                    "class": one.entry.name,
                    "lesion": number,
                    **figures,
                    **_scale_columns(self.kind, self.scale),
                }


def _scale_columns(kind: Kind, scale: Scale | None) -> Row:
    if kind == "scan":
        return {}
    return scale.columns if scale else {"pixel_mm": None, "scale": "none"}


def _edited_percent(snapshot: Snapshot) -> float:
    """The voxels that a person set or erased, among those and the labelled ones."""
    provenance, labels = snapshot.provenance, snapshot.mask.labels
    is_edited = ~np.isin(provenance.values, [Provenance.MODEL, Provenance.IGNORED])
    erased = int(np.count_nonzero(is_edited & (labels[provenance.box] == 0)))
    return 100 * int(np.count_nonzero(is_edited)) / max(int(np.count_nonzero(labels)) + erased, 1)


def measuring(study: Study, pixel_mm: float | None = None, *, force: bool = False) -> Job[Export[list[CaseFigures]]]:
    """Measure every case of a `listing` that has a mask and is not unusable."""
    cases: list[CaseFigures] = []

    def visit(work: StudyWork) -> None:
        cases.append(CaseFigures.of(work, pixel_mm, force=force).without_regions())

    return Export(cases, (yield from visiting(study, has_mask, visit)))


def long_table(_study: Study, cases: Sequence[CaseFigures], names: Names) -> list[Row]:
    """A class that is absent gets a row with a size of 0; one that was never looked for gets none."""
    return [{"case": names[case.name], "status": case.stored.status, **row} for case in cases for row in case.long_rows]


def lesion_table(_study: Study, cases: Sequence[CaseFigures], names: Names) -> list[Row]:
    return [
        {"case": names[case.name], "status": case.stored.status, **row} for case in cases for row in case.lesion_rows()
    ]


def patient_table(study: Study, cases: Sequence[CaseFigures], names: Names) -> list[Row]:
    """A row for every case, measured or not, and every class of the protocol: 0 is absent, and None never looked at."""
    measured = {case.name: case for case in cases}
    schemas = {kind: protocol.classes for kind, protocol in sorted(study.index.content.protocols.items(), reverse=True)}
    protocols = {kind: (schema.classes(), schema.lesion_rule(kind)) for kind, schema in schemas.items()}
    blank = dict.fromkeys(columns_of([_figures(kind, *protocol, None) for kind, protocol in protocols.items()]))
    rows: list[Row] = []
    for name, entry in study.entries.items():
        case = measured.get(name)
        stored = case.stored if case else entry.stored
        rows.append({
            "case": names.get(name),
            "status": stored.status if case else entry.status,
            "measured": case is not None,
            **blank,
            **(_figures(case.kind, *protocols[case.kind], case) if case else {}),
            "model": " + ".join(case.models) if case else None,
            "edited_percent": case.edited_percent if case else None,
            "reviewed_by": study.rater.name if stored.signature else None,
            "reviewed_at": stored.signature.time.isoformat() if stored.signature else None,
            "comment": stored.record.notes.comment,
        })  # fmt: skip
    return rows


TABLES: dict[str, Callable[[Study, Sequence[CaseFigures], Names], list[Row]]] = {
    "patients": patient_table,
    "measurements": long_table,
    "lesions": lesion_table,
}


def _figures(kind: Kind, classes: ClassTable, rule: LesionRule, case: CaseFigures | None) -> Row:
    """Without a case, the same columns."""
    row: dict[str, Cell] = {}
    known = case.classes if case else {}
    scale = case.scale if case else None
    for entry in classes:
        one, inner = known.get(entry.value), inside(entry, classes)
        columns = _of_structure(one, inner, known) if kind == "scan" else _of_skin(one, scale)
        if entry.value in rule.values:
            columns |= _of_lesions(kind, entry, known)
        row |= {f"{_word(entry)}_{column}": cell for column, cell in columns.items()}
    row["cut_off"] = "; ".join(one.entry.name for one in known.values() if one.own and one.own["cut_off"])
    if rule.values:
        row["speck_limit_ml" if kind == "scan" else "speck_limit_px2"] = Exact(rule.speck_size)
    if kind == "scan":
        return row | {"slice_thickness_mm": case.slice_mm if case else None}
    return row | dict(_scale_columns(kind, scale))


def _word(entry: LabelClass) -> str:
    return "_".join(entry.name.split())


def _number(figures: Row | None, column: str) -> float:
    """0 for what is absent."""
    return float(figures[column] or 0) if figures else 0.0


def _of_structure(one: Measured | None, inner: ClassTable, known: Mapping[int, Measured]) -> dict[str, Cell]:
    """Where nobody looked for tumours, the liver's voxels hold them, so its volume without them is unknown."""
    volume = _number(one.own, "volume_ml") if one else None
    mean = one.own.get("mean_hu") if one and one.own else None
    if not inner:
        return {"ml": volume, "mean_hu": mean}
    parts = "_and_".join(map(_word, inner))
    return {
        f"with_{parts}_ml": _number(one.together, "volume_ml") if one else None,
        f"without_{parts}_ml": volume if all(entry.value in known for entry in inner) else None,
        "mean_hu": mean,
    }


def _of_skin(one: Measured | None, scale: Scale | None) -> dict[str, Cell]:
    """Sizes are given in pixels too, so that one column compares photos with and without a scale."""
    columns: dict[str, Cell] = dict.fromkeys(["area_mm2", "diameter_mm", "area_px2", "diameter_px", *_SHAPE])
    if one is None:
        return columns
    unit, step = ("mm", scale.pixel_mm) if scale else ("px", 1.0)
    area, diameter = _number(one.own, f"area_{unit}2"), _number(one.own, f"diameter_{unit}")
    columns |= {f"area_{unit}2": area, f"diameter_{unit}": diameter}
    columns |= {"area_px2": round(area / step**2), "diameter_px": diameter / step}
    return columns | {column: (one.own or {}).get(column) for column in _SHAPE}


def _of_lesions(kind: Kind, entry: LabelClass, known: Mapping[int, Measured]) -> dict[str, Cell]:
    one, host = known.get(entry.value), known.get(entry.inside or 0)
    each = one.each if one else ()
    columns: dict[str, Cell] = {"count": len(each), "specks": one.findings.specks if one and one.findings else 0}
    if kind == "scan":
        columns["largest_mm"] = max((_number(figures, "axial_diameter_mm") for figures in each), default=0.0)
        if entry.inside:
            size = size_column(kind, None)
            whole = _number(host.together, size) if host and host.own else 0
            columns["burden_percent"] = 100 * sum(_number(figures, size) for figures in each) / whole if whole else None
    return columns if one else dict.fromkeys(columns)
