"""NIfTI-1 and -2, and Analyze. The sform gives the position where it is set, and the qform otherwise."""

import logging
import math
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast
from xml.etree import ElementTree

import numpy as np
from isal import igzip
from nibabel.analyze import AnalyzeHeader
from nibabel.nifti1 import Nifti1Extension, Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spm2analyze import Spm2AnalyzeHeader

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.names import stem
from napari_slimseg.formats.volume import (
    Volume,
    Writers,
    checked_shape,
    file_order_bytes,
    grid_writers,
    native,
    read_exactly,
    rescaled,
)
from napari_slimseg.images import ClassTable, Geometry, LabelClass, Mask
from napari_slimseg.images.classes import hex_colour

log = logging.getLogger(__name__)

# What nibabel mends in a header is no news to a user, and what it cannot mend it raises.
_NIBABELS_LOG = logging.Logger("nibabel", logging.CRITICAL + 1)
_HEADERS: tuple[Any, ...] = (Nifti1Header, Nifti2Header, Spm2AnalyzeHeader)
_GZIP_START = b"\x1f\x8b\x08"
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
_DEFLATE_BEST_RATIO = 1032
_COLOURS = ("Red", "Green", "Blue")
# Copying only these keeps free text, where patients' names end up, out of a mask.
_GEOMETRY_FIELDS = (
    "dim", "pixdim", "xyzt_units", "qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d",
    "qoffset_x", "qoffset_y", "qoffset_z", "srow_x", "srow_y", "srow_z",
)  # fmt: skip


def read(path: Path) -> Volume:
    with _opened(path) as stream:
        header = _read_header(stream)
        if not isinstance(header, Nifti1Header):
            raise ValueError("it has no NIfTI header")
        values = _read_values(path, stream, header, max(header.get_data_offset(), header.single_vox_offset))
    return _volume(path, header, values)


def read_pair(path: Path) -> Volume:
    """An .hdr with its .img: NIfTI in two files, or the older Analyze, which does not say how the patient lay."""
    with _opened(path) as stream:
        header = _read_header(stream)
    _, (voxels,) = parts(path)
    with _opened(voxels) as stream:
        values = _read_values(voxels, stream, header, header.get_data_offset())
    if isinstance(header, Nifti1Header):
        return _volume(path, header, values)
    return Volume(values, Geometry(values.shape, header.get_best_affine(), oriented=False))


def from_nibabel(image: Any) -> Volume:
    """One of nibabel's images, of any of its formats."""
    stored = np.asarray(image.dataobj).reshape(checked_shape(image.shape))
    _check_numbers(stored.dtype)
    values = native(stored)
    if image.affine is None:
        raise SlimSegError("it has no affine; give it one")
    if not isinstance(image.header, Nifti1Header):
        is_analyze = isinstance(image.header, AnalyzeHeader)
        return Volume(values, Geometry(values.shape, image.affine, oriented=not is_analyze))
    return _volume(Path(image.get_filename() or "The image"), image.header.copy(), values)


def _check_numbers(dtype: np.dtype) -> None:
    if dtype.kind not in "iuf":
        raise SlimSegError("it holds colours or complex numbers; export it with one value a voxel")


def parts(path: Path) -> tuple[bytes, list[Path]]:
    """A pair's header, and its .img."""
    candidates = [path.with_name(stem(path) + ending) for ending in (".img", ".IMG", ".img.gz")]
    with _opened(path) as stream:
        return stream.read(Nifti2Header.sizeof_hdr), [next(filter(Path.exists, candidates), candidates[0])]


def _opened(path: Path) -> BinaryIO:
    """By its content, since servers and browsers unpack a file and keep its name."""
    with path.open("rb") as stream:
        is_gzip = stream.read(len(_GZIP_START)) == _GZIP_START
    return cast("BinaryIO", igzip.open(path)) if is_gzip else path.open("rb")


def _read_header(stream: BinaryIO) -> AnalyzeHeader:
    start = stream.read(Nifti2Header.sizeof_hdr)
    stream.seek(0)
    for kind in _HEADERS:
        if kind.may_contain_header(start):
            header: AnalyzeHeader = kind.from_fileobj(stream, check=False)
            # nibabel's check would put 1 mm for a missing spacing, and the qform would pass for true.
            if isinstance(header, Nifti1Header) and not header["pixdim"][1 : min(header["dim"][0], 3) + 1].all():
                header["qform_code"] = 0
            header.check_fix(_NIBABELS_LOG)
            return header
    raise ValueError("it has no NIfTI header")


def _read_values(path: Path, stream: BinaryIO, header: AnalyzeHeader, offset: int) -> np.ndarray:
    shape, dtype = checked_shape(header.get_data_shape()), header.get_data_dtype()
    _check_numbers(dtype)
    size = math.prod(shape) * dtype.itemsize
    if size > path.stat().st_size * (_DEFLATE_BEST_RATIO if isinstance(stream, igzip.IGzipFile) else 1):
        raise EOFError("it is shorter than its header says")
    stream.seek(offset)
    content = read_exactly(stream, size)
    slope, intercept = header.get_slope_inter()
    return rescaled(native(content.view(dtype).reshape(shape, order="F")), slope or 1, intercept or 0)


def _volume(path: Path, header: Nifti1Header, values: np.ndarray) -> Volume:
    tables = [extension.content for extension in header.extensions if b"<CaretExtension" in extension.content]
    affine = header.get_best_affine()
    if header["sform_code"] and header["qform_code"]:
        with suppress(ValueError):  # An unusable qform does no harm beside an sform.
            # Our own masks of a tilted scan have such a qform for ITK's sake.
            expected = _unsheared(affine) if tables else affine
            if not Geometry(values.shape, expected).matches(Geometry(values.shape, header.get_qform())):
                log.warning("%s has a qform and an sform that disagree; the sform is used.", path.name)
    affine[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) & 7, 1)
    geometry = Geometry(values.shape, affine, header, oriented=bool(header["sform_code"] or header["qform_code"]))
    return Volume(values, geometry, _read_classes(tables), is_labelled=bool(tables))


def _unsheared(affine: np.ndarray) -> np.ndarray:
    """The same first slice and steps, with the others straight behind it. ITK reads a tilted DICOM series so."""
    directions, lengths = np.linalg.qr(affine[:3, :3])
    straight = affine.copy()
    straight[:3, :3] = directions * np.sign(lengths.diagonal()) * np.linalg.norm(affine[:3, :3], axis=0)
    return straight


def _read_classes(tables: list[bytes]) -> ClassTable:
    """Read the Caret label table, which TotalSegmentator and Connectome Workbench use too."""
    return tuple(
        LabelClass(
            value=int(label.attrib["Key"]),
            name=label.text or "",
            colour=hex_colour(float(label.get(colour, 1)) for colour in _COLOURS),
            inside=int(label.get("Inside", 0)) or None,
        )
        for table in tables
        for label in ElementTree.fromstring(table.rstrip(b"\0")).iter("Label")
        if int(label.attrib["Key"]) > 0
    )


def writers(mask: Mask, path: Path) -> Writers:
    return grid_writers(partial(write, compressed=path.suffix.lower() == ".gz"), mask, path)


def write(volume: Volume, stream: BinaryIO, *, compressed: bool = True) -> None:
    header = _new_header(volume.geometry)
    header.set_data_dtype(volume.values.dtype)
    header.set_slope_inter(1, 0)
    if volume.is_labelled:
        header.extensions.append(Nifti1Extension(0, _label_table(volume.classes)))
    with igzip.IGzipFile("", "wb", 1, stream, mtime=0) if compressed else nullcontext(stream) as target:
        header.write_to(target)
        target.writelines(file_order_bytes(volume.values))


def _new_header(geometry: Geometry) -> Nifti1Header:
    """NIfTI-1 even for a NIfTI-2 source, and a qform beside a sheared sform, since ITK opens nothing else."""
    header = Nifti1Header()
    if isinstance(geometry.header, Nifti1Header):
        for field in _GEOMETRY_FIELDS:
            header[field] = geometry.header[field]
    else:
        header.set_data_shape(geometry.stored_shape)
        header.set_xyzt_units("mm")
        header.set_sform(geometry.stored_affine, "scanner")
        header.set_qform(_unsheared(geometry.stored_affine), "scanner")
    if geometry.is_sheared and not header["qform_code"]:
        header.set_qform(_unsheared(header.get_sform()), int(header["sform_code"]))
    return header


def _label_table(classes: ClassTable) -> bytes:
    root = ElementTree.Element("CaretExtension")
    information = ElementTree.SubElement(root, "VolumeInformation", Index="0")
    table = ElementTree.SubElement(information, "LabelTable")
    for entry in classes:
        colour = {name: f"{level / 255:.6f}" for name, level in zip(_COLOURS, entry.rgb, strict=True)}
        label = ElementTree.SubElement(table, "Label", {"Key": str(entry.value), **colour, "Alpha": "1"})
        label.text = entry.name
        if entry.inside:
            label.set("Inside", str(entry.inside))
    ElementTree.SubElement(information, "VolumeType").text = "Label"
    return cast("bytes", ElementTree.tostring(root, "UTF-8"))
