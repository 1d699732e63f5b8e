"""A study's results for other tools: measurements, an nnU-Net data set and a contact sheet."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import PIL.Image
from PIL import ImageDraw

from napari_slimseg.analysis.measurements import absent, measure
from napari_slimseg.analysis.tables import Row, to_csv
from napari_slimseg.atomic import replacing, write_bytes
from napari_slimseg.errors import FileError, SlimSegError, UnsuitableImageError
from napari_slimseg.formats.nnunet import DatasetWriter
from napari_slimseg.images import ClassTable, Mask
from napari_slimseg.jobs import Job, Progress, in_threads
from napari_slimseg.study.record import ACCEPTED
from napari_slimseg.study.study import Entry, Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.study.thumbnails import thumbnail

log = logging.getLogger(__name__)

_TILE = 192
_CAPTION = 16
_CAPTION_LETTERS = 22
_TILES_PER_SHEET = 400


@dataclass(frozen=True)
class Export[T]:
    """`left_out` has a sentence for each case that could not be read."""

    result: T
    left_out: list[str]


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    """With a byte-order mark, without which Excel garbles every name that is not ASCII."""
    write_bytes(path, to_csv(rows).encode("utf-8-sig", "replace"))


def _visiting(study: Study, is_wanted: Callable[[Entry], bool], visit: Callable[[StudyWork], None]) -> Job[list[str]]:
    """Visit the wanted cases while the next is read, and return why any was left out. That stops nothing."""
    yield Progress("Listing the cases", 0)
    study.relist(thorough=True)
    if unlinked := study.unlinked():
        log.warning(
            "The work on %d cases lies on no image and is left out, such as %s.", len(unlinked), unlinked[0].name
        )
    names = [entry.name for entry in study.entries.values() if is_wanted(entry) or entry.status == "failed"]
    if not names:
        raise SlimSegError("The study has no such case yet; segment or review some first.")

    def read(name: str) -> StudyWork | str:
        try:
            return study.open_work(name)
        except SlimSegError as error:
            return f"{name} is left out: {error}"

    left_out = []
    for done, (name, work) in enumerate(zip(names, in_threads(read, names, threads=1), strict=True)):
        yield Progress(f"Reading {name}", done / len(names))
        if isinstance(work, str):
            left_out.append(work)
        elif is_wanted(replace(study.entries[name], stored=work.stored)):
            try:
                visit(work)
            except UnsuitableImageError as error:
                left_out.append(f"{name} is left out: {error}")
    return left_out


def _has_mask(entry: Entry) -> bool:
    return entry.has_mask and entry.status != "unusable"


def _is_accepted(entry: Entry) -> bool:
    return entry.status in ACCEPTED


def measuring(study: Study, pixel_mm: float | None = None, *, force: bool = False) -> Job[Export[list[Row]]]:
    """Measure every case that has a mask. `pixel_mm` is the scale of photos that have none of their own.

    A class that was looked for and is absent gets a row with a size of 0; one that was never looked for gets none.
    """
    rows: list[Row] = []

    def visit(work: StudyWork) -> None:
        image = work.annotation.image
        snapshot = work.annotation.copy()
        scale = (work.notes.pixel_mm or pixel_mm) if image.kind == "photo" else None
        measured = measure(image, snapshot.mask, scale, force=force)
        if work.stored.file_checksum is not None:
            present = {row["class"] for row in measured}
            searched = [entry.name for entry in snapshot.mask.classes if entry.value in snapshot.looked_at]
            measured += [absent(image, name, scale) for name in searched if name not in present]
        for row in measured or [{}]:
            rows.append(
                {"case": work.name, "status": work.stored.status, **row, **({"pixel_mm": scale} if scale else {})}
            )

    return Export(rows, (yield from _visiting(study, _has_mask, visit)))


def exporting_nnunet(study: Study, folder: Path) -> Job[Export[int]]:
    """Write the reviewed cases under anonymous names, and return how many. The key to the names stays in the study."""
    writer: DatasetWriter | None = None
    classes: ClassTable = ()
    key: list[Row] = []
    incomplete = []

    def visit(work: StudyWork) -> None:
        nonlocal writer, classes
        if writer is None:
            classes = _reviewed_classes(study)
            writer = DatasetWriter(folder, classes)
        lesson = work.annotation.lesson()
        vouched = lesson.vouched
        if {entry.value for entry in classes} - {entry.value for entry in lesson.classes}:
            incomplete.append(work.name)
            vouched = lesson.labels != 0  # Its background may hold the classes that nobody looked for.
        name = writer.add(work.annotation.image, Mask(lesson.labels, classes, lesson.geometry, vouched))
        key.append({"exported_as": name, "case": work.name})

    yield from study.catching_up()
    left_out = yield from _visiting(study, _is_accepted, visit)
    if writer is not None:
        writer.finish()
        _keep_key(study, folder, key)
    if incomplete:
        log.warning(
            "%d cases, such as %s, were not looked at for every class, so their background has nnU-Net's ignore label.",
            len(incomplete),
            incomplete[0],
        )
    return Export(len(key), left_out)


def _reviewed_classes(study: Study) -> ClassTable:
    """Those that any reviewed case was looked at for, or holds."""
    entries = study.reviewed()
    kind, *other_kinds = {entry.kind for entry in entries if entry.kind}
    if other_kinds:
        raise SlimSegError("An nnU-Net data set holds either scans or photos; keep them in two studies.")
    schema = study.keeper(kind).schema
    states = [entry.stored.state for entry in entries if entry.stored.state]
    missed_by_all = set(schema.classes()).intersection(*(state.never_looked_at(schema) for state in states))
    return tuple(entry for entry in schema.classes() if entry not in missed_by_all)


def _keep_key(study: Study, folder: Path, key: list[Row]) -> None:
    try:
        write_csv(study.layout.exports / f"{folder.name} {datetime.now():%Y-%m-%d %H%M%S}.csv", key)
    except FileError as error:
        log.warning("The key to the exported cases' names is missing: %s", error)


def drawing_contact_sheets(study: Study, path: Path) -> Job[Export[list[Path]]]:
    """Draw every case that has a mask with its outlines. A large study takes several numbered sheets."""
    tiles: list[PIL.Image.Image] = []
    sheets: list[Path] = []

    def write_sheet() -> None:
        across = math.ceil(math.sqrt(len(tiles)))
        sheet = PIL.Image.new("RGB", (across * _TILE, math.ceil(len(tiles) / across) * (_TILE + _CAPTION)))
        for index, tile in enumerate(tiles):
            sheet.paste(tile, (index % across * _TILE, index // across * (_TILE + _CAPTION)))
        sheets.append(path.with_stem(f"{path.stem}-{len(sheets) + 1}") if sheets else path)
        with replacing(sheets[-1]) as stream:
            sheet.save(stream, "PNG", compress_level=1)
        tiles.clear()

    def visit(work: StudyWork) -> None:
        tile = PIL.Image.new("RGB", (_TILE, _TILE + _CAPTION))
        tile.paste(thumbnail(work.annotation.image, work.annotation.mask(), _TILE))
        ImageDraw.Draw(tile).text((2, _TILE + 2), f"{work.name[-_CAPTION_LETTERS:]} · {work.stored.status}")
        tiles.append(tile)
        if len(tiles) == _TILES_PER_SHEET:
            write_sheet()

    left_out = yield from _visiting(study, _has_mask, visit)
    if tiles:
        write_sheet()
    return Export(sheets, left_out)
