"""If one of these fails after an upgrade of napari, napari_adapter.py must follow it."""

import inspect

import napari
import numpy as np
import pytest
from vispy.visuals import ImageVisual

from napari_slimseg.plugin.napari_adapter import PLAIN_SHADING, Labels


def test_the_line_that_shading_replaces_is_in_the_shader():
    assert ImageVisual._shaders["fragment"].count(PLAIN_SHADING) == 1


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        ("_apply_mask_to_data", ["data", "mask", "new_label", "volume_slice"]),
        ("_paint_region_with_mask", ["slice_key", "mask", "new_label", "dims_to_paint", "refresh", "region_data"]),
        ("data_setitem", ["indices", "value", "refresh"]),
        *((name, []) for name in ("_begin_stroke", "_commit_stroke", "_abort_stroke", "block_history")),
    ],
)
def test_what_we_override_is_there(method, parameters):
    assert list(inspect.signature(getattr(napari.layers.Labels, method)).parameters) == ["self", *parameters]


@pytest.mark.parametrize(
    "paint",
    [
        lambda layer: layer.paint((4, 4), 2),
        lambda layer: layer.fill((4, 4), 2),
        lambda layer: layer.paint_polygon([(0, 0), (0, 6), (6, 6)], 2),
        lambda layer: layer.data_setitem((np.array([1]), np.array([2])), 2),
    ],
)
def test_every_way_to_paint_is_announced_before_it_writes(paint):
    layer, covered, commits = Labels(np.zeros((9, 9), np.uint8)), np.zeros((9, 9), bool), []

    class Painter:
        def cover(self, index, _):
            assert not layer.data.any()
            covered[index] = True

        def take_literally(self):
            assert not commits

        def commit(self):
            commits.append(layer.data.copy())

    layer.set_painter(Painter())
    paint(layer)
    assert covered.any()
    assert np.array_equal(commits, [covered * 2])
    assert layer.as_layer_data_tuple()[2] == "labels"


def test_removing_a_photos_layer_after_a_volume_was_added_does_not_crash(user):
    viewer = user.viewer
    for _ in range(2):
        for shape in ((200, 300), (30, 100, 120)):
            old = list(viewer.layers)
            for layer in old[:1]:
                viewer.layers.remove(layer)
            viewer.add_image(np.ones(shape, np.uint8))
            for layer in old[1:]:
                viewer.layers.remove(layer)
            viewer.add_labels(np.ones(shape, np.uint8))
            user.qtbot.wait(200)
    assert viewer.screenshot(flash=False).any()
