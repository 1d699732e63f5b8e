import numpy as np
import pytest
from helpers import ball, dice, upright_scan
from scipy import ndimage

from napari_slimseg.editing import operations
from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.brush import Brush
from napari_slimseg.editing.change import Change
from napari_slimseg.editing.doubt import most_doubtful
from napari_slimseg.editing.morphology import isotropic_dilation
from napari_slimseg.editing.operations import Structure
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.images import Mask
from napari_slimseg.images.classes import class_table

SHAPE, SPACING = (24, 60, 60), (2, 1, 1)
ORGAN = ball(SHAPE, (12, 30, 30), 16, SPACING)
ORGANS = class_table({1: "spleen", 5: "liver"})


def after(labels, change):
    result = labels.copy()
    result.put(change.indices, change.values)
    return result


def painting(region, value):
    return Change(np.flatnonzero(region), np.full(np.count_nonzero(region), value, np.uint8))


@pytest.fixture
def annotation():
    return Annotation(upright_scan(np.where(ORGAN, 100, -100), SPACING), Mask(ORGAN.astype(np.uint8) * 5, ORGANS))


@pytest.mark.parametrize("spacing", [(2.5, 0.7, 0.9), (1, 1, 1), (0.6, 1.3)])
@pytest.mark.parametrize("radius", [0.5, 3, 5.2])
def test_growing_is_a_true_ball(spacing, radius):
    region = np.random.default_rng(0).random((9, 31, 27)[-len(spacing) :]) < 0.003
    assert np.array_equal(
        isotropic_dilation(region, radius, spacing), ndimage.distance_transform_edt(~region, spacing) <= radius
    )


def test_grow_and_shrink_are_in_millimetres_and_spare_other_classes():
    labels = ORGAN.astype(np.uint8)
    for operation, radius in ((operations.grow, 20), (operations.shrink, 12)):
        assert (
            dice(
                after(labels, operation(labels, Structure(1), 4, SPACING)) == 1,
                ball(SHAPE, (12, 30, 30), radius, SPACING),
            )
            > 0.93
        )
    labels[:, :, 47:] = 2
    assert np.array_equal(after(labels, operations.grow(labels, Structure(1), 4, SPACING)) == 2, labels == 2)


def test_islands_holes_and_spurs():
    island, hole = ball(SHAPE, (2, 4, 4), 2), ball(SHAPE, (12, 30, 30), 3)
    labels = (ORGAN & ~hole | island).astype(np.uint8)
    assert np.array_equal(after(labels, operations.keep_largest(labels, Structure(1))), ORGAN & ~hole)
    assert np.array_equal(after(labels, operations.fill_holes(labels, Structure(1))), ORGAN | island)
    assert np.array_equal(after(labels, operations.relabel_island(labels, (2, 4, 4), 7)) == 7, island)
    assert not len(operations.relabel_island(labels, (0, 59, 59), 7))
    spur = ORGAN.astype(np.uint8)
    spur[12, 30, :] = 1
    smoothed = after(spur, operations.smooth(spur, Structure(1), 2, SPACING)) == 1
    assert not smoothed[12, 30, :10].any()
    assert dice(smoothed, ORGAN) > 0.99


@pytest.mark.parametrize("axis", range(3))
def test_filling_between_slices_rebuilds_a_ball(axis):
    held = np.flatnonzero(ORGAN.any(tuple({0, 1, 2} - {axis})))
    keys = held[np.linspace(1, len(held) - 2, 5).astype(int)].tolist()
    sparse = np.zeros(SHAPE, np.uint8)
    np.moveaxis(sparse, axis, 0)[keys] = np.moveaxis(ORGAN, axis, 0)[keys]
    assert dice(after(sparse, operations.fill_between(sparse, Structure(1), axis, keys, SPACING)) == 1, ORGAN) > 0.93


def test_filling_between_confirmed_slices_replaces_what_lay_there():
    labels = np.zeros(SHAPE, np.uint8)
    labels[5:16, 10:20, 10:20] = labels[10, 40:50, 40:50] = 1
    assert after(labels, operations.fill_between(labels, Structure(1), 0, [5, 15], SPACING)).sum() == 1100


def test_a_model_never_erases_a_stroke_or_a_confirmed_slice_and_is_one_undo_step(annotation):
    stroke = ball(SHAPE, (12, 30, 30), 2)
    annotation.apply(painting(stroke, 0), Provenance.HAND)
    annotation.toggle_slice(0, 8)
    annotation.toggle_slice(2, 35)
    before = annotation.labels.copy()
    annotation.take_result(Mask(np.ones(SHAPE, np.uint8), ORGANS), ["model"])
    vouched = stroke.copy()
    vouched[8] = vouched[:, :, 35] = True
    assert np.array_equal(annotation.labels, np.where(vouched, before, 1))
    assert np.array_equal(annotation.lesson().vouched, vouched)
    annotation.undo()
    assert np.array_equal(annotation.labels, before)


def test_undo_and_redo_restore_who_vouched_too(annotation):
    annotation.apply(painting(~ORGAN, 1), Provenance.HAND)
    annotation.accept()
    assert annotation.lesson().vouched is None
    annotation.undo(), annotation.undo(), annotation.undo()
    assert not annotation.lesson().vouched.any()
    annotation.redo()
    assert np.array_equal(annotation.lesson().vouched, ~ORGAN)


def test_a_tool_is_safe_from_models_but_is_not_taken_for_truth(annotation):
    annotation.apply(operations.grow(annotation.labels, Structure(5), 3, SPACING), Provenance.TOOL)
    grown_part = (annotation.labels == 5) & ~ORGAN
    annotation.take_result(Mask(np.zeros(SHAPE, np.uint8), ORGANS), ["model"])
    assert np.array_equal(annotation.labels == 5, grown_part)
    assert not annotation.lesson().vouched.any()


def test_results_merge_by_class_name_even_after_a_rename(annotation):
    tumour = ball(SHAPE, (12, 30, 30), 3)
    liver_result = Mask((ORGAN.astype(np.uint8) + tumour), class_table({1: "Liver", 2: "liver tumour"}))
    annotation.keeper.edit(lambda schema: schema.renamed(5, "Leber"))
    annotation.take_result(Mask(ORGAN.astype(np.uint8) * 5, ORGANS), ["organs"])
    annotation.keeper.edit(lambda schema: schema.renamed(5, "liver"))
    annotation.take_result(liver_result, ["liver"])
    annotation.take_result(Mask(ORGAN.astype(np.uint8) * 5, ORGANS), ["organs"])
    assert {entry.value: entry.name for entry in annotation.classes} == {1: "spleen", 5: "liver", 2: "liver tumour"}
    assert np.array_equal(annotation.labels, np.select([tumour, ORGAN], [2, 5]))


def test_a_locked_class_neither_loses_nor_gains(annotation):
    annotation.keeper.edit(lambda schema: schema.with_switch(5, locked=True))
    annotation.follow_schema()
    for value in (5, 1, 0):
        annotation.apply_stroke(painting(np.ones(SHAPE, bool), value))
        assert np.array_equal(annotation.labels == 5, ORGAN)


def test_a_brush_limited_to_a_hounsfield_range(annotation):
    stroke = painting(np.ones(SHAPE, bool), 1)
    annotation.apply_stroke(Brush(hounsfield=(50, 150)).limited(stroke, annotation.image))
    assert np.array_equal(annotation.labels, ORGAN)


def test_a_stroke_over_what_is_right_holds_against_the_next_model(annotation):
    dab = ball(SHAPE, (12, 30, 44), 5)
    annotation.begin_stroke().paint(np.flatnonzero(dab), 5)
    assert annotation.snapshot() is None
    annotation.apply_stroke(annotation.lift_stroke())
    annotation.take_result(Mask(np.ones(SHAPE, np.uint8), ORGANS), ["model"])
    assert (dab & ORGAN).any()
    assert np.array_equal(annotation.labels == 5, dab)


def test_an_edit_ends_the_acceptance_and_undo_brings_it_back(annotation):
    annotation.accept()
    annotation.apply_stroke(painting(ORGAN, 5))
    assert annotation.standing.accepted
    annotation.apply_stroke(painting(ball(SHAPE, (2, 2, 2), 1), 5))
    assert not annotation.standing.accepted
    annotation.undo()
    assert annotation.standing.accepted


def test_each_change_says_which_box_it_touched(annotation):
    boxes = []
    annotation.changed.connect(boxes.append)
    annotation.apply(painting(ball(SHAPE, (3, 5, 7), 1), 1), Provenance.HAND)
    annotation.toggle_slice(0, 1)
    assert boxes == [np.s_[2:5, 4:7, 6:9], None]


def test_a_nested_class_grows_into_its_host_and_shrinks_back_to_it():
    tumour = ball(SHAPE, (12, 30, 30), 6, SPACING)
    labels = ORGAN.astype(np.uint8) + tumour
    liver, lump = class_table({1: "liver", 2: "liver tumour"})
    classes = liver, lump.changed(inside=1)
    larger, smaller = (
        after(labels, change(labels, Structure.of(2, classes), 2, SPACING))
        for change in (operations.grow, operations.shrink)
    )
    assert (larger == 2).sum() > tumour.sum() > (smaller == 2).sum()
    assert np.array_equal(smaller > 0, ORGAN)
    thinner = after(labels, operations.shrink(labels, Structure.of(1, classes), 2, SPACING))
    assert (thinner[ball(SHAPE, (12, 30, 30), 12, SPACING)] > 0).all()


@pytest.mark.parametrize(
    ("holding", "painted", "confirmed", "keys"),
    [
        ([10, 14], [10, 14], [2, 20], [10, 14]),
        ([10, 14], [10, 14], [2, 12, 20], [10, 12, 14]),
        (range(4, 19), [10, 14], [4, 20], [4, 10, 14, 20]),
        (range(4, 8), [], [5], [4, 5, 6, 7]),
    ],
)
def test_painted_slices_are_always_taken_as_given(holding, painted, confirmed, keys):
    assert operations.key_slices(holding, painted, confirmed) == keys


def test_the_most_doubtful_slice_keeps_away_from_those_seen():
    doubt = np.array([0, 9, 8, 1, 0, 5, 0])
    assert [most_doubtful(doubt, seen, 5) for seen in ([], [1], [1, 5], [1, 3, 5])] == [1, 5, 3, None]
