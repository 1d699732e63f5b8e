"""Parameter counts of the networks as their papers' code builds them, with three inputs and one class."""

import pytest
import torch

from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.networks.build import build_network


def parameters(settings, inputs, outputs, side):
    with torch.device("meta"):
        return sum(weight.numel() for weight in build_network(settings, inputs, outputs, (side, side)).parameters())


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("unet", 13_395_329),
        ("att-unet", 34_878_573),
        ("unext", 1_471_921),
        ("unext-s", 253_561),
        ("malunet", 177_943),
        ("ege-unet", 53_374),
    ],
)
def test_base_networks(name, count):
    assert parameters(ARCHITECTURES[name], 3, 1, 256) == count


@pytest.mark.parametrize(
    ("name", "state_channels", "count"),
    [
        ("unet-euler", 3, 9_450_673),
        ("unet-euler", 1, 9_424_145),
        ("unet-euler", 8, 9_516_993),
        ("unet-multistep", 3, 9_450_673),
        ("unet-heun", 3, 9_476_605),
        ("att-unet-euler", 3, 18_904_753),
        ("unext-euler", 3, 801_601),
        ("malunet-euler", 3, 96_056),
        ("ege-unet-multistep", 3, 21_234),
    ],
)
def test_nmode_decoders(name, state_channels, count):
    paper = ARCHITECTURES[name].changed(state_channels=state_channels)
    assert parameters(paper.changed(variant="released"), 3, 1, 256) == count
    steps = 6 if name.startswith(("malunet", "ege")) else 5
    assert parameters(paper, 3, 1, 256) == count - 2 * state_channels * steps  # The paper's f has no parameters.


@pytest.mark.parametrize(
    ("changes", "side", "count"),
    [
        ({}, 512, 52_044_121),
        ({}, 256, 33_722_713),
        ({"spatial_groups": 1}, 512, 707_535_193),
        ({"spatial_groups": 1}, 256, 197_595_481),
        ({"spatial_groups": 1, "spatial_hidden": 4 * 3072}, 512, 2_747_625_817),
        ({"mixer": "basic"}, 512, 23_442_985),
    ],
)
def test_d2mlp(changes, side, count):
    assert parameters(ARCHITECTURES["d2mlp"].changed(**changes), 1, 5, side) == count


@pytest.mark.parametrize(("patches", "millions"), [(2, 2747), (8, 198), (16, 70)])
def test_d2mlp_patch_numbers(patches, millions):
    dense = ARCHITECTURES["d2mlp"].changed(spatial_groups=1, patches=patches)
    assert parameters(dense, 1, 5, 512) / 1e6 == pytest.approx(millions, rel=0.01)
