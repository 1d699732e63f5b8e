import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK

from napari_slimseg import Mask, SlimSegError, open_image, open_mask, save_mask, segment
from napari_slimseg.analysis.measurements import measure
from napari_slimseg.formats.datasets import find_cases
from napari_slimseg.formats.guessing import is_mask

VALUES = np.arange(4 * 5 * 6, dtype=np.int16).reshape(4, 5, 6)
SKEWED = np.array([[2, 0.002, 0, 10], [0, 2, 0.001, -20], [0, 0, 3, 30], [0, 0, 0, 1]])


def saved(path, values=VALUES, affine=SKEWED, kind=nibabel.Nifti1Image, **fields):
    image = kind(values, affine)
    image.header.set_xyzt_units(fields.pop("units", "mm"))
    nibabel.save(image, path)
    if fields:
        with path.open("r+b") as stream:
            header = kind.header_class.from_fileobj(stream)
            for name, value in fields.items():
                header[name] = value
            stream.seek(0)
            stream.write(header.binaryblock)
    return path


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("shape", [(4, 5, 6), (4, 5, 6, 1)])
def test_a_mask_has_the_shape_and_header_of_its_source(tmp_path, kind, shape, caplog):
    source = nibabel.load(saved(tmp_path / "scan.nii.gz", VALUES.reshape(shape), kind=kind))
    scan = open_image(tmp_path / "scan.nii.gz")
    mask = nibabel.load(*save_mask(Mask(scan.voxels % 3, (), scan.geometry), tmp_path / "mask.nii.gz"))
    assert type(mask) is nibabel.Nifti1Image
    assert mask.affine == pytest.approx(source.affine, rel=1e-7)
    assert np.array_equal(mask.dataobj, VALUES.reshape(shape) % 3)
    assert not caplog.text


@pytest.mark.parametrize(("units", "per_mm"), [("meter", 0.001), ("micron", 1000)])
def test_other_units_become_millimetres_and_are_kept_on_saving(tmp_path, units, per_mm):
    scan = open_image(saved(tmp_path / "scan.nii", affine=np.diag([per_mm] * 3 + [1]) @ SKEWED, units=units))
    assert scan.geometry.stored_affine == pytest.approx(SKEWED, abs=1e-4)
    mask = nibabel.load(*save_mask(Mask(scan.voxels * 0, (), scan.geometry), tmp_path / "mask.nii"))
    assert (mask.header.get_xyzt_units()[0], mask.affine[2, 2]) == (units, pytest.approx(3 * per_mm))


def test_scaling_applies_to_images_and_is_rounded_off_masks(tmp_path):
    assert open_image(saved(tmp_path / "scan.nii", scl_slope=0.5, scl_inter=-10)).voxels.max() == 119 * 0.5 - 10
    assert open_mask(saved(tmp_path / "mask.nii", VALUES % 2 * 1000, scl_slope=0.000999, scl_inter=0)).values() == [1]


def test_a_scan_without_orientation_opens_but_is_not_segmented_on_a_guess(tmp_path):
    scan = open_image(saved(tmp_path / "scan.nii", sform_code=0, qform_code=0))
    with pytest.raises(SlimSegError, match="no orientation"):
        segment(scan)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"values": np.where(VALUES == 3, np.nan, VALUES)}, "NaN"),
        ({"srow_x": 0}, "spacing or directions are zero"),
        ({"dim": [3, 30000, 30000, 30000, 1, 1, 1, 1]}, "over the limit"),
        ({"dim": [3, 1024, 1024, 3000, 1, 1, 1, 1]}, "shorter than its header says"),
    ],
)
def test_bad_scans(tmp_path, changes, cause):
    with pytest.raises(SlimSegError, match=rf"scan\.nii .*{cause}"):
        open_image(saved(tmp_path / "scan.nii", **changes))


def test_a_mask_on_another_grid_is_placed_by_position_and_one_elsewhere_is_refused(tmp_path, caplog):
    scan = open_image(saved(tmp_path / "scan.nii"))
    shift = np.eye(4)
    shift[:3, 3] = (1, 2, 3)
    cropped = open_mask(saved(tmp_path / "crop.nii", VALUES[1:, 2:, 3:], SKEWED @ shift), scan)
    assert np.array_equal(cropped.labels[cropped.labels > 0], scan.voxels[cropped.labels > 0])
    assert np.count_nonzero(cropped.labels) == 27
    assert "placed by position" in caplog.text
    with pytest.raises(SlimSegError, match="wholly outside"):
        open_mask(saved(tmp_path / "far.nii", affine=SKEWED @ np.linalg.matrix_power(shift, 50)), scan)


def test_a_folder_with_a_file_for_each_class(tmp_path, caplog):
    scan = open_image(saved(tmp_path / "scan.nii"))
    (tmp_path / "masks").mkdir()
    for name, region in (("aorta", VALUES < 0), ("liver", VALUES < 60), ("tumour", VALUES < 5)):
        saved(tmp_path / "masks" / f"{name}.nii.gz", region.astype(np.uint8))
    mask = open_mask(tmp_path / "masks", scan)
    assert [entry.name for entry in mask.classes] == ["aorta", "liver", "tumour"]
    assert np.array_equal(mask.labels, np.select([scan.voxels < 5, scan.voxels < 60], [3, 2]))
    assert "tumour and liver in 5 voxels" in caplog.text
    assert is_mask(tmp_path / "masks")


@pytest.mark.parametrize("chosen", ["scan.hdr", "scan.img", "."])
def test_a_pair_of_files_is_one_scan(tmp_path, chosen):
    saved(tmp_path / "scan.img", kind=nibabel.Nifti1Pair)
    scan = open_image(tmp_path / chosen)
    assert np.array_equal(scan.geometry.as_stored(scan.voxels), VALUES)
    assert scan.geometry.stored_affine == pytest.approx(SKEWED)
    assert find_cases(tmp_path)[1] == []


@pytest.mark.parametrize(
    ("name", "renamed"), [("a.nii.gz", "a.nii (1).gz"), ("a.nii", "b.nii.gz"), ("a.nii.gz", "b.nii")]
)
def test_names_as_downloads_leave_them(tmp_path, name, renamed):
    assert open_image(saved(tmp_path / name).rename(tmp_path / renamed)).voxels.sum() == VALUES.sum()


def test_unknown_spacing_or_orientation_stops_measuring(tmp_path):
    nibabel.save(nibabel.AnalyzeImage(VALUES, SKEWED), tmp_path / "analyze.img")
    saved(tmp_path / "no_spacing.nii", sform_code=0, qform_code=1, pixdim=[1, 0, 0, 0, 0, 0, 0, 0])
    nrrd.write(str(tmp_path / "bare.nrrd"), VALUES, {"space": "left-posterior-superior"})
    (tmp_path / "bare.mha").write_bytes(
        b"DimSize = 4 5 6\nElementType = MET_SHORT\nElementDataFile = LOCAL\n" + VALUES.tobytes()
    )
    for name in ("analyze.hdr", "no_spacing.nii", "bare.nrrd", "bare.mha"):
        scan = open_image(tmp_path / name)
        mask = Mask(scan.voxels > 0, (), scan.geometry)
        with pytest.raises(SlimSegError, match="no voxel spacing or no orientation"):
            measure(scan, mask)
        assert len(measure(scan, mask, force=True)) == 1


@pytest.mark.parametrize(
    ("lost", "fields"), [(np.eye(4), {}), (np.diag([2, 2, 3, 1]), {}), (SKEWED, {"sform_code": 0})]
)
def test_a_mask_whose_header_was_lost_is_refused(tmp_path, lost, fields):
    near_zero = np.diag([2.0, 2, 3, 1])
    near_zero[:3, 3] = -3
    scan = open_image(saved(tmp_path / "scan.nii", affine=near_zero))
    with pytest.raises(SlimSegError, match="lost the position in its header"):
        open_mask(saved(tmp_path / "mask.nii", VALUES % 2, lost, **fields), scan)


def test_a_mask_that_lies_partly_outside_fits_only_a_crop_of_its_own_scan(tmp_path):
    shift = np.eye(4)
    shift[2, 3] = 4
    mask = saved(tmp_path / "mask.nii", np.ones_like(VALUES))
    with pytest.raises(SlimSegError, match=r"Only 33% of .* lies inside the image"):
        open_mask(mask, open_image(saved(tmp_path / "other.nii", affine=SKEWED @ shift)))
    assert open_mask(mask, open_image(saved(tmp_path / "crop.nii", VALUES[:, :, 4:], SKEWED @ shift))).labels.all()


@pytest.mark.parametrize("shear", [1e-4, 0.002, 0.6])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_itk_opens_the_mask_of_a_sheared_scan_and_its_copy_still_fits(tmp_path, kind, shear, caplog):
    affine = np.diag([2.0, 2, 3, 1])
    affine[1, 2:] = shear, 10
    scan = open_image(saved(tmp_path / "scan.nii", affine=affine, kind=kind))
    (path,) = save_mask(Mask(scan.voxels, (), scan.geometry), tmp_path / "mask.nii.gz")
    assert open_mask(path).geometry.matches(scan.geometry)
    assert not caplog.text
    SimpleITK.WriteImage(SimpleITK.ReadImage(path), tmp_path / "itk.nrrd")
    assert np.array_equal(open_mask(tmp_path / "itk.nrrd", scan).labels, scan.voxels)


def test_one_structure_is_one_whatever_its_value(tmp_path):
    for value in (255, 65535, -1, 0.5, 1e6):
        assert open_mask(saved(tmp_path / "mask.nii", VALUES % 2 * np.float32(value))).values() == [1]
    (tmp_path / "classes").mkdir()
    saved(tmp_path / "classes/liver.nii", VALUES % 2 * 7)
    assert open_mask(tmp_path / "classes").labels.sum() == VALUES.size / 2


@pytest.mark.parametrize(
    ("dtype", "padding"), [(np.int16, None), (np.int16, -2000), (np.uint16, 63536), (np.float32, -1024)]
)
def test_ct_without_its_intercept_is_shifted_with_a_notice(tmp_path, ct, dtype, padding, caplog):
    true = ct.voxels[::3].clip(-1024).astype(np.int16)
    stored = (true + 1024).astype(dtype)
    if padding:
        stored[:, :9], true[:, :9] = padding, -1024
    scan = open_image(saved(tmp_path / "scan.nii", stored))
    assert np.array_equal(scan.geometry.as_stored(scan.voxels), true)
    assert scan.is_hounsfield
    assert "without its intercept" in caplog.text


def test_other_scans_are_never_shifted_or_taken_for_hounsfield_units(tmp_path, ct):
    random = np.random.default_rng(0)
    drawn = np.pad(np.pad(np.full((8, 8, 8), 1000), 3, constant_values=30), 1, constant_values=-1000)
    mr = np.abs(random.normal(random.choice([0, 700, 1000], (30, 30, 30)), 60))
    for values, is_hounsfield in (
        (ct.voxels[::3], True),
        (drawn, True),
        (mr, False),
        (np.where(mr < 1, -90, mr), False),
        (np.pad(mr, 2, constant_values=-2000), False),
        (ct.voxels[::3].clip(0, 255), False),
    ):
        scan = open_image(saved(tmp_path / "scan.nii", values.astype(np.int16)))
        assert (scan.voxels.sum(), scan.is_hounsfield) == (values.astype(np.int16).sum(), is_hounsfield)


LABEL_FILES = {
    "labels.txt": '# ITK-SnAP\n 0 0 0 0 0 0 0 "Clear Label"\n 1 255 0 0 1 1 1 "é b"\n'
    ' 2 0 255 0 1 1 1 "Label 2"\n 3 0 0 9 1 1 1 "Label 3"\n',
    "My organs.LABEL": '1\t255\t0\t0\t0.5\t1\t1\t"é b"\n2\t0\t255\t0\t1\t1\t1\t"Label 2"',
    "mask_ColorTable.ctbl": "# Color table\n0 Background 0 0 0 0\n1 é_b 255 0 0 255\n2 class_2 0 255 0 255\n",
}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
@pytest.mark.parametrize("name", LABEL_FILES)
def test_a_label_file_names_the_classes(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(LABEL_FILES[name], encoding, newline=newline)
    (tmp_path / "classes.txt").write_text("no table")
    (tmp_path / "mask.txt").write_text("1 5 10 20 30 40")
    classes = open_mask(saved(tmp_path / "mask.nii", VALUES % 3)).classes
    assert [(entry.value, entry.name.replace("_", " "), entry.colour) for entry in classes] == [
        (1, "é b", "#ff0000"),
        (2, "class 2", "#00ff00"),
    ]


def test_a_label_file_with_a_bad_line_is_named(tmp_path):
    (tmp_path / "labels.txt").write_text('1 255 0 0 1 1 1 "liver"\n2 0 255 0 1 1 1 spleen')
    with pytest.raises(SlimSegError, match=r"labels\.txt has a line, 2,"):
        open_mask(saved(tmp_path / "mask.nii", VALUES % 3))
