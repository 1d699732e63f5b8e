"""Reading and correcting a CT in three planes, with real mouse and key events."""

import numpy as np
import pytest
from helpers import deepest
from scipy import ndimage

from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.images import Mask
from napari_slimseg.images.classes import class_table
from napari_slimseg.plugin.panels.strip import Marks
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.plugin.views.sketches import Line

LIVER = 5
WHEEL_UP, WHEEL_DOWN = 4, 5


@pytest.fixture
def case(user, ct_mask):
    user.open_file()
    user.bench.files.use_mask(user.case, ct_mask)
    user.wait()
    return user.case


def slices(user):
    return [pane.slice for pane in user.planes.panes]


def shown(pane):
    return pane.widget.screenshot(flash=False)[..., :3].astype(int)


def has_colour(pixels, rgb):
    return (np.abs(pixels - rgb) < 4).all(2)


def test_the_planes_share_one_crosshair_and_one_array(user, case, ct):
    assert [pane.letters.text for pane in user.planes.panes] == ["APRL", "SIRL", "SIAP"]
    for pane in user.planes.panes:
        assert np.shares_memory(pane.slicer.layer.data, case.image.voxels)
        assert np.shares_memory(pane.mask_layer.data, case.annotation.labels)
    z, y, x = point = deepest(case.annotation.labels == LIVER)
    user.move(user.at((z, user.planes.point[1], x), "coronal"))
    user.xdotool("click", 1)
    user.move(user.at(point))
    user.xdotool("click", 1)
    assert np.abs(user.planes.point - point).max() <= 1
    z, y, x = user.planes.point
    assert slices(user) == [(0, z), (1, y), (2, x)]
    glass = user.dock.mice[user.planes.main].glass
    assert (glass.title, glass.readout) == (f"axial {z}", f"liver\n{ct.voxels[z, y, x]} HU")

    user.xdotool("click", "--repeat", 3, WHEEL_DOWN)
    user.move(user.at(user.planes.point, "sagittal"))
    user.xdotool("click", WHEEL_UP)
    there = [(0, z + 3), (1, y), (2, x - 1)]
    assert slices(user) == there
    user.press("8")
    assert slices(user) == [there[1], there[0], there[2]]
    assert [pane.letters.text for pane in user.planes.panes] == ["SIRL", "APRL", "SIAP"]
    user.press("7")
    assert slices(user) == there

    width = user.canvas.width()
    user.move(user.at(user.planes.point, "sagittal"))
    user.press("q")
    assert (slices(user), user.letters) == ([there[2]], "SIAP")
    assert user.canvas.width() > 1.4 * width
    user.press("q")
    assert (slices(user), user.canvas.width()) == (there, width)


def test_a_scan_is_read_before_it_is_a_case(user):
    (image,) = user.viewer.open(SAMPLE_CT, plugin="napari-slimseg")
    user.wait()
    user.press("2")
    user.button_down((0, 0), 3)
    user.move((75, 0), (150, 100))
    user.button_up(3)
    user.wait(lambda: [pane.slicer.layer.contrast_limits for pane in user.planes.panes] == [[-260, 540]] * 3)
    assert (user.stage.windowing.caption, user.dock.view.preset.currentText()) == ("W 800\nL 140", "")
    assert not user.layer.data.any()
    user.press("F7")
    assert (image.contrast_limits, user.dock.view.preset.currentText()) == ([-1350, 150], "lung")

    spot, zoom, before = np.add(user.planes.point, (0, 20, -20)), user.viewer.scene.camera.zoom, slices(user)
    user.move(where := user.at(spot))
    user.xdotool("keydown", "ctrl", "click", "--repeat", 4, WHEEL_UP, "keyup", "ctrl")
    assert user.viewer.scene.camera.zoom > 1.5 * zoom
    assert (user.at(spot), slices(user)) == (pytest.approx(where, abs=3), before)


def test_painting_confirming_and_undo_in_a_side_pane(user, case):
    labels, before = case.annotation.labels, case.annotation.labels.copy()
    user.pick_class("gallbladder")
    user.press("2")
    colour, y = case.annotation.schema[2].rgb, user.planes.point[1]
    user.button_down(user.at((90, y, 30), "coronal"))
    user.move(user.at((90, y, 50), "coronal"), user.at((90, y, 70), "coronal"))
    user.qtbot.waitUntil(lambda: abs(user.planes.point[2] - 70) <= 1)
    assert case.annotation.stroke is not None
    assert all(has_colour(shown(pane), colour).any() for pane in user.planes.panes)
    user.button_up()
    user.wait()
    painted = np.argwhere(case.annotation.provenance == Provenance.HAND)
    assert painted.mean(0) == pytest.approx((90, y, 50), abs=1)
    assert set(painted[:, 1]) == {y}

    user.press("c")
    assert case.annotation.standing.slices == {(1, y)}
    assert user.dock.review.confirm.text == "Confirm coronal"
    user.press("ctrl+z", "ctrl+z")
    assert np.array_equal(labels, before)
    assert not has_colour(shown(user.planes.main), colour).any()

    user.press("3")
    x = user.planes.point[2]
    for corner in ((80, 30, x), (80, 60, x), (105, 60, x)):
        user.move(user.at(corner, "sagittal"))
        user.xdotool("click", 1)
    user.press("Return")
    assert np.count_nonzero(labels != before) == np.count_nonzero((labels != before)[..., x]) > 300


def test_crossing_a_side_pane_on_the_way_to_a_button_does_not_choose_it(user, case):
    user.move((0, 0))
    user.xdotool("click", WHEEL_DOWN)
    user.move(user.at(user.planes.point, "sagittal"))
    user.click_on(user.dock.review.confirm.native)
    assert case.annotation.standing.slices == {user.planes.main.slice}


def test_a_confirmed_slices_mark_lies_in_the_middle_of_the_handle(user, case):
    user.planes.move_to((12, 0, 0))
    user.press("c")
    slider = next(marks for marks in user.window.findChildren(Marks) if marks.isVisible()).slider
    picture = slider.grab().toImage()
    top, foot = ([picture.pixelColor(x, y) for x in range(picture.width())] for y in (4, picture.height() - 3))
    handle = [x for x, colour in enumerate(top) if colour.blue() > colour.red() + 60]
    mark = [x for x, colour in enumerate(foot) if colour.name() == "#3ddc84"]
    assert np.mean(mark) == pytest.approx(np.mean(handle), abs=1.5)


def test_a_prompt_in_a_side_pane(user, ct_mask):
    user.open_file()
    user.press("a")
    user.planes.move_to(point := deepest(ct_mask.labels == LIVER))
    user.move(user.at(point, "sagittal"))
    user.xdotool("click", 1)
    user.wait()
    assert np.abs(user.bench.prompting.in_force[0].points[0] - point).max() <= 1
    assert all(has_colour(shown(pane), user.case.annotation.classes[0].rgb).any() for pane in user.planes.panes)


def test_a_stroke_in_a_side_pane_does_not_run_on_into_the_next_case(user, scans):
    user.open_study(scans)
    first = user.case
    user.press("2")
    start = user.at(user.planes.point, "coronal")
    user.button_down(start)
    user.move(np.add(start, (20, 0)))
    user.press("shift+n")
    user.move(np.add(start, (40, 0)), np.add(start, (60, 0)))
    user.button_up()
    user.wait()
    assert user.case is not first
    assert (first.annotation.provenance == Provenance.HAND).any()
    assert not user.case.annotation.provenance.any()
    assert all(np.shares_memory(pane.slicer.layer.data, user.case.image.voxels) for pane in user.planes.panes)


def test_surfaces_are_lit_and_follow_edits_and_the_legend(user, case):
    view = user.stage.column.surfaces
    user.wait(lambda: LIVER in view.surfaces)

    def liver_on_screen():
        picture = view.widget.grabFramebuffer()
        pixels = np.frombuffer(picture.constBits().asstring(picture.sizeInBytes()), np.uint8)
        lit = pixels.reshape(picture.height(), -1, 4)[..., 2::-1]
        return np.argwhere(np.abs(lit - 0.9 * np.array(case.annotation.schema[LIVER].rgb)).max(2) < 16) / lit.shape[:2]

    assert (liver_on_screen().mean(0) < 0.5).all()  # Up, and at the left as in a coronal slice.
    user.pick_class("liver")
    before, pixels = dict(view.surfaces), len(liver_on_screen())
    user.press("shift+g")
    user.wait(lambda: view.surfaces[LIVER] is not before[LIVER])
    assert view.surfaces[7] is before[7]
    user.click_on(view.widget)
    user.press("q", "c")
    assert (user.canvas.isVisible(), case.annotation.standing.slices) == (False, set())
    user.press("q", "shift+h")
    assert len(user.planes.panes) == 3
    assert len(liver_on_screen()) < pixels / 10


@pytest.mark.parametrize(("zoom", "value"), [(0.2, 1), (3, 300)])
def test_an_outline_is_unbroken_at_any_zoom_and_leaves_the_skin_as_it_is(user, lesion, zoom, value):
    case = user.bench.add_image(lesion[0])
    rows, columns = np.indices(case.image.shape) - np.reshape(case.image.shape, (2, 1, 1)) / 2
    user.press("2")  # So that the layer is there before a large value widens its type.
    user.bench.files.use_mask(case, Mask(value * (np.hypot(rows, columns) < 90), class_table({value: "lesion"})))
    user.press("6")
    user.viewer.scene.camera.zoom = zoom
    user.wait()
    masked = shown(user.planes.main)
    user.layer.visible = False
    differs = (masked != shown(user.planes.main)).any(2)
    assert has_colour(masked, case.annotation.classes[0].rgb)[differs].all()
    assert ndimage.label(~differs)[1] == 2
    assert differs.sum() / (2 * np.pi * 90 * zoom) == pytest.approx(1.7, abs=0.5)


def test_a_ruler_a_line_and_a_second_outline(user, photos):
    user.open_study(photos)
    user.press("2")
    drawn = []
    user.dock.context.hand.ask_line("Drag along the ruler.", lambda *ends: drawn.extend(ends))
    user.drag(user.at((20, 20)), user.at((20, 50)), user.at((30, 80)))
    assert np.array(drawn) == pytest.approx(np.array([(20, 20), (30, 80)]), abs=0.5)
    assert (user.dock.context.hand.tool.name, user.case.annotation.provenance.any()) == ("Brush", False)

    user.stage.sketches.show("ruler", [Line((20, 20), (20, 80), "5 mm", "#00ff00")])
    middle = user.planes.main.position_of(np.array((20, 50))).toPoint()
    assert user.dock.mice[user.planes.main].glass.grab().toImage().pixelColor(middle).green() > 60
    user.stage.overlays.show_outline(np.roll(user.layer.data, 5, 0), "#ff00ff", "Bob", own_colour="#00ff00")
    assert all(has_colour(shown(user.planes.main), rgb).any() for rgb in ((255, 0, 255), (0, 255, 0)))
    user.look()
    user.press("n")
    assert user.statuses()[0] == "reviewed"
    assert not any(has_colour(shown(user.planes.main), rgb).any() for rgb in ((255, 0, 255), (0, 255, 0)))
    assert not list(user.stage.sketches)
