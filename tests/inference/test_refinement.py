"""The second stage's crop and its weighing, with networks that are stood in for by thresholds."""

import numpy as np
import pytest
import torch
from helpers import ball, dice, upright_scan

from napari_slimseg import load_model
from napari_slimseg.inference.passes import in_two_stages
from napari_slimseg.inference.prediction import Prediction, winners
from napari_slimseg.inference.refinement import Refined, blend
from napari_slimseg.jobs import finish
from napari_slimseg.models.card import Refinement
from napari_slimseg.networks import RefinerSettings
from napari_slimseg.networks.build import with_background
from napari_slimseg.training.losses import through_refiner

LIVER, TUMOUR = 1, 2
SHIPPED = load_model("ct-liver-d2mlp").card
CARD = SHIPPED.changed(
    grid=SHIPPED.grid.changed(least_body_mm=None),  # The phantoms would be enlarged as a child is.
    refinement=Refinement(
        architecture=RefinerSettings(),
        classes=[TUMOUR],
        slice_mm=2.5,
        margin_mm=20,
        weight=0.6,
        floor=0.01,
        first_pass_mm=5,
    ),
)


class FirstPass:
    """Is unsure of every tumour, and finds only its brightest part."""

    batch, threaded = 1, True

    def __init__(self):
        self.seen = []

    def __call__(self, placement, planes):
        self.seen += planes
        tumour = np.where(placement.batch(planes)[:, 2] > 0.9, 150, 100) * (placement.batch(planes)[:, 2] > 0.1)
        return np.stack([255 - tumour, 0 * tumour, tumour], 1).astype(np.uint8)


def refiner(inputs):
    assert not np.remainder(inputs.shape[2:], CARD.refinement.architecture.multiple).any()
    return np.stack([inputs[:, 0] <= 0.35, inputs[:, 0] > 0.35], 1).astype(np.uint8) * 255


def segmented(voxels, slice_mm, refiner=refiner, every_plane=False):
    scan, first_pass = upright_scan(voxels, (slice_mm, 2, 2)), FirstPass()
    prediction = Prediction.empty(scan, CARD)
    finish(in_two_stages(prediction, CARD, first_pass, refiner, 2, every_plane=every_plane))
    labels = prediction.blank(len(voxels))
    prediction.paint(range(len(voxels)), labels)
    return labels, first_pass.seen


def phantom(slices, slice_mm, centre):
    """A ball with a bright core."""
    whole, core = (ball((slices, 70, 80), (centre, 30, 45), radius, (slice_mm, 2, 2)) for radius in (30, 22))
    return np.select([core, whole], [160, 100], -40), whole


@pytest.mark.parametrize(
    ("slices", "slice_mm", "centre"), [(200, 1, 120), (61, 2.5, 25), (40, 4, 0), (21, 7, 20), (3, 2.5, 1), (1, 5, 0)]
)
def test_the_second_stage_lands_where_it_looked(slices, slice_mm, centre):
    voxels, whole = phantom(slices, slice_mm, centre)
    assert dice(segmented(voxels, slice_mm)[0] == TUMOUR, whole) > 0.95


def test_the_first_pass_skips_planes_and_more_of_them_where_it_finds_nothing():
    voxels, _ = phantom(101, 2.5, 20)
    assert sorted(segmented(voxels, 2.5)[1]) == sorted({*range(0, 101, 4), *range(10, 31, 2)})
    assert sorted(segmented(voxels, 2.5, every_plane=True)[1]) == list(range(101))


def test_a_far_find_does_not_stretch_the_crop_and_no_find_needs_none():
    voxels, _ = phantom(300, 5, 20)
    voxels[280, 30:33, 30:33] = 160
    depths = []
    segmented(voxels, 5, lambda inputs: depths.append(inputs.shape[2]) or refiner(inputs))
    assert depths[0] < 50
    assert not segmented(np.full((9, 70, 80), -40), 5, refiner=None)[0].any()


def blended(first_pass, second_pass):
    probabilities = np.array(first_pass, np.uint8).reshape(1, 3, 1, -1)
    box = tuple(slice(0, side) for side in (1, 1, probabilities.shape[-1]))
    blend(probabilities, Refined(box, np.array(second_pass, np.uint8).reshape(1, 2, 1, -1)), CARD)
    return probabilities


@pytest.mark.parametrize(
    ("first_pass", "second_pass", "winner"),
    [
        ((200, 5, 50), (5, 250), TUMOUR),
        ((10, 60, 185), (250, 5), LIVER),
        ((0, 255, 0), (0, 255), LIVER),
        ((0, 0, 255), (255, 0), TUMOUR),
    ],
)
def test_the_second_stage_decides_unless_the_first_is_sure(first_pass, second_pass, winner):
    assert winners(blended(first_pass, second_pass)).item() == winner


def test_training_weighs_the_stages_as_inference_does():
    random = np.random.default_rng(0)
    first_pass = random.multinomial(255, random.dirichlet([5] * 3, 50)).T
    second_pass = random.multinomial(255, random.dirichlet([1] * 2, 50)).T
    logits = torch.tensor(np.log(first_pass[1:] / first_pass[0])).view(1, 2, 1, -1)
    refined = torch.tensor(second_pass / 255).float().view(1, 2, 1, -1)
    trained_on = with_background(through_refiner(logits, refined, CARD)).softmax(1) * 255
    assert np.abs(trained_on.numpy() - blended(first_pass, second_pass)).max() < 1
    torch.testing.assert_close(through_refiner(logits, 0 * refined, CARD), logits.float())
