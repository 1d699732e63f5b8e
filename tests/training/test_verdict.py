"""What is held back, and what is made of it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers import ball, upright_scan

from napari_slimseg import Mask, SlimSegError, fine_tune, load_model, segment
from napari_slimseg.editing.patch import Patch
from napari_slimseg.editing.snapshot import Lesson
from napari_slimseg.images import Photo
from napari_slimseg.jobs import finish
from napari_slimseg.models.card import IslandRule
from napari_slimseg.models.grid import PhotoGrid, ScanGrid
from napari_slimseg.training.examples import make_example
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import preparing
from napari_slimseg.training.validation import Learned, Split, hold_back
from napari_slimseg.training.verdict import Comparison, comparing, judge

SPOT = ball((32, 32), (16, 16), 8).astype(np.uint8)
SKIN = load_model("skin-nmode")


def photo_example(number, name="", *, corrected=True, patient=""):
    lesson = Lesson(SPOT, drawn=None if corrected else Patch.empty(2, bool), patient=patient)
    return make_example(Photo.from_array(name, SPOT + number), lesson, PhotoGrid(size=(32, 32)))


def scan_example(slices):
    labels, vouched = np.stack([SPOT] * 12), np.zeros((12, 32, 32), bool)
    vouched[slices] = True
    grid = ScanGrid(size=(32, 32), pixel_mm=2, slice_mm=3, context_mm=(0,), window=(0, 1))
    return make_example(upright_scan(labels, (3, 2, 2)), Mask(labels, vouched=vouched), grid)


def after_learning(examples, held_back):
    return Learned(Learned().together_with(Split.of(examples, held_back).training))


def test_corrected_and_accepted_cases_are_both_held_back_and_never_what_an_ancestor_learned():
    examples = [photo_example(number, corrected=number % 3 == 0) for number in range(48)]
    first = hold_back(examples[:24], None, "photo", Learned())
    assert sorted(number % 3 == 0 for number in first) == [False] * 4 + [True] * 2
    learned = after_learning(examples[:24], first)
    second = hold_back(examples, None, "photo", learned)
    assert len(second) == 12
    assert all(number >= 24 or number in first for number in second)
    with pytest.raises(SlimSegError, match="has learned a case"):
        hold_back(examples, ["*"], "photo", learned)


@pytest.mark.parametrize("told_by", ["name", "folder"])
def test_a_patients_photos_stay_on_one_side(told_by):
    examples = [
        photo_example(number, f"PAT_{number // 3}_{number}.png")
        if told_by == "name"
        else photo_example(number, patient=f"folder {number // 3}")
        for number in range(24)
    ]
    held = hold_back(examples, None, "photo", Learned())
    assert len(held) == 6
    assert len({number // 3 for number in held}) == 2
    one_of_each = Learned(Learned().together_with(examples[::3]))
    assert not hold_back(examples, None, "photo", one_of_each)


def test_two_folders_of_many_photos_are_no_two_patients():
    examples = [photo_example(number, patient=("benign", "malignant")[number % 2]) for number in range(20)]
    assert len(hold_back(examples, None, "photo", Learned())) == 5


def test_of_one_scan_a_slice_is_held_back_that_no_ancestor_learned():
    five = [scan_example([1, 3, 5, 7, 9])]
    assert hold_back(five, None, "scan", Learned()) == {0: [5]}
    learned = after_learning(five, {0: [5]})
    assert hold_back([scan_example([1, 3, 5, 7, 8, 9, 10])], None, "scan", learned) == {0: [8]}
    assert not hold_back([scan_example([1, 3])], None, "scan", Learned())


def corrected(before, after, **changes):
    return Comparison((0, 0), 1, before, after, **{"weight": 1, "is_corrected": True} | changes)


accepted = partial(corrected, is_corrected=False)


@pytest.mark.parametrize(
    ("comparisons", "finding", "says"),
    [
        ([corrected(0.7, 0.8), corrected(0.6, 0.75), *[accepted(1, 0.95)] * 6], "better", "0.650 → 0.775"),
        ([corrected(0.7, 0.75), corrected(0.7, 0.75), *[accepted(1, 0.6)] * 3], "worse", "strays"),
        ([corrected(0.8, 0.7), corrected(0.75, 0.7)], "worse", "0.775 → 0.700"),
        ([accepted(0.8, 1)] * 9, "cannot tell yet", "can only show harm"),
        ([corrected(0.7, 0.8), corrected(0.8, 0.74)], "cannot tell yet", "times as many corrected photos"),
        ([corrected(0.8, 0.802)] * 9, "cannot tell yet", "hardly differ"),
        ([corrected(0.9, 0.89)] * 5, "cannot tell yet", "hardly differ"),
        ([replace(corrected(0.9, 0.89), unit=(case, 0)) for case in range(5)], "worse", "Worse."),
        ([corrected(0, 0.3, is_new=True)] * 3, "cannot tell yet", "0.000 → 0.300"),
        ([corrected(0, 0.85, is_new=True)], "better", "0.000 → 0.850"),
        ([*[corrected(0.8, 0.85)] * 3, corrected(0.6, 0, weight=0.02)], "better", "Better."),
    ],
)
def test_findings(comparisons, finding, says):
    verdict = judge(comparisons, SKIN.card, "some")
    assert verdict.finding == finding
    assert says in str(verdict)


def test_one_slice_can_show_a_gain_but_not_a_loss():
    findings = [judge([corrected(0.8, after)] * 3, SKIN.card, "1", by_slice=True).finding for after in (0.9, 0.6)]
    assert findings == ["better", "cannot tell yet"]


@pytest.fixture
def pairs(cases):
    return [case() for case in cases]


def test_accepting_a_models_own_masks_never_makes_another_better(pairs):
    verdict = fine_tune(SKIN, [(photo, segment(photo, SKIN)) for photo, _ in pairs], steps=3).card.verdict
    assert (verdict.finding, verdict.before, verdict.accepted) == ("cannot tell yet", {}, 2)


def compared(model, lessons):
    training_set = finish(preparing(Request.of(SKIN, "photo"), [partial(tuple, lesson) for lesson in lessons]))
    return finish(comparing(model, training_set.split.validation, training_set.baselines, "cpu", by_slice=False))


def test_a_model_is_judged_with_its_clean_up_as_segment_runs_it(pairs):
    assert all(one.after == one.before > 0.7 for one in compared(SKIN, pairs))
    emptying = replace(SKIN, card=SKIN.card.changed(cleanup=[IslandRule(value=1, min_probability=1)]))
    assert [one.after for one in compared(emptying, pairs)] == [0, 0]


def test_the_model_to_beat_is_the_one_that_made_the_mask(pairs):
    made = [(photo, segment(photo, "skin-d2mlp")) for photo, _ in pairs]
    lessons = [(photo, Lesson(mask.labels, mask.classes, makers=("skin-d2mlp",))) for photo, mask in made]
    assert [(one.before, one.after < 1) for one in compared(SKIN, lessons)] == [(1, True)] * 2
