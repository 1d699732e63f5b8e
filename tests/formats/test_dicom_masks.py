"""DICOM SEG and RTSTRUCT."""

from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
from helpers import axial, write_series

from napari_slimseg import Mask, SlimSegError, open_image, open_mask, save_mask
from napari_slimseg.analysis.measurements import measure
from napari_slimseg.formats.datasets import find_cases
from napari_slimseg.formats.saving import save_plain
from napari_slimseg.images.classes import class_table

NAMES = {2: "liver", 3: "Kidney_Left", 5: "right kidney tumour", 9: "oesophagus", 11: "ink"}
TILTED = (1, 0, 0, 0, 0.8, -0.6)
STACKS = {
    "straight": (range(0, 12, 2), (1, 0, 0, 0, 1, 0)),
    "tilted": (range(0, 12, 2), TILTED),
    "tilted by half pixels": (np.arange(6) / 1.2, TILTED),
    "gapped": ([0, 2, 4, 8, 10, 12], (1, 0, 0, 0, 1, 0)),
}


def labelled(folder, stack="straight", **tags):
    heights, cosines = STACKS[stack]
    write_series(folder, np.zeros((6, 20, 24)), axial(heights), cosines=cosines, **tags)
    scan = open_image(folder)
    labels = np.random.default_rng(0).choice([0, 0, 0, *NAMES], scan.shape)
    return scan, Mask(labels, class_table(NAMES), scan.geometry)


@pytest.mark.parametrize("ending", [".dcm", ".rtstruct.dcm"])
@pytest.mark.parametrize("stack", STACKS)
def test_every_voxel_comes_back(tmp_path, stack, ending):
    scan, mask = labelled(tmp_path / "ct", stack)
    back = open_mask(*save_mask(mask, tmp_path / f"mask{ending}"), scan)
    # A structure set has no outlines where the scanner took no slice.
    taken = np.arange(len(mask.labels)) != 3 if (stack, ending) == ("gapped", ".rtstruct.dcm") else slice(None)
    assert np.array_equal(back.labels[taken], mask.labels[taken])
    assert {entry.value: entry.name for entry in back.classes} == NAMES


def test_segments_have_the_standard_s_codes_and_say_who_made_them(tmp_path):
    _, mask = labelled(tmp_path / "ct")
    seg = highdicom.seg.segread(*save_mask(replace(mask, made_by="organs"), tmp_path / "model.dcm"))
    liver, kidney, tumour, oesophagus, ink = seg.SegmentSequence
    types = [segment.segmented_property_type.value for segment in (liver, kidney, tumour, oesophagus, ink)]
    assert types == ["10200004", "64033007", "108369006", "32849002", "85756007"]
    assert [segment.segmented_property_category.value for segment in (liver, tumour)] == ["91723000", "49755003"]
    assert kidney.segmented_property_type.SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning == "Left"
    (region,) = tumour.AnatomicRegionSequence
    assert (region.CodeMeaning, region.AnatomicRegionModifierSequence[0].CodeMeaning) == ("Kidney", "Right")
    assert (liver.SegmentAlgorithmType, seg.SeriesDescription) == ("AUTOMATIC", "SlimSeg organs")
    edited = pydicom.dcmread(*save_mask(mask, tmp_path / "edited.dcm"))
    assert edited.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"


@pytest.mark.parametrize("ending", [".dcm", ".rtstruct.dcm"])
def test_another_patient_s_mask_on_an_equal_grid_is_refused(tmp_path, ending):
    (saved,) = save_mask(labelled(tmp_path / "smith")[1], tmp_path / f"mask{ending}")
    with pytest.raises(SlimSegError, match="made on another scan"):
        open_mask(saved, labelled(tmp_path / "jones")[0])


@pytest.mark.parametrize("ending", [".dcm", ".rtstruct.dcm"])
def test_tcia_s_masks_go_to_the_series_that_they_refer_to(tmp_path, ending):
    labelled(tmp_path / "P1/study/2.0-arterial")
    (saved,) = save_mask(labelled(tmp_path / "P1/study/3.0-venous")[1], tmp_path / f"P1/study/300.0-mask/1-1{ending}")
    cases, problems = find_cases(tmp_path)
    assert ({case.name: case.masks for case in cases}, problems) == ({"2.0-arterial": (), "3.0-venous": (saved,)}, [])


def structure_set(path, **rois):
    """Each structure has squares, as (left and top, right and bottom, height) in LPS millimetres."""
    dataset = pydicom.Dataset()
    dataset.Modality, dataset.StructureSetROISequence, dataset.ROIContourSequence = "RTSTRUCT", [], []
    for number, (name, squares) in enumerate(rois.items()):
        roi, drawing = pydicom.Dataset(), pydicom.Dataset()
        roi.ROINumber, roi.ROIName, drawing.ReferencedROINumber, drawing.ContourSequence = number, name, number, []
        for low, high, height in squares:
            contour = pydicom.Dataset()
            contour.ContourGeometricType = "CLOSED_PLANAR" if low < high else "POINT"
            contour.ContourData = [
                mm for x, y in ((low, low), (high, low), (high, high), (low, high)) for mm in (x, y, height)
            ]
            drawing.ContourSequence.append(contour)
        dataset.StructureSetROISequence.append(roi)
        dataset.ROIContourSequence.append(drawing)
    dataset.save_as(path, implicit_vr=True)
    return path


@pytest.mark.parametrize("converted", [False, True])
def test_a_foreign_structure_set_with_a_hole_a_point_and_a_target_inside_the_body(tmp_path, converted, caplog):
    scan, _ = labelled(tmp_path / "ct")
    if converted:
        save_plain(scan, tmp_path / "ct.nii.gz")
        scan = open_image(tmp_path / "ct.nii.gz")
    path = structure_set(
        tmp_path / "RS.dcm",
        body=[(0.5, 15.5, height) for height in (2, 4)],
        ring=[(2.5, 12.5, 4), (5.5, 7.5, 4)],
        isocentre=[(3, 3, 4)],
    )
    rows = measure(scan, open_mask(path, scan))
    assert {(row["class"], row["part"]): round(row["volume_ml"] * 500) for row in rows} == {
        ("body", "all"): 450 - 96,
        ("body", "with ring"): 450,
        ("ring", "all"): 96,
    }
    assert "left out: isocentre" in caplog.text


def test_outlines_need_their_own_scan(tmp_path):
    path = structure_set(tmp_path / "RS.dcm", body=[(0.5, 15.5, 3)])
    with pytest.raises(SlimSegError, match="open it together with its scan"):
        open_mask(path)
    with pytest.raises(SlimSegError, match="do not lie on this scan's slices"):
        open_mask(path, labelled(tmp_path / "ct")[0])
