"""Sorting DICOM files by what they hold: slices, photos, masks, or nothing for us."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydicom import Dataset, uid

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.archives import File, shown
from napari_slimseg.formats.dicom.frames import Frame, frames_of, read_dataset
from napari_slimseg.formats.dicom.series import Series, find_series
from napari_slimseg.formats.names import some_names
from napari_slimseg.formats.volume import reading

log = logging.getLogger(__name__)

MASK_MODALITIES = ("SEG", "RTSTRUCT")
_NOT_SCANS = (*MASK_MODALITIES, "RTDOSE", "RTPLAN", "SR", "PR", "KO", "REG", "DOC")
_PHOTO_MODALITIES = ("XC", "DMS")
_PHOTO_CLASSES = (uid.VLPhotographicImageStorage, uid.DermoscopicPhotographyImageStorage)


@dataclass
class Contents:
    """`masks` has the UIDs that each refers to."""

    series: list[Series] = field(default_factory=list)
    photos: list[File] = field(default_factory=list)
    masks: dict[File, set[str]] = field(default_factory=dict)
    damaged: list[FileError] = field(default_factory=list)


def sort_files(files: Sequence[File]) -> Contents:
    """Read each header once. Reports, localizers and screenshots are passed over, with a notice."""
    contents = Contents()
    frames: list[Frame] = []
    pictures, passed_over = [], []
    for file in files:
        try:
            with reading(shown(file)):
                header = read_dataset(file, pixels=False)
                if header.get("Modality") in MASK_MODALITIES:
                    contents.masks[file] = referenced_uids(header)
                elif _is_photo(header):
                    contents.photos.append(file)
                elif _may_be_photo(header):
                    pictures.append(file)
                elif found := _scan_frames(file, header, alone=len(files) == 1):
                    frames += found
                elif shown(file).name.upper() != "DICOMDIR":
                    passed_over.append(file)
        except FileError as error:
            contents.damaged.append(error)
    contents.series, strays = find_series(frames)
    passed_over += strays
    # Among scans, a colour picture that does not say what it is, is a screenshot.
    (passed_over if contents.series else contents.photos).extend(pictures)
    if passed_over:
        names = some_names(map(shown, passed_over))
        log.warning("Passed over %d DICOM files that are not slices of a scan: %s", len(passed_over), names)
    return contents


def referenced_uids(mask: Dataset) -> set[str]:
    """The series and the slices that a SEG or a structure set was made on."""
    series = list(mask.get("ReferencedSeriesSequence", ()))
    for frame in mask.get("ReferencedFrameOfReferenceSequence", ()):
        for study in frame.get("RTReferencedStudySequence", ()):
            series += study.get("RTReferencedSeriesSequence", ())
    uids = set()
    for item in series:
        instances = (*item.get("ReferencedInstanceSequence", ()), *item.get("ContourImageSequence", ()))
        uids |= {item.get("SeriesInstanceUID"), *(instance.get("ReferencedSOPInstanceUID") for instance in instances)}
    if not series:
        for roi in mask.get("ROIContourSequence", ()):
            for contour in roi.get("ContourSequence", ()):
                uids |= {image.get("ReferencedSOPInstanceUID") for image in contour.get("ContourImageSequence", ())}
    return {str(found) for found in uids if found}


def _is_photo(header: Dataset) -> bool:
    return header.get("Modality") in _PHOTO_MODALITIES or header.get("SOPClassUID") in _PHOTO_CLASSES


def _may_be_photo(header: Dataset) -> bool:
    return header.get("Modality") in (None, "", "OT", "SC") and header.get("SamplesPerPixel") == 3


def _scan_frames(file: File, header: Dataset, *, alone: bool) -> list[Frame]:
    """The frames that belong in a volume. A file that was asked for `alone` is not passed over."""
    modality = header.get("Modality")
    if alone:
        if modality in _NOT_SCANS:
            raise SlimSegError(f"it is a DICOM {modality}, not a scan; open the scan that it belongs to")
        return frames_of(file, header)
    storage = getattr(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID"), "name", None)
    cut_short = "Rows" not in header and (storage is None or "Image Storage" in storage)
    placed = "ImagePositionPatient" in header or "PerFrameFunctionalGroupsSequence" in header
    is_slice = placed and modality not in _NOT_SCANS and "LOCALIZER" not in (header.get("ImageType") or ())
    return [frame for frame in frames_of(file, header) if frame.placed] if cut_short or is_slice else []
