"""A liver with two tumours and a speck, and a false one outside it."""

import numpy as np
import pytest
from helpers import ball, upright_scan

from napari_slimseg import SlimSegError
from napari_slimseg.images import Mask, Photo
from napari_slimseg.images.classes import class_table

SHAPE, SPACING = (40, 120, 120), (2, 1, 1)
LIVER = ball(SHAPE, (20, 60, 60), 36, SPACING)
CENTRE, STRAY_CENTRE = (20, 55, 50), (20, 10, 10)
LARGE, RIM = ball(SHAPE, CENTRE, 12, SPACING), ball(SHAPE, (20, 60, 90), 6, SPACING) & LIVER
STRAY, SPECK = ball(SHAPE, STRAY_CENTRE, 4, SPACING), ball(SHAPE, (12, 80, 60), 1, SPACING)
TUMOURS = LARGE | RIM | STRAY | SPECK


@pytest.fixture
def sitting(sit):
    sitting = sit()
    voxels = np.select([TUMOURS, LIVER], [40, 110], -90) + np.random.default_rng(0).normal(0, 5, SHAPE)
    case = sitting.bench.add_image(upright_scan(voxels, SPACING))
    liver, tumour = class_table({1: "liver", 2: "tumour"})
    labels = np.select([TUMOURS, LIVER], [2, 1]).astype(np.uint8)
    case.annotation.take_result(Mask(labels, (liver, tumour.changed(inside=1))), ["model"])
    sitting.bench.classes.select(2)
    sitting.do(sitting.bench.lesions.watch)
    return sitting


@pytest.mark.parametrize("tool", ["shrink", "smooth", "keep_largest"])
def test_a_tumour_goes_back_to_its_liver_and_makes_none_where_there_was_none(sitting, tool):
    sitting.do(getattr(sitting.bench.tools, tool))
    assert (sitting.labels[LIVER] != 0).all()
    assert not (sitting.labels[STRAY] == 1).any()
    assert sitting.bench.message.startswith("tumour ")
    assert "liver gained" in sitting.bench.message


def test_a_tumour_grows_into_its_liver_and_may_be_held_there(sitting):
    sitting.do(sitting.bench.tools.grow)
    gained = np.count_nonzero(sitting.labels == 2) - TUMOURS.sum()
    assert sitting.bench.message.startswith(f"tumour gained {gained / 500:.1f} mL; liver lost")
    assert (sitting.labels[~LIVER & ~STRAY] == 2).any()
    sitting.do(sitting.bench.undo)
    sitting.do(sitting.bench.classes.toggle_held_inside)
    sitting.do(sitting.bench.tools.grow)
    assert (sitting.labels[ball(SHAPE, CENTRE, 14, SPACING)] == 2).all()
    sitting.paint(np.s_[20])
    assert np.array_equal(sitting.labels != 0, LIVER | STRAY)
    assert (sitting.labels[20][LIVER[20]] == 2).all()
    assert sitting.bench.message.endswith("It is held inside liver.")


@pytest.mark.parametrize("is_smart", [False, True])
def test_the_eraser_makes_no_hole_in_the_liver_unless_that_is_in_hand(sitting, is_smart):
    sitting.bench.tools.brush.smart = is_smart
    sitting.do(sitting.paint, np.s_[20, 55, 30:50], 0)
    assert (sitting.labels[LIVER] != 0).all()
    assert (sitting.labels[20, 55, 30:50] == 1).all()
    sitting.do(sitting.paint, STRAY, 0)
    assert not sitting.labels[STRAY].any()
    sitting.bench.classes.select(1)
    sitting.do(sitting.paint, np.s_[20, 60, 70:95], 0)
    assert not sitting.labels[20, 60, 70:95].any()


def test_the_list_has_each_lesion_and_no_speck(sitting):
    lesions = sitting.bench.lesions
    assert lesions.summary() == "3 lesions, and 1 speck"
    large = lesions.findings.lesions[0]
    assert lesions.figures(large) == pytest.approx({"mL": 4 / 3 * np.pi * 1.2**3, "mm": 25, "HU": 40}, rel=0.02)
    sitting.do(sitting.bench.classes.set_speck_size, 1)
    assert lesions.summary() == "1 lesion, and 3 specks"
    sitting.do(lesions.remove_specks)
    assert np.array_equal(sitting.labels, LIVER.astype(int) + LARGE)
    sitting.do(sitting.bench.classes.rename, 2, "HCC")
    assert lesions.summary() == "1 lesion"
    sitting.do(sitting.bench.classes.toggle_lesions)
    assert not lesions.findings.lesions


def test_going_through_the_lesions_and_deleting_one_with_a_double_press(sitting):
    lesions, points = sitting.bench.lesions, []
    sitting.case.look_at_point.connect(points.append)
    sitting.bench.classes.select(1)
    sitting.do(lesions.next), sitting.do(lesions.next)
    assert (points[0], RIM[points[1]], sitting.bench.classes.value) == (CENTRE, True, 2)
    lesions.delete()
    with pytest.raises(SlimSegError, match="Go to a lesion"):
        lesions.delete()
    sitting.do(lesions.next)
    assert points[-1] == STRAY_CENTRE
    sitting.do(lesions.delete)
    assert np.array_equal(sitting.labels, LIVER.astype(int) + (LARGE | SPECK))
    sitting.do(sitting.bench.undo)
    assert len(lesions.findings.lesions) == 2


def test_a_lesion_stays_selected_while_it_is_edited_and_its_confirmed_slice_stays(sitting):
    lesions = sitting.bench.lesions
    sitting.do(lesions.next)
    sitting.do(sitting.bench.tools.shrink)
    assert lesions.caption(lesions.selected) == "19.0 mm"
    sitting.do(sitting.case.annotation.toggle_slice, 0, 20)
    sitting.do(lesions.delete)
    assert np.flatnonzero(((sitting.labels == 2) & LARGE).any((1, 2))).tolist() == [20]
    assert "Confirmed slices" in sitting.bench.message


def test_the_radius_is_a_scans_own_and_follows_a_photos_size(sitting):
    bench, scan = sitting.bench, sitting.case
    bench.add_image(Photo("large", np.zeros((20, 3000, 3), np.uint8)))
    assert bench.tools.radius == 12
    bench.tools.radius = 60
    bench.add_image(Photo("small", np.zeros((300, 20, 3), np.uint8)))
    assert bench.tools.radius == 6
    bench.show(scan)
    assert bench.tools.radius == 3


@pytest.mark.parametrize("is_fill", [False, True])
def test_a_polygon_around_the_liver_spares_its_tumours_and_a_fill_takes_one(sitting, is_fill):
    where = LARGE if is_fill else ball(SHAPE, (20, 60, 60), 40, SPACING)
    stroke = sitting.case.begin_stroke()
    stroke.is_scribble = False
    stroke.paint(np.flatnonzero(where), 1)
    sitting.case.commit_stroke()
    assert np.array_equal(sitting.labels == 2, TUMOURS & ~LARGE if is_fill else TUMOURS)
    assert sitting.labels[where].all()
