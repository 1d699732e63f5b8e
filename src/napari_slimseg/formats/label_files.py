"""Text files that name a mask's classes: ITK-SNAP's labels, 3D Slicer's colour tables and CVAT's labelmap.txt."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from napari_slimseg.errors import FileError
from napari_slimseg.formats.names import is_visible, stem
from napari_slimseg.formats.volume import reading
from napari_slimseg.images import ClassTable, LabelClass, Mask
from napari_slimseg.images.classes import LARGEST_VALUE, is_unnamed

_ENDINGS = (".txt", ".label", ".ctbl")
_FOR_A_FOLDER = re.compile(r"(itk|snap|label|colou?r|lut|class|description|table|map|es\b|s\b|[ _-])+", re.IGNORECASE)
_FOR_A_MASK = re.compile(r"[ _-](colou?rtable|labels?)$", re.IGNORECASE)
_FEW_FILES = 8
_LARGEST_FILE = 4 << 20
_RGB = r"(?P<red>\d+){0}(?P<green>\d+){0}(?P<blue>\d+)"
_ITK_SNAP = re.compile(rf'(?P<value>\d+)\s+{_RGB.format(" +")}\s+[\d.,]+\s+\d\s+\d\s+"(?P<name>.*)"')
_SLICER = re.compile(rf"(?P<value>\d+)\s+(?P<name>\S*[^\W\d]\S*)\s+{_RGB.format(' +')}\s+\d+")
_CVAT = re.compile(rf"(?P<name>[^:]+):{_RGB.format(', ?')}:.*")


def read_label_file(path: Path) -> ClassTable:
    """The classes in a label file; none for a text of another kind. CVAT's are numbered in their order."""
    with reading(path):
        if path.stat().st_size > _LARGEST_FILE:
            return ()
        content = path.read_bytes()
    lines = content.decode(json.detect_encoding(content), "replace").expandtabs(1).splitlines()
    rows = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#")]
    pattern = next(
        (known for known in (_ITK_SNAP, _SLICER, _CVAT) if any(known.fullmatch(row) for _, row in rows)), None
    )
    classes: dict[int, LabelClass] = {}
    for position, (number, row) in enumerate(rows if pattern else ()):
        assert pattern
        found = pattern.fullmatch(row)
        value = int(found.groupdict().get("value", position)) if found else 0
        rgb = list(map(int, found.group("red", "green", "blue"))) if found else []
        if not found or value in classes or value > LARGEST_VALUE or max(rgb) > 255:
            raise FileError(path, f"has a line, {number}, that is not a new class with its colour; mend that line")
        if value:
            name = re.sub(rf"(?i)^Label {value}$", f"class {value}", found["name"])
            classes[value] = LabelClass(value=value, name=name, colour="#" + bytes(rgb).hex())
    return tuple(classes.values())


def with_names(mask: Mask, path: Path) -> Mask:
    """Name the classes of a mask that has no names itself, from a label file beside it or one folder up.

    A file that is named after the mask outranks one for the whole folder, such as labels.txt.
    """
    by_colour = bool(mask.classes) and all(entry.name == entry.colour for entry in mask.classes)
    if not by_colour and not all(map(is_unnamed, mask.classes)):
        return mask
    folder = path.absolute().parent
    for place, key in ((folder, stem(path).casefold()), (folder, ""), (folder.parent, "")):
        tables = {table for file in _label_files(place).get(key, ()) if (table := read_label_file(file))}
        if len(tables) > 1:
            raise FileError(path, f"has two label files in {place} that disagree; keep one")
        if tables:
            return _named(mask, tables.pop())
    return mask


def _named(mask: Mask, classes: ClassTable) -> Mask:
    """Colours go by colour, and numbers by number. A table that fits neither way is another mask's."""
    value_of = {entry.colour: entry.value for entry in classes}
    if mask.classes and all(entry.colour in value_of for entry in mask.classes):
        return mask.renumbered({entry.value: value_of[entry.colour] for entry in mask.classes}, classes)
    present = mask.values()
    used = tuple(entry for entry in classes if not is_unnamed(entry) or entry.value in present)
    fits = all(map(is_unnamed, mask.classes)) and set(present) <= {entry.value for entry in classes}
    return mask.renumbered({}, used) if fits else mask


def _label_files(folder: Path) -> dict[str, list[Path]]:
    """A folder is listed once, not once for each of its thousands of masks."""
    with suppress(OSError):
        return _listed(folder, folder.stat().st_mtime_ns)
    return {}


@lru_cache(maxsize=16)
def _listed(folder: Path, _changed: int) -> dict[str, list[Path]]:
    """Label files by the name of the mask that they are for, or by an empty name if they are for all."""
    paths = sorted(path for path in folder.iterdir() if is_visible(path.name))
    texts = [path for path in paths if path.suffix.lower() in _ENDINGS and path.is_file()]
    others = {stem(path).casefold() for path in paths if path.suffix.lower() not in _ENDINGS} if texts else set()
    files: dict[str, list[Path]] = {}
    for path in texts:
        name = path.stem.casefold()
        keys = {name, _FOR_A_MASK.sub("", name)}
        if _FOR_A_FOLDER.fullmatch(name) or (len(texts) <= _FEW_FILES and keys.isdisjoint(others)):
            keys.add("")
        for key in keys:
            files.setdefault(key, []).append(path)
    return files
