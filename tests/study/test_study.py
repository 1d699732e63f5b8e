import json
import shutil
import time
from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pytest

from napari_slimseg import Mask, SlimSegError, open_mask, save_mask
from napari_slimseg.editing.annotation import Annotation, Maker
from napari_slimseg.editing.change import Change
from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.jobs import finish
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.study import exports, record
from napari_slimseg.study.autosave import Autosave, leftovers, lone_autosave
from napari_slimseg.study.record import InUseError, Slot
from napari_slimseg.study.study import Study
from napari_slimseg.study.worklist import Method, Worklist


def stroke(annotation, start, value=1):
    annotation.apply(Change(np.arange(start, start + 9), np.full(9, value, np.uint8)), Maker.HAND)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def review(worklist, entry):
    autosave, _ = finish(worklist.opening(entry, Method()))
    stroke(autosave.annotation, 0)
    autosave.annotation.confirm_whole()
    worklist.leave(entry, autosave)
    assert worklist.flush()
    return autosave.annotation


@pytest.fixture
def annotation(ct, ct_mask):
    return Annotation(ct, Mask(ct_mask.labels.copy(), ct_mask.classes), models=("some-model",))


def test_every_edit_and_undo_is_saved_by_itself(annotation, ct, tmp_path):
    slot = Slot(tmp_path / "a_seg.nii.gz")
    autosave = Autosave(annotation, slot)
    for edit in (
        lambda: stroke(annotation, 0),
        lambda: annotation.toggle_slice(1, 7),
        annotation.undo,
        annotation.redo,
    ):
        edit()
        wait_until(lambda: autosave.is_saved)
        back = slot.load(ct)
        assert np.array_equal(back.labels, annotation.labels)
        assert np.array_equal(back.makers, annotation.makers)
        assert (back.confirmed, back.classes) == (annotation.confirmed, annotation.classes)
    (state,) = json.loads(slot.record_path.read_text())["states"]
    assert (state["models"], state["voxels_by_hand"]) == (["some-model"], 9)
    assert nibabel.load(slot.mask).shape == nibabel.load(SAMPLE_CT).shape


def test_a_full_disk_is_told_and_leaves_the_old_work_whole(annotation, ct, tmp_path, monkeypatch, caplog):
    slot = Slot(tmp_path / "a_seg.nii.gz")
    autosave = Autosave(annotation, slot)
    stroke(annotation, 0)
    assert autosave.flush()

    def no_room(*_, **__):
        raise SlimSegError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(record, "save_mask", no_room)  # The record still fits, and the mask does not.
        for start in range(100, 600, 100):
            stroke(annotation, start)
            assert not autosave.flush()
        assert caplog.text.count("NOT saved") == 5
        assert np.count_nonzero(slot.load(ct).makers == Maker.HAND) == 9
    wait_until(lambda: autosave.is_saved)
    assert np.count_nonzero(slot.load(ct).makers == Maker.HAND) == 54


def test_a_mask_changed_by_another_tool_is_kept_from_models(annotation, ct, tmp_path):
    slot = Slot(tmp_path / "a_seg.nii.gz")
    slot.save(annotation)
    save_mask(Mask(annotation.labels * (annotation.labels == 5), (), ct.geometry), slot.mask, overwrite=True)
    assert np.array_equal(slot.load(ct).makers == Maker.TOOL, annotation.labels == 5)


def test_only_unsaved_edits_that_no_window_holds_are_offered_back(annotation):
    autosave = lone_autosave(annotation, SAMPLE_CT)
    annotation.flip(2)
    annotation.toggle_slice(0, 4)
    autosave.flush()
    assert not list(leftovers())
    autosave.close(), autosave.flush()
    (leftover,) = leftovers()
    restored = leftover.restore(leftover.open_image())
    assert np.array_equal(restored.annotation.labels, annotation.labels)
    assert np.array_equal(restored.annotation.image.voxels, annotation.image.voxels)
    assert restored.annotation.confirmed.along(0) == [4]
    restored.superseded(restored.annotation.revision)
    restored.close(), restored.flush()
    assert not list(leftovers())


def test_a_study_picks_up_masks_survives_a_move_and_reopens_any_case(photo_folder, tmp_path):
    (photo_folder / "masks/case1.png").unlink()
    study = Study.open(photo_folder)
    worklist = Worklist(study)
    imported, predicted = (review(worklist, entry) for entry in study.entries[:2])
    assert np.array_equal(imported.labels[1:], open_mask(photo_folder / "masks/case0.png").labels[1:])
    assert (imported.models, predicted.models) == ((), ("skin-nmode",))

    moved = Path(shutil.move(photo_folder, tmp_path / "moved"))
    for study in (Study.open(moved), Study.open(moved / "slimseg-study")):
        assert [entry.status for entry in study.entries] == ["reviewed"] * 2 + ["new"] * 4
        assert np.array_equal(study.annotation(study.entries[1]).labels, predicted.labels)


def test_read_only_images(photo_folder, user_folder, monkeypatch):
    mkdir = Path.mkdir

    def read_only(self, *arguments, **options):
        if self.is_relative_to(photo_folder):
            raise OSError(30, "Read-only file system")
        mkdir(self, *arguments, **options)

    monkeypatch.setattr(Path, "mkdir", read_only)
    before = sorted(photo_folder.rglob("*"))
    study = Study.open(photo_folder)
    review(Worklist(study), study.entries[0])
    assert study.folder.is_relative_to(user_folder)
    assert sorted(photo_folder.rglob("*")) == before
    assert Study.open(photo_folder).entries[0].status == "reviewed"


def test_two_windows_never_share_a_case_or_use_a_stale_copy(photo_folder):
    first, second = (Worklist(Study.open(photo_folder)) for _ in range(2))
    entry, same = first.study.entries[0], second.study.entries[0]
    second.prepare([same], Method())
    second._ahead[same][1].result()
    autosave, _ = finish(first.opening(entry, Method()))
    with pytest.raises(InUseError, match="another window"):
        finish(second.opening(same, Method()))
    stroke(autosave.annotation, 0)
    first.leave(entry, autosave), first.flush()
    assert finish(second.opening(same, Method()))[0].annotation.labels[0, 0] == 1


def test_segmenting_all_marks_a_bad_file_and_goes_on(photo_folder):
    (photo_folder / "images/case2.png").write_text("broken")
    study = Study.open(photo_folder / "images")
    finish(Worklist(study).segmenting_all(Method()))
    entries = Study.open(photo_folder / "images").entries
    assert [entry.status for entry in entries] == ["predicted"] * 2 + ["failed"] + ["predicted"] * 3
    assert "case2.png is damaged" in entries[2].reason
    assert 0 < entries[0].doubt < 0.5


def test_exports(photo_folder, tmp_path):
    study = Study.open(photo_folder)
    worklist = Worklist(study)
    reviewed = [review(worklist, entry) for entry in study.entries[:2]]
    assert finish(exports.exporting_nnunet(study, tmp_path / "nnunet")) == 2
    description = json.loads((tmp_path / "nnunet/dataset.json").read_text())
    assert (description["labels"], description["numTraining"]) == ({"background": 0, "class 1": 1}, 2)
    assert "case0" not in json.dumps(description)
    assert np.array_equal(PIL.Image.open(tmp_path / "nnunet/labelsTr/case_0001.png"), reviewed[1].labels)
    dataset = read_dataset(tmp_path / "nnunet")
    assert np.array_equal(dataset.open(dataset.cases[0])[0].pixels, reviewed[0].image.pixels)

    (sheet,) = finish(exports.drawing_contact_sheets(study, tmp_path / "sheet.png"))
    outlines = (np.asarray(PIL.Image.open(sheet)) == reviewed[0].classes[0].rgb).all(2)
    assert outlines.reshape(2, 208, 3, 192).any((1, 3)).all()
    rows, complete = finish(exports.measuring(study))
    assert complete
    assert [row["status"] for row in rows] == ["reviewed"] * 2 + ["new"] * 4
