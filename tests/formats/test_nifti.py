import nibabel
import numpy as np
import pytest

from napari_slimseg import Mask, SlimSegError, open_image, open_mask, save_mask, segment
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
    assert type(mask) is kind
    assert np.array_equal(mask.affine, source.affine)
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
