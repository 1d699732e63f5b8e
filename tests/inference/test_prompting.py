import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ball, deepest, dice, upright_scan

from napari_slimseg import SlimSegError, segment_at
from napari_slimseg.images import Photo, Scan
from napari_slimseg.inference.prompting.prompter import graph_for
from napari_slimseg.models.store import prompt_model
from napari_slimseg.shipped import SHIPPED

SHAPE, SPACING = (60, 200, 200), (2, 1, 1)


def liver_with(*lesions):
    voxels = np.where(ball(SHAPE, (30, 100, 100), 95, SPACING), 110.0, -90)
    voxels[np.logical_or.reduce(lesions)] = 50
    return upright_scan(voxels + np.random.default_rng(0).normal(0, 12, SHAPE), SPACING)


@pytest.mark.parametrize("kind", ["scan", "photo"])
def test_the_graph_is_the_network(kind):
    model = prompt_model(kind)
    sides = (model.card.zoom.cells,) * model.card.architecture.dimensions
    random = np.random.default_rng(0)
    image = random.normal(50, 100, (1, *sides)) if kind == "scan" else random.random((3, *sides))
    inputs = image, random.random((4, *sides)) < 1e-3, np.full(len(sides), 2)
    with torch.no_grad():
        logits = model.network()(*(torch.tensor(one[None], dtype=torch.float32) for one in inputs))
    assert graph_for(kind)(*inputs) == pytest.approx(logits[0].numpy(), abs=0.01)


def test_both_models_are_under_10_mb_and_run_without_torch():
    assert sum(file.stat().st_size for file in (SHIPPED / "promptable").rglob("*")) < 10e6
    script = """
import sys, napari_slimseg as slimseg, numpy
from napari_slimseg.images import Photo
slimseg.segment_at(Photo.from_array("grey", numpy.ones((9, 9))), [(4, 4)])
sys.exit("torch" in sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("radius", "least"), [(5, 0.55), (14, 0.75), (35, 0.75)])
def test_a_click_takes_a_lesion_of_any_size_and_no_more(radius, least):
    lesion = ball(SHAPE, (30, 90, 110), radius, SPACING)
    assert dice(segment_at(liver_with(lesion), [(30, 90, 110)]).labels == 1, lesion) > least


def test_two_lesions_far_apart_are_not_joined():
    lesions = [ball(SHAPE, (30, 100, column), 8, SPACING) for column in (50, 150)]
    mask = segment_at(liver_with(*lesions), [(30, 100, 50), (30, 100, 150)])
    assert dice(mask.labels == 1, lesions[0] | lesions[1]) > 0.75


def test_a_large_organ_is_not_cut_off_by_the_first_look(ct, ct_mask):
    liver = ct_mask.labels == 5
    mask = segment_at(ct, [deepest(liver)])
    assert dice(mask.labels == 1, liver) > 0.7
    assert (mask.geometry, mask.values()) == (ct.geometry, [1])


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_box_in_any_plane_holds_sideways_and_is_open_across(axis):
    lesion = ball(SHAPE, (30, 100, 100), 24, SPACING)
    first, last = np.array([20, 80, 80]), np.array([40, 120, 120])
    first[axis] = last[axis] = (30, 100, 100)[axis]
    found = np.argwhere(segment_at(liver_with(lesion), box=[last, first]).labels)
    assert np.delete((found.min(0) >= first) & (found.max(0) <= last), axis).all()
    assert np.ptp(found[:, axis]) * SPACING[axis] > 30


def test_no_prompt_is_ever_contradicted(ct):
    random = np.random.default_rng(0)
    include = random.integers(35, 60, (4, 3))
    exclude = np.vstack([np.add(include[:2], (0, 0, 1)), random.integers(35, 60, (3, 3))])
    labels = segment_at(ct, include, exclude, box=[(40, 40, 40), (40, 50, 50)]).labels
    assert labels[*include.T].all()
    assert not labels[*exclude.T].any()


def test_a_lesion_and_an_ink_spot_in_a_photo(lesion):
    photo, truth = lesion
    spot = ball(photo.shape, (90, 110), 14)
    inked = Photo("inked", np.where(spot[..., None], np.uint8([40, 30, 120]), photo.pixels))
    assert dice(segment_at(inked, [np.argwhere(truth).mean(0)]).labels == 1, truth) > 0.85
    assert dice(segment_at(inked, [(90, 110)]).labels == 1, spot) > 0.8


def test_a_scan_in_other_units_is_scaled_to_look_like_ct():
    lesion = ball(SHAPE, (30, 90, 110), 14, SPACING)
    ct = liver_with(lesion)
    mr = Scan("mr", (ct.voxels + 200) * 40, ct.geometry, modality="MR")
    assert dice(segment_at(mr, [(30, 90, 110)]).labels == 1, lesion) > 0.75


@pytest.mark.parametrize("shape", [(1, 600, 600), (40, 3, 2), (1, 1, 1)])
def test_a_click_in_the_corner_of_a_thin_scan_with_gaps(shape):
    voxels = np.full(shape, 60, np.float32)
    voxels[:, 1::2, 1::2] = np.nan
    assert segment_at(upright_scan(voxels, SPACING), [np.subtract(shape, 1)]).labels[-1, -1, -1] == 1


@pytest.mark.parametrize(
    ("prompts", "complaint"),
    [
        ({}, "needs a point"),
        ({"exclude": [(1, 1, 1)]}, "needs a point"),
        ({"include": (5, 5, 5)}, "is 3 indices"),
        ({"include": [(5, 5)]}, "is 3 indices"),
        ({"include": [(5, 5, np.nan)]}, "is 3 indices"),
        ({"include": [(5, 5, -1)]}, "outside the image"),
        ({"include": [(5, 5, 5)], "exclude": [(5, 5, 5)]}, "both included and excluded"),
        ({"box": (1, 2, 3, 4)}, "two opposite corners"),
        ({"box": [(5, 5, 5), (5, 5, 30)]}, "only a line"),
        ({"box": [(500, 5, 5), (500, 30, 30)]}, "outside the image"),
    ],
)
def test_prompts_that_make_no_sense_are_refused(ct, prompts, complaint):
    with pytest.raises(SlimSegError, match=complaint):
        segment_at(ct, **prompts)
