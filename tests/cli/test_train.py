import csv
import io
import json

import nibabel
import numpy as np
import pytest

from napari_slimseg import load_model
from napari_slimseg.plugin.samples import SAMPLE_CT

TINY = ("--architecture", "unext-s-euler", "--set", "size=[32,32]", "--set", "batch=4")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_models(slimseg):
    rows = {row["name"]: row for row in rows_of(slimseg("models", "--csv")[1])}
    assert rows["ct-liver-d2mlp"]["classes"] == "1 liver, 2 liver tumour"
    assert rows["skin-nmode"]["score"].startswith("IoU 0.")
    assert (rows["ct-prompt-nmode"]["task"], rows["ct-prompt-nmode"]["for"]) == ("prompt", "scan")
    assert all(row["terms"] and row["known failures"] for row in rows.values())
    assert "Known failures:" in slimseg("models")[1]
    assert "ege-unet-multistep" in slimseg("models", "--architectures")[1]


def test_a_model_is_imported_renamed_and_deleted(slimseg, user_folder, tmp_path):
    def own():
        return [row["name"] for row in rows_of(slimseg("models", "--csv")[1]) if str(user_folder) in row["folder"]]

    assert slimseg("models", "import", load_model("skin-nmode").folder)[0] == 0
    assert own() == ["skin-nmode-2"]
    assert load_model("skin-nmode-2").graph.exists()
    assert "not a SlimSeg model" in slimseg("models", "import", tmp_path)[2]
    for taken in ("skin-d2mlp", "ct-prompt-nmode", "../up", " "):
        assert "taken or cannot be" in slimseg("models", "rename", "skin-nmode-2", taken)[2]
    slimseg("models", "rename", "skin-nmode-2", "my moles")
    assert own() == ["my moles"]
    assert "not in your store" in slimseg("models", "delete", "skin-nmode", "--yes")[2]
    slimseg("models", "delete", "my moles", "--yes")
    assert own() == []


def test_train_then_segment_with_the_result(photo_folder, tmp_path, slimseg):
    assert (
        slimseg(
            "train", photo_folder, "-o", tmp_path / "mine", *TINY, "--set", "steps=80", "--set", "learning_rate=0.01"
        )[0]
        == 0
    )
    assert load_model(tmp_path / "mine").graph.exists()
    assert str(tmp_path) not in (tmp_path / "mine/card.json").read_text()
    slimseg("segment", photo_folder / "images", "-o", tmp_path / "out", "--model", tmp_path / "mine")
    assert float(rows_of(slimseg("evaluate", tmp_path / "out", photo_folder / "masks", "--csv")[1])[-1]["dice"]) > 0.85
    assert "exists already" in slimseg("train", photo_folder, "-o", tmp_path / "mine")[2]


def test_fine_tune_on_an_nnunet_folder_with_an_ignore_label(tmp_path, ct_mask, slimseg):
    source = nibabel.load(SAMPLE_CT)
    labels = np.full(source.shape, 99, np.uint8)
    labels[..., 85::6] = ct_mask.geometry.as_stored(ct_mask.labels)[..., 85::6]
    for name, image in (("imagesTr/a_0000", source), ("labelsTr/a", nibabel.Nifti1Image(labels, source.affine))):
        (tmp_path / name).parent.mkdir()
        nibabel.save(image, tmp_path / f"{name}.nii.gz")
    names = {entry.name: entry.value for entry in ct_mask.classes} | {"background": 0, "ignore": 99}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": names}))
    status, output, _ = slimseg(
        "train", tmp_path, "-o", tmp_path / "tuned", "--from", "ct-organs-d2mlp", "--minutes", 0.02
    )
    assert status == 0
    assert "Judged on 1 of 5 slices of one scan" in output
    assert load_model(tmp_path / "tuned").card.classes == ct_mask.classes


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--recipe", "nope"), "choose from ct, photo"),
        (("--architecture", "nope"), "choose from d2mlp"),
        (("--set", "nope=1"), "nope"),
        (("--minutes", 0), "greater than 0"),
        (("--recipe", "abdomen"), "is a photo"),
        (("--from", "skin-nmode", "--architecture", "unet"), "fine-tuning"),
        (("--validate", "nope*", *TINY), "No case matches"),
    ],
)
def test_train_refusals(photo_folder, tmp_path, slimseg, arguments, cause):
    status, _, errors = slimseg("train", photo_folder, "-o", tmp_path / "mine", *arguments)
    assert status == 1
    assert cause in errors


def test_the_folder_around_a_data_set_is_refused(photo_folder, tmp_path, slimseg):
    (photo_folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "scar": 1}}))
    assert "give that folder" in slimseg("train", tmp_path, "-o", tmp_path / "mine", "--from", "skin-nmode")[2]


@pytest.mark.slow
def test_the_nmode_papers_protocol_gives_a_mean_and_a_deviation(photo_folder, tmp_path, slimseg):
    assert (
        slimseg(
            "train",
            photo_folder,
            "-o",
            tmp_path / "row",
            "--recipe",
            "nmode-paper",
            *TINY,
            "--set",
            "epochs=60",
            "--set",
            "learning_rate=0.03",
        )[0]
        == 0
    )
    scores = [
        float(row["pooled_iou"]) for row in rows_of((tmp_path / "row/scores.csv").read_text()) if row["class"] == "mean"
    ]
    assert scores[5:] == pytest.approx([np.mean(scores[:5]), np.std(scores[:5], ddof=1)], abs=1e-3)
    assert scores[5] > 0.3


@pytest.mark.slow
def test_the_d2mlp_papers_protocol_runs_on_the_flare_layout(tmp_path, ct_mask, slimseg):
    source = nibabel.load(SAMPLE_CT)
    labels = nibabel.Nifti1Image(ct_mask.geometry.as_stored(ct_mask.labels == 5).astype(np.uint8), source.affine)
    for index in range(5):
        for name, image in ((f"TrainingImg/train_00{index}_0000", source), (f"TrainingMask/train_00{index}", labels)):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            nibabel.save(image.slicer[:, :, 90 + index : 94 + index], tmp_path / f"{name}.nii.gz")
    small = (
        "size=[64,64]",
        "widths=[8,8,8,8,8]",
        "encoder_depths=[1,0,0,0,1]",
        "decoder_depths=[0,0,0,0]",
        "batch=2",
        "steps=3",
    )
    settings = [word for setting in small for word in ("--set", setting)]
    assert slimseg("train", tmp_path, "-o", tmp_path / "row", "--recipe", "d2mlp-paper", *settings)[0] == 0
    assert [row["run"] for row in rows_of((tmp_path / "row/scores.csv").read_text())][:7] == [*"12345", "mean", "SD"]
