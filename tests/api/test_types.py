"""The API takes the caller's own types, and gives them back."""

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK
from helpers import dice

from napari_slimseg import (
    Mask,
    SlimSegError,
    __version__,
    as_image,
    as_mask,
    convert_like,
    fine_tune,
    load_model,
    measure,
    open_mask,
    probabilities,
    save_mask,
    score,
    segment,
)
from napari_slimseg.images.classes import class_table
from napari_slimseg.plugin.samples import SAMPLE_CT


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Eight slices through the liver, stored with the axes in an unusual order."""
    path = tmp_path_factory.mktemp("scan") / "ct.nii.gz"
    slab = nibabel.load(SAMPLE_CT).slicer[:, :, 88:96]
    nibabel.save(slab.as_reoriented([[1, -1], [2, 1], [0, -1]]), path)
    return path


@pytest.fixture(scope="module")
def saved(path):
    save_mask(segment(path), path.with_name("seg.nii.gz"))
    return path.with_name("seg.nii.gz")


def with_affine(path):
    return np.asarray(nibabel.load(path).dataobj), nibabel.load(path).affine


@pytest.mark.parametrize(
    ("load", "values"),
    [
        (nibabel.load, lambda image: np.asarray(image.dataobj)),
        (SimpleITK.ReadImage, lambda image: SimpleITK.GetArrayFromImage(image).T),
        (with_affine, np.asarray),
        (str, np.asarray),
    ],
    ids=["nibabel", "SimpleITK", "array", "path"],
)
def test_a_scan_of_any_type_gets_its_mask_back_in_that_type(path, saved, load, values):
    image = load(path)
    result = convert_like(segment(image), image)
    expected = np.asarray(nibabel.load(saved).dataobj)
    assert (expected == 5).sum() > 5000
    assert np.mean(values(result) != expected) < 1e-4
    assert dice(as_mask(result, image).labels == 5, open_mask(saved).labels == 5) > 0.999


def test_results_keep_the_grid_and_leave_the_original_alone(path, saved):
    mask, theirs = open_mask(saved), SimpleITK.ReadImage(path)
    assert convert_like(mask, theirs).GetDirection() == theirs.GetDirection()
    assert np.array_equal(as_mask(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(saved)), theirs).labels, mask.labels)
    original = nibabel.load(path)
    result = convert_like(mask, original)
    assert (result.get_data_dtype(), original.get_data_dtype()) == (np.uint8, nibabel.load(path).get_data_dtype())
    assert np.array_equal(result.affine, original.affine)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_pil_images_mask_lies_on_its_own_pixels_whatever_its_exif_tag(lesion, orientation):
    pixels, truth = lesion[0].pixels[:500:2, 100::2], lesion[1][:500:2, 100::2]
    picture = PIL.Image.fromarray(pixels)
    picture.getexif()[PIL.ExifTags.Base.Orientation] = orientation
    mask = segment(picture)
    result = convert_like(mask, picture)
    assert dice(np.asarray(result) == 1, truth) > 0.9
    assert np.array_equal(as_mask(result, picture).labels, mask.labels)
    assert np.array_equal(as_mask(np.asarray(result), picture).labels, mask.labels)


def test_probabilities_are_those_behind_the_mask(path, saved, slimseg, tmp_path):
    array, affine = with_affine(path)
    maps, labels = probabilities(array, affine=affine), open_mask(saved).labels
    assert len(maps) == 13
    assert (labels[maps["liver"] > 0.51] == 5).all()
    assert dice(maps["liver"] > 0.5, labels == 5) > 0.99
    for note in ("ct_seg.nii.gz\n", "(done before)\n"):
        assert slimseg("segment", path, "-o", tmp_path, "--probabilities")[1].endswith(note)
    stored = np.load(tmp_path / "ct_probabilities.npz")
    np.testing.assert_allclose(stored["liver"], convert_like(maps["liver"], path), atol=1e-3)


def test_measuring_and_scoring(path, saved):
    liver = np.asarray(nibabel.load(saved).dataobj) == 5
    (row,) = measure(nibabel.load(path), liver)
    assert row["volume_ml"] == pytest.approx(liver.sum() * 0.027)
    assert score(SimpleITK.ReadImage(saved), saved)["liver"].dice == 1


def test_classes_that_the_reference_never_lists_are_not_scored(caplog):
    ours = Mask(np.array([[1, 2, 3]]), class_table({1: "liver", 2: "spleen", 3: "duodenum"}))
    scores = score(ours, Mask(np.array([[1, 0, 0]]), ours.classes[:2]))
    assert {name: one.dice for name, one in scores.items()} == {"liver": 1, "spleen": 0}
    assert caplog.messages == ["The reference never lists these classes, so they are not scored: duodenum."]


def test_fine_tuning_takes_white_on_black_as_the_models_one_class(lesion):
    photo, truth = lesion
    cases = [(PIL.Image.fromarray(photo.pixels), truth.astype(np.uint8) * 255)]
    assert fine_tune("skin-nmode", cases, seconds=0.1).card.classes == load_model("skin-nmode").card.classes


VOLUME = np.zeros((20, 30, 40))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: segment(None), "it is a NoneType; give a path"),
        (lambda: segment(VOLUME), "needs its affine"),
        (lambda: segment(VOLUME, affine=np.eye(3)), "4×4 affine"),
        (lambda: segment(VOLUME, affine=np.zeros((4, 4))), "spacing or directions are zero"),
        (lambda: segment(VOLUME + np.nan, affine=np.eye(4)), "NaN"),
        (lambda: segment(SAMPLE_CT, affine=np.eye(4)), "leave it out"),
        (lambda: segment(nibabel.Nifti1Image(np.zeros((4, 4, 4, 2)), np.eye(4))), "it is 4D"),
        (lambda: segment(SAMPLE_CT, quality="bset"), "no quality 'bset'; choose from fast, best"),
        (lambda: segment(SAMPLE_CT, device="gpu"), "no device 'gpu'"),
        (lambda: segment(SAMPLE_CT, 3), "is no model"),
        (lambda: fine_tune("skin-nmode", ("a.png", "b.png")), r"as \[\(image, mask\)\]"),
        (lambda: fine_tune("skin-nmode", [], seconds=0), "more than 0"),
        (lambda: as_mask(VOLUME.T, (VOLUME, np.eye(4))), "not that of its image's array"),
        (lambda: convert_like(VOLUME[0], as_image(VOLUME, np.eye(4))), "give the image that it is of"),
    ],
)
def test_a_wrong_argument_is_named_at_once(call, cause):
    with pytest.raises(SlimSegError, match=cause):
        call()


def test_the_version_and_the_settings_are_listed(slimseg):
    assert slimseg("--version")[:2] == (0, f"napari-slimseg {__version__}\n")
    status, listing, _ = slimseg("train", "--list-settings")
    assert status == 0
    assert {"learning_rate", "widths", "solver"} <= {line.split()[0] for line in listing.splitlines()}
