import json
import re
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from napari_slimseg import Mask, SlimSegError, load_model
from napari_slimseg.models.store import user_store
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.study.exports import Request
from napari_slimseg.study.study import Study
from napari_slimseg.workbench.teaching import Outcome, Run


def test_a_whole_sitting(sit, photos, tmp_path):
    """Correct, accept, go back, teach and export, for a user who draws lesions with a wide margin."""
    sitting = sit(photos)
    bench, teaching = sitting.bench, sitting.bench.teaching
    bench.classes.rename(1, "mole")
    bench.tools.radius = 16
    for _ in range(5):
        bench.tools.grow(), sitting.accept()
    sitting.do(bench.undo), sitting.accept()
    narrow = sitting.labels.sum()
    teaching.settings = {"steps": 40}
    sitting.do(teaching.train_on_reviewed)
    assert teaching.outcome.text.startswith("Better.")
    assert "of 5 cases" in teaching.outcome.text
    assert sitting.labels.sum() > 1.2 * narrow
    assert sitting.names == {1: "mole"}
    assert Study.open(photos).models("photo")[0].folder == photos / "slimseg-study/models/skin-nmode-tuned-1"

    sitting.do(teaching.go_back)
    assert (bench.choice.model_names("photo"), sitting.labels.sum()) == (("skin-nmode",), narrow)
    sitting.do(sitting.review.bulk.export, tmp_path / "out", Request("nnunet"))
    assert len(list((tmp_path / "out" / "labelsTr").iterdir())) == 5


def test_a_worse_model_is_listed_but_not_chosen(sit, photo_folder, lesion):
    for path in (photo_folder / "masks").iterdir():
        if path.stem not in ("case2", "case4"):  # Only those that are held back stay right.
            PIL.Image.fromarray(np.asarray(PIL.Image.open(path)) == 0).save(path)
    sitting = sit()
    bench, teaching = sitting.bench, sitting.bench.teaching
    bench.add_image(lesion[0])
    teaching.settings = {"steps": 6, "learning_rate": 0.01}
    sitting.do(teaching.lessons.use_folder, photo_folder)
    assert "6 cases" in teaching.describe_plan()
    sitting.do(teaching.train)
    assert teaching.outcome.text.startswith("Worse.")
    assert bench.choice.model_names("photo") == ("skin-nmode",)
    assert "skin-nmode-tuned-1" in [model.name for model in bench.available_models()]


def test_a_fresh_architecture_learns_from_a_mask_accepted_in_one_click(sit, lesion, user_folder, monkeypatch):
    monkeypatch.setattr("napari_slimseg.training.job.exporting", lambda *_: iter(()))
    sitting = sit()
    bench, teaching = sitting.bench, sitting.bench.teaching
    bench.files.use_mask(bench.add_image(lesion[0]), Mask(lesion[1].astype(np.uint8)))
    assert "Nothing to learn from" in teaching.describe_plan()
    sitting.do(bench.tools.confirm_whole)
    assert "1 accepted mask" in teaching.describe_plan()
    teaching.start, teaching.name, teaching.settings = ARCHITECTURES["unext-s-euler"], "my first", {"steps": 2}
    sitting.do(teaching.train)
    assert "no parent" in teaching.outcome.text
    sitting.do(teaching.adopt)
    assert [model.folder for model in bench.choice.models("photo")] == [user_folder / "models/my first"]


def offer(bench, parent, **changes):
    """End a run without training: the new model has its parent's weights, and other names for its classes."""
    model = load_model(parent)
    classes = [entry.changed(name=changes.get(entry.name, entry.name)) for entry in model.card.classes]
    new = replace(model, card=model.card.changed(parent=parent, classes=classes)).copy_to(user_store() / "new")
    bench.teaching.outcome = Outcome(new, Run(bench.choice, bench.case))
    return new


def test_going_back_restores_the_mask_of_two_models_and_keeps_later_edits(sit, scans):
    sitting = sit(scans)
    bench, teaching = sitting.bench, sitting.bench.teaching
    bench.choose_models([load_model("ct-liver-d2mlp")])
    sitting.do(bench.segmenter.segment)
    before, standing = sitting.labels.copy(), sitting.case.annotation.standing
    offer(bench, "ct-liver-d2mlp", **{"liver": "spleen", "liver tumour": "cyst"})
    sitting.do(teaching.adopt)
    assert not np.array_equal(sitting.labels, before)
    sitting.paint(np.s_[0, :2, :2], 1)
    before[0, :2, :2] = 1
    adopted = sitting.labels.copy()
    teaching.go_back()
    assert np.array_equal(sitting.labels, before)
    assert sitting.case.annotation.standing == standing
    assert bench.choice.model_names("scan") == ("ct-liver-d2mlp",)
    sitting.do(bench.undo)
    assert np.array_equal(sitting.labels, adopted)


def test_going_back_before_the_new_models_mask_has_landed_drops_it(sit, photos):
    sitting = sit(photos)
    teaching, before = sitting.bench.teaching, sitting.labels.copy()
    offer(sitting.bench, "skin-nmode", lesion="scar")
    teaching.adopt()
    sitting.do(teaching.go_back)
    assert np.array_equal(sitting.labels, before)


def test_going_back_restores_every_case_of_a_study_that_is_not_accepted(sit, photos):
    sitting = sit(photos)
    bench, teaching = sitting.bench, sitting.bench.teaching
    sitting.go_to("case5"), sitting.go_to("case0")
    assert not bench.save_all()
    offer(bench, "skin-nmode", lesion="scar")
    sitting.do(teaching.adopt)
    assert "Re-predict them" in bench.actions
    sitting.do(sitting.review.bulk.segment_new)
    sitting.go_to("case1"), sitting.accept(), sitting.go_to("case2")
    sitting.do(teaching.go_back)
    assert not bench.save_all()
    study = Study.open(photos)
    for name in study.entries:
        annotation = study.open_work(name).annotation
        expected = ("new", "scar") if name == "case1" else ("skin-nmode", "lesion")
        assert (*annotation.standing.models, *map(annotation.name_of, annotation.mask().values())) == expected
        assert [entry.name for entry in annotation.lesson().classes] == [expected[1]]


def test_a_budget_is_steps_with_their_time_and_a_short_run_goes_on(sit, photos):
    sitting = sit(photos)
    bench, teaching = sitting.bench, sitting.bench.teaching
    for _ in range(4):
        bench.tools.grow(), sitting.accept()
    assert not bench.save_all()
    sitting.do(teaching.warm_up)
    assert re.fullmatch(
        r"Will learn from 4 reviewed cases. 200 steps, about \d+ (s|min) here.", teaching.describe_plan()
    )
    teaching.settings = {"steps": 2}
    sitting.do(teaching.train)
    first = teaching.outcome.model
    assert "too short" in teaching.outcome.text
    teaching.started.connect(teaching.stop)
    sitting.do(teaching.go_on)
    second = teaching.outcome.model
    assert second.card.lineage == ("skin-nmode", first.name)
    assert json.loads((second.folder / "run.json").read_text())["recipe"]["steps"] == 200
    assert second.card.verdict.held_back == first.card.verdict.held_back == "1 of 4 cases"
    sitting.do(teaching.adopt)
    assert bench.choice.model_names("photo") == (second.name,)


def test_the_chosen_model_outlasts_the_window_a_new_name_and_not_its_deletion(sit, lesion):
    bench = sit().bench
    bench.add_image(lesion[0])
    model = offer(bench, "skin-nmode")
    bench.teaching.adopt()
    bench.wait()
    model = bench.library.rename(model, "moles")
    assert bench.choice.model_names("photo") == sit().bench.lone_choice.model_names("photo") == ("moles",)
    bench.library.delete(model)
    assert bench.choice.model_names("photo") == sit().bench.lone_choice.model_names("photo") == ("skin-nmode",)
    with pytest.raises(SlimSegError, match="not in your store"):
        bench.library.delete(load_model("skin-nmode"))


def test_the_command_learns_a_studys_renamed_class_as_the_models_own(sit, photos, tmp_path, slimseg):
    (tmp_path / "study").mkdir()
    photos.rename(tmp_path / "study/all photos")
    sitting = sit(tmp_path / "study")
    sitting.bench.classes.rename(1, "mole")
    for _ in range(4):
        sitting.accept()
    sitting.quit()
    output = slimseg("train", tmp_path / "study", "-o", tmp_path / "new", "--from", "skin-nmode", "--steps", 1)[1]
    assert [entry.name for entry in load_model(tmp_path / "new").card.classes] == ["mole"]
    assert "Judged on 1 of 4 cases" in output
    assert "can only show harm" in output


def test_a_class_of_another_model_in_use_is_left_to_that_model(sit, scans):
    sitting = sit(scans)
    bench, teaching = sitting.bench, sitting.bench.teaching
    organs = load_model("ct-organs-d2mlp")
    bench.choose_models([organs, load_model("ct-liver-d2mlp")])
    sitting.do(bench.segmenter.segment)
    sitting.paint(np.s_[5, 40:50, 30:40], next(value for value, name in sitting.names.items() if "tumour" in name))
    sitting.case.annotation.toggle_slice(0, 5)
    assert " 100 steps" in teaching.describe_plan()
    teaching.settings = {"steps": 1}
    sitting.do(teaching.train)
    assert len(teaching.outcome.model.card.classes) == len(organs.card.classes)
    bench.classes.add("cyst")
    teaching.settings = {}
    assert " 600 steps" in teaching.describe_plan()
