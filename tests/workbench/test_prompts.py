import numpy as np
import pytest
from helpers import ball, dice, upright_scan

from napari_slimseg import SlimSegError, segment_at
from napari_slimseg.editing.operations import morph
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.images import Mask
from napari_slimseg.images.classes import class_table

SHAPE, SPACING = (50, 150, 150), (2, 1, 1)
LIVER = ball(SHAPE, (25, 75, 75), 48, SPACING)
CENTRE, SPECK_CENTRE = (25, 65, 60), (25, 100, 100)
LESION, SPECK = ball(SHAPE, CENTRE, 15, SPACING), ball(SHAPE, SPECK_CENTRE, 5, SPACING)


def noisy(voxels):
    return upright_scan(voxels + np.random.default_rng(0).normal(0, 10, SHAPE), SPACING)


@pytest.fixture
def sitting(sit):
    """A liver that a model has found, with two lesions that it has missed. Their class is in hand."""
    sitting = sit()
    case = sitting.bench.add_image(noisy(np.select([LESION | SPECK, LIVER], [45, 110], -90)))
    case.annotation.take_result(Mask(LIVER.astype(np.uint8), class_table({1: "liver"})), ["model"])
    sitting.bench.classes.add("tumour")
    sitting.bench.classes.nest(2, 1)
    return sitting


def test_each_prompt_is_one_undo_step_and_gives_what_segment_at_does(sitting):
    prompting, image = sitting.bench.prompting, sitting.case.image
    states = [sitting.labels.copy()]
    for point, include in ((CENTRE, True), ((25, 65, 72), False), ((25, 48, 60), True)):
        sitting.do(prompting.click, point, include=include)
        states.append(sitting.labels.copy())
    assert sitting.bench.message.startswith("tumour gained")
    assert np.array_equal(sitting.labels == 2, segment_at(image, [CENTRE, (25, 48, 60)], [(25, 65, 72)]).labels)
    assert np.array_equal(sitting.labels > 0, LIVER)
    for state in reversed(states[:-1]):
        sitting.bench.undo()
        assert np.array_equal(sitting.labels, state)

    sitting.bench.redo()
    box = (25, 52, 47), (25, 78, 73)
    sitting.do(prompting.box, *box)
    assert np.array_equal(sitting.labels == 2, segment_at(image, [CENTRE], box=box).labels)


def test_what_an_exclusion_frees_goes_back_to_the_class_that_had_it(sitting):
    sitting.bench.classes.nest(2, None)
    sitting.do(sitting.bench.prompting.click, CENTRE)
    assert dice(sitting.labels == 2, LESION) > 0.8
    sitting.do(sitting.bench.prompting.click, CENTRE, include=False)
    assert np.array_equal(sitting.labels, LIVER)


def test_what_is_painted_confirmed_or_locked_stays(sitting):
    sitting.paint(np.s_[23, 60:70, 55:65], 1)
    sitting.case.annotation.toggle_slice(0, 27)
    sitting.do(sitting.bench.prompting.click, CENTRE)
    assert sitting.labels[26, 65, 60] == 2
    assert (sitting.labels[23, 60:70, 55:65] == 1).all()
    assert np.array_equal(sitting.labels[27], LIVER[27])
    assert "left as they are" in sitting.bench.message

    sitting.bench.undo()
    sitting.bench.classes.select(1)
    sitting.bench.classes.toggle_lock()
    sitting.bench.classes.select(2)
    sitting.do(sitting.bench.prompting.click, CENTRE)
    assert np.array_equal(sitting.labels, LIVER)


def test_a_click_on_the_host_spares_what_lies_inside_it(sitting):
    sitting.case.overwrite(2 * LESION)
    sitting.bench.classes.select(1)
    sitting.do(sitting.bench.prompting.click, (25, 80, 95))
    assert np.array_equal(sitting.labels == 2, LESION)
    assert dice(sitting.labels > 0, LIVER) > 0.9


def test_a_dab_as_large_as_a_small_lesion_does_not_flood(sitting):
    sitting.bench.tools.brush.smart = True
    dab = np.zeros(SHAPE, bool)
    dab[25] = ball(SHAPE, SPECK_CENTRE, 6, SPACING)[25]
    sitting.do(sitting.paint, dab)
    assert (sitting.labels[SPECK] == 2).mean() > 0.9
    assert np.count_nonzero(sitting.labels == 2) * np.prod(SPACING) < 2000  # mm³; the lesion has 500.
    assert np.array_equal(sitting.case.annotation.provenance == Provenance.HAND, dab)


@pytest.mark.parametrize("adding", [True, False])
def test_a_scribble_corrects_the_whole_part_and_leaves_the_rest(sit, adding):
    organ, lobe = ball(SHAPE, (25, 75, 55), 34, SPACING), ball(SHAPE, (25, 75, 100), 18, SPACING)
    start, goal = (organ, organ | lobe) if adding else (organ | lobe, organ)
    sitting = sit()
    sitting.bench.add_image(noisy(np.select([organ, lobe], [110, 110 if adding else 30], -90))).overwrite(start)
    sitting.bench.tools.brush.smart = True
    sitting.do(sitting.paint, np.s_[25, 67:83, 102:105], int(adding))
    assert np.count_nonzero(sitting.labels != goal) < 0.3 * np.count_nonzero(start != goal)
    assert np.array_equal(sitting.labels[..., :70], start[..., :70])
    sitting.bench.undo()
    assert np.array_equal(sitting.labels, start)


def test_hurried_scribbles_are_answered_in_turn_and_stay_one_step_each(sitting):
    sitting.bench.tools.brush.smart = True
    sitting.paint(np.s_[25, 65, 55:65])
    sitting.paint(np.s_[25, 100, 99:102])
    sitting.clock.time += 1
    with pytest.raises(SlimSegError, match="still running"):
        sitting.case.accept()
    sitting.bench.wait()
    assert dice(sitting.labels == 2, LESION | SPECK) > 0.8
    sitting.bench.undo()
    assert dice(sitting.labels == 2, LESION) > 0.8
    assert not (sitting.labels == 2)[SPECK].any()
    sitting.bench.undo()
    assert np.array_equal(sitting.labels, LIVER)


@pytest.mark.parametrize("scribbles", [True, False])
def test_undo_before_the_answer_takes_back_the_prompt_and_nothing_else(sitting, scribbles):
    sitting.bench.tools.brush.smart = True
    if scribbles:
        sitting.paint(np.s_[25, 65, 55:65])
    else:
        sitting.bench.prompting.click(CENTRE)
    sitting.do(sitting.bench.undo)
    assert np.array_equal(sitting.labels, LIVER)
    sitting.do(sitting.bench.prompting.click, CENTRE)
    assert dice(sitting.labels == 2, LESION) > 0.8


def test_an_answer_goes_to_the_case_and_class_that_were_asked(sitting, lesion):
    first = sitting.case
    sitting.bench.prompting.click(CENTRE)
    sitting.do(sitting.bench.add_image, lesion[0])
    assert not sitting.labels.any()
    assert dice(first.annotation.labels == 2, LESION) > 0.8


def test_there_must_be_something_to_exclude(sitting):
    sitting.do(sitting.bench.prompting.click, CENTRE, include=False)
    assert "nothing to exclude" in sitting.bench.message
    assert np.array_equal(sitting.labels, LIVER)


@pytest.mark.parametrize(("axis", "keys"), [(0, [18, 23, 27, 32]), (2, [46, 55, 65, 74]), (0, [25]), (1, [65])])
def test_outlined_slices_are_filled_between_or_carried_through(sitting, axis, keys):
    where = (slice(None),) * axis + (keys,)
    outlined = np.zeros(SHAPE, bool)
    outlined[where] = LESION[where]
    sitting.paint(outlined)
    sitting.case.slice = axis, keys[0]
    sitting.do(sitting.bench.tools.fill_between)
    assert dice(sitting.labels == 2, LESION) > 0.8
    assert np.array_equal((sitting.labels == 2)[where], LESION[where])
    sitting.bench.undo()
    assert np.array_equal(sitting.labels == 2, outlined)


def test_filling_between_follows_the_image_better_than_the_shapes(sit, ct, ct_mask):
    kidney = ct_mask.labels == 3
    keys = np.flatnonzero(kidney.any((1, 2)))[[3, -4]].tolist()
    outlined = np.zeros_like(kidney)
    outlined[keys] = kidney[keys]
    sitting = sit()
    sitting.bench.add_image(ct).slice = 0, 0
    sitting.paint(outlined)
    sitting.do(sitting.bench.tools.fill_between)
    morph(outlined, 0, keys, ct.geometry.spacing)
    assert dice(sitting.labels == 1, kidney) > dice(outlined, kidney)
