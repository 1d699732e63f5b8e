import json

import nibabel
import numpy as np
import PIL.Image
from helpers import rows_in

from napari_slimseg import Mask, load_model, open_image, save_mask
from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.study.exports import Request


def table_of(sitting, tmp_path):
    sitting.do(sitting.review.bulk.export, tmp_path / "tables", Request("tables"))
    return rows_in(tmp_path / "tables/measurements.csv")


def nnunet_of(sitting, tmp_path):
    sitting.do(sitting.review.bulk.export, tmp_path / "nnunet", Request("nnunet"))
    return json.loads((tmp_path / "nnunet/dataset.json").read_text())


def test_an_imported_and_a_predicted_photo_have_one_class_and_no_name_leaves(sit, photo_folder, tmp_path):
    (photo_folder / "masks/case1.png").unlink()
    sitting = sit(photo_folder)
    sitting.accept()
    labels, pixels = sitting.labels.copy(), sitting.case.image.pixels
    sitting.accept()
    description = nnunet_of(sitting, tmp_path)
    assert (description["labels"], description["numTraining"]) == ({"background": 0, "lesion": 1}, 2)
    assert np.array_equal(PIL.Image.open(tmp_path / "nnunet/labelsTr/case_0001.png"), labels)
    dataset = read_dataset(tmp_path / "nnunet")
    assert np.array_equal(dataset.open(dataset.cases[1])[0].pixels, pixels)
    assert not any(b"case1" in path.read_bytes() for path in (tmp_path / "nnunet").rglob("*.*"))
    (key,) = (photo_folder / "slimseg-study/exports").iterdir()
    assert "case_0001,images/case1" in key.read_text("utf-8-sig")
    assert [row["status"] for row in table_of(sitting, tmp_path)] == ["reviewed"] * 2 + ["new"] * 4


def test_a_mask_that_was_saved_again_without_names_keeps_its_classes(sit, scans, tmp_path):
    sitting = sit(scans)
    sitting.accept()
    sitting.statuses()
    path = scans / "slimseg-study/masks/a_seg.nii.gz"
    stored = nibabel.load(path)
    labels = np.asarray(stored.dataobj).astype(np.int16)
    labels[0, 0, 0] = 5
    nibabel.save(nibabel.Nifti1Image(labels, stored.affine), path)
    sitting.accept()
    assert not sitting.go_to("a").annotation.standing.accepted
    sitting.accept()
    organs = {entry.name: entry.value for entry in load_model("ct-organs-d2mlp").card.classes}
    assert nnunet_of(sitting, tmp_path)["labels"] == {"background": 0, **organs}
    assert np.array_equal(nibabel.load(tmp_path / "nnunet/labelsTr/case_0000.nii.gz").dataobj, labels)


def test_none_and_never_looked_at_differ(sit, scans, tmp_path):
    sitting = sit(scans)
    sitting.paint(sitting.labels == 7, 0)
    sitting.bench.choose_models([load_model("ct-liver-d2mlp")])
    sitting.accept()
    sitting.paint(np.s_[0, 0, 0], 5)
    sitting.accept()
    spleens = {row["case"]: row["volume_ml"] for row in table_of(sitting, tmp_path) if row["class"] == "spleen"}
    assert spleens == {"a": "0.0000"}
    assert "spleen" in sitting.review.describe("b")[-1]
    ignore = nnunet_of(sitting, tmp_path)["labels"]["ignore"]
    assert "not looked at for every class" in sitting.bench.message
    exported = open_image(tmp_path / "nnunet/labelsTr/case_0001.nii.gz").voxels
    assert np.array_equal(exported == ignore, sitting.labels == 0)


def test_an_ignore_label_outlives_acceptance(sit, photo_folder, tmp_path):
    (photo_folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "mole": 1, "ignore": 2}}))
    for path in (photo_folder / "masks").iterdir():
        labels = (np.asarray(PIL.Image.open(path)) > 0).astype(np.uint8)
        labels[:10] = 2
        PIL.Image.fromarray(labels).save(path)
    sitting = sit(photo_folder)
    sitting.paint(np.s_[0], 0)
    sitting.accept()
    assert nnunet_of(sitting, tmp_path)["labels"] == {"background": 0, "mole": 1, "ignore": 2}
    exported = np.asarray(PIL.Image.open(tmp_path / "nnunet/labelsTr/case_0000.png"))
    assert np.flatnonzero((exported == 2).all(1)).tolist() == list(range(1, 10))


def test_a_scale_belongs_to_its_photo_and_is_kept(sit, photos, tmp_path):
    sitting = sit(photos)
    area = np.count_nonzero(sitting.labels)
    sitting.case.note(pixel_mm=0.5)
    sitting.accept()
    sitting.quit()
    first, second = table_of(sit(photos), tmp_path)
    assert (float(first["area_mm2"]), float(first["pixel_mm"])) == (area / 4, 0.5)
    assert (second["area_mm2"], second["pixel_mm"], float(second["area_px2"]) > 0) == ("", "", True)


def test_training_on_a_study_uses_its_reviewed_cases(sit, photos, slimseg, tmp_path):
    sitting = sit(photos)
    sitting.statuses()
    command = "train", photos, "-o", tmp_path / "mine", "--from", "skin-nmode", "--set", "steps=1"
    assert "no reviewed case" in slimseg(*command)[2]
    sitting.accept(), sitting.accept(), sitting.statuses()
    assert slimseg(*command)[0] == 0
    assert load_model(tmp_path / "mine").card.data.startswith("2 photos")


def test_measuring_a_data_set_writes_nothing(photo_folder, slimseg):
    save_mask(Mask(np.zeros((150, 200), np.uint8)), photo_folder / "masks/case0.png", overwrite=True)
    before = sorted(photo_folder.rglob("*"))
    status, table, _ = slimseg("measure", photo_folder, "--csv")
    assert (status, table.count("class 1"), sorted(photo_folder.rglob("*"))) == (0, 5, before)
