"""DICOM SEG: one binary segment per class, on the source's own slices."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from highdicom.sr import CodedConcept
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.sr.codedict import codes

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.archives import File
from napari_slimseg.formats.dicom import masks
from napari_slimseg.formats.dicom.codes import meaning_of
from napari_slimseg.formats.dicom.frames import Frame, decode, depths, frames_of
from napari_slimseg.formats.dicom.series import SAME_PLACE_MM, SAME_STEP_MM
from napari_slimseg.formats.dicom.stack import SourceSlices, nearest_places
from napari_slimseg.formats.segments import merge_segments
from napari_slimseg.formats.volume import Volume, Writers, checked_shape
from napari_slimseg.images import Geometry, LabelClass, Mask
from napari_slimseg.images.classes import default_colour
from napari_slimseg.images.geometry import LPS_TO_RAS

_SAME_SLICE_MM = 0.1
_SAME_PIXEL = 0.1
# Just over a half, so that a frame which lies half a pixel aside is rounded alike when written and when read.
_ROUNDING = 0.501
_STRUCTURE = (
    "Modality", "Rows", "Columns", "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing",
    "NumberOfFrames", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence",
    "DimensionOrganizationSequence", "DimensionIndexSequence", "LossyImageCompression",
    "LossyImageCompressionRatio", "LossyImageCompressionMethod",
)  # fmt: skip


class _Spot(NamedTuple):
    """The `slices` of a grid that a frame covers, and the (column, row) at which their first pixel lies in it."""

    slices: np.ndarray
    corner: tuple[int, int] = (0, 0)


def read(path: Path, dataset: Dataset, onto: Geometry | None) -> Volume:
    """Where the frames lie in the slices of the DICOM volume `onto`, read them directly on that grid."""
    frames = frames_of(path, dataset)
    geometry, spots = (onto and _on_source(frames, onto)) or _on_own_grid(frames)
    classes = {segment.SegmentNumber: _class(segment) for segment in dataset.SegmentSequence if segment.SegmentNumber}
    numbers = [frame.value("SegmentIdentificationSequence", "ReferencedSegmentNumber") for frame in frames]
    threshold = dataset.get("MaximumFractionalValue", 1) / 2
    planes = decode(dataset).reshape(len(frames), dataset.Rows, dataset.Columns)

    def regions() -> Iterator[np.ndarray]:
        for number in classes:
            region = np.zeros(geometry.stored_shape[::-1], bool)
            for plane, spot, owner in zip(planes, spots, numbers, strict=True):
                if dataset.SegmentationType == "LABELMAP":
                    _paint(region, plane == number, spot)
                elif owner == number:
                    _paint(region, plane > threshold, spot)
            yield region.T

    labels, table = merge_segments(path.name, geometry.stored_shape, tuple(classes.values()), regions())
    return Volume(labels, geometry, table)


def _paint(region: np.ndarray, frame: np.ndarray, spot: _Spot) -> None:
    (column, row), (_, height, width) = spot.corner, region.shape
    part = frame[row : row + height, column : column + width]
    if part.shape != frame.shape and np.count_nonzero(part) < np.count_nonzero(frame):
        raise SlimSegError("it lies partly outside the image; use the mask of this image")
    region[spot.slices] |= part


def _class(segment: Dataset) -> LabelClass:
    description, label = segment.get("SegmentDescription"), segment.get("SegmentLabel")
    value, name = masks.described_class(description, segment.SegmentNumber, label)
    lab = segment.get("RecommendedDisplayCIELabValue")
    colour = "#" + bytes(CIELabColor.from_dicom_value(lab).to_rgb(clip=True)).hex() if lab else default_colour(value)
    return LabelClass(value=value, name=name, colour=colour)


def _on_source(frames: list[Frame], onto: Geometry) -> tuple[Geometry, list[_Spot]] | None:
    """Give each slice of `onto` the frames of the source slice nearest to it; None if the frames lie elsewhere."""
    source = onto.header
    if not isinstance(source, SourceSlices) or np.abs(frames[0].steps - source.frames[0].steps).max() > SAME_STEP_MM:
        return None
    first = source.frames[0]
    theirs = np.array([frame.position for frame in frames])
    positions, places = _planes(source, onto)
    distances = np.abs((theirs @ first.normal)[:, None] - positions @ first.normal)
    owners = distances.argmin(1)
    if owners.max() < len(source.frames):
        places = source.places
    offsets = (positions[owners] - theirs) @ np.linalg.pinv(first.steps).T
    corners = np.floor(offsets + _ROUNDING).astype(int)
    on_pixels = onto.is_sheared or np.abs(offsets - corners).max() < _SAME_PIXEL
    covers = corners.min() >= 0 and (corners + first.size <= frames[0].size).all()
    if distances.min(1).max() > _SAME_SLICE_MM or not on_pixels or not covers:
        return None
    nearest = nearest_places(places, onto.stored_shape[2])
    return onto, [_Spot(np.flatnonzero(nearest == owner), tuple(at)) for owner, at in zip(owners, corners, strict=True)]


def _planes(source: SourceSlices, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """The positions and places of the source's slices, and then of those that resampling put into its gaps."""
    added = np.setdiff1d(np.arange(geometry.stored_shape[2]), source.places.round())
    to_lps = LPS_TO_RAS @ geometry.stored_affine
    positions = [*(frame.position for frame in source.frames), *(to_lps[:3, 3] + np.outer(added, to_lps[:3, 2]))]
    return np.array(positions), np.concatenate([source.places, added])


def _on_own_grid(frames: list[Frame]) -> tuple[Geometry, list[_Spot]]:
    """Empty frames are usually left out, so the step is the stated one unless the frames say otherwise."""
    along = depths(frames)
    first, last = frames[int(along.argmin())], frames[int(along.argmax())]
    along -= along.min()
    gaps = np.diff(np.sort(along))
    for step in (first.thickness, gaps[gaps > SAME_PLACE_MM].min(initial=np.inf)):
        if np.abs(along / step - np.rint(along / step)).max() < _SAME_PIXEL:
            break
    else:
        raise SlimSegError("its frames are unevenly spaced; open it together with the DICOM series that it was made on")
    slices = np.rint(along / step).astype(int)
    slice_step = (last.position - first.position) / slices.max() if slices.max() else first.normal * step
    geometry = Geometry(checked_shape((*first.size, slices.max() + 1)), first.affine(slice_step))
    return geometry, list(map(_Spot, slices[:, None]))


def writers(mask: Mask, path: Path) -> Writers:
    return {path: partial(_write, mask)}


def _write(mask: Mask, stream: BinaryIO) -> None:
    assert mask.geometry
    source = masks.source_of(mask.geometry, "A DICOM SEG")
    # 3D Slicer names segments by their position among those that have frames, so an empty one would shift the rest.
    positions, places = _planes(source, mask.geometry)
    planes, classes = masks.slices_at(mask, places)
    numbers = np.zeros(max(entry.value for entry in classes) + 1, np.min_scalar_type(len(classes)))
    numbers[[entry.value for entry in classes]] = range(1, len(classes) + 1)
    planes = [numbers[plane] for plane in planes]
    headers = _references(source.frames)
    first = source.frames[0]
    step = abs(first.normal @ (LPS_TO_RAS @ mask.geometry.stored_affine)[:3, 2])
    try:
        segmentation = highdicom.seg.Segmentation(
            source_images=list(headers.values()),
            segmentation_type="BINARY",
            segment_descriptions=[_segment(number, entry, mask.made_by) for number, entry in enumerate(classes, 1)],
            series_instance_uid=uid.generate_uid(),
            series_number=masks.SERIES_NUMBER,
            series_description=masks.series_description(mask),
            sop_instance_uid=uid.generate_uid(),
            instance_number=1,
            manufacturer="napari-slimseg",
            manufacturer_model_name="SlimSeg",
            software_versions=version("napari-slimseg"),
            device_serial_number="0",
            specific_character_set="ISO_IR 192",
            omit_empty_frames=any(plane.any() for plane in planes),
            **(_straightened(source.frames, positions, planes) or _as_the_source(source.frames, planes, headers)),
        )
    except (ValueError, KeyError, AttributeError, TypeError, IndexError) as error:
        raise SlimSegError(
            f"No DICOM SEG can refer to these slices ({error}); save the mask as NIfTI or NRRD."
        ) from error
    # Without it, dcmqi takes the thickness for the step. highdicom states it only for an even, straight stack.
    segmentation.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices = f"{step:.8g}"
    segmentation.ContentCreatorName = ""
    # These go in last, since highdicom would quote an unusual name in a warning.
    masks.copy_identity(first, segmentation)
    segmentation.save_as(stream)


def _as_the_source(frames: list[Frame], planes: list[np.ndarray], headers: dict[File, Dataset]) -> dict[str, Any]:
    """highdicom wants one plane for each frame of each file, in that order; another phase's stay empty."""
    starts = np.cumsum([0, *(int(header.get("NumberOfFrames") or 1) for header in headers.values())])
    start_of = dict(zip(headers, starts, strict=False))
    pixels = np.zeros((starts[-1], *planes[0].shape), planes[0].dtype)
    for frame, plane in zip(frames, planes, strict=True):
        pixels[start_of[frame.file] + frame.index] = plane
    return {"pixel_array": pixels}


def _straightened(frames: list[Frame], positions: np.ndarray, planes: list[np.ndarray]) -> dict[str, Any] | None:
    """Frames that stand straight behind each other without gaps, as dcmqi and 3D Slicer need them.

    Under a tilted gantry they are larger, and each slice moves by whole pixels within its frame, so no label is lost.
    None where the source's own frames will do.
    """
    first = frames[0]
    offsets = (positions - first.position) @ np.linalg.pinv(first.steps).T
    shifts = np.floor(offsets + _ROUNDING).astype(int)
    if not shifts.any() and len(positions) == len(frames):
        return None
    origin = first.position + first.steps @ shifts.min(0)
    corners = shifts - shifts.min(0)
    margins = corners.max(0)
    pixels = [
        np.pad(plane, np.column_stack([corner, margins - corner])[::-1])
        for plane, corner in zip(planes, corners, strict=True)
    ]
    column_spacing, row_spacing = np.linalg.norm(first.steps, axis=0).tolist()
    cosines = first.value("PlaneOrientationSequence", "ImageOrientationPatient")
    straight = origin + np.outer((positions - first.position) @ first.normal, first.normal)
    return {
        "pixel_array": np.stack(pixels),
        "pixel_measures": highdicom.PixelMeasuresSequence([row_spacing, column_spacing], first.thickness),
        "plane_orientation": highdicom.PlaneOrientationSequence("PATIENT", cosines),
        "plane_positions": [highdicom.PlanePositionSequence("PATIENT", at) for at in straight.tolist()],
    }


def _references(frames: list[Frame]) -> dict[File, Dataset]:
    """Each source file's header, cut down to what a SEG needs."""
    first = frames[0].header
    shared: dict[str, object] = {keyword: first.get(keyword) or uid.generate_uid() for keyword in masks.UIDS}
    shared |= dict.fromkeys(masks.IDENTITY)
    references = {}
    for file, frame in {frame.file: frame for frame in frames}.items():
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
        references[file] = reference
    return references


def _segment(number: int, entry: LabelClass, model: str | None) -> highdicom.seg.SegmentDescription:
    meaning = meaning_of(entry.name)
    segment = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=masks.label_of(entry.name) or str(entry.value),
        segmented_property_category=meaning.category,
        segmented_property_type=meaning.type,
        anatomic_regions=[meaning.region] if meaning.region else None,
        algorithm_type="AUTOMATIC" if model else "SEMIAUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            "SlimSeg", codes.DCM.ArtificialIntelligence, version("napari-slimseg")
        ),
        display_color=CIELabColor.from_rgb(*entry.rgb),
    )
    if meaning.side:
        side = [CodedConcept.from_code(meaning.side)]
        if meaning.region:
            segment.AnatomicRegionSequence[0].AnatomicRegionModifierSequence = side
        else:
            segment.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = side
    segment.SegmentDescription = masks.description_of(entry)
    return segment
