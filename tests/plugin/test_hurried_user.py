"""Real drags, focus changes and held keys, at the wrong moments."""

import csv
import shutil
import threading

import numpy as np
import PIL.Image
import pytest
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QMessageBox
from sitting import Disk

from napari_slimseg import open_image, open_mask
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.inference import batch
from napari_slimseg.plugin.launch import open_paths
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.study.study import Study

CORNER = [(-200, -150), (-170, -150), (-140, -150)]


def by_hand(case):
    return case.annotation.provenance == Provenance.HAND


def saved(folder, name):
    return open_mask(folder / f"slimseg-study/masks/{name}_seg.png").labels


def test_a_result_that_comes_in_mid_drag_waits_for_the_stroke(user, monkeypatch, ct_mask):
    user.open_file()
    user.press("2")
    may_end, segmenting = threading.Event(), batch.segmenting

    def held_back(*arguments):
        result = yield from segmenting(*arguments)
        may_end.wait(60)
        return result

    monkeypatch.setattr(batch, "segmenting", held_back)
    user.click(user.dock.segment.segment, wait=False)
    user.qtbot.waitUntil(lambda: bool(user.case.annotation.classes), timeout=60_000)
    user.layer.selected_label = 2
    before = user.layer.data.copy()
    user.button_down((-80, 0))
    user.move((-40, 0))
    may_end.set()
    user.qtbot.waitUntil(lambda: not any(thread.name == "slimseg" for thread in threading.enumerate()), timeout=60_000)
    user.move((0, 0), (40, 0))
    drawn = user.layer.data != before
    assert drawn.any((1, 2)).sum() == 1
    user.button_up()
    user.wait()
    assert drawn.sum() > 30
    assert np.array_equal(by_hand(user.case), drawn)
    assert np.array_equal(user.layer.data, np.where(drawn, 2, ct_mask.labels))


def test_a_key_with_the_mouse_button_down_loses_no_stroke_and_touches_no_other_case(user, photos):
    review = user.open_study(photos)
    first = user.case
    user.press("2")
    user.button_down(CORNER[0])
    user.move(CORNER[1])
    user.press("n", wait=False)
    assert (user.case, first.annotation.standing.accepted) == (first, False)
    user.press("shift+n")
    assert review.position == "case1"
    predicted = user.layer.data.copy()
    user.move(CORNER[2], (0, 0))
    user.button_up()
    user.press("ctrl+z")
    assert np.array_equal(user.layer.data, predicted)
    assert user.statuses()[:2] == ["edited", "predicted"]
    assert by_hand(first).sum() > 20
    assert saved(photos, "case0")[by_hand(first)].all()
    user.drag(*CORNER)
    assert by_hand(user.case).any()


def test_an_encircling_stroke_that_is_left_open_is_the_same_on_screen_on_disk_and_in_the_table(user, tmp_path):
    (tmp_path / "scans").mkdir()
    shutil.copy(SAMPLE_CT, tmp_path / "scans/a.nii.gz")
    user.open_study(tmp_path / "scans")
    user.pick_class("gallbladder")
    user.press("2")
    before = np.count_nonzero(user.layer.data == 2)
    user.move((0, 0))
    user.xdotool("keydown", "shift", "mousedown", 3, "keyup", "shift")
    user.move((60, 0), (60, 60))
    user.button_up(3)
    user.press("c", wait=False)
    kept = np.count_nonzero(user.layer.data == 2)
    user.move((0, 60), (-60, 60))
    assert before < kept < np.count_nonzero(user.layer.data == 2)
    user.case.autosave.flush()
    user.press("1")
    assert np.count_nonzero(user.layer.data == 2) == kept

    user.will_choose(tmp_path / "tables")
    user.press("shift+e")
    assert np.array_equal(open_mask(tmp_path / "scans/slimseg-study/masks/a_seg.nii.gz").labels, user.layer.data)
    with (tmp_path / "tables/measurements.csv").open(encoding="utf-8-sig") as table:
        (row,) = (row for row in csv.DictReader(table) if row["class"] == "gallbladder")
    assert float(row["volume_ml"]) == pytest.approx(kept * 0.027, abs=0.001)


def test_a_save_in_mid_drag_stores_nothing_that_a_lock_then_rejects(user, photos):
    user.open_study(photos)
    user.press("shift+l", "2")
    predicted = user.layer.data.copy()
    user.button_down(CORNER[0])
    user.move(*CORNER)
    assert not np.array_equal(user.layer.data, predicted)
    user.case.note(comment="due to be saved")
    user.case.autosave.flush()
    user.button_up()
    assert user.statuses()[0] == "predicted"
    assert np.array_equal(user.layer.data, predicted)
    assert np.array_equal(saved(photos, "case0"), predicted)


def test_a_held_or_doubled_key_accepts_one_case_and_undo_takes_it_back(user, photos):
    review = user.open_study(photos)
    user.xdotool("keydown", "n", "sleep", 2, "keyup", "n")
    user.look()
    assert user.statuses()[:3] == ["reviewed", "predicted", "new"]
    user.xdotool("key", "--delay", 120, "n", "n")
    user.wait()
    assert user.statuses()[:4] == ["reviewed", "reviewed", "predicted", "new"]
    user.layer.paint((3, 3), 1)
    user.xdotool("keydown", "ctrl+z", "sleep", 1.2, "keyup", "ctrl+z")
    assert (review.position, user.layer.data[3, 3]) == ("case2", 0)
    user.press("ctrl+z")
    assert review.position == "case1"
    assert user.statuses()[:3] == ["reviewed", "predicted", "predicted"]


def test_a_file_opened_beside_a_study_is_not_taken_for_its_case(user, photos, photo_folder):
    user.open_study(photos)
    user.open_and_segment(shutil.copy(photos / "case4.png", photo_folder / "other.png"))
    user.look()
    user.press("n")
    assert "no case of a study" in user.message
    assert user.statuses() == ["predicted"] + ["new"] * 5
    user.show(user.pages.study)
    user.click_case("case0")
    assert [layer.name for layer in user.viewer.layers if layer.visible] == ["case0", "case0_seg"]
    user.look()
    user.press("n")
    assert user.statuses()[:2] == ["reviewed", "predicted"]


@pytest.mark.parametrize("source", ["file", "layer"])
def test_a_mask_brought_into_a_study_is_the_one_that_is_accepted(user, photos, photo_folder, source):
    user.open_study(photos)
    truth = open_mask(photo_folder / "masks/case2.png").labels
    if source == "file":
        user.will_choose(photo_folder / "masks/case2.png")
        user.choose(user.dock.segment.more, "Open mask")
    else:
        theirs = user.viewer.add_labels(truth.copy(), name="mine")
        user.press("n")
        assert "mine is not this case's mask" in user.message
        assert user.statuses()[0] == "predicted"
        user.choose(user.dock.segment.more, "Use layer")
    user.press("2")
    user.drag(*CORNER)
    corrected = user.layer.data.copy()
    assert np.array_equal(corrected, truth | by_hand(user.case))
    user.look()
    user.press("n")
    assert user.statuses()[0] == "reviewed"
    assert np.array_equal(saved(photos, "case0"), corrected)
    assert [entry.name for entry in user.case.annotation.classes] == ["lesion"]
    if source == "layer":
        assert theirs in user.viewer.layers
        assert np.array_equal(theirs.data, truth)


@pytest.mark.parametrize("clicked", ["legend", "case list", "layer list", "number", "drop-down"])
def test_keys_work_wherever_was_clicked_last(user, tmp_path, clicked):
    (tmp_path / "scans").mkdir()
    shutil.copy(SAMPLE_CT, tmp_path / "scans/a.nii.gz")
    user.open_study(tmp_path / "scans")
    user.pick_class("liver")
    if clicked == "case list":
        user.click_case("a")
    elif clicked == "layer list":
        user.viewer.window._qt_viewer.layers.setFocus()
    elif clicked == "number":
        user.click_on(user.dock.correct.radius.native)
        assert user.dock.correct.radius.native.hasFocus()
    elif clicked == "drop-down":
        user.show(user.pages.models)
        user.pages.models.pickers[0].setFocus()
    liver = np.count_nonzero(user.layer.data == 5)
    user.press("g", "s", "2")
    assert np.count_nonzero(user.layer.data == 5) > liver
    assert (user.bench.tools.brush.smart, user.layer.mode, user.layer.selected_label) == (True, "paint", 5)
    user.look()
    user.press("n")
    assert user.statuses() == ["reviewed"]


def test_typing_a_comment_presses_no_key(user, photos):
    user.open_study(photos)
    user.click_on(user.dock.accept.comment)
    user.xdotool("type", "Needs 2nd look, sign.")
    user.press("Return", "Next")
    entries = (user.statuses(), Study.open(photos).entries)[1]
    assert (entries["case0"].status, entries["case0"].stored.record.notes.comment) == (
        "predicted",
        "Needs 2nd look, sign.",
    )
    assert (user.bench.review.position, user.dock.accept.comment.text()) == ("case1", "")
    user.click_on(user.pages.study.search)
    user.xdotool("type", "2ND")
    assert user.pages.study.table.cases.names == ["case0"]


def test_with_the_image_selected_keys_still_act_on_the_mask(user):
    case = user.open_and_segment()
    image = user.stage.image_layer
    user.viewer.layers.selection.active = image
    user.press("c")
    assert (image.contrast_limits, len(case.annotation.standing.slices)) == ([-160, 240], 1)
    user.viewer.layers.selection.active = image
    corner = image.data_to_world((0, 0, 0))
    user.press("2")
    user.drag((0, 0), (60, 30))
    assert by_hand(case).any()
    assert image.data_to_world((0, 0, 0)) == corner
    image.translate = (1, 2, 3)
    assert user.layer.data_to_world((4, 5, 6)) == image.data_to_world((4, 5, 6))


def test_other_plugins_layers_and_the_users_keys_are_left_alone(user, lesion):
    user.close_dock()
    pressed = []
    user.viewer.bind_key("g", lambda _: pressed.append("g"))
    user.viewer.open_sample("napari-slimseg", "synthetic_lesion")
    theirs = user.viewer.add_labels(
        lesion[1].astype(np.uint8), features={"score": [0.1, 0.9]}, colormap={1: "red", None: "black"}
    )
    user.open_dock()
    user.viewer.layers.selection.active = theirs
    user.press("g", "k")
    assert (list(theirs.features), theirs.get_color(1).tolist(), theirs.metadata) == (["score"], [1, 0, 0, 1], {})
    assert np.array_equal(theirs.data, lesion[1])
    points = user.viewer.add_points([[1, 1]])
    user.press("s")
    assert (points.mode, user.bench.tools.brush.smart) == ("select", False)
    user.close_dock()
    user.canvas.setFocus()
    user.press("g")
    assert pressed == ["g", "g"]


def test_painting_over_what_is_right_vouches_for_it(user):
    case = user.open_and_segment()
    liver = np.argwhere(user.layer.data == 5)
    user.layer.brush_size = 3
    user.layer.paint(liver[len(liver) // 2], 5)
    assert by_hand(case).sum() >= 5


def test_an_unsaved_edit_stays_on_view_and_quitting_asks(user, photos, monkeypatch):
    user.open_study(photos)
    disk = Disk(monkeypatch, photos)
    disk.fill()
    user.press("2")
    user.drag(*CORNER)
    edited = user.layer.data.copy()
    user.press("shift+n")
    user.wait(user.dock.banners.unsaved.isVisible)
    user.press("shift+n")
    assert "edits to case0 are NOT saved" in user.dock.banners.unsaved.text.text()
    assert user.pages.study.table.cases.index(0, 1).data() == "NOT SAVED"

    def will_answer(answer):
        def click():
            box = QApplication.activeModalWidget()
            box.button(answer).click() if box else QTimer.singleShot(20, click)

        QTimer.singleShot(20, click)

    will_answer(QMessageBox.StandardButton.No)
    user.window.close()
    assert user.window.isVisible()
    user.restart()
    disk.free()
    user.click(user.dock.banners.offers.answers.buttons["Restore"])
    assert np.array_equal(user.layer.data, edited)
    assert np.array_equal(saved(photos, "case0"), edited)


@pytest.mark.parametrize("switches", [4, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.timeout(2700)
def test_switching_between_photos_and_scans(user, photos, switches):
    for photo in sorted(photos.iterdir())[1:]:
        photo.unlink()
    shutil.copy(SAMPLE_CT, photos / "scan.nii.gz")
    user.open_study(photos)
    user.press("u")
    for switch in range(switches):
        user.click(user.dock.accept.next)
        assert user.viewer.dims.ndim == user.layer.ndim == (2 if switch % 2 else 3)
    assert user.centre_on_screen(user.case.annotation.classes[0].rgb) == pytest.approx((0.5, 0.5), abs=0.3)


def test_another_folder_after_adding_and_removing_a_layer(user, photos, tmp_path):
    user.open_study(photos)
    user.viewer.layers.remove(user.viewer.add_points([[1, 1]]))
    (tmp_path / "scans").mkdir()
    shutil.copy(SAMPLE_CT, tmp_path / "scans/a.nii.gz")
    user.open_study(tmp_path / "scans")
    assert user.centre_on_screen(user.case.annotation.schema[5].rgb)[1] < 0.5


def test_the_sample_makes_way_for_a_study(user, photos):
    open_paths(user.viewer, [])
    user.wait(lambda: user.layer)
    user.open_study(photos)
    assert user.layer_names == ["case0", "case0_seg"]


def test_closing_the_dock_and_removing_the_layers_frees_the_case(user, photos):
    user.open_study(photos)
    user.layer.paint((3, 3), 1)
    user.close_dock()
    user.layer.paint((30, 3), 1)
    user.viewer.layers.clear()
    user.open_dock()
    user.open_study(photos)
    assert (user.layer_names, user.message) == (["case0", "case0_seg"], "")
    assert user.layer.data[[3, 30], 3].all()


@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_a_turned_photo_that_naparis_own_reader_opened(user, lesion, tmp_path, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(np.roll(lesion[0].pixels, (90, 150), (0, 1))).save(tmp_path / "a.jpg", exif=exif)
    user.viewer.open(tmp_path / "a.jpg", plugin="napari")
    user.click(user.dock.segment.segment)
    shown = user.stage.image_layer.data[..., 0]
    assert shown[user.layer.data == 1].mean() < shown[user.layer.data == 0].mean() - 60
    user.layer.paint((5, 40), 1)
    assert user.layer.data[5, 40] == 1
    user.will_choose(tmp_path / "a_seg.png")
    user.choose(user.dock.segment.more, "Save mask")
    photo = open_image(tmp_path / "a.jpg")
    labels = open_mask(tmp_path / "a_seg.png", photo).labels
    assert photo.pixels[labels == 1, 0].mean() < photo.pixels[labels == 0, 0].mean() - 60
