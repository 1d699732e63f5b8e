import numpy as np
import pytest
from helpers import deepest, dice
from qtpy.QtCore import QPoint

from napari_slimseg import segment_at
from napari_slimseg.editing.provenance import Provenance

LIVER = 5


def click(user, point, *held):
    user.move(user.at(point))
    user.xdotool(*(word for key in held for word in ("keydown", key)), "click", 1)
    for key in held:
        user.xdotool("keyup", key)


@pytest.fixture
def centre(user, ct_mask):
    """That of the liver, on view in a scan without labels."""
    user.open_file()
    centre = deepest(ct_mask.labels == LIVER)
    user.press("a")
    user.stage.view.slicer.go_to(0, centre[0])
    return centre


def test_hurried_clicks_give_what_segment_at_does(user, centre, ct, ct_mask):
    second, outside = np.add(centre, (0, 8, -4)), np.add(centre, (0, -12, 8))
    click(user, centre)
    click(user, outside, "shift")
    click(user, second)
    user.wait()
    assert np.array_equal(user.layer.data, segment_at(ct, [centre, second], [outside]).labels)
    user.press("ctrl+z", "ctrl+z")
    assert dice(user.layer.data == 1, ct_mask.labels == LIVER) > 0.7
    user.press("ctrl+z")
    assert not user.layer.data.any()


def test_a_drag_is_a_box_and_pans_only_with_the_space_bar(user, centre, ct):
    corners = centre - (0, 9, 7), np.add(centre, (0, 9, 7))
    view = user.viewer.scene.camera.center
    user.drag(user.at(corners[1]), user.at(centre), user.at(corners[0]))
    boxed = segment_at(ct, box=corners).labels
    assert np.array_equal(user.layer.data, boxed)
    assert user.viewer.scene.camera.center == view

    user.xdotool("keydown", "space")
    user.drag((0, 0), (20, 20), (40, 40))
    user.xdotool("keyup", "space")
    assert user.viewer.scene.camera.center != view
    assert np.array_equal(user.layer.data, boxed)


@pytest.mark.parametrize("plane", ["coronal", "sagittal"])
def test_a_click_in_another_plane_is_marked_there_until_the_next_structure(user, centre, plane):
    def is_marked():
        spot = user.canvas.rect().center() + QPoint(-30, -60)
        return user.dock.mice[user.planes.main].glass.grab().toImage().pixelColor(spot).name() == "#3ddc84"

    user.pick(user.dock.view.plane, plane)
    user.move((-30, -60))
    user.xdotool("click", 1)
    user.wait()
    axis, index = user.case.slice
    assert user.layer.data.take(index, axis).any()
    assert user.layer.data.take(index + 1, axis).any()
    assert is_marked()
    user.press("shift+a")
    assert not is_marked()


def test_the_brush_and_the_pointer_take_turns(user, centre):
    user.press("2")
    assert not user.dock.drawing.tools["Click"].native.isChecked()
    user.click_on(user.canvas)
    assert np.array_equal(user.layer.data == 1, user.case.annotation.provenance == Provenance.HAND)
    user.press("a")
    assert (user.dock.drawing.tools["Click"].native.isChecked(), user.layer.mode) == (True, "pan_zoom")
    user.close_dock()
    before = user.layer.data.copy()
    click(user, np.add(centre, (0, 20, 20)))
    user.wait()
    assert np.array_equal(user.layer.data, before)


def test_with_the_smart_stroke_a_scribble_spreads_and_a_polygon_does_not(user, centre, ct_mask):
    user.press("s", "2")
    user.layer.paint_polygon(centre + np.array([(0, 0, 0), (0, 6, 0), (0, 6, 6)]), 1)
    user.wait()
    assert np.array_equal(user.layer.data == 1, user.case.annotation.provenance == Provenance.HAND)
    user.press("ctrl+z")
    user.drag(user.at(centre), user.at(np.add(centre, (0, 9, 0))))
    assert dice(user.layer.data == 1, ct_mask.labels == LIVER) > 0.7
    assert "gained" in user.message
    user.press("ctrl+z")
    assert not user.layer.data.any()
