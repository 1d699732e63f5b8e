import csv
import gc
import weakref

import numpy as np
import PIL.Image
import pytest
from helpers import dice
from qtpy.QtCore import Qt
from scipy import ndimage

from napari_slimseg import open_mask
from napari_slimseg.editing.annotation import Maker
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.plugin.panels.teach import TeachPanel
from napari_slimseg.plugin.samples import draw_lesion
from napari_slimseg.study.study import Study
from napari_slimseg.training import loop

SHIFT = Qt.KeyboardModifier.ShiftModifier


def set_budget(user, seconds) -> TeachPanel:
    panel = user.dock.teach
    user.dock.show_tab(panel)
    panel.budget.value, panel.minutes.value = 0, seconds / 60
    user.wait(lambda: panel.warm)
    return panel


def reopen(user):
    user.close()
    user.__init__(user.qtbot, user.monkeypatch)


@pytest.fixture
def wide_masks(photo_folder):
    """A user who draws lesions with a wide margin."""
    for path in (photo_folder / "masks").iterdir():
        PIL.Image.fromarray(ndimage.binary_dilation(PIL.Image.open(path), iterations=16)).save(path)
    return photo_folder


def test_correct_five_slices_train_and_go_back(user):
    user.workspace.choose_model(
        next(model for model in user.dock.segment.model.choices if model.name == "ct-organs-d2mlp")
    )
    mask, panel = user.open_and_segment(), set_budget(user, 600)
    labels, first = mask.layer.data, mask.layer.data.copy()
    assert "Nothing to learn from" in panel.lessons.text()
    user.click(panel.train)
    assert "nothing to learn from" in user.message

    wanted = np.where(np.isin(first, (5, 8)), 7, first)  # This user calls the liver and the stomach spleen.
    slices = [3, 8, 13, 18, 23]
    for index in slices:
        rows, columns = np.nonzero(wanted[index] != first[index])
        mask.layer.data_setitem((np.full_like(rows, index), rows, columns), 7)
        mask.annotation.toggle_slice(0, index)
    assert "5 confirmed slices" in panel.lessons.text()
    corrected = labels.copy()
    user.click(panel.train, wait=False)
    user.qtbot.waitUntil(
        lambda: "preview" in user.viewer.layers and getattr(panel.run.task.progress, "number", 0) > 50, timeout=120_000
    )
    assert panel.curves.losses[-1][1] < panel.curves.losses[0][1]
    assert "left" in panel.curves.caption.text()
    user.click(panel.stop)

    assert "is better" in panel.verdict.text.text()
    assert user.dock.segment.model.value.name == "ct-organs-d2mlp-tuned-1"
    assert dice(labels == 7, wanted == 7) > 0.8
    assert np.array_equal(labels[slices], corrected[slices])
    assert len(user.viewer.layers) == 2
    mask.layer.undo()
    assert np.array_equal(labels, corrected)
    mask.layer.redo()
    user.click(panel.verdict.back)
    assert user.dock.segment.model.value.name == "ct-organs-d2mlp"
    assert np.array_equal(labels, corrected)


def test_a_worse_model_is_listed_but_not_chosen(user, photo_folder):
    user.viewer.open_sample("napari-slimseg", "synthetic_lesion")
    for path in (photo_folder / "masks").iterdir():
        if path.stem != "case3":  # Only the one that is held back stays right.
            PIL.Image.fromarray(np.asarray(PIL.Image.open(path)) == 0).save(path)
    panel = set_budget(user, 0.6)
    panel.rate.value = 0.01
    user.will_choose(photo_folder)
    user.click(panel.folder)
    assert "6 cases" in panel.lessons.text()
    user.click(panel.train)
    assert "NOT better" in panel.verdict.text.text()
    assert user.dock.segment.model.value.name == "skin-nmode"
    assert "skin-nmode-tuned-1" in [model.name for model in user.dock.segment.model.choices]


def test_a_fresh_architecture_learns_from_a_mask_confirmed_in_one_click(user, user_folder, monkeypatch):
    user.viewer.open_sample("napari-slimseg", "synthetic_lesion")
    user.viewer.add_labels(draw_lesion()[1].astype(np.uint8))
    panel = set_budget(user, 1)
    assert "Nothing to learn from" in panel.lessons.text()
    user.click(panel.complete)
    assert "1 confirmed mask" in panel.lessons.text()
    panel.start_from.value, panel.name.value = ARCHITECTURES["unext-s-euler"], "my first"
    user.click(panel.train)
    assert "no parent" in panel.verdict.text.text()
    user.click(panel.verdict.use)
    assert user.dock.segment.model.value.folder == user_folder / "models" / "my first"
    assert user.workspace.model.card.architecture == ARCHITECTURES["unext-s-euler"]


def test_a_closed_window_offers_its_edits_and_its_training_back(user, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0.5)
    mask, panel = user.open_and_segment(), set_budget(user, 600)
    mask.layer.paint((100, 50, 60), 2)
    mask.annotation.toggle_slice(0, 12)
    labels = mask.layer.data.copy()
    user.click(panel.train, wait=False)
    user.qtbot.waitUntil(lambda: len(panel.curves.losses) > 4, timeout=120_000)
    reopen(user)

    offers = user.dock.offers
    assert "edits to example_ct" in offers.text.text()
    user.click(offers.buttons["Restore"])
    assert np.array_equal(user.mask.layer.data, labels)
    assert user.mask.annotation.confirmed.along(0) == [12]
    assert user.mask.annotation.makers[100, 50, 60] == Maker.HAND
    user.click(offers.buttons["Resume"], wait=False)
    panel, first_steps = user.dock.teach, []
    user.qtbot.waitUntil(
        lambda: hasattr(panel.run.task.progress, "number") and not first_steps.append(panel.run.task.progress),
        timeout=120_000,
    )
    assert first_steps[0].seconds_left < 599.5
    user.click(panel.stop)
    assert "no verdict" in panel.verdict.text.text()


def test_working_through_a_study(user, photo_folder, tmp_path):
    folder, panel = photo_folder / "images", user.dock.study
    (folder / "case1.png").write_text("broken")
    user.dock.show_tab(panel)
    user.will_choose(folder)
    user.click(panel.open_folder)
    assert dice(user.mask.layer.data == 1, open_mask(photo_folder / "masks/case0.png").labels == 1) > 0.9
    user.mask.layer.paint((3, 3), 1)
    user.press(Qt.Key.Key_N)
    assert [layer.name for layer in user.viewer.layers] == ["case2", "case2_seg"]
    user.press(Qt.Key.Key_U, SHIFT)
    user.mask.layer.data = user.mask.layer.data * 0
    user.press(Qt.Key.Key_N)
    user.click(panel.segment_all)
    expected = ["reviewed", "failed", "unusable", "nothing to segment", "predicted", "predicted"]
    assert [entry.status for entry in Study.open(folder).entries] == expected
    doubts = [entry.doubt or -1 for entry in panel.cases.entries]
    assert doubts == sorted(doubts, reverse=True)

    row = [entry.name for entry in panel.cases.entries].index("case0")
    cell = panel.cases.index(row, 0)
    user.qtbot.mouseClick(panel.table.viewport(), Qt.MouseButton.LeftButton, pos=panel.table.visualRect(cell).center())
    user.wait(lambda: user.viewer.layers[0].name == "case0")
    assert user.mask.layer.data[3, 3] == 1
    assert cell.data(Qt.ItemDataRole.DecorationRole).toImage().pixelColor(4, 18).red() > 150

    user.will_choose(tmp_path / "all.csv")
    panel.export.menu.native.menu().actions()[0].trigger()
    user.wait()
    assert user.message == "Saved all.csv."
    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as table:
        assert [line["case"] for line in csv.DictReader(table)] == ["case0", "case3", "case4", "case5"]


def test_a_notice_shows_with_its_own_case_and_not_while_that_loads_ahead(user, photo_folder):
    PIL.Image.new("RGB", (200, 200), (225, 180, 160)).save(photo_folder / "images/case1.png")
    said = []
    user.workspace.message.connect(lambda text, _: said.append(text))
    user.dock.study.open(photo_folder / "images")
    user.wait(lambda: user.mask)
    user.qtbot.wait(1500)
    assert not any(said)
    user.press(Qt.Key.Key_N)
    assert "found nothing in case1" in user.message
    user.press(Qt.Key.Key_N)
    assert user.message == ""


def test_a_new_dock_takes_over_the_case_that_a_closed_one_left(user, photo_folder):
    user.dock.study.open(photo_folder / "images")
    user.wait(lambda: user.mask)
    user.mask.layer.paint((3, 3), 1)
    user.viewer.window.remove_dock_widget(user.dock)
    user.open_dock()
    user.dock.study.open(photo_folder / "images")
    user.wait()
    assert ([layer.name for layer in user.viewer.layers], user.message) == (["case0", "case0_seg"], "")
    user.press(Qt.Key.Key_N)
    assert user.viewer.layers[0].name == "case1"
    user.qtbot.waitUntil(lambda: Study.open(photo_folder / "images").entries[0].status == "reviewed")
    assert open_mask(user.dock.study.cases.entries[0].slot.mask).labels[3, 3] == 1


def test_a_finished_case_is_freed_without_a_garbage_collection(user, photo_folder):
    user.dock.study.open(photo_folder / "images")
    user.wait(lambda: user.mask)
    user.press(Qt.Key.Key_N)
    gc.disable()
    try:
        labels = weakref.ref(user.mask.annotation)
        for _ in range(3):
            user.press(Qt.Key.Key_N)
            user.qtbot.wait(500)
        user.qtbot.waitUntil(lambda: labels() is None, timeout=10_000)
    finally:
        gc.enable()


def test_fine_tuning_on_the_reviewed_cases_of_a_study(user, wide_masks):
    panel = user.dock.study
    panel.open(wide_masks)
    user.wait(lambda: user.mask)
    for _ in range(4):
        user.press(Qt.Key.Key_N)
    teach = set_budget(user, 5)
    user.click(panel.teach)
    assert "is better" in teach.verdict.text.text()
    assert "1 of 4 cases" in teach.verdict.text.text()
    assert user.workspace.model.card.parent == "skin-nmode"
