"""What SEG and RTSTRUCT share: reading either, and referring to the slices that a mask was made on."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydicom import Dataset

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.dicom.files import referenced_uids
from napari_slimseg.formats.dicom.frames import Frame, read_dataset
from napari_slimseg.formats.dicom.stack import SourceSlices
from napari_slimseg.formats.volume import Target, Volume
from napari_slimseg.images import ClassTable, Geometry, LabelClass, Mask

log = logging.getLogger(__name__)

UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "SOPInstanceUID")
# The standard requires these, to file a mask with its study. No other tag of the patient is copied.
IDENTITY = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex",
    "StudyID", "StudyDate", "StudyTime", "AccessionNumber",
)  # fmt: skip
SERIES_NUMBER = 1000

_DESCRIPTION = re.compile(r"class (\d+): (.*)")
_LONGEST_LABEL = 64


def read(path: Path, target: Target) -> Volume:
    dataset = read_dataset(path, pixels=True)
    onto = target.image.geometry if target.image else None
    if dataset.get("Modality") == "SEG":
        from napari_slimseg.formats.dicom import seg

        _check_frame_of_reference(dataset, [dataset.get("FrameOfReferenceUID")], onto)
        return seg.read(path, dataset, onto)
    if dataset.get("Modality") == "RTSTRUCT":
        from napari_slimseg.formats.dicom import rtstruct

        stated = [roi.get("ReferencedFrameOfReferenceUID") for roi in dataset.get("StructureSetROISequence", ())]
        _check_frame_of_reference(dataset, stated, onto)
        return rtstruct.read(path, dataset, onto)
    raise SlimSegError("it is not a DICOM SEG or RTSTRUCT; choose the segmentation")


def _check_frame_of_reference(mask: Dataset, stated: Iterable[str | None], onto: Geometry | None) -> None:
    """Positions mean nothing across frames of reference, though two patients often have the same ones."""
    if onto is None or not isinstance(onto.header, SourceSlices):
        return
    headers = [frame.header for frame in onto.header.frames]
    ours = set(filter(None, (header.get("FrameOfReferenceUID") for header in headers)))
    theirs = set(filter(None, stated))
    slices = {header.get("SOPInstanceUID") for header in headers}
    if ours and theirs and ours.isdisjoint(theirs) and slices.isdisjoint(referenced_uids(mask)):
        raise SlimSegError("it was made on another scan, as its frame of reference shows; open it with that scan")


def source_of(geometry: Geometry, title: str) -> SourceSlices:
    """The slices that a new mask is to refer to."""
    source = geometry.header
    if not isinstance(source, SourceSlices) or not source.frames[0].placed:
        raise SlimSegError(f"{title} refers to a DICOM series, and this scan is not one; save it as NIfTI or NRRD.")
    if not all(source.frames[0].header.get(keyword) for keyword in UIDS):
        log.warning("The source slices lack their UIDs, so the mask fits them by position alone.")
    return source


def slices_at(mask: Mask, places: np.ndarray) -> tuple[list[np.ndarray], ClassTable]:
    """The labels nearest to each place as (rows, columns), and the classes that occur; the first one if none does."""
    if not mask.classes:
        raise SlimSegError("A DICOM mask needs at least one class; label something first.")
    stored = Volume.of(mask).values.T
    planes = [stored[round(place)] for place in places]
    present = {value for plane in planes for value in Mask(plane).values()}
    return planes, tuple(entry for entry in mask.classes if entry.value in present) or mask.classes[:1]


def copy_identity(source: Frame, mask: Dataset) -> None:
    for keyword in IDENTITY:
        if keyword in source.header:
            mask[keyword] = source.header[keyword]


def series_description(mask: Mask) -> str:
    return label_of(f"SlimSeg {mask.made_by or 'segmentation'}")


def label_of(text: str) -> str:
    """As much of a text as a DICOM long string holds."""
    return text.replace("\\", "/").encode()[:_LONGEST_LABEL].decode(errors="ignore")


def description_of(entry: LabelClass) -> str:
    """DICOM numbers segments without gaps and keeps their labels short, so the class goes in the description."""
    return f"class {entry.value}: {entry.name}"


def described_class(description: str | None, number: int, label: str | None) -> tuple[int, str]:
    """The value and name from our own description, or else the segment's number and label."""
    ours = _DESCRIPTION.fullmatch(description or "")
    return (int(ours[1]), ours[2]) if ours else (number, label or f"class {number}")
