"""A study's results for other tools and for people: its masks, an nnU-Net data set, its tables and its report."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from napari_slimseg.analysis.tables import Row, write_csv
from napari_slimseg.atomic import write_bytes
from napari_slimseg.editing.snapshot import Snapshot
from napari_slimseg.errors import FileError, SlimSegError, UnsuitableImageError
from napari_slimseg.formats.annotations import gather_coco
from napari_slimseg.formats.names import is_visible
from napari_slimseg.formats.nnunet import DatasetWriter
from napari_slimseg.formats.saving import refuse_existing, save_mask
from napari_slimseg.formats.table import Format, mask_formats
from napari_slimseg.images import ClassTable, Mask
from napari_slimseg.images.image import Kind
from napari_slimseg.jobs import Job
from napari_slimseg.study import tables
from napari_slimseg.study.agreement import Comparison
from napari_slimseg.study.export_formats import COMPARING_FORMATS, EXPORT_FORMATS, MASK_FORMATS
from napari_slimseg.study.naming import NAMINGS, Naming, exported_names, keep_key
from napari_slimseg.study.report import reporting
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.study.visiting import Export, has_mask, is_accepted, listing, visiting

log = logging.getLogger(__name__)

_AGREEMENT_TABLES = ("agreement", "agreement_by_case")


@dataclass(frozen=True)
class Request:
    """What to export.

    Attributes
    ----------
    format
        One of `EXPORT_FORMATS`.
    names
        By default codes in a report, and else "safe". An nnU-Net data set always has numbers.
    against
        Another rater, whose agreement the tables and the report then give.
    pixel_mm, force
        As for `measure`.
    """

    format: str = "masks"
    names: Naming | None = None
    against: str | None = None
    overwrite: bool = False
    pixel_mm: float | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if self.format not in EXPORT_FORMATS:
            raise SlimSegError(f"There is no format {self.format!r}; choose from {', '.join(EXPORT_FORMATS)}.")
        if self.names not in (None, *NAMINGS):
            raise SlimSegError(f"Cases cannot be named by {self.names!r}; choose from {', '.join(NAMINGS)}.")
        if self.against and self.format not in COMPARING_FORMATS:
            raise SlimSegError("Raters are compared in the tables and the report; choose one of those formats.")


def exporting(study: Study, folder: Path, request: Request) -> Job[Export[list[Path]]]:
    """Write into `folder`, and return the files."""
    if request.format not in COMPARING_FORMATS:
        _check_apart_from_images(study, folder)
    yield from listing(study)
    if request.format == "nnunet":
        return (yield from _exporting_nnunet(study, folder))
    names = exported_names(study, request.names or ("codes" if request.format == "report" else "safe"))
    job = {"tables": _exporting_tables, "report": _exporting_report}.get(request.format, _exporting_masks)
    export = yield from job(study, folder, names, request)
    keep_key(study, folder, names)
    return export


def measuring(study: Study, pixel_mm: float | None = None, *, force: bool = False) -> Job[Export[list[Row]]]:
    """The long table, under the cases' own names."""
    yield from listing(study)
    export = yield from tables.measuring(study, pixel_mm, force=force)
    return Export(tables.long_table(study, export.result, exported_names(study, "files")), export.left_out)


def _check_apart_from_images(study: Study, folder: Path) -> None:
    place = folder.resolve()
    if place.is_relative_to(study.images) and all(map(is_visible, place.relative_to(study.images).parts)):
        raise FileError(folder, "lies among the study's images, where these would become cases; choose another folder")
    if place.is_relative_to(study.layout.folder) and not place.is_relative_to(study.layout.exports):
        raise FileError(folder, "holds the study's own work; choose another folder")


def _check_free(paths: Iterable[Path], request: Request) -> None:
    if not request.overwrite:
        for path in paths:
            refuse_existing(path)


def _exporting_tables(study: Study, folder: Path, names: tables.Names, request: Request) -> Job[Export[list[Path]]]:
    paths = [folder / f"{name}.csv" for name in (*tables.TABLES, *(_AGREEMENT_TABLES if request.against else ()))]
    _check_free(paths, request)
    comparison = Comparison(study, study.of_rater(request.against), request.force) if request.against else None
    cases = []

    def visit(work: StudyWork) -> None:
        cases.append(tables.CaseFigures.of(work, request.pixel_mm, force=request.force).without_regions())
        if comparison:
            comparison.add(work)

    left_out = yield from visiting(study, has_mask, visit)
    contents = [table(study, cases, names) for table in tables.TABLES.values()]
    if comparison:
        comparison.check_not_empty()
        contents += [comparison.by_class(), comparison.by_case(names)]
    for path, rows in zip(paths, contents, strict=True):
        write_csv(path, rows)
    return Export(paths, left_out)


def _exporting_report(study: Study, folder: Path, names: tables.Names, request: Request) -> Job[Export[list[Path]]]:
    path = folder / "report.html"
    _check_free([path], request)
    export = yield from reporting(study, names, request.against, request.pixel_mm, force=request.force)
    write_bytes(path, export.result.encode("utf-8", "replace"))
    return Export([path], export.left_out)


def _exporting_masks(study: Study, folder: Path, names: tables.Names, request: Request) -> Job[Export[list[Path]]]:
    """Every mask names the same classes, so that a PNG too has the study's numbers whatever it holds."""
    kinds = _reviewed_kinds(study)
    asked = MASK_FORMATS.get(request.format)
    if asked and asked.kind not in kinds:
        raise SlimSegError(f"{asked.title} is for {asked.kind}s, and none is reviewed; choose another format.")
    formats = {kind: asked if asked and asked.kind == kind else mask_formats(kind)[0] for kind in kinds}
    classes = {kind: _reviewed_classes(study, kind) for kind in kinds}
    paths = {
        entry.name: folder / f"{names[entry.name]}_seg{formats[entry.kind].ending}"
        for entry in study.reviewed()
        if entry.kind
    }
    _check_free(paths.values(), request)
    written: list[Path] = []
    coco: dict[str, Path] = {}
    incomplete = []

    def visit(work: StudyWork) -> None:
        kind, snapshot, path = work.annotation.image.kind, work.annotation.copy(), paths[work.name]
        written.extend(_save(snapshot, classes[kind], formats[kind], path, request))
        if {entry.value for entry in classes[kind]} - snapshot.looked_at:
            incomplete.append(work.name)
        if formats[kind].name == "coco":
            photo = Path(names[work.name])
            file_name = work.path.name if names[work.name] == work.name else f"{photo.name}{work.path.suffix}"
            coco[(photo.parent / file_name).as_posix()] = path

    left_out = yield from visiting(study, lambda entry: entry.name in paths and is_accepted(entry), visit)
    if coco:
        gather_coco(coco, folder / "annotations.coco.json")
        written.append(folder / "annotations.coco.json")
    if incomplete:
        log.warning(
            "%d cases, such as %s, were not looked at for every class, so their background may hold some.",
            len(incomplete),
            incomplete[0],
        )
    return Export(written, left_out)


def _save(snapshot: Snapshot, classes: ClassTable, chosen: Format, path: Path, request: Request) -> list[Path]:
    if chosen.name == "stl" and not snapshot.mask.labels.any():
        return []
    try:
        return save_mask(replace(snapshot.exported_mask(), classes=classes), path, overwrite=request.overwrite)
    except FileError:
        raise
    except SlimSegError as error:  # Such as a DICOM mask of a NIfTI scan, which stops no other case.
        raise UnsuitableImageError(str(error)) from error


def _exporting_nnunet(study: Study, folder: Path) -> Job[Export[list[Path]]]:
    kinds = _reviewed_kinds(study)
    if len(kinds) > 1:
        raise SlimSegError("An nnU-Net data set holds either scans or photos; keep them in two studies.")
    yield from study.catching_up()
    classes = _reviewed_classes(study, kinds.pop())
    writer = DatasetWriter(folder, classes)
    names: dict[str, str] = {}
    incomplete = []

    def visit(work: StudyWork) -> None:
        lesson = work.annotation.lesson()
        vouched = lesson.vouched
        if {entry.value for entry in classes} - {entry.value for entry in lesson.classes}:
            incomplete.append(work.name)
            vouched = lesson.labels != 0  # Its background may hold the classes that nobody looked for.
        names[work.name] = writer.add(work.annotation.image, Mask(lesson.labels, classes, lesson.geometry, vouched))

    left_out = yield from visiting(study, is_accepted, visit)
    if names:
        writer.finish()
        keep_key(study, folder, names)
    if incomplete:
        log.warning(
            "%d cases, such as %s, were not looked at for every class, so their background has nnU-Net's ignore label.",
            len(incomplete),
            incomplete[0],
        )
    return Export(sorted(folder.rglob("*.*")), left_out)


def _reviewed_kinds(study: Study) -> set[Kind]:
    if kinds := {entry.kind for entry in study.reviewed() if entry.kind}:
        return kinds
    raise SlimSegError(f"{study.rater.name} has accepted no case of the study yet; review some first.")


def _reviewed_classes(study: Study, kind: Kind) -> ClassTable:
    """Those that any reviewed case was looked at for, or holds."""
    schema = study.keeper(kind).schema
    states = [entry.stored.state for entry in study.reviewed(kind) if entry.stored.state]
    missed_by_all = set(schema.classes()).intersection(*(state.never_looked_at(schema) for state in states))
    return tuple(entry for entry in schema.classes() if entry not in missed_by_all)
