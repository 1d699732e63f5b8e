"""What a file is likely to be, where nobody has said."""

import os
import zlib
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.listing import list_files
from napari_slimseg.formats.names import meant, visible_files
from napari_slimseg.formats.opening import open_mask
from napari_slimseg.formats.table import DICOM, NIFTI, ZIP, ending, format_by_name, format_of
from napari_slimseg.formats.volume import reading
from napari_slimseg.images import Mask
from napari_slimseg.notices import holding_notices

_FILES_TO_LOOK_AT = 200
# Labels compress to almost nothing, so a larger file is an image and need not be read twice to tell.
_LARGEST_MASK_BYTES = {".gz": 16 << 20, ".png": 2 << 20}
_LOSSLESS = ("png", "bmp", "tiff")
_ROWS_TO_LOOK_AT = 40
_FEW_VALUES = 32
_MOST_CHANGES = 0.12
_LEAST_GZIP_RATIO = 20
_LEAST_BLOCK_RATIO = 3
_BLOCK_BYTES = 4096
_SMALL_SCAN_BYTES = 1 << 20


def is_ours(path: Path) -> bool:
    """Whether we read it: a file of one of our formats, or a folder of DICOM or NIfTI files."""
    with suppress(OSError):
        if meant(path) != path:
            return True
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
        found = format_of(path)
        if found is None or found is ZIP:
            return False
        if found is DICOM or not found.reader:
            with holding_notices():
                return bool(list_files([path], strays_allowed=True).masks)
        if found.kind == "photo" and found.name not in _LOSSLESS:
            return False
        if path.stat().st_size > _LARGEST_MASK_BYTES.get(path.suffix.lower(), np.inf):
            return False
    try:
        with holding_notices():
            mask = open_mask(path)
    except SlimSegError:
        return False
    rows = mask.labels[:: 1 + len(mask.labels) // _ROWS_TO_LOOK_AT]
    changes = rows[..., 1:] != rows[..., :-1]
    # An image that was cut down to one organ is mostly background too, but no two of its voxels are alike.
    is_textured = changes.sum() > np.count_nonzero(rows) / 2 and len(Mask(rows).values()) > _FEW_VALUES
    is_patchy = (rows == 0).any() and changes.mean() < _MOST_CHANGES and not is_textured
    return bool(mask.geometry and mask.classes) or bool(is_patchy)


def may_be_mask(scan: Path) -> bool:
    """A quick look at a scan's file: labels compress far better than any image does."""
    with suppress(OSError), scan.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        if ending(scan) == ".nii.gz":
            # gzip ends with the size of its content.
            stream.seek(-4, os.SEEK_END)
            return int.from_bytes(stream.read(), "little") > _LEAST_GZIP_RATIO * size
        stream.seek(size // 2)
        block = stream.read(_BLOCK_BYTES)
        may_be_compressed = ending(scan) != ".nii" and size < _SMALL_SCAN_BYTES
        return may_be_compressed or len(block) > _LEAST_BLOCK_RATIO * len(zlib.compress(block, 1))
    return False


def is_study(path: Path) -> bool:
    """A folder of cases, as against one folder of DICOM slices or one mask."""
    if not path.is_dir() or is_mask(path):
        return False
    with reading(path):
        dicom_files = [file for file in visible_files(path) if format_of(file) is DICOM]
    if len({file.parent for file in dicom_files}) != 1:
        return True
    with holding_notices():
        return any(source.kind == "photo" for source in list_files(dicom_files[:2], strays_allowed=True).sources)
