"""DICOM folders as they are exported."""

import shutil

import numpy as np
import pydicom
import pytest
from helpers import axial, write_series
from pydicom import uid
from pydicom.fileset import FileSet

from napari_slimseg import Mask, SlimSegError, open_image
from napari_slimseg.analysis.measurements import measure
from napari_slimseg.formats.opening import list_images


def planes(levels):
    return [np.full((8, 10), level) for level in levels]


def levels_from_the_feet(scan):
    return scan.voxels[::-1, 0, 0].tolist()


@pytest.mark.parametrize("preamble", [True, False])
def test_nested_slices_among_strays_and_copies_are_ordered_by_position(tmp_path, preamble):
    files = write_series(tmp_path / "a" / "b", planes([30, 10, 20, 0]), axial([6, 2, 4, 0]), preamble=preamble)
    (tmp_path / "README.TXT").write_text("viewer")
    (tmp_path / "autorun.exe").write_bytes(bytes(range(256)))
    shutil.copy(files[0], files[0].with_name("copy"))
    assert levels_from_the_feet(open_image(tmp_path)) == [0, 10, 20, 30]


@pytest.mark.parametrize(
    ("cosines", "corner"), [((1, 0, 0, 0, 1, 0), (0, 0)), ((-1, 0, 0, 0, -1, 0), (7, 9)), ((-1, 0, 0, 0, 1, 0), (0, 9))]
)
def test_prone_and_feet_first_scans_come_out_upright(tmp_path, cosines, corner):
    slices = np.zeros((3, 8, 10))
    slices[2, 0, 0] = 500
    write_series(tmp_path, slices, axial([0, 2, 4]), cosines=cosines)
    assert np.argwhere(open_image(tmp_path).voxels == 500).tolist() == [[0, *corner]]


@pytest.mark.parametrize("acquisitions", [[1, 1, 1, 2, 2, 2], [1, 2, 3, 4, 5, 6], [1, 2, 1, 2, 1, 2]])
def test_acquisition_number_alone_never_splits_a_volume(tmp_path, acquisitions):
    write_series(tmp_path, planes(range(6)), axial(range(6)), each={"AcquisitionNumber": acquisitions})
    assert levels_from_the_feet(open_image(tmp_path)) == list(range(6))


def test_sweeps_that_share_the_slice_where_they_meet_are_one_volume(tmp_path):
    heights = [0, 1, 2, 3, 3, 4, 5, 6]
    write_series(tmp_path, planes(heights), axial(heights), each={"AcquisitionNumber": [1] * 4 + [2] * 4})
    assert levels_from_the_feet(open_image(tmp_path)) == list(range(7))


@pytest.mark.parametrize(
    ("second", "acquisitions"),
    [
        ([0, 2, 4, 6], [1] * 4 + [2] * 4),
        ([6, 4, 2, 0], [1] * 8),
        ([0.3, 2.3, 4.3, 6.3], [1] * 4 + [2] * 4),
        ([0, 2, 4, 6], range(8)),
    ],
)
def test_contrast_phases_in_one_series_are_offered_apart(tmp_path, second, acquisitions):
    folder = tmp_path / "liver"
    write_series(
        folder,
        planes([50] * 4 + [150] * 4),
        axial([0, 2, 4, 6, *second]),
        each={"AcquisitionNumber": list(acquisitions)},
    )
    assert [source.name for source in list_images([folder])] == ["liver_series2_phase1", "liver_series2_phase2"]
    assert levels_from_the_feet(open_image(folder, series="phase1")) == [50] * 4
    assert levels_from_the_feet(open_image(folder, series="phase2")) == [150] * 4


@pytest.mark.parametrize("image_type", [["ORIGINAL", "PRIMARY", "LOCALIZER"], ["ORIGINAL", "PRIMARY"]])
def test_a_localizer_inside_the_series_is_passed_over(tmp_path, image_type):
    series = uid.generate_uid()
    write_series(tmp_path, planes(range(3)), axial(range(3)), SeriesInstanceUID=series)
    write_series(
        tmp_path, planes([99]), axial([1]), cosines=(1, 0, 0, 0, 0, -1), SeriesInstanceUID=series, ImageType=image_type
    )
    assert levels_from_the_feet(open_image(tmp_path)) == [0, 1, 2]


def test_a_missing_slice_is_named_and_interpolated(tmp_path, caplog):
    files = write_series(tmp_path, planes([0, 20, 40, 80, 100]), axial([0, 2, 4, 8, 10]))
    assert levels_from_the_feet(open_image(tmp_path)) == [0, 20, 40, 60, 80, 100]
    assert f"4 mm between {files[2].name} and {files[3].name}" in caplog.text


def test_each_slice_has_its_own_rescale(tmp_path):
    write_series(
        tmp_path,
        planes([-1023] * 3),
        axial(range(3)),
        each={"RescaleSlope": [1, 2.5, 1], "RescaleIntercept": [0, 0, 40000]},
    )
    assert levels_from_the_feet(open_image(tmp_path)) == [1, 2.5, 40001]


@pytest.mark.parametrize(
    "syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.DeflatedExplicitVRLittleEndian]
)
def test_compressed_slices(tmp_path, syntax):
    slices = np.random.default_rng(0).integers(-1000, 1000, (2, 40, 40))
    for file in write_series(tmp_path, slices, axial([1, 0])):
        dataset = pydicom.dcmread(file)
        if syntax.is_compressed:
            dataset.compress(syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(file)
    assert np.array_equal(open_image(tmp_path).voxels, slices)


def test_a_missing_decoder_is_named(tmp_path):
    (file,) = write_series(tmp_path, planes([0]), axial([0]))
    dataset = pydicom.dcmread(file)
    dataset.compress(uid.RLELossless)
    dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    dataset.save_as(file)
    with pytest.raises(SlimSegError, match=r"no decoder for its compression, MPEG2.*export it uncompressed"):
        open_image(file)


def test_the_command_segments_each_series_under_its_own_name_or_takes_a_choice(tmp_path, ct, slimseg):
    for number in (3, 5):
        write_series(tmp_path / "case", ct.voxels[:12], axial(range(0, -36, -3)), spacing=(3, 3), SeriesNumber=number)
    (tmp_path / "case/preview.jpg").write_bytes(b"not even a picture")
    assert slimseg("segment", tmp_path / "case", "-o", tmp_path / "all", "--format", "dicom-seg")[0] == 0
    assert sorted(file.name for file in (tmp_path / "all").glob("*.dcm")) == [
        "case_series3_seg.dcm",
        "case_series5_seg.dcm",
    ]
    assert slimseg("segment", tmp_path / "case", "-o", tmp_path / "one", "--series", "series5")[0] == 0
    assert [file.name for file in (tmp_path / "one").glob("*.gz")] == ["case_series5_seg.nii.gz"]


def new_uids(count):
    return [uid.generate_uid() for _ in range(count)]


@pytest.mark.parametrize(
    "mangled", [["SeriesInstanceUID"], ["SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID"]]
)
def test_new_uids_for_every_slice_split_nothing(tmp_path, mangled):
    for patient in "ab":
        each = {keyword: new_uids(4) for keyword in mangled}
        write_series(tmp_path, planes(range(4)), axial(range(4)), each=each, PatientID=patient)
    assert [levels_from_the_feet(source.open()) for source in list_images([tmp_path])] == [[0, 1, 2, 3]] * 2


def test_lone_slices_of_different_scans_are_not_stacked(tmp_path):
    for height in (0, 2, 7):
        write_series(tmp_path, planes([0]), axial([height]))
    assert len(list_images([tmp_path])) == 3


@pytest.mark.parametrize("series", ["1.2.3", "1.2.4"])
@pytest.mark.parametrize("again", [range(6), range(2, 4), range(4, 8)])
def test_slices_that_were_sent_twice_count_once(tmp_path, series, again):
    write_series(tmp_path, planes(range(6)), axial(range(6)), SeriesInstanceUID="1.2.3", FrameOfReferenceUID="1.9")
    write_series(tmp_path, planes(again), axial(again), SeriesInstanceUID=series, FrameOfReferenceUID="1.9")
    assert levels_from_the_feet(open_image(tmp_path)) == sorted({*range(6), *again})


def test_phases_that_are_equal_in_one_slice_both_keep_it(tmp_path):
    write_series(tmp_path, planes([0, 1, 2, 0, 5, 6]), axial([0, 1, 2] * 2))
    assert [levels_from_the_feet(source.open()) for source in list_images([tmp_path])] == [[0, 1, 2], [0, 5, 6]]


def test_patients_who_were_given_one_uid_stay_apart(tmp_path):
    for patient, heights in (("a", [0, 1]), ("b", [2, 3])):
        write_series(tmp_path / patient, planes(heights), axial(heights), SeriesInstanceUID="1.2.3", PatientID=patient)
    assert [source.name for source in list_images([tmp_path])] == ["a", "b"]


def test_a_dicomdir_stands_for_its_disc(tmp_path, caplog):
    disc = FileSet()
    tags = {"StudyDate": "20200101", "StudyTime": "0000", "StudyID": "1"}
    for file in write_series(tmp_path / "slices", planes(range(3)), axial(range(3)), **tags):
        dataset = pydicom.dcmread(file)
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        disc.add(dataset)
    disc.write(tmp_path / "disc")
    (tmp_path / "disc/logo.gif").touch()
    assert levels_from_the_feet(open_image(tmp_path / "disc/DICOMDIR")) == [0, 1, 2]
    assert caplog.messages == ["Passed over 1 screenshots or previews beside the scans: logo.gif"]


def test_a_modality_look_up_table_is_applied(tmp_path):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [3, 1024, 16])
    table.add_new("LUTData", "US", [7, 70, 700])
    table.ModalityLUTType = "HU"
    write_series(tmp_path, planes(range(3)), axial(range(3)), ModalityLUTSequence=[table])
    assert levels_from_the_feet(open_image(tmp_path)) == [7, 70, 700]


def test_bright_padding_becomes_air_and_metal_of_its_value_stays(tmp_path):
    plane = np.pad(np.pad([[3071]], 2), 1, constant_values=3071)
    (file,) = write_series(tmp_path, [plane], axial([0]))
    dataset = pydicom.dcmread(file)
    dataset.add_new("PixelPaddingValue", "US", 4095)
    dataset.save_as(file)
    assert open_image(file).voxels[0, 3].tolist() == [-1000, 0, 0, 3071, 0, 0, -1000]


@pytest.mark.parametrize(
    ("tags", "column"),
    [
        ({"RescaleType": "HU"}, "mean_hu"),
        ({"RescaleType": "US"}, "mean_hu"),
        ({"RescaleType": "MGML"}, "mean_value"),
        ({"RescaleType": "US", "ImageType": ["DERIVED", "PRIMARY", "PERFUSION", "RCBF"]}, "mean_value"),
        ({"Modality": "MR"}, "mean_value"),
    ],
)
def test_only_hounsfield_units_are_reported_as_such(tmp_path, tags, column, caplog):
    write_series(tmp_path, planes([-100, -100]), axial(range(2)), **tags)
    scan = open_image(tmp_path)
    (row,) = measure(scan, Mask(np.ones(scan.shape, np.uint8), (), scan.geometry))
    assert {name: value for name, value in row.items() if name.startswith("mean")} == {column: -100}
    assert ("not in Hounsfield units" in caplog.text) == (column == "mean_value")
