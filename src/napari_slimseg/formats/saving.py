"""The one way out for masks."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import PIL.Image

from napari_slimseg.atomic import replacing
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.table import Format, ending, mask_formats
from napari_slimseg.formats.volume import Volume, Writers
from napari_slimseg.images import Geometry, Image, Mask, Scan
from napari_slimseg.images.classes import covering
from napari_slimseg.images.image import Kind
from napari_slimseg.images.mask import as_labels

# These hold only a header, and we write the voxels into the same file.
_DETACHED_ENDINGS = (".nhdr",)


def save_mask(mask: Mask, path: str | PathLike[str], *, overwrite: bool = False) -> list[Path]:
    """Save a mask on its image's own grid. Each file appears whole or not at all.

    Parameters
    ----------
    mask
        With its scan's geometry, unless it is a photo's.
    path
        Its ending chooses the format. A scan's mask can be ``.nii.gz``, ``.nii``, ``.seg.nrrd``, ``.dcm``
        (DICOM SEG), ``.rtstruct.dcm`` or ``.stl`` (one surface per class); a photo's ``.png`` or ``.coco.json``.
    overwrite
        Replace files that exist.

    Returns
    -------
    list of Path
        The files written.
    """
    path = Path(path)
    chosen = format_for(path, _kind_of(mask))
    assert chosen.writer
    mask = replace(mask, labels=as_labels(mask.labels))
    writers: Writers = chosen.writer(replace(mask, classes=covering(mask.classes, mask.values())), path)
    if not overwrite:
        for target in writers:
            refuse_existing(target)
    for target, write in writers.items():
        with replacing(target) as stream:
            write(stream)
    return list(writers)


def encode_mask(mask: Mask, ending: str) -> bytes:
    """A mask as the content of one file, from which `open_mask` reads exactly the same labels and classes.

    Parameters
    ----------
    mask
        Equal masks give equal bytes.
    ending
        ``.nii.gz`` for a scan's, ``.png`` for a photo's.
    """
    mask, stream = replace(mask, labels=as_labels(mask.labels)), io.BytesIO()
    if ending != mask_formats(_kind_of(mask))[0].ending:
        raise SlimSegError(f"The mask of a {_kind_of(mask)} cannot be encoded as {ending}.")
    if mask.geometry is None:
        from napari_slimseg.formats import photo

        photo.write_mask(mask, stream)
    else:
        from napari_slimseg.formats import nifti

        nifti.write(Volume.of(mask), stream)
    return stream.getvalue()


def save_plain(content: Image | Mask, path: Path) -> None:
    """Save bare values, without tags, for a training set: as .nii.gz, or a PNG whose greys are class numbers."""
    if isinstance(content, Mask):
        values = content.labels
    else:
        values = content.voxels if isinstance(content, Scan) else content.pixels
    with replacing(path) as stream:
        if content.geometry is None:
            PIL.Image.fromarray(values).save(stream, "PNG", compress_level=1)
        else:
            from napari_slimseg.formats import nifti

            # A new header has three axes and millimetres, and is true of a scan that had to be flipped.
            geometry = replace(content.geometry, header=None, flipped=frozenset())
            nifti.write(Volume(geometry.as_stored(values), geometry), stream)


def save_maps(maps: Mapping[str, np.ndarray], geometry: Geometry | None, path: Path) -> None:
    """Save upright maps as an .npz of float16, in a scan's stored axis order. `numpy.savez` would hold all at once."""
    with replacing(path) as stream, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, upright in maps.items():
            stored = geometry.as_stored(upright) if geometry else upright
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, stored.astype(np.float16))


def format_for(path: Path, kind: Kind) -> Format:
    """The format that a name asks for, if it can hold the mask of this kind of image."""
    allowed = {end: entry for entry in mask_formats(kind) for end in entry.endings if end not in _DETACHED_ENDINGS}
    if ending(path) not in allowed:
        raise FileError(path, f"is not a format for the mask of a {kind}; use {', '.join(allowed)}")
    return allowed[ending(path)]


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise FileError(path, "exists already; choose another place, or ask to overwrite it")


def _kind_of(mask: Mask) -> Kind:
    if not isinstance(mask, Mask):
        raise SlimSegError(f"A {type(mask).__name__} is not a mask; make one with Mask(labels, (), image.geometry).")
    if mask.geometry is None and mask.labels.ndim != 2:
        raise SlimSegError("The mask of a scan needs its geometry; make it with Mask(labels, classes, scan.geometry).")
    return "scan" if mask.geometry else "photo"
