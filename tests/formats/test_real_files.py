"""The right answers in ../shared/data/formats/README.md."""

import nibabel
import numpy as np
import pydicom
import pytest

from napari_slimseg import Mask, SlimSegError, open_image, open_mask, save_mask
from napari_slimseg.analysis.measurements import measure
from napari_slimseg.formats.guessing import is_mask
from napari_slimseg.formats.opening import list_images
from napari_slimseg.images.geometry import LPS_TO_RAS


@pytest.mark.parametrize(
    ("path", "shape", "total"),
    [
        ("dicom/totalseg_ct", (512, 512, 20), -3272217339),
        ("dicom/philips_tilt", (512, 512, 6), -1203914203),
        ("dicom/several_series/98892001/CT5N", (16, 16, 5), -177320),
        ("dicom/single/CT_small.dcm", (128, 128, 1), -1950906),
        ("dicom/single/693_J2KR.dcm", (512, 512, 1), -271466631),
        ("dicom/single/693_UNCR.dcm", (512, 512, 1), -271466631),
        ("dicom/single/JPEG-LL.dcm", (256, 1024, 1), 3596452),
        ("dicom/single/eCT_Supplemental.dcm", (512, 512, 2), -337621504),
        ("nifti/example_ct_sm.nii.gz", (122, 101, 30), -130894872),
        ("nifti/philips_tilt_sheared.nii.gz", (512, 512, 6), -1203914203),
        ("nifti/anatomical.nii", (33, 41, 25), 284166082),
        ("nifti/image10x11x12.nii.gz", (10, 11, 12), 870540),
        ("nrrd/CTChest4.nrrd", (128, 128, 34), -597631092),
        ("nrrd/image10x11x12.nhdr", (10, 11, 12), 870540),
        ("nrrd/image10x11x12_compressed.nrrd", (10, 11, 12), 870540),
        ("mha/CTChest4.mha", (128, 128, 34), -597631092),
        ("mha/image10x10x10.mha", (10, 10, 10), 514.3965973),
        ("mha/image10x10x10.mhd", (10, 10, 10), 514.3965973),
    ],
)
def test_values(formats, path, shape, total):
    scan = open_image(formats / path)
    assert scan.geometry.stored_shape == shape
    assert scan.voxels.sum(dtype=float) == pytest.approx(total, abs=1e-5)
    assert scan.voxels.dtype.isnative
    assert not is_mask(formats / path)


def test_every_encoding_of_one_slice(formats):
    files = list(formats.glob("dicom/single/MR_small*.dcm"))
    assert [open_image(file).voxels.sum() for file in files] == [2125338] * 6


@pytest.mark.parametrize(
    ("path", "first", "step"),
    [
        ("totalseg_ct", (-249.5117, -437.5117, -804.5), (0, 0, 2)),
        ("philips_tilt", (-123.5, -15.641, 757.3452), (0, 0, 2.5)),
    ],
)
def test_dicom_positions(formats, path, first, step):
    affine = LPS_TO_RAS @ open_image(formats / "dicom" / path).geometry.stored_affine
    assert affine[:3, 3] == pytest.approx(first, abs=1e-3)
    assert affine[:3, 2] == pytest.approx(step, abs=1e-3)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("nifti/functional.nii", "4D"),
        ("nifti/example_nifti2.nii.gz", "4D"),
        ("mha/4D_1_1_1_5_UInt8.mha", "4D"),
        ("dicom/single/liver.dcm", "is a mask, not an image"),
        ("dicom/several_series/77654033/CT2", r"gap of 202.5 mm between \d+ and \d+"),
        ("dicom/several_series", r"choose one with series=: CT2 .*CT5N \(CT.*16×16×5\)"),
    ],
)
def test_refusals(formats, path, cause):
    with pytest.raises(SlimSegError, match=cause):
        open_image(formats / path)


def test_localizers_and_radiographs_are_passed_over_openly(formats, caplog):
    assert [source.name for source in list_images([formats / "dicom/several_series"])] == ["CT2", "CT5N"]
    assert "Passed over 5 DICOM files" in caplog.text
    assert open_image(formats / "dicom/several_series", series="CT5N").voxels.sum() == -177320


def test_uneven_slices_are_resampled_openly_and_saved_with_their_image(formats, tmp_path, caplog):
    scan = open_image(formats / "dicom/ge_tilt_uneven")
    assert "resampled to even steps" in caplog.text
    ends = scan.geometry.stored_affine @ [[0, 0], [0, 0], [0, scan.shape[0] - 1], [1, 1]]
    assert ends[2] == pytest.approx((43.8161, 91.3561), abs=1e-3)
    mask = Mask((scan.voxels > 700).astype(np.uint8), (), scan.geometry)
    image, labels = (nibabel.load(path) for path in save_mask(mask, tmp_path / "a_seg.nii.gz"))
    assert np.array_equal(image.affine, labels.affine)
    assert np.array_equal(image.get_fdata() > 700, labels.get_fdata())

    (seg,) = save_mask(mask, tmp_path / "a_seg.dcm")
    sources = [pydicom.dcmread(file).ImagePositionPatient for file in (formats / "dicom/ge_tilt_uneven").iterdir()]
    frames = [
        groups.PlanePositionSequence[0].ImagePositionPatient
        for groups in pydicom.dcmread(seg).PerFrameFunctionalGroupsSequence
    ]
    normal = np.cross(
        *np.reshape(pydicom.dcmread(formats / "dicom/ge_tilt_uneven/10.dcm").ImageOrientationPatient, (2, 3))
    )
    assert np.abs((np.array(sources, float) @ normal)[:, None] - np.array(frames, float) @ normal).min(1).max() < 1e-3
    assert np.array_equal(open_mask(seg, scan).labels, mask.labels)


def test_a_mask_keeps_both_forms_of_a_sheared_source(formats, tmp_path, caplog):
    path = formats / "nifti/philips_tilt_sheared.nii.gz"
    scan = open_image(path)
    assert "the sform is used" in caplog.text
    (saved,) = save_mask(Mask((scan.voxels > 0).astype(np.uint8), (), scan.geometry), tmp_path / "mask.nii.gz")
    source, mask = nibabel.load(path), nibabel.load(saved)
    for form in ("get_qform", "get_sform"):
        np.testing.assert_equal(getattr(mask, form)(coded=True), getattr(source, form)(coded=True))
    assert np.array_equal(mask.get_fdata(), source.get_fdata() > 0)


def test_a_mask_is_matched_by_position_not_by_shape(formats, tmp_path):
    scan = open_image(formats / "dicom/totalseg_ct")
    mask = open_mask(formats / "dicom/totalseg_ct_seg.nii.gz", scan)
    for value, voxels, mean in ((1, 130634, 79.57), (5, 366708, 89.30)):
        assert np.count_nonzero(mask.labels == value) == voxels
        assert scan.voxels[mask.labels == value].mean() == pytest.approx(mean, abs=0.01)
    two = Mask(np.where(np.isin(mask.labels, (1, 5)), mask.labels, 0), (), scan.geometry)
    (seg,) = save_mask(two, tmp_path / "without_uids.dcm")
    assert np.array_equal(open_mask(seg, scan).labels, two.labels)


@pytest.mark.parametrize("path", ["single/eCT_Supplemental.dcm", "single/CT_small.dcm"])
def test_a_dicom_seg_of_real_slices_comes_back_whole(formats, tmp_path, path):
    scan = open_image(formats / "dicom" / path)
    mask = Mask((scan.voxels > 0) * np.uint8(7), (), scan.geometry)
    (seg,) = save_mask(mask, tmp_path / "seg.dcm")
    alone = open_mask(seg)
    assert alone.geometry.matches(scan.geometry)
    assert np.array_equal(alone.labels, mask.labels)


def test_totalsegmentator_names_and_volumes(formats):
    scan = open_image(formats / "nifti/example_ct_sm.nii.gz")
    rows = {row["class"]: row for row in measure(scan, open_mask(formats / "nifti/example_seg.nii.gz", scan))}
    volumes = {"liver": 1043.118, "spleen": 255.204, "kidney_right": 106.569, "kidney_left": 99.252}
    assert {name: rows[name]["volume_ml"] for name in volumes} == pytest.approx(volumes, abs=1e-3)
    assert rows["liver"]["mean_hu"] == pytest.approx(45.29, abs=0.01)
    assert rows["liver"]["cut_off"]


def test_slicer_segments(formats):
    scan = open_image(formats / "mha/CTChest4.mha")
    mask = open_mask(formats / "nrrd/Segmentation.seg.nrrd", scan)
    assert {entry.value: entry.name for entry in mask.classes}[5] == "right lung"
    assert np.count_nonzero(mask.labels == 5) == 34450
    assert scan.voxels[mask.labels == 6].mean() == pytest.approx(-832.9, abs=0.05)


def test_overlapping_segments_are_reported_and_none_is_lost(formats, caplog):
    mask = open_mask(formats / "nrrd/SegmentationOverlapping.seg.nrrd")
    assert mask.values() == list(range(1, 9))
    assert np.count_nonzero(mask.labels == 1) == 8487
    assert "overlapping segments" in caplog.text
    assert "sphere" in caplog.text


def test_a_foreign_dicom_seg(formats):
    mask = open_mask(formats / "dicom/single/liver.dcm")
    assert (np.count_nonzero(mask.labels), mask.classes[0].name) == (107098, "Liver")


@pytest.mark.parametrize(
    "path",
    [
        "dicom/single/liver.dcm",
        "nifti/example_seg.nii.gz",
        "nrrd/Segmentation.seg.nrrd",
        "../photos/ISIC_0000000_segmentation.png",
    ],
)
def test_a_dropped_mask_is_known_for_one(formats, path):
    assert is_mask(formats / path)


def test_every_exif_orientation_opens_upright(formats):
    upright = open_image(formats / "photo/Portrait_1.jpg").pixels.astype(np.int16)
    assert upright.shape == (1800, 1200, 3)
    for number in range(9):
        assert np.abs(open_image(formats / f"photo/Portrait_{number}.jpg").pixels - upright).mean() < 2.5
