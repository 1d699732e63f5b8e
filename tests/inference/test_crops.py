import numpy as np
import pytest
from helpers import ball, dice

from napari_slimseg.editing.patch import Patch
from napari_slimseg.inference.prompting.crops import Crop

SHAPE = (30, 200, 160)


@pytest.mark.parametrize("extent", [(12, 40, 40), (25, 150, 120), (90, 400, 400)])
def test_a_cell_shows_the_place_that_it_stands_for(extent):
    crop = Crop(np.array([15.0, 100, 70]), np.array(extent, float), 32, SHAPE)
    point = np.array([16, 105, 66])
    for axis, ramp in enumerate(np.indices(SHAPE)):
        seen = crop.sample(ramp.__getitem__)[crop.marked(point[None])]
        assert seen == pytest.approx([point[axis]], abs=0.6 * crop.step[axis])


def test_a_region_survives_the_way_there_and_back():
    region = ball(SHAPE, (4, 90, 140), 30, (3, 1, 1))
    crop = Crop(np.array([6.0, 95, 135]), np.array([30.0, 90, 90]), 64, SHAPE)
    back = crop.region(crop.sample(region.__getitem__) - 0.5)
    assert dice(back.within(tuple(slice(0, side) for side in SHAPE)), region) > 0.99


def test_beyond_the_image_is_what_the_caller_says():
    crop = Crop(np.zeros(2), np.full(2, 16.0), 8, (50, 50))
    seen = crop.sample(np.ones((50, 50, 3)).__getitem__, outside=-1)
    assert (seen[4:, 4:] == 1).all()
    assert (seen[:4] == -1).all()


@pytest.mark.parametrize("box", [np.s_[0:20, 0:20], np.s_[1:20:3, 6:9], np.s_[12:20, 0:20:7], np.s_[0:3, 0:20]])
def test_any_box_of_a_patch(box):
    array = np.zeros((20, 20), int)
    array[4:13, 5:16] = np.arange(99).reshape(9, 11) + 1
    assert np.array_equal(Patch.around(array).within(box), array[box])
