"""One HTML file that shows a study's cases with their figures. It loads nothing and runs nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from importlib.resources import files

import jinja2
import numpy as np

from napari_slimseg import __version__
from napari_slimseg.analysis.lesion_rule import SPECK_UNITS
from napari_slimseg.analysis.tables import Row, cell_text, columns_of, heading
from napari_slimseg.jobs import Job
from napari_slimseg.study.agreement import Comparison
from napari_slimseg.study.plates import Layer, Plate, close_up, overview
from napari_slimseg.study.raters import RATER_COLOURS
from napari_slimseg.study.record import ACCEPTED
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.study.tables import CaseFigures, Names, patient_table
from napari_slimseg.study.visiting import Export, has_mask, visiting

_MOST_CLOSE_UPS = 12
_NO_FINDINGS = ("measured", "pixel_mm", "speck_limit_ml", "speck_limit_px2")


@dataclass(frozen=True)
class _Section:
    """One case. `cover` is the place in `plates` of the picture that stands for it."""

    figures: CaseFigures
    plates: list[Plate]
    cover: int
    is_compared: bool
    lesions_not_shown: int


def reporting(
    study: Study, names: Names, against: str | None, pixel_mm: float | None, *, force: bool
) -> Job[Export[str]]:
    """Of the cases of a `listing`. Those that the rater `against` has accepted too get both outlines."""
    comparison = Comparison(study, study.of_rater(against), force) if against else None
    sections: list[_Section] = []

    def visit(work: StudyWork) -> None:
        image, mask = work.annotation.image, work.annotation.mask()
        figures = CaseFigures.of(work, pixel_mm, force=force)
        layers = [Layer(mask)]
        if theirs := comparison and comparison.add(work):
            layers = [Layer(mask, RATER_COLOURS[0]), Layer(theirs.annotation.mask(), RATER_COLOURS[1])]
        lesions = [lesion for one in figures.classes.values() if one.findings for lesion in one.findings.lesions]
        lesions.sort(key=lambda lesion: -lesion.size)
        plates = overview(image, layers, lesions)
        close_ups = [plate for lesion in lesions[:_MOST_CLOSE_UPS] if (plate := close_up(image, layers, lesion))]
        cover = 0 if image.kind == "photo" else len(plates) if close_ups else len(plates) // 4
        not_shown = max(len(lesions) - _MOST_CLOSE_UPS, 0) if image.kind == "scan" else 0
        sections.append(_Section(figures.without_regions(), plates + close_ups, cover, bool(theirs), not_shown))

    left_out = yield from visiting(study, has_mask, visit)
    if comparison:
        comparison.check_not_empty()
    return Export(_page(study, names, sections, comparison), left_out)


def _page(study: Study, names: Names, sections: list[_Section], comparison: Comparison | None) -> str:
    sections.sort(key=lambda section: names[section.figures.name])
    patients = {row["case"]: row for row in patient_table(study, [one.figures for one in sections], names)}
    shown = {names[section.figures.name] for section in sections}
    agreement = defaultdict(list)
    for row in comparison.by_case(names) if comparison else ():
        agreement[row["case"]].append(row)
    schemas = {kind: protocol.classes for kind, protocol in study.index.content.protocols.items()}

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "cell": partial(cell_text, decimals=None),
        "heading": heading,
        "filled_columns": _filled_columns,
    }
    template = environment.from_string((files("napari_slimseg.study") / "report.html").read_text("utf-8"))
    return template.render(
        version=__version__,
        made=datetime.now().astimezone(),
        raters=[study.rater, *([comparison.other.rater] if comparison else [])],
        rater_colours=RATER_COLOURS,
        names=names,
        sections=sections,
        patients=patients,
        others=[row for name, row in sorted(patients.items(), key=str) if name not in shown],
        statuses=Counter(row["status"] for row in patients.values()).most_common(),
        accepted=ACCEPTED,
        summary=_summary([row for row in patients.values() if row["status"] in ACCEPTED]),
        agreement_by_class=comparison.by_class() if comparison else [],
        agreement=agreement,
        speck_sizes=[
            f"{rule.speck_size:g} {SPECK_UNITS[kind]}"
            for kind, schema in schemas.items()
            if (rule := schema.lesion_rule(kind)).values
        ],
    )


def _summary(patients: Sequence[Row]) -> list[Row]:
    """The spread of each figure over the cases that have it."""
    rows: list[Row] = []
    for column in columns_of(patients):
        values = [cell for row in patients if isinstance(cell := row[column], int | float)]
        if values and column not in _NO_FINDINGS:
            spread = np.percentile(values, (50, 25, 75, 0, 100)).tolist()
            titles = ("median", "lower_quartile", "upper_quartile", "least", "most")
            counts = {"cases": len(values), "of_them_0": values.count(0)}
            rows.append({"figure": heading(column), **counts, **dict(zip(titles, spread, strict=True))})
    return rows


def _filled_columns(rows: Sequence[Row]) -> list[str]:
    return [column for column in columns_of(rows) if any(cell_text(row.get(column)) for row in rows)]
