"""A study's results for other tools: measurements, an nnU-Net data set and a contact sheet."""

import json
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import PIL.Image
from PIL import ImageDraw

from napari_slimseg.analysis.measurements import measure
from napari_slimseg.analysis.tables import Row
from napari_slimseg.atomic import replacing, write_bytes
from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.saving import save_plain
from napari_slimseg.images import ClassTable, Scan
from napari_slimseg.images.classes import class_table, merge_by_name
from napari_slimseg.jobs import Job, Progress, in_threads
from napari_slimseg.study.study import Entry, Study
from napari_slimseg.study.thumbnails import thumbnail

log = logging.getLogger(__name__)

_TILE, _CAPTION = 192, 16
_TILES_PER_SHEET = 400


def _visiting(study: Study, entries: Sequence[Entry], visit: Callable[[Entry, Annotation], None]) -> Job[list[Entry]]:
    """Return the cases that could not be read. Each is reported, and stops nothing. The next is read meanwhile."""
    if not entries:
        raise SlimSegError("The study has no such case yet; segment or review some first.")

    def read(entry: Entry) -> Annotation | None:
        try:
            return study.annotation(entry)
        except SlimSegError as error:
            log.warning("%s is left out: %s", entry.name, error)
            return None

    unread = []
    for done, (entry, annotation) in enumerate(zip(entries, in_threads(read, entries, threads=1), strict=True)):
        yield Progress(f"Reading {entry.name}", done / len(entries))
        if annotation is None:
            unread.append(entry)
        else:
            visit(entry, annotation)
    return unread


def measuring(study: Study, pixel_mm: float | None = None) -> Job[tuple[list[Row], bool]]:
    """Measure every case that has a mask; also return whether all could be read."""
    rows: list[Row] = []

    def visit(entry: Entry, annotation: Annotation) -> None:
        for row in measure(annotation.image, annotation.mask(), pixel_mm) or [{}]:
            rows.append({"case": entry.name, "status": entry.status, **row})

    unread = yield from _visiting(study, list(study.with_masks()), visit)
    return rows, not unread


def exporting_nnunet(study: Study, folder: Path) -> Job[int]:
    """Write the reviewed cases, with classes numbered from 1 without gaps as nnU-Net demands; return how many."""
    if folder.exists() and any(folder.iterdir()):
        raise FileError(folder, "is not empty; choose a new folder")
    entries = study.with_status("reviewed", "nothing to segment")
    if len({entry.case.image.kind for entry in entries if entry.case}) > 1:
        raise SlimSegError("An nnU-Net data set holds either scans or photos; keep them in two studies.")
    classes: ClassTable = ()
    names: dict[str, str] = {}
    description: dict[str, object] = {}

    def visit(entry: Entry, annotation: Annotation) -> None:
        nonlocal classes
        classes, mapping = merge_by_name(classes, annotation.classes)
        position = {known.value: number for number, known in enumerate(classes, 1)}
        numbered = class_table({position[known.value]: known.name for known in classes})
        mask = annotation.mask().renumbered({old: position[new] for old, new in mapping.items()}, numbered)
        is_scan = isinstance(annotation.image, Scan)
        name, ending = f"case_{len(names):04d}", ".nii.gz" if is_scan else ".png"
        save_plain(annotation.image, folder / "imagesTr" / f"{name}_0000{ending}")
        save_plain(mask, folder / "labelsTr" / f"{name}{ending}")
        names[name] = entry.name
        description.update(
            channel_names={"0": "CT"} if is_scan else {"0": "R", "1": "G", "2": "B"},
            labels={"background": 0} | {known.name: known.value for known in numbered},
            file_ending=ending,
        )

    yield from _visiting(study, entries, visit)
    content = description | {"numTraining": len(names)}
    write_bytes(folder / "dataset.json", json.dumps(content, indent=1).encode())
    return len(names)


def drawing_contact_sheets(study: Study, path: Path) -> Job[list[Path]]:
    """Draw every case that has a mask with its outlines. A large study takes several numbered sheets."""
    entries = list(study.with_masks())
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

    def visit(entry: Entry, annotation: Annotation) -> None:
        tile = PIL.Image.new("RGB", (_TILE, _TILE + _CAPTION))
        tile.paste(thumbnail(annotation.image, annotation.mask(), _TILE))
        ImageDraw.Draw(tile).text((2, _TILE + 2), f"{entry.name[-22:]} · {entry.status}")
        tiles.append(tile)
        if len(tiles) == _TILES_PER_SHEET:
            write_sheet()

    yield from _visiting(study, entries, visit)
    if tiles:
        write_sheet()
    return sheets
