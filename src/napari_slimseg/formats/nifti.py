"""NIfTI-1 and -2. The sform gives the position where it is set, and the qform otherwise."""

import logging
import math
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast
from xml.etree import ElementTree

import numpy as np
from isal import igzip
from nibabel.nifti1 import Nifti1Extension, Nifti1Header
from nibabel.nifti2 import Nifti2Header

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.volume import (
    Volume,
    Writers,
    checked_shape,
    file_order_bytes,
    grid_writers,
    native,
    rescaled,
)
from napari_slimseg.images import ClassTable, Geometry, LabelClass, Mask
from napari_slimseg.images.classes import hex_colour

log = logging.getLogger(__name__)

_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
_DEFLATE_BEST_RATIO = 1032
_READ_BYTES = 1 << 20
_COLOURS = ("Red", "Green", "Blue")
# Copying only these keeps free text, where patients' names end up, out of a mask.
_GEOMETRY_FIELDS = (
    "dim", "pixdim", "xyzt_units", "qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d",
    "qoffset_x", "qoffset_y", "qoffset_z", "srow_x", "srow_y", "srow_z",
)  # fmt: skip


def read(path: Path) -> Volume:
    compressed = path.suffix.lower() == ".gz"
    with cast("BinaryIO", igzip.open(path)) if compressed else path.open("rb") as stream:
        header = _read_header(stream)
        shape, dtype = checked_shape(header.get_data_shape()), header.get_data_dtype()
        if dtype.kind not in "iuf":
            raise SlimSegError("it holds colours or complex numbers; export it with one value a voxel")
        size = math.prod(shape) * dtype.itemsize
        if size > path.stat().st_size * (_DEFLATE_BEST_RATIO if compressed else 1):
            raise EOFError("it is shorter than its header says")
        stream.seek(max(header.get_data_offset(), header.single_vox_offset))
        content = np.empty(size, np.uint8)
        for start in range(0, size, _READ_BYTES):
            part = content[start : start + _READ_BYTES]
            if stream.readinto(part) < len(part):  # type: ignore[attr-defined]
                raise EOFError("it is shorter than its header says")
        stream.read(1)  # Reaching the end makes gzip verify its checksum.
    slope, intercept = header.get_slope_inter()
    values = rescaled(native(content.view(dtype).reshape(shape, order="F")), slope or 1, intercept or 0)
    return Volume(values, _geometry(path, header, shape), _read_classes(header))


def _read_header(stream: BinaryIO) -> Nifti1Header:
    start = stream.read(Nifti2Header.sizeof_hdr)
    stream.seek(0)
    for kind in (Nifti1Header, Nifti2Header):
        if kind.may_contain_header(start):
            header: Nifti1Header = kind.from_fileobj(stream)
            return header
    raise ValueError("it has no NIfTI header")


def _geometry(path: Path, header: Nifti1Header, shape: tuple[int, ...]) -> Geometry:
    affine = header.get_best_affine()
    if header["sform_code"] and header["qform_code"]:
        with suppress(ValueError):  # An unusable qform does no harm beside an sform.
            if not Geometry(shape, affine).matches(Geometry(shape, header.get_qform())):
                log.warning("%s has a qform and an sform that disagree; the sform is used.", path.name)
    affine[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) & 7, 1)
    return Geometry(shape, affine, header, oriented=bool(header["sform_code"] or header["qform_code"]))


def _read_classes(header: Nifti1Header) -> ClassTable:
    """Read the Caret label table, which TotalSegmentator and Connectome Workbench use too."""
    return tuple(
        LabelClass(
            value=int(label.attrib["Key"]),
            name=label.text or "",
            colour=hex_colour(float(label.get(colour, 1)) for colour in _COLOURS),
            inside=int(label.get("Inside", 0)) or None,
        )
        for extension in header.extensions
        if b"<CaretExtension" in extension.content
        for label in ElementTree.fromstring(extension.content.rstrip(b"\0")).iter("Label")
        if int(label.attrib["Key"]) > 0
    )


def writers(mask: Mask, path: Path) -> Writers:
    return grid_writers(partial(write, compressed=path.suffix.lower() == ".gz"), mask, path)


def write(volume: Volume, stream: BinaryIO, *, compressed: bool = True) -> None:
    header = _new_header(volume.geometry)
    header.set_data_dtype(volume.values.dtype)
    header.set_slope_inter(1, 0)
    if volume.classes:
        header.extensions.append(Nifti1Extension(0, _label_table(volume.classes)))
    with igzip.IGzipFile("", "wb", 1, stream, mtime=0) if compressed else nullcontext(stream) as target:
        header.write_to(target)
        target.writelines(file_order_bytes(volume.values))


def _new_header(geometry: Geometry) -> Nifti1Header:
    if isinstance(geometry.header, Nifti1Header):
        header = type(geometry.header)()
        for field in _GEOMETRY_FIELDS:
            header[field] = geometry.header[field]
        return header
    header = Nifti1Header()
    header.set_data_shape(geometry.stored_shape)
    header.set_xyzt_units("mm")
    header.set_sform(geometry.stored_affine, "scanner")
    header.set_qform(geometry.stored_affine, "scanner")
    if not geometry.matches(Geometry(geometry.stored_shape, header.get_qform(), flipped=geometry.flipped)):
        header["qform_code"] = 0  # A qform cannot shear, and a reader that trusted it would misplace the mask.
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
