"""DICOM SEG: one binary segment per class, on the source's own slices."""

import logging
import re
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.sr.coding import Code

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.dicom.frames import Frame, depths, frames_of, read_dataset
from napari_slimseg.formats.dicom.series import SAME_PLACE_MM
from napari_slimseg.formats.dicom.stack import SourceSlices, decode
from napari_slimseg.formats.segments import merge_segments
from napari_slimseg.formats.volume import Volume, Writers, checked_shape
from napari_slimseg.images import ClassTable, Geometry, Image, LabelClass, Mask
from napari_slimseg.images.classes import default_colour

log = logging.getLogger(__name__)

_TISSUE = Code("85756007", "SCT", "Tissue")
# Segments must be numbered from 1 without gaps and their labels are short, so the class goes in the description.
_DESCRIPTION = re.compile(r"class (\d+): (.*)")
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "SOPInstanceUID")
# The standard requires these of a SEG, to file it with its study. No other tag of the patient is copied.
_IDENTITY = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex",
    "StudyID", "StudyDate", "StudyTime", "AccessionNumber",
)  # fmt: skip
_STRUCTURE = (
    "Modality", "Rows", "Columns", "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing",
    "NumberOfFrames", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence",
    "DimensionOrganizationSequence", "DimensionIndexSequence", "LossyImageCompression",
    "LossyImageCompressionRatio", "LossyImageCompressionMethod",
)  # fmt: skip


def read(path: Path, target: Image | Mask | None) -> Volume:
    """Read a SEG; where its frames are slices of the DICOM volume `target`, directly on that grid."""
    onto = target.geometry if target else None
    dataset = read_dataset(path, pixels=True)
    if dataset.get("Modality") != "SEG":
        raise SlimSegError("it is not a DICOM SEG; choose the segmentation")
    frames = frames_of(path, dataset)
    geometry, slices = (onto and _on_source(frames, onto)) or _on_own_grid(frames)
    classes = {segment.SegmentNumber: _class(segment) for segment in dataset.SegmentSequence if segment.SegmentNumber}
    numbers = [frame.value("SegmentIdentificationSequence", "ReferencedSegmentNumber") for frame in frames]
    threshold = dataset.get("MaximumFractionalValue", 1) / 2

    planes = decode(dataset).reshape(len(frames), dataset.Rows, dataset.Columns)

    def regions() -> Iterator[np.ndarray]:
        for number in classes:
            region = np.zeros(geometry.stored_shape[::-1], bool)
            for frame, covered, owner in zip(frames, slices, numbers, strict=True):
                if dataset.SegmentationType == "LABELMAP":
                    region[covered] = planes[frame.index] == number
                elif owner == number:
                    region[covered] = planes[frame.index] > threshold
            yield region.T

    table = tuple(classes.values())
    return Volume(merge_segments(path.name, geometry.stored_shape, table, regions()), geometry, table)


def _class(segment: Dataset) -> LabelClass:
    ours = _DESCRIPTION.fullmatch(segment.get("SegmentDescription") or "")
    value, name = (int(ours[1]), ours[2]) if ours else (segment.SegmentNumber, segment.get("SegmentLabel") or "")
    lab = segment.get("RecommendedDisplayCIELabValue")
    colour = "#" + bytes(CIELabColor.from_dicom_value(lab).to_rgb(clip=True)).hex() if lab else default_colour(value)
    return LabelClass(value=value, name=name, colour=colour)


def _on_source(frames: list[Frame], onto: Geometry) -> tuple[Geometry, list[np.ndarray]] | None:
    """Give each slice of `onto` the frames of the source slice nearest to it; None if the frames lie elsewhere."""
    source = onto.header
    if not isinstance(source, SourceSlices):
        return None
    first, positions = source.frames[0], np.array([frame.position for frame in source.frames])
    distances = np.array([np.abs(positions - frame.position).max(1) for frame in frames])
    if (
        frames[0].size != first.size
        or np.abs(frames[0].steps - first.steps).max() > 1e-3
        or distances.min(1).max() > 0.1
    ):
        return None
    nearest = np.abs(np.arange(onto.stored_shape[2])[:, None] - source.places).argmin(1)
    return onto, [np.flatnonzero(nearest == index) for index in distances.argmin(1)]


def _on_own_grid(frames: list[Frame]) -> tuple[Geometry, list[np.ndarray]]:
    """Empty frames are usually left out, so the step is the stated one unless the frames say otherwise."""
    along = depths(frames)
    first, last = frames[int(along.argmin())], frames[int(along.argmax())]
    along -= along.min()
    gaps = np.diff(np.sort(along))
    for step in (first.thickness, gaps[gaps > SAME_PLACE_MM].min(initial=np.inf)):
        if np.abs(along / step - np.rint(along / step)).max() < 0.1:
            break
    else:
        raise SlimSegError("its frames are unevenly spaced; open it together with the DICOM series that it was made on")
    slices = np.rint(along / step).astype(int)
    slice_step = (last.position - first.position) / slices.max() if slices.max() else first.normal * step
    return Geometry(checked_shape((*first.size, slices.max() + 1)), first.affine(slice_step)), list(slices[:, None])


def writers(mask: Mask, path: Path) -> Writers:
    return {path: partial(write, Volume.of(mask))}


def write(volume: Volume, stream: BinaryIO) -> None:
    source = volume.geometry.header
    if not isinstance(source, SourceSlices) or not source.frames[0].placed:
        raise SlimSegError("A DICOM SEG refers to a DICOM series, and this scan is not one; save it as NIfTI or NRRD.")
    if not volume.classes:
        raise SlimSegError("A DICOM SEG needs at least one class; label something first.")
    headers = _references(source.frames)
    # 3D Slicer names segments by their position among those that have frames, so an empty one would shift the rest.
    present = {value for place in source.places for value in Mask(volume.values.T[round(place)]).values()}
    classes = tuple(entry for entry in volume.classes if entry.value in present) or volume.classes[:1]
    numbers = np.zeros(max(entry.value for entry in classes) + 1, np.min_scalar_type(len(classes)))
    numbers[[entry.value for entry in classes]] = range(1, len(classes) + 1)
    # highdicom wants one plane for each frame of each file, in that order; another phase's stay empty.
    starts = np.cumsum([0, *(int(header.get("NumberOfFrames") or 1) for header in headers.values())])
    start_of = dict(zip(headers, starts, strict=False))
    planes = np.zeros((starts[-1], *volume.values.shape[1::-1]), numbers.dtype)
    for frame, place in zip(source.frames, source.places, strict=True):
        planes[start_of[frame.path] + frame.index] = numbers[volume.values.T[round(place)]]
    try:
        segmentation = _segmentation(list(headers.values()), planes, classes)
    except (ValueError, KeyError, AttributeError, TypeError, IndexError) as error:
        raise SlimSegError(
            f"No DICOM SEG can refer to these slices ({error}); save the mask as NIfTI or NRRD."
        ) from error
    # These go in last, since highdicom would quote an unusual name in a warning.
    for keyword in _IDENTITY:
        if keyword in source.frames[0].header:
            segmentation[keyword] = source.frames[0].header[keyword]
    segmentation.save_as(stream)


def _segmentation(sources: list[Dataset], planes: np.ndarray, classes: ClassTable) -> Dataset:
    return highdicom.seg.Segmentation(
        source_images=sources,
        pixel_array=planes,
        segmentation_type="BINARY",
        segment_descriptions=[_segment(number, entry) for number, entry in enumerate(classes, 1)],
        series_instance_uid=uid.generate_uid(),
        series_number=1000,
        sop_instance_uid=uid.generate_uid(),
        instance_number=1,
        manufacturer="napari-slimseg",
        manufacturer_model_name="SlimSeg",
        software_versions=version("napari-slimseg"),
        device_serial_number="0",
        specific_character_set="ISO_IR 192",
        omit_empty_frames=bool(planes.any()),
    )


def _references(frames: list[Frame]) -> dict[Path, Dataset]:
    """Each source file's header, cut down to what a SEG needs."""
    first = frames[0].header
    if not all(first.get(keyword) for keyword in _UIDS):
        log.warning("The source slices lack their UIDs, so the SEG fits them by position alone.")
    shared: dict[str, object] = {keyword: first.get(keyword) or uid.generate_uid() for keyword in _UIDS}
    shared |= dict.fromkeys(_IDENTITY)
    references = {}
    for path, frame in {frame.path: frame for frame in frames}.items():
        header, reference = frame.header, Dataset()
        own = {keyword: deepcopy(header.get(keyword)) for keyword in _STRUCTURE if keyword in header}
        for keyword, value in (shared | own).items():
            setattr(reference, keyword, value)
        reference.SliceThickness = header.get("SliceThickness") or frame.thickness
        if len(frames) == 1:
            reference.SpacingBetweenSlices = frame.thickness
        reference.SOPClassUID = header.get("SOPClassUID") or uid.CTImageStorage
        reference.SOPInstanceUID = header.get("SOPInstanceUID") or uid.generate_uid()
        reference.file_meta = FileMetaDataset()
        reference.file_meta.TransferSyntaxUID = header.file_meta.TransferSyntaxUID
        references[path] = reference
    return references


def _segment(number: int, entry: LabelClass) -> highdicom.seg.SegmentDescription:
    segment = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=entry.name.replace("\\", "/").encode()[:64].decode(errors="ignore") or str(entry.value),
        segmented_property_category=_TISSUE,
        segmented_property_type=_TISSUE,
        algorithm_type="SEMIAUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            "SlimSeg", Code("123110", "DCM", "Artificial Intelligence"), version("napari-slimseg")
        ),
        display_color=CIELabColor.from_rgb(*entry.rgb),
    )
    segment.SegmentDescription = f"class {entry.value}: {entry.name}"
    return segment
