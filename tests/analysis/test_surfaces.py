import numpy as np
import pytest

from napari_slimseg.analysis.surfaces import building_surfaces
from napari_slimseg.images import Geometry, LabelClass, Mask
from napari_slimseg.images.geometry import UPRIGHT_TO_RAS
from napari_slimseg.jobs import finish


@pytest.mark.parametrize("spacing", [(1, 1, 1), (5, 0.7, 0.7)])
def test_a_ball_is_round_and_faces_outwards_around_a_speck_that_survives(spacing):
    shape = tuple(round(130 / side) for side in spacing)
    millimetres = np.moveaxis(np.indices(shape, np.float32), 0, -1) * spacing
    distance = np.linalg.norm(millimetres - 65, axis=-1)
    labels = (distance < 55).astype(np.uint8) + (distance < 2.5)
    classes = [LabelClass(value=value, name="a", colour="#ffffff", inside=value - 1 or None) for value in (1, 2)]
    mask = Mask(labels, tuple(classes), Geometry(shape, UPRIGHT_TO_RAS @ np.diag([*spacing, 1])))
    surfaces = finish(building_surfaces(mask, {}))
    ball, outwards = surfaces[1], surfaces[1].vertices - 65
    assert np.linalg.norm(outwards, axis=1) == pytest.approx(55, abs=1 + max(spacing) / 2)
    assert (np.sum(ball.normals * outwards, 1) > 0).all()
    assert np.linalg.det(outwards[ball.faces]).sum() / 6 == pytest.approx(4 / 3 * np.pi * 55**3, rel=0.03)
    assert surfaces[2].vertices.mean(0) == pytest.approx(65, abs=1.5)
