"""Radiotherapy structure sets: closed outlines on a scan's slices. An outline within another is a hole."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.dicom import masks
from napari_slimseg.formats.dicom.frames import Frame
from napari_slimseg.formats.dicom.stack import SourceSlices, nearest_places
from napari_slimseg.formats.polygons import filled, outlines_of
from napari_slimseg.formats.segments import merge_segments
from napari_slimseg.formats.volume import Volume, Writers
from napari_slimseg.images import Geometry, LabelClass, Mask
from napari_slimseg.images.classes import LARGEST_VALUE, default_colour
from napari_slimseg.images.geometry import LPS_TO_RAS

log = logging.getLogger(__name__)

_CONTOUR_DATA = Tag("ContourData")
_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
# In slices.
_OFF_THE_SLICE = 0.25
# The retired class that the standard prescribes for a reference to a study.
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def read(path: Path, dataset: Dataset, onto: Geometry | None) -> Volume:
    if onto is None:
        raise SlimSegError("it is a structure set, which has no grid of its own; open it together with its scan")
    rois = {int(roi.ROINumber): roi for roi in dataset.StructureSetROISequence}
    drawn = {}
    for item in dataset.get("ROIContourSequence", ()):
        closed = [contour for contour in item.get("ContourSequence", ()) if contour.ContourGeometricType in _CLOSED]
        if closed or not item.get("ContourSequence"):
            drawn[int(item.ReferencedROINumber)] = item.get("ROIDisplayColor"), closed
    if others := [str(roi.get("ROIName")) for number, roi in rois.items() if number not in drawn]:
        log.warning("%s has structures without closed outlines, which are left out: %s.", path.name, ", ".join(others))
    usable = all(1 <= number <= LARGEST_VALUE for number in drawn)
    classes = tuple(
        _class(rois[number], number if usable else position, colour)
        for position, (number, (colour, _)) in enumerate(drawn.items(), 1)
    )
    regions = (_region(contours, onto) for _, contours in drawn.values())
    labels, classes = merge_segments(path.name, onto.stored_shape, classes, regions)
    return Volume(labels, onto, classes)


def _class(roi: Dataset, number: int, rgb: list[int] | None) -> LabelClass:
    value, name = masks.described_class(roi.get("ROIDescription"), number, roi.get("ROIName"))
    return LabelClass(value=value, name=name, colour="#" + bytes(map(int, rgb)).hex() if rgb else default_colour(value))


def _region(contours: list[Dataset], onto: Geometry) -> np.ndarray:
    """Fill outlines that lie in the slices across any one axis of a grid."""
    to_index = np.linalg.inv(LPS_TO_RAS @ onto.stored_affine)
    outlines = [_points(contour) @ to_index[:3, :3].T + to_index[:3, 3] for contour in contours]
    region = np.zeros(onto.stored_shape, bool, order="F")
    if not outlines:
        return region
    axis = 2 - int(np.max([np.ptp(points, axis=0) for points in outlines], axis=0)[::-1].argmin())
    places = np.arange(onto.stored_shape[axis])
    if axis == 2 and isinstance(onto.header, SourceSlices):
        places = onto.header.places
    nearest = nearest_places(places, onto.stored_shape[axis])
    on_slice = defaultdict(list)
    for points in outlines:
        index = int(np.abs(places - points[0, axis]).argmin())
        if not np.abs(points[:, axis] - places[index]).max() < _OFF_THE_SLICE:
            raise SlimSegError("its outlines do not lie on this scan's slices; open it with the scan it was drawn on")
        on_slice[index].append(np.delete(points, axis, 1))
    slices = np.moveaxis(region, axis, 2).T
    for index, flat in on_slice.items():
        slices[nearest == index] = filled(slices.shape[1:], flat)
    return region


def _points(contour: Dataset) -> np.ndarray:
    """pydicom would make an object of each of some million numbers."""
    text = contour.get_item(_CONTOUR_DATA).value
    return np.array(text.strip(b" \0").split(b"\\"), float).reshape(-1, 3)


def writers(mask: Mask, path: Path) -> Writers:
    return {path: partial(_write, mask)}


def _write(mask: Mask, stream: BinaryIO) -> None:
    assert mask.geometry
    source = masks.source_of(mask.geometry, "An RTSTRUCT")
    planes, classes = masks.slices_at(mask, source.places)
    first = source.frames[0]
    study, series, space, _ = (first.header.get(keyword) or uid.generate_uid() for keyword in masks.UIDS)
    images = list(map(_image_reference, source.frames))
    referenced_series = _item(SeriesInstanceUID=series, ContourImageSequence=images)
    referenced_study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=study,
        RTReferencedSeriesSequence=[referenced_series],
    )
    dataset = _item(
        **dict.fromkeys((*masks.IDENTITY, "ReferringPhysicianName", "OperatorsName", "PositionReferenceIndicator")),
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        StudyInstanceUID=study,
        FrameOfReferenceUID=space,
        SeriesInstanceUID=uid.generate_uid(),
        SeriesNumber=masks.SERIES_NUMBER,
        SeriesDescription=masks.series_description(mask),
        InstanceNumber=1,
        Manufacturer="napari-slimseg",
        ManufacturerModelName="SlimSeg",
        SoftwareVersions=version("napari-slimseg"),
        StructureSetLabel="SlimSeg",
        StructureSetDate=None,
        StructureSetTime=None,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            _item(FrameOfReferenceUID=space, RTReferencedStudySequence=[referenced_study])
        ],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
    )
    for number, entry in enumerate(classes, 1):
        roi = _item(
            ROINumber=number,
            ROIName=masks.label_of(entry.name),
            ROIDescription=masks.description_of(entry),
            ReferencedFrameOfReferenceUID=space,
            ROIGenerationAlgorithm="AUTOMATIC" if mask.made_by else "SEMIAUTOMATIC",
        )
        drawing = _item(ReferencedROINumber=number, ROIDisplayColor=list(entry.rgb))
        if contours := list(_contours(entry.value, planes, source.frames, images)):
            drawing.ContourSequence = contours
        dataset.StructureSetROISequence.append(roi)
        dataset.ROIContourSequence.append(drawing)
        dataset.RTROIObservationsSequence.append(
            _item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType=None, ROIInterpreter=None)
        )
    masks.copy_identity(first, dataset)
    dataset.file_meta = FileMetaDataset()
    # With explicit types, no outline could be longer than 64 kB.
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    dataset.save_as(stream, enforce_file_format=True)


def _item(**values: object) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item


def _image_reference(frame: Frame) -> Dataset:
    image = _item(
        ReferencedSOPClassUID=frame.header.get("SOPClassUID") or uid.CTImageStorage,
        ReferencedSOPInstanceUID=frame.header.get("SOPInstanceUID") or uid.generate_uid(),
    )
    if "PerFrameFunctionalGroupsSequence" in frame.header:
        image.ReferencedFrameNumber = frame.index + 1
    return image


def _contours(value: int, planes: list[np.ndarray], frames: list[Frame], images: list[Dataset]) -> Iterator[Dataset]:
    for plane, frame, image in zip(planes, frames, images, strict=True):
        for outline in outlines_of(plane == value):
            points = frame.position + outline @ frame.steps.T
            text = "\\".join(map(repr, points.round(4).ravel().tolist())).encode()
            text += b" " * (len(text) % 2)
            contour = _item(
                ContourImageSequence=[image], ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=len(points)
            )
            contour[_CONTOUR_DATA] = RawDataElement(_CONTOUR_DATA, "DS", len(text), text, 0, True, True)
            # Saying that it is encoded already keeps pydicom from parsing every number to write it again.
            contour.set_original_encoding(True, True, "iso8859")
            yield contour
