import numpy as np
import PIL.Image

from napari_slimseg import Mask
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.study.exports import Request
from napari_slimseg.study.study import Study


def test_a_whole_sitting(sit, photos, tmp_path):
    """Correct, accept, go back, teach and export, for a user who draws lesions with a wide margin."""
    sitting = sit(photos)
    bench, teaching = sitting.bench, sitting.bench.teaching
    bench.classes.rename(1, "mole")
    bench.tools.radius = 16
    for _ in range(4):
        bench.tools.grow(), sitting.accept()
    sitting.do(bench.undo), sitting.accept()
    narrow = sitting.labels.sum()
    teaching.settings = {"steps": 40}
    sitting.do(teaching.train_on_reviewed)
    assert "is better" in teaching.outcome.text
    assert "1 of 4 cases" in teaching.outcome.text
    assert sitting.labels.sum() > 1.2 * narrow
    assert sitting.names == {1: "mole"}
    assert Study.open(photos).models("photo")[0].folder == photos / "slimseg-study/models/skin-nmode-tuned-1"

    sitting.do(teaching.go_back)
    assert (bench.choice.model_names("photo"), sitting.labels.sum()) == (("skin-nmode",), narrow)
    sitting.do(sitting.review.bulk.export, tmp_path / "out", Request("nnunet"))
    assert "Exported 4 reviewed cases" in bench.message


def test_a_worse_model_is_listed_but_not_chosen(sit, photo_folder, lesion):
    for path in (photo_folder / "masks").iterdir():
        if path.stem != "case3":  # Only the one that is held back stays right.
            PIL.Image.fromarray(np.asarray(PIL.Image.open(path)) == 0).save(path)
    sitting = sit()
    bench, teaching = sitting.bench, sitting.bench.teaching
    bench.add_image(lesion[0])
    teaching.settings = {"steps": 6, "learning_rate": 0.01}
    sitting.do(teaching.use_folder, photo_folder)
    assert "6 cases" in teaching.describe_lessons()
    sitting.do(teaching.train)
    assert "NOT better" in teaching.outcome.text
    assert bench.choice.model_names("photo") == ("skin-nmode",)
    assert "skin-nmode-tuned-1" in [model.name for model in bench.available_models()]


def test_a_fresh_architecture_learns_from_a_mask_accepted_in_one_click(sit, lesion, user_folder, monkeypatch):
    monkeypatch.setattr("napari_slimseg.training.job.exporting", lambda *_: iter(()))
    sitting = sit()
    bench, teaching = sitting.bench, sitting.bench.teaching
    bench.files.use_mask(bench.add_image(lesion[0]), Mask(lesion[1].astype(np.uint8)))
    assert "Nothing to learn from" in teaching.describe_lessons()
    sitting.do(bench.tools.confirm_whole)
    assert "1 confirmed mask" in teaching.describe_lessons()
    teaching.start, teaching.name, teaching.settings = ARCHITECTURES["unext-s-euler"], "my first", {"steps": 2}
    sitting.do(teaching.train)
    assert "no parent" in teaching.outcome.text
    sitting.do(teaching.adopt)
    assert [model.folder for model in bench.choice.models("photo")] == [user_folder / "models/my first"]
