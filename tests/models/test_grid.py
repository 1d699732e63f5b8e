import numpy as np
import pytest
from helpers import ball, upright_scan

from napari_slimseg import SlimSegError
from napari_slimseg.models.grid import ScanGrid, place

GRID = ScanGrid(size=(32, 32), pixel_mm=2, slice_mm=3, context_mm=(0,), window=(-100, 300))
UNITS = (-3000, -1000, -550, -100, 100, 300, 900, 1500, 3000)


@pytest.mark.parametrize(
    ("full_range", "expected"),
    [(None, (0, 0, 0, 0, 0.5, 1, 1, 1, 1)), ((-1000, 1500), (0, 0, 0.05, 0.1, 0.5, 0.9, 0.95, 1, 1))],
)
def test_what_a_network_sees_of_each_unit(full_range, expected):
    scan = upright_scan(np.broadcast_to(np.reshape(UNITS, (-1, 1, 1)), (len(UNITS), 32, 32)), (3, 2, 2))
    inputs = place(scan, GRID.changed(full_range=full_range)).batch(range(len(UNITS)))
    assert inputs[:, 0, 16, 16] == pytest.approx(expected, abs=1 / 255)


def test_the_full_range_must_hold_the_window():
    with pytest.raises(SlimSegError, match="beyond the window"):
        GRID.changed(full_range=(-100, 1500))


def trunk(radius_mm, field_mm):
    pixel_mm = field_mm / 96
    inside = ball((96, 96), (47.5, 47.5), radius_mm, (pixel_mm, pixel_mm))
    return upright_scan(np.where(inside, 100, -1000)[None].repeat(4, 0), (3, pixel_mm, pixel_mm))


@pytest.mark.parametrize(
    ("radius_mm", "field_mm", "zoom"),
    [(12, 40, 2), (24, 80, 1), (28, 80, 1), (28, 30, 1)],
    ids=["small", "at the limit", "large", "cut off"],
)
def test_only_a_small_whole_body_is_enlarged(radius_mm, field_mm, zoom):
    scan = trunk(radius_mm, field_mm)
    placement = place(scan, GRID.changed(least_body_mm=48))
    assert GRID.pixel_mm / (placement.columns.step * scan.geometry.spacing[2]) == pytest.approx(zoom, rel=0.05)
    assert placement.plane_mm == pytest.approx(3 * zoom, rel=0.05)
