"""What a dropped file is likely to be, where nobody has said."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.names import visible_files
from napari_slimseg.formats.opening import open_mask
from napari_slimseg.formats.table import DICOM, NIFTI, format_by_name, format_of
from napari_slimseg.formats.volume import reading

_FILES_TO_LOOK_AT = 200
# Labels compress to almost nothing, so a larger file is an image and need not be read twice to tell.
_LARGEST_MASK_BYTES = {".gz": 16 << 20, ".png": 2 << 20}


def is_ours(path: Path) -> bool:
    """Whether we read it: a file of one of our formats, or a folder of DICOM or NIfTI files."""
    with suppress(OSError):
        if path.is_dir():
            return any(format_of(file) in (DICOM, NIFTI) for file in islice(visible_files(path), _FILES_TO_LOOK_AT))
        return format_of(path) is not None
    return False


def is_mask(path: Path) -> bool:
    """A mask opens as one, and is mostly even patches of background and a few values. No scan or photo is."""
    if path.is_dir():
        files = list(islice(visible_files(path), _FILES_TO_LOOK_AT))
        return bool(files) and all(format_by_name(file) is NIFTI for file in files) and is_mask(files[0])
    with reading(path):
        if format_of(path) is DICOM:
            from napari_slimseg.formats.dicom.frames import read_dataset

            return bool(read_dataset(path, pixels=False).get("Modality") == "SEG")
        suffix = path.suffix.lower()
        if suffix in (".jpg", ".jpeg") or path.stat().st_size > _LARGEST_MASK_BYTES.get(suffix, np.inf):
            return False
    try:
        mask = open_mask(path)
    except SlimSegError:
        return False
    rows = mask.labels[:: 1 + len(mask.labels) // 40]
    return bool(mask.geometry and mask.classes) or bool(
        (rows == 0).any() and (rows[..., 1:] != rows[..., :-1]).mean() < 0.12
    )


def is_study(path: Path) -> bool:
    """A folder of cases, as against one DICOM series or one mask."""
    if not path.is_dir() or is_mask(path):
        return False
    files = list(visible_files(path))
    with reading(path):
        dicom_folders = {file.parent for file in files if format_of(file) is DICOM}
    return len(dicom_folders) != 1
