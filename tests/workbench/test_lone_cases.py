import shutil
import time

import numpy as np
import pytest

from napari_slimseg import SlimSegError, load_model, open_mask
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.study.autosaves import leftovers
from napari_slimseg.workbench import Workbench


@pytest.fixture
def segmented(sit):
    def start(path):
        sitting = sit()
        sitting.do(sitting.bench.files.open_image, path)
        sitting.do(sitting.bench.segmenter.segment)
        return sitting

    return start


def offered(sit):
    sitting = sit()
    sitting.do(sitting.bench.recovery.look)
    return sitting


def test_every_edit_and_undo_is_saved_by_itself(lesion):
    bench = Workbench()
    case = bench.add_image(lesion[0])
    for edit, painted in ((lambda: case.begin_stroke().paint(np.arange(9), 1), 9), (bench.undo, None), (bench.redo, 9)):
        edit(), case.commit_stroke()
        deadline = time.monotonic() + 30
        while not case.work.is_saved:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        state = case.work.slot.read().state
        assert (state and state.voxels_by_hand) == painted
    bench.close()


def test_only_unsaved_edits_that_no_window_holds_are_offered_back(segmented, sit, scans, tmp_path):
    segmented(scans / "b.nii.gz").quit()
    first = segmented(scans / "a.nii.gz")
    first.bench.segmenter.flip(2)
    first.bench.classes.rename(5, "Leber")
    first.case.annotation.toggle_slice(0, 4)
    assert (first.bench.save_all(), leftovers()) == ([], [])
    first.quit()
    second = offered(sit)
    (offer,) = second.bench.recovery.offers
    assert offer.text == "Your edits to a were never saved."
    second.do(second.bench.recovery.answer, "Restore")
    assert np.array_equal(second.labels, first.labels)
    assert np.array_equal(second.case.image.voxels, first.case.image.voxels)
    assert (second.case.annotation.standing, second.case.annotation.schema) == (
        first.case.annotation.standing,
        first.case.annotation.schema,
    )
    second.do(second.bench.files.save_mask, tmp_path / "mine.nii.gz"), second.quit()
    assert leftovers() == []


def test_discarding_never_deletes_work_that_another_window_has_taken_up(segmented, sit, photos):
    first = segmented(photos / "case0.png")
    first.paint(np.s_[0, :3]), first.quit()
    second, third = offered(sit), offered(sit)
    second.do(second.bench.recovery.answer, "Restore")
    second.paint(np.s_[1, :3]), second.bench.save_all()
    with pytest.raises(SlimSegError, match="another window"):
        third.bench.recovery.answer("Discard")
    second.quit()
    with pytest.raises(SlimSegError, match="Another window"):
        third.bench.recovery.answer("Discard")
    assert leftovers()[0].stored.state.voxels_by_hand == 6


def test_edits_are_never_restored_on_another_picture(segmented, sit, photos):
    first = segmented(photos / "case0.png")
    first.paint(np.s_[0, :3]), first.quit()
    shutil.copy(photos / "case2.png", photos / "case0.png")
    second = offered(sit)
    second.do(second.bench.recovery.answer, "Restore")
    assert (second.case, "no longer the picture" in second.bench.message, len(leftovers())) == (None, True, 1)


def test_edits_to_an_image_from_no_file_are_restored_on_that_image(sit, lesion):
    first = sit()
    first.bench.add_image(lesion[0]), first.paint(np.s_[0, :3], 1), first.quit()
    second = offered(sit)
    with pytest.raises(SlimSegError, match="came from no file"):
        second.bench.recovery.answer("Restore")
    second.bench.add_image(lesion[0])
    second.do(second.bench.recovery.answer, "Restore"), second.quit()
    assert (np.count_nonzero(second.labels), len(leftovers())) == (3, 1)


def test_a_model_says_what_it_left_and_a_reset_brings_the_prediction_back(segmented, photos):
    sitting = segmented(photos / "case0.png")
    predicted = sitting.labels.copy()
    sitting.paint(predicted == 1, 0)
    sitting.do(sitting.bench.segmenter.segment)
    assert not sitting.labels.any()
    assert f"{predicted.sum():,} pixels" in sitting.bench.message
    sitting.do(sitting.bench.answer, "Reset to prediction")
    assert np.array_equal(sitting.labels, predicted)
    assert not sitting.case.annotation.provenance.any()
    sitting.do(sitting.bench.undo)
    assert np.array_equal(sitting.case.annotation.provenance == Provenance.HAND, predicted == 1)


def test_filling_between_painted_slices_among_confirmed_ones(segmented, scans):
    sitting = segmented(scans / "a.nii.gz")
    for index in (2, 25):
        sitting.case.slice = 0, index
        sitting.bench.tools.confirm()
    sitting.bench.classes.add("rib")
    sitting.paint(np.s_[[10, 14], :8, :8])
    sitting.do(sitting.bench.tools.fill_between)
    assert np.flatnonzero((sitting.labels == sitting.bench.classes.value).any((1, 2))).tolist() == [10, 11, 12, 13, 14]


def test_the_threshold_is_one_step_and_follows_undo_and_a_rename(segmented, photos):
    sitting = segmented(photos / "case0.png")
    tools, before = sitting.bench.tools, sitting.labels.copy()
    sitting.bench.classes.rename(1, "mole")
    sitting.do(tools.set_threshold, 0.05)
    assert sitting.labels.sum() > before.sum()
    sitting.do(tools.set_threshold, 0.95)
    assert (sitting.labels.sum() < before.sum(), tools.threshold) == (True, 0.95)
    sitting.bench.undo()
    assert (np.array_equal(sitting.labels, before), tools.threshold) == (True, 0.5)


def test_of_two_runs_the_later_one_lands(segmented, photos):
    sitting = segmented(photos / "case0.png")
    for name in ("skin-d2mlp", "skin-nmode"):
        sitting.bench.choose_models([load_model(name)])
        sitting.bench.segmenter.segment()
    sitting.bench.wait()
    assert sitting.case.annotation.standing.models == ("skin-nmode",)


def test_a_deleted_model_is_one_sentence(segmented, photos, tmp_path):
    sitting = segmented(photos / "case0.png")
    sitting.bench.choose_models([load_model(shutil.copytree(load_model("skin-nmode").folder, tmp_path / "mine"))])
    shutil.rmtree(tmp_path / "mine")
    sitting.bench.attempt(sitting.bench.segmenter.segment)
    assert "mine is not a SlimSeg model" in sitting.bench.message


def test_an_opened_mask_takes_the_place_of_the_prediction_and_is_no_unsaved_edit(segmented, sit, photo_folder):
    image, mask = photo_folder / "images/case0.png", photo_folder / "masks/case0.png"
    sitting = sit()
    sitting.do(sitting.bench.files.open_image, image), sitting.do(sitting.bench.files.open_mask, mask), sitting.quit()
    assert leftovers() == []
    sitting = segmented(image)
    sitting.do(sitting.bench.files.open_mask, mask)
    assert (np.array_equal(sitting.labels, open_mask(mask).labels), sitting.names) == (True, {1: "lesion"})
    with pytest.raises(SlimSegError, match="never overwritten"):
        sitting.bench.files.save_mask(image)
