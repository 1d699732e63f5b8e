import csv
import io
import json
import os
import shutil

import nibabel
import numpy as np
import PIL.Image
import pytest
from helpers import SLIMSEG, assert_organs_in_place, axial, dice, run, write_series

from napari_slimseg import load_model, open_mask, save_mask, segment
from napari_slimseg.inference.cohort import FileTask
from napari_slimseg.plugin.samples import SAMPLE_CT

TINY = ("--architecture", "unext-s-euler", "--set", "size=[32,32]", "--set", "batch=4")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def listing(folder):
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*_seg*") if ".slimseg" not in path.parts
    )


def test_a_mixed_folder_is_mirrored_and_a_bad_file_stops_nothing(tmp_path, lesion, slimseg):
    photo, truth = lesion
    for name in ("a/x.jpg", "a/x.png", "b/x.png", "b/x_seg.png"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(photo.pixels).save(tmp_path / "in" / name)
    shutil.copy(SAMPLE_CT, tmp_path / "in/ct.nii.gz")
    (tmp_path / "in/[red]bad.nii.gz").write_bytes(SAMPLE_CT.read_bytes()[:9999])
    (tmp_path / "in/notes.txt").write_text("hello")
    status, _, errors = slimseg("segment", tmp_path / "in", "-o", tmp_path / "out")
    assert status == 1
    assert errors.count("\n") == 2
    assert "Passed over 1 masks" in errors
    assert "[red]bad.nii.gz is damaged" in errors
    assert listing(tmp_path / "out") == ["a/x_jpg_seg.png", "a/x_png_seg.png", "b/x_seg.png", "ct_seg.nii.gz"]
    assert_organs_in_place(open_mask(tmp_path / "out/ct_seg.nii.gz"))
    assert dice(np.asarray(PIL.Image.open(tmp_path / "out/b/x_seg.png")) == 255, truth) > 0.9


def test_equal_names_from_several_inputs_never_collide(photo_folder, tmp_path, slimseg):
    other = shutil.copytree(photo_folder / "images", photo_folder / "other")
    assert slimseg("segment", photo_folder / "images/case0.png", other / "case0.png", "-o", tmp_path / "out")[0] == 0
    assert listing(tmp_path / "out") == ["images/case0_seg.png", "other/case0_seg.png"]


def test_what_is_done_is_skipped_and_nothing_else_is_replaced_unasked(photo_folder, tmp_path, slimseg):
    command = ("segment", photo_folder / "images", "-o", photo_folder / "images")
    assert slimseg(*command)[0] == 0
    status, output, _ = slimseg(*command)
    assert (status, output.count("done before")) == (0, 6)

    corrected = photo_folder / "images/case1_seg.png"
    PIL.Image.new("L", (150, 200)).save(corrected)
    for other in ((), ("--model", "skin-d2mlp")):
        status, _, errors = slimseg(*command, *other)
        assert (status, errors.count("exists already")) == (1, 6 if other else 1)
    assert not open_mask(corrected).labels.any()


def test_overwrite_spares_a_hand_made_mask_among_the_inputs(photo_folder, tmp_path, slimseg):
    images = photo_folder / "images"
    assert slimseg("segment", images / "case0.png", "-o", images)[0] == 0
    (tmp_path / "out").mkdir()
    for folder in (images, tmp_path / "out"):
        PIL.Image.new("L", (150, 200)).save(folder / "case1_seg.png")
    status, output, errors = slimseg("segment", images, "-o", images, "--overwrite")
    assert (status, output.count("_seg.png\n")) == (1, 5)
    assert "case1_seg.png lies among the inputs" in errors
    assert not open_mask(images / "case1_seg.png").labels.any()
    assert slimseg("segment", images, "-o", tmp_path / "out", "--overwrite")[0] == 0
    assert open_mask(tmp_path / "out/case1_seg.png").labels.any()


def test_several_models_go_into_one_mask_and_count_in_its_receipt(tmp_path, ct, ct_mask, slimseg):
    command = ("segment", SAMPLE_CT, "-o", tmp_path, "--model", "ct-organs-d2mlp")
    assert slimseg(*command, "--model", "ct-liver-d2mlp")[0] == 0
    mask, liver = open_mask(tmp_path / "example_ct_seg.nii.gz", ct), segment(ct, "ct-liver-d2mlp")
    value = {entry.name: entry.value for entry in mask.classes}
    assert value.keys() == {entry.name for entry in ct_mask.classes + liver.classes}
    assert dice(mask.labels == value["liver"], liver.labels == 1) > 0.98
    assert dice(mask.labels == value["spleen"], ct_mask.labels == value["spleen"]) > 0.95
    assert "done before" in slimseg(*command, "--model", "ct-liver-d2mlp")[1]
    assert "exists already" in slimseg(*command)[2]


@pytest.mark.parametrize("version", [1, 2])
def test_slices_overwritten_in_place_are_not_done_before(tmp_path, ct, slimseg, version):
    files = write_series(tmp_path / "ct", ct.voxels[:6], axial(range(0, -18, -3)), spacing=(3, 3))
    command = ("segment", tmp_path / "ct", "-o", tmp_path / "out", "--model", "ct-organs-d2mlp")
    assert slimseg(*command)[0] == 0
    receipt = tmp_path / "out/.slimseg/ct_seg.nii.gz.json"
    if version == 1:
        folder, method = (tmp_path / "ct").stat(), [load_model("ct-organs-d2mlp").digest, "fast", []]
        origin = {"format_version": 1, "method": method, "source": [folder.st_size, folder.st_mtime_ns]}
        receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"origin": origin}))
    assert "done before" in slimseg(*command)[1]
    files[1].write_bytes(files[1].read_bytes()[:-2] + b"\1\1")
    os.utime(files[1], (0, receipt.stat().st_mtime + 1))
    status, output, errors = slimseg(*command)
    assert (status, output) == (1, "")
    assert "exists already" in errors


def test_a_file_removed_during_a_batch_stops_nothing(photo_folder, tmp_path, slimseg, monkeypatch):
    store = FileTask.store

    def store_and_remove(*arguments):
        (photo_folder / "images/case5.png").unlink(missing_ok=True)
        store(*arguments)

    monkeypatch.setattr(FileTask, "store", store_and_remove)
    monkeypatch.setattr("napari_slimseg.inference.batch.usable_cores", lambda: 1)
    status, _, errors = slimseg("segment", photo_folder / "images", "-o", tmp_path / "out")
    assert (status, len(listing(tmp_path / "out"))) == (1, 5)
    assert "case5.png does not exist" in errors


@pytest.mark.parametrize("output", ["loop", "loop/masks", "file"])
def test_an_output_that_is_no_folder_gets_one_sentence(photo_folder, tmp_path, slimseg, output):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "file").touch()
    status, _, errors = slimseg("segment", photo_folder / "images", "-o", tmp_path / output)
    assert (status, errors.count("\n")) == (1, 1)
    assert f"{output} could not be written" in errors


def test_an_input_is_never_overwritten(photo_folder, slimseg):
    folder = photo_folder / "images"
    named_like_a_mask = shutil.copy(folder / "case0.png", folder / "case0_seg.png")
    status, _, errors = slimseg("segment", folder / "case0.png", named_like_a_mask, "-o", folder, "--overwrite")
    assert status == 1
    assert "is an input" in errors
    assert named_like_a_mask.read_bytes() == (folder / "case0.png").read_bytes()


@pytest.mark.parametrize(
    ("name", "written"), [("nrrd", "example_ct_seg.seg.nrrd"), ("stl", "example_ct_seg_5_liver.stl")]
)
def test_formats(tmp_path, slimseg, name, written):
    assert slimseg("segment", SAMPLE_CT, "-o", tmp_path, "--format", name)[0] == 0
    assert written in listing(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("missing.nii",), "missing.nii does not exist"),
        ((__file__,), "is not NIfTI"),
        ((SAMPLE_CT, "--model", "nope"), "one of ct-organs"),
        ((SAMPLE_CT, "--model", "skin-nmode"), "add --force"),
        ((SAMPLE_CT, "--format", "png"), "not a format for the mask of a scan"),
    ],
)
def test_refusals(tmp_path, slimseg, arguments, cause):
    status, _, errors = slimseg("segment", *arguments, "-o", tmp_path / "out")
    assert status == 1
    assert cause in errors
    assert not (tmp_path / "out").exists()


def test_evaluate_matches_classes_by_name_and_grids_by_position(tmp_path, ct_mask, slimseg):
    save_mask(ct_mask, tmp_path / "truth/a.nii.gz")
    top = len(ct_mask.classes) + 1
    renumbered = tuple(entry.changed(value=top - entry.value) for entry in ct_mask.classes)
    save_mask(
        ct_mask.renumbered({value: top - value for value in range(1, top)}, renumbered),
        tmp_path / "ours/a_seg.seg.nrrd",
    )
    truth = nibabel.load(tmp_path / "truth/a.nii.gz")
    nibabel.save(truth.as_reoriented([[2, -1], [0, 1], [1, -1]]), tmp_path / "truth/a.nii.gz")
    status, output, _ = slimseg("evaluate", tmp_path / "ours", tmp_path / "truth", "--csv")
    assert status == 0
    assert {(row["dice"], row["hausdorff95"]) for row in rows_of(output)} == {("1.0000", "0.0000")}
    grouped = slimseg("evaluate", tmp_path / "ours", tmp_path / "truth", "--csv", "--group", "kidneys=3,4")[1]
    assert [row["class"] for row in rows_of(grouped)] == ["kidneys"] * 2


def test_evaluate_compares_two_sets_and_misses_no_case(photo_folder, tmp_path, slimseg):
    slimseg("segment", photo_folder / "images", "-o", tmp_path / "ours")
    status, output, _ = slimseg(
        "evaluate", tmp_path / "ours", photo_folder / "masks", "--against", photo_folder / "masks"
    )
    assert status == 0
    assert "on 6 cases" in output
    assert "p = 0.03125" in output
    (tmp_path / "ours/case3_seg.png").unlink()
    status, _, errors = slimseg("evaluate", tmp_path / "ours", photo_folder / "masks")
    assert status == 1
    assert "case3.png has no single prediction" in errors


def strips(root, **cases):
    """Masks of scans that are one row of these values."""
    for name, values in cases.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(np.uint8(values)[:, None, None], np.eye(4)), root / f"{name}.nii.gz")
    return root


def means(output):
    return {row["class"]: row for row in rows_of(output) if row["case"] == "mean"}


def test_evaluate_says_when_classes_go_by_number_and_how_they_seem_to_lie(tmp_path, slimseg):
    ours, truth = strips(tmp_path / "ours", a=[1, 2, 3, 0]), strips(tmp_path / "truth", a=[2, 1, 3, 0])
    _, output, errors = slimseg("evaluate", ours, truth, "--csv")
    assert means(output)["mean"]["dice"] == "0.3333"
    assert "compared by number and may not correspond" in errors
    assert "1 on 2, 2 on 1)" in errors
    (ours / "dataset.json").write_text('{"labels": {"liver": 1, "spleen": 2, "aorta": 3}}')
    (truth / "labels.txt").write_text('1 9 0 0 1 1 1 "Spleen"\n2 0 9 0 1 1 1 "Liver"\n3 0 0 9 1 1 1 "artery"')
    _, output, errors = slimseg("evaluate", ours, truth, "--csv")
    assert (means(output)["Liver"]["dice"], means(output)["Spleen"]["dice"]) == ("1.0000", "1.0000")
    assert errors.splitlines() == [
        "Note: The reference never lists these classes, so they are not scored: aorta.",
        "Note: Only one side names these classes, which therefore score 0: artery.",
    ]


def test_evaluate_takes_one_structure_for_one_and_counts_what_its_means_leave_out(tmp_path, slimseg):
    ours = strips(tmp_path / "ours", a=[0, 1, 1], missed=[0, 0, 0], none=[0, 0, 0])
    truth = strips(tmp_path / "truth", a=[0, 63, 63], missed=[0, 63, 0], none=[0, 0, 0])
    _, output, errors = slimseg("evaluate", ours, truth, "--csv")
    (mean,) = means(output).values()
    assert [mean[column] for column in ("dice", "cases", "left_out", "left_out_of_distances")] == [
        "0.5000",
        "2",
        "1",
        "2",
    ]
    assert "the value 1 was scored against 63" in errors


def test_evaluate_scores_nnunet_s_regions(tmp_path, slimseg):
    ours, truth = strips(tmp_path / "ours", a=[1, 1, 2]), strips(tmp_path / "set/labelsTr", a=[1, 2, 2])
    (tmp_path / "set/dataset.json").write_text(
        '{"labels": {"liver": [1, 2], "tumour": 2}, "regions_class_order": [1, 2]}'
    )
    scores = means(slimseg("evaluate", ours, truth, "--csv")[1])
    assert (scores["liver"]["dice"], scores["tumour"]["dice"]) == ("1.0000", "0.6667")


def test_evaluate_never_scores_one_patient_against_another(tmp_path, slimseg):
    ours = strips(tmp_path / "ours", **{"jones/ct_seg": [0, 1], "miller/ct_seg": [0, 1]})
    truth = strips(tmp_path / "truth", **{"smith/ct_seg": [0, 1], "miller/segmentation": [0, 1]})
    status, output, errors = slimseg("evaluate", ours, truth, "--csv")
    assert (status, means(output)["class 1"]["cases"]) == (1, "1")
    assert "smith/ct_seg.nii.gz has no single prediction" in errors


def test_evaluate_takes_a_data_set_s_own_folder(photo_folder, tmp_path, slimseg):
    slimseg("segment", photo_folder, "-o", tmp_path / "ours")
    whole, masks = (slimseg("evaluate", tmp_path / "ours", truth) for truth in (photo_folder, photo_folder / "masks"))
    assert whole == masks
    assert (whole[0], whole[2], whole[1].count("case")) == (0, "", 8)


def test_evaluate_counts_only_what_was_reviewed_in_two_studies(photo_folder, tmp_path, slimseg, sit):
    first, second = photo_folder / "images", shutil.copytree(photo_folder / "images", tmp_path / "second")
    for folder, reviewed in ((first, 3), (second, 2)):
        sitting = sit(folder)
        for _ in range(reviewed):
            sitting.accept()
        sitting.bench.close()
    status, output, errors = slimseg("evaluate", first, second, "--csv")
    assert (status, [row["case"] for row in rows_of(output)]) == (0, ["case0", "case1", "mean"])
    assert "2 of its 6 cases count, as they are reviewed" in errors
    assert "case2 has no single prediction" in slimseg("evaluate", second, first / "slimseg-study")[2]
    against_truth = means(slimseg("evaluate", second, photo_folder / "masks", "--csv")[1])["lesion"]
    assert int(against_truth["cases"]) >= 3
    assert float(against_truth["dice"]) > 0.8


def test_measure_one_image_or_a_folder(photo_folder, slimseg):
    area = np.count_nonzero(PIL.Image.open(photo_folder / "masks/case0.png"))
    output = slimseg(
        "measure", photo_folder / "images/case0.png", photo_folder / "masks/case0.png", "--csv", "--pixel-mm", 2
    )[1]
    assert float(rows_of(output)[0]["area_mm2"]) == 4 * area
    assert [float(row["area_px2"]) for row in rows_of(slimseg("measure", photo_folder, "--csv")[1])] == [area] * 6
    assert sorted(path.name for path in photo_folder.iterdir()) == ["images", "masks"]


def test_a_name_that_the_terminals_code_page_lacks_stops_nothing(photos, tmp_path):
    (photos / "case0.png").rename(photos / "Łukasz.png")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    ended = run(*SLIMSEG, "segment", photos, "-o", tmp_path / "out", env=environment, capture_output=True)
    assert len(ended.stdout.splitlines()) == 6
    assert "Łukasz_seg.png" in ended.stdout.decode()
