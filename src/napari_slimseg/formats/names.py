"""What a file's name, or for DICOM its first bytes, says about its format."""

import os
from collections.abc import Iterator
from pathlib import Path

# Longer endings come before those that they end in.
_ENDINGS = {
    "nifti": (".nii.gz", ".nii"),
    "nrrd": (".seg.nrrd", ".nrrd", ".nhdr"),
    "metaimage": (".mha", ".mhd"),
    "photo": (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff"),
    "dicom": (".dcm",),
    "stl": (".stl",),
}
_MODULES = {ending: module for module, endings in _ENDINGS.items() for ending in endings}

STUDY_FOLDER = "slimseg-study"
MASK_FORMATS = {"nifti": ".nii.gz", "nrrd": ".seg.nrrd", "dicom-seg": ".dcm", "stl": ".stl", "png": ".png"}


def usual_ending(kind: str) -> str:
    """Of a mask, for a kind of image."""
    return MASK_FORMATS["nifti" if kind == "scan" else "png"]


def ending(path: Path) -> str:
    name = path.name.lower()
    return next((known for known in _MODULES if name.endswith(known)), "")


def stem(path: Path) -> str:
    return path.name[: len(path.name) - len(ending(path))]


def format_by_name(path: Path) -> str | None:
    return _MODULES.get(ending(path))


def readable_format(path: Path) -> str | None:
    """The module that reads this file. DICOM goes by any name, with or without its preamble."""
    if (named := format_by_name(path)) is not None:
        return None if named == "stl" else named
    with path.open("rb") as stream:
        start = stream.read(132)
    return "dicom" if start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00") else None


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file below a folder in order, without our own study and hidden files such as macOS's ``._*``."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and name != STUDY_FOLDER and os.path.realpath(Path(parent, name)) not in seen
        )
        yield from (Path(parent, name) for name in sorted(names) if name[0] != ".")
