"""The one way out for masks."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import PIL.Image

from napari_slimseg.atomic import replacing
from napari_slimseg.errors import FileError
from napari_slimseg.formats.names import ending, format_by_name, stem
from napari_slimseg.formats.volume import Volume
from napari_slimseg.images import Geometry, Image, Mask, Scan
from napari_slimseg.images.classes import covering
from napari_slimseg.images.mask import as_labels

log = logging.getLogger(__name__)

Writers = dict[Path, Callable[[BinaryIO], None]]
_SCAN_ENDINGS = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".dcm", ".stl")


def save_mask(mask: Mask, path: str | PathLike[str], *, overwrite: bool = False) -> list[Path]:
    """Save a mask on its image's own grid, in the format that the name ends in, and return the files written.

    A scan's mask can be ``.nii.gz``, ``.nii``, ``.seg.nrrd``, ``.dcm`` (DICOM SEG) or ``.stl`` (one
    surface per class); a photo's is ``.png``. Each file appears whole or not at all.
    """
    path = Path(path)
    check_ending(path, is_scan=mask.geometry is not None)
    mask = replace(mask, labels=as_labels(mask.labels))
    mask = replace(mask, classes=covering(mask.classes, mask.values()))
    if mask.geometry is None:
        from napari_slimseg.formats import photo

        writers: Writers = {path: partial(photo.write_mask, mask)}
    else:
        writers = (_surface_writers if ending(path) == ".stl" else _volume_writers)(mask, mask.geometry, path)
    for target in () if overwrite else writers:
        refuse_existing(target)
    for target, write in writers.items():
        with replacing(target) as stream:
            write(stream)
    return list(writers)


def save_plain(content: Image | Mask, path: Path) -> None:
    """Save bare values, without tags, for a training set: as .nii.gz, or a PNG whose greys are class numbers."""
    values = (
        content.labels if isinstance(content, Mask) else content.voxels if isinstance(content, Scan) else content.pixels
    )
    with replacing(path) as stream:
        if content.geometry is None:
            PIL.Image.fromarray(values).save(stream, "PNG", compress_level=1)
        else:
            from napari_slimseg.formats import nifti

            nifti.write(Volume(content.geometry.as_stored(values), content.geometry), stream)


def check_ending(path: Path, *, is_scan: bool) -> None:
    kind, allowed = ("scan", _SCAN_ENDINGS) if is_scan else ("photo", (".png",))
    if ending(path) not in allowed:
        raise FileError(path, f"is not a format for the mask of a {kind}; use {', '.join(allowed)}")


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise FileError(path, "exists already; choose another place, or ask to overwrite it")


def _volume_writers(mask: Mask, geometry: Geometry, path: Path) -> Writers:
    module = format_by_name(path)
    write = import_module(f"napari_slimseg.formats.{'dicom.seg' if module == 'dicom' else module}").write
    if ending(path) == ".nii":
        write = partial(write, compressed=False)
    writers: Writers = {}
    resampled = getattr(geometry.header, "resampled", None)
    if resampled is not None and module != "dicom":
        beside = path.with_name(f"{stem(path)}_image{ending(path).removeprefix('.seg')}")
        writers[beside] = partial(write, Volume(resampled, geometry))
        log.warning(
            "The source slices are uneven, so %s is the evenly resampled image that the mask fits.", beside.name
        )
    writers[path] = partial(write, Volume(geometry.as_stored(mask.labels), geometry, mask.classes))
    return writers


def _surface_writers(mask: Mask, geometry: Geometry, path: Path) -> Writers:
    from napari_slimseg.formats.stl import write_surface

    names = {entry.value: re.sub(r"\W+", "-", entry.name)[:40] for entry in mask.classes}
    values = mask.values()
    if not values:
        raise FileError(path, "was not written, as the mask is empty and has no surface; use another format")
    return {
        path.with_name(f"{stem(path)}_{value}_{names[value]}.stl"): partial(write_surface, mask.labels, value, geometry)
        for value in values
    }
