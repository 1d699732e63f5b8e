import numpy as np
import pytest
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QInputDialog

from napari_slimseg.editing.provenance import Provenance

LIVER = 5


@pytest.fixture
def case(user):
    case = user.open_and_segment()
    user.pick_class("liver")
    return case


def test_each_tool_has_a_key_and_is_one_undo_step(user, case):
    labels = user.layer.data
    user.layer.brush_size = 3
    for centre in ((70, 50, 60), (74, 50, 60)):
        user.layer.paint(centre, LIVER)
    user.layer.paint(np.argwhere(labels == LIVER).mean(0), 0)
    before = labels.copy()
    for key, grows in (("g", True), ("shift+g", False), ("k", False), ("h", True), ("i", True), ("o", None)):
        user.press(key)
        gain = np.count_nonzero(labels == LIVER) - np.count_nonzero(before == LIVER)
        assert gain != 0, key
        assert grows is None or (gain > 0) == grows, key
        user.press("ctrl+z")
        assert np.array_equal(labels, before), key
    assert all(button.tooltip.endswith(")") for button in user.dock.correct.tools.values())


def test_a_mouse_stroke_and_a_confirmed_slice_outlive_the_model(user, case):
    labels, (_, index) = user.layer.data, case.slice
    user.dock.drawing.width_box.value = 15
    assert user.layer.brush_size == 5
    user.layer.selected_label, user.layer.mode = 2, "paint"
    user.click_on(user.canvas)
    painted = case.annotation.provenance == Provenance.HAND
    assert np.argwhere(painted).mean(0) == pytest.approx((index, 50, 60.5), abs=1.5)

    user.stage.view.slicer.go_to(0, 5)
    user.press("c")
    assert user.dock.strip.positions() == pytest.approx([5 / 111])
    before = labels.copy()
    user.pick(user.pages.models.pickers[0], "ct-organs-nmode")
    user.click(user.dock.segment.segment)
    assert (labels[painted] == 2).all()
    assert np.array_equal(labels[5], before[5])
    assert not np.array_equal(labels[6], before[6])
    user.layer.undo()
    assert np.array_equal(labels, before)
    user.layer.undo()
    assert user.dock.strip.positions() == []

    user.pick(user.dock.view.plane, "sagittal")
    user.press("c")
    assert case.annotation.standing.slices == {(2, 60)}


def test_smart_limited_and_locked_strokes(user, case, ct):
    labels, panel = user.layer.data, user.dock.drawing
    before, centre = labels.copy(), np.argwhere(labels == 7).mean(0)
    user.layer.brush_size = 3
    user.press("s")
    user.layer.paint((88, 45, 58), LIVER)  # The bladder.
    user.wait()
    assert np.count_nonzero((labels != before).any((1, 2))) > 5
    user.layer.undo()
    user.press("s")

    user.press("t")
    panel.highest.value, panel.lowest.value, user.layer.brush_size = 2000, 200, 300
    user.layer.paint((60, 50, 60), 1)
    assert np.array_equal((labels != before)[60], ct.voxels[60] >= 200)
    user.layer.undo()
    user.press("t")

    user.pick_class("spleen")
    user.press("shift+l")
    user.layer.paint(centre, 0)
    assert set(np.unique(labels[round(centre[0])])) == {0, 7}


@pytest.mark.parametrize(("key", "value"), [("r", 0), ("shift+r", LIVER)])
def test_the_clicked_island_goes_or_changes_class(user, case, key, value):
    user.stage.view.slicer.go_to(0, 100)
    user.layer.brush_size = 9
    user.layer.paint((100, 50, 60), 2)
    island, others = case.annotation.provenance == Provenance.HAND, np.count_nonzero(user.layer.data[:60] == 2)
    user.press(key)
    user.click_on(user.canvas)
    assert (user.layer.data[island] == value).all()
    assert np.count_nonzero(user.layer.data == 2) == others
    assert user.dock.context.hand.tool.name == "Move"


def test_the_threshold_slider_is_live_and_one_undo_step(user, case):
    labels = user.layer.data
    before = labels.copy()
    user.dock.correct.threshold.value = 0.1
    user.wait(lambda: np.count_nonzero(labels == LIVER) > np.count_nonzero(before == LIVER))
    user.dock.correct.threshold.value = 0.9
    user.wait(lambda: np.count_nonzero(labels == LIVER) < np.count_nonzero(before == LIVER))
    user.layer.undo()
    assert np.array_equal(labels, before)
    assert user.dock.correct.threshold.value == pytest.approx(0.5)


def test_doubt_and_a_second_opinion(user, case):
    user.press("u")
    doubt = user.viewer.layers["doubt"].data
    assert doubt[user.layer.data == LIVER].mean() < 40 < 200 < doubt.max()
    user.press("d")
    first = case.slice
    assert first == (0, case.predictions[0].doubt_by_slice().argmax())
    user.press("d")
    assert abs(case.slice[1] - first[1]) > 2
    user.press("u")
    user.wait(lambda: len(user.viewer.layers) == 2)
    user.choose(user.dock.segment.more, "Compare with")
    assert 0 < np.count_nonzero(user.viewer.layers[1].data) < np.count_nonzero(user.layer.data)
    assert user.case is case


def test_classes_and_live_measurements(user, case, monkeypatch, tmp_path):
    legend = user.dock.legend
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, text="": (f"=new {text}", True))
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#102030"))
    user.choose(legend.edit, "Rename")
    user.click(legend.add)
    user.choose(legend.edit, "Colour")
    added = user.bench.classes.value
    assert [legend.list.item(row).text() for row in (4, added - 1)] == ["=new liver", "=new"]
    assert (user.layer.get_color(added) * 255).round().tolist() == [16, 32, 48, 255]

    panel = user.pages.measure
    user.show(panel)
    user.layer.brush_size = 1
    user.layer.paint((100, 50, 60), added)
    user.wait(lambda: panel.save.enabled)
    assert panel.rows[-1]["volume_ml"] == pytest.approx(0.027)
    user.will_choose(tmp_path / "table.csv")
    user.click(panel.save)
    assert "example_ct,'=new liver,all," in (tmp_path / "table.csv").read_text("utf-8-sig")


def test_assigning_new_data_is_an_edit_and_history_outlives_the_dock(user, case):
    before = user.layer.data.copy()
    user.layer.data = np.zeros_like(before)
    assert not case.annotation.labels.any()
    user.close_dock()
    user.open_dock()
    assert user.case is case
    user.layer.undo()
    assert np.array_equal(user.layer.data, before)


def test_merging_deleting_and_taking_back_show_at_once(user, case, monkeypatch):
    legend, before = user.dock.legend, user.layer.data.copy()
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_: ("spleen", True))
    user.choose(legend.edit, "Merge")
    assert np.array_equal(user.layer.data, np.where(before == LIVER, 7, before))
    assert (user.layer.selected_label, legend.list.currentItem().text()) == (7, "spleen")
    user.choose(legend.edit, "Delete")
    assert not np.isin(user.layer.data, (LIVER, 7)).any()
    user.click(user.dock.status.answers.buttons["Take back"])
    user.choose(legend.edit, "Take back")
    assert np.array_equal(user.layer.data, before)
    assert user.centre_on_screen(case.annotation.schema[LIVER].rgb)[1] < 0.45
