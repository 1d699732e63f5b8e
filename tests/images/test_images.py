import numpy as np
import pytest
from helpers import upright_scan

from napari_slimseg import SlimSegError
from napari_slimseg.images import Mask, Photo, Scan

SCAN = upright_scan(np.zeros((2, 3, 4), np.int16))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Scan("a", SCAN.voxels.T, SCAN.geometry), "upright shape"),
        (lambda: Scan("a", SCAN.voxels, np.eye(4)), "need a Geometry"),
        (lambda: Scan("a", "a.nii", SCAN.geometry), "open_image"),
        (lambda: Photo("a", np.zeros((4, 4, 3))), "from_array"),
        (lambda: Photo("a", np.zeros((4, 4), np.uint8)), "from_array"),
        (lambda: Photo.from_array("a", np.zeros((3, 8, 8))), "no photo"),
        (lambda: Mask([[1]]), "NumPy array"),
        (lambda: Mask(np.full((2, 2), 0.5)), "fractions"),
        (lambda: Mask(SCAN.voxels.T, (), SCAN.geometry), "do not fit"),
        (lambda: Mask(SCAN.voxels, vouched=np.ones(3, bool)), "vouched"),
    ],
)
def test_what_does_not_fit_is_refused_when_it_is_built(build, cause):
    with pytest.raises(SlimSegError, match=cause):
        build()


@pytest.mark.parametrize("dtype", [bool, float])
def test_truth_values_and_whole_floats_become_class_numbers(dtype):
    labels = Mask(np.eye(2, dtype=dtype)).labels
    assert (labels.dtype, labels.tolist()) == (np.uint8, [[1, 0], [0, 1]])
