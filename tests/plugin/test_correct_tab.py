import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QInputDialog

from napari_slimseg.editing.annotation import Maker
from napari_slimseg.plugin.slicing import go_to_slice

LIVER = 5
CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


@pytest.fixture
def mask(user):
    mask = user.open_and_segment()
    user.dock.show_tab(user.dock.correct)
    user.dock.legend.list.setCurrentRow(LIVER - 1)
    return mask


def click_canvas(user):
    user.qtbot.mouseClick(user.canvas(), Qt.MouseButton.LeftButton)
    user.qtbot.wait(30)


def test_each_tool_has_a_key_and_is_one_undo_step(user, mask):
    labels = mask.layer.data
    mask.layer.brush_size = 3
    for centre in ((70, 50, 60), (74, 50, 60)):
        mask.layer.paint(centre, LIVER)
    mask.layer.paint(np.argwhere(labels == LIVER).mean(0), 0)
    before = labels.copy()
    for key, modifier, grows in (
        ("G", None, True),
        ("G", SHIFT, False),
        ("K", None, False),
        ("H", None, True),
        ("I", None, True),
        ("O", None, None),
    ):
        user.press(getattr(Qt.Key, f"Key_{key}"), modifier or Qt.KeyboardModifier.NoModifier)
        gain = np.count_nonzero(labels == LIVER) - np.count_nonzero(before == LIVER)
        assert gain != 0, key
        assert grows is None or (gain > 0) == grows, key
        user.press(Qt.Key.Key_Z, CONTROL)
        assert np.array_equal(labels, before), key
    assert all(button.tooltip.endswith(")") for button in user.dock.correct.tools.values())


def test_a_mouse_stroke_and_a_confirmed_slice_outlive_the_model(user, mask):
    labels, (_, index) = mask.layer.data, user.workspace.current_slice()
    user.dock.correct.brush_size.value = 15
    assert mask.layer.brush_size == 5
    mask.layer.selected_label, mask.layer.mode = 2, "paint"
    click_canvas(user)
    painted = mask.annotation.makers == Maker.HAND
    assert np.argwhere(painted).mean(0) == pytest.approx((index, 50, 60.5), abs=1.5)

    go_to_slice(user.viewer, mask.image_layer, 0, 5)
    user.press(Qt.Key.Key_C)
    assert user.dock.strip.positions() == pytest.approx([5 / 111])
    before = labels.copy()
    user.dock.segment.model.value = user.dock.segment.model.choices[1]
    user.click(user.dock.segment.run)
    assert (labels[painted] == 2).all()
    assert np.array_equal(labels[5], before[5])
    assert not np.array_equal(labels[6], before[6])
    mask.layer.undo()
    assert np.array_equal(labels, before)
    mask.layer.undo()
    assert user.dock.strip.positions() == []

    user.click(user.dock.segment.planes["sagittal"])
    user.press(Qt.Key.Key_C)
    assert mask.annotation.confirmed.slices == {(2, 60)}


def test_smart_limited_and_locked_strokes(user, mask, ct):
    labels, panel = mask.layer.data, user.dock.correct
    before, centre = labels.copy(), np.argwhere(labels == 7).mean(0)
    mask.layer.brush_size = 3
    user.press(Qt.Key.Key_S)
    mask.layer.paint((88, 45, 58), LIVER)  # The bladder.
    assert np.count_nonzero((labels != before).any((1, 2))) > 5
    mask.layer.undo()
    user.press(Qt.Key.Key_S)

    user.press(Qt.Key.Key_T)
    panel.highest.value, panel.lowest.value, mask.layer.brush_size = 2000, 200, 300
    mask.layer.paint((60, 50, 60), 1)
    assert np.array_equal((labels != before)[60], ct.voxels[60] >= 200)
    mask.layer.undo()
    user.press(Qt.Key.Key_T)

    user.dock.legend.list.setCurrentRow(6)
    user.press(Qt.Key.Key_L, SHIFT)
    mask.layer.paint(centre, 0)
    assert set(np.unique(labels[round(centre[0])])) == {0, 7}


@pytest.mark.parametrize(("modifier", "value"), [(Qt.KeyboardModifier.NoModifier, 0), (SHIFT, LIVER)])
def test_the_clicked_island_goes_or_changes_class(user, mask, modifier, value):
    go_to_slice(user.viewer, mask.image_layer, 0, 100)
    mask.layer.brush_size = 9
    mask.layer.paint((100, 50, 60), 2)
    island, others = mask.annotation.makers == Maker.HAND, np.count_nonzero(mask.layer.data[:60] == 2)
    user.press(Qt.Key.Key_R, modifier)
    click_canvas(user)
    assert (mask.layer.data[island] == value).all()
    assert np.count_nonzero(mask.layer.data == 2) == others
    assert not [callback for callback in user.viewer.mouse_drag_callbacks if "_on_click" in repr(callback)]


def test_the_threshold_slider_is_live_and_one_undo_step(user, mask):
    labels = mask.layer.data
    before = labels.copy()
    user.dock.correct.threshold.value = 0.1
    user.wait(lambda: np.count_nonzero(labels == LIVER) > np.count_nonzero(before == LIVER))
    user.dock.correct.threshold.value = 0.9
    user.wait(lambda: np.count_nonzero(labels == LIVER) < np.count_nonzero(before == LIVER))
    mask.layer.undo()
    assert np.array_equal(labels, before)


def test_doubt_and_a_second_opinion(user, mask):
    user.press(Qt.Key.Key_U)
    doubt = user.viewer.layers["doubt"].data
    assert doubt[mask.layer.data == LIVER].mean() < 40 < 200 < doubt.max()
    user.press(Qt.Key.Key_D)
    first = user.workspace.current_slice()
    assert first == (0, mask.prediction.doubt_by_slice().argmax())
    user.press(Qt.Key.Key_D)
    assert abs(user.workspace.current_slice()[1] - first[1]) > 2
    user.press(Qt.Key.Key_U)
    user.wait(lambda: len(user.viewer.layers) == 2)
    user.click(user.dock.correct.review.compare)
    assert 0 < np.count_nonzero(user.viewer.layers[-1].data) < np.count_nonzero(mask.layer.data)
    assert user.mask is mask


def test_classes_and_live_measurements(user, mask, monkeypatch, tmp_path):
    legend = user.dock.legend
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, text="": (f"=new {text}", True))
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#102030"))
    user.click(legend.rename)
    user.click(legend.add)
    user.click(legend.recolour)
    assert [legend.list.item(row).text() for row in (4, 8)] == ["=new liver", "=new"]
    assert (mask.layer.get_color(9) * 255).round().tolist() == [16, 32, 48, 255]

    panel = user.dock.measure
    user.dock.show_tab(panel)
    mask.layer.brush_size = 1
    mask.layer.paint((100, 50, 60), 9)
    user.wait(lambda: panel.save.enabled)
    assert panel.table.rows[-1]["volume_ml"] == pytest.approx(0.027)
    user.will_choose(tmp_path / "table.csv")
    user.click(panel.save)
    assert "example_ct,'=new liver,all," in (tmp_path / "table.csv").read_text("utf-8-sig")


def test_assigning_new_data_is_an_edit_and_history_outlives_the_dock(user, mask):
    before = mask.layer.data.copy()
    mask.layer.data = np.zeros_like(before)
    assert not mask.annotation.labels.any()
    user.viewer.window.remove_dock_widget(user.dock)
    user.open_dock()
    assert user.mask is mask
    mask.layer.undo()
    assert np.array_equal(mask.layer.data, before)
