from dataclasses import replace

import numpy as np
import pytest

from napari_slimseg import segment
from napari_slimseg.errors import UnsuitableImageError
from napari_slimseg.images.image import FLIP_AXES


def mirrored(scan, *names):
    return replace(scan, voxels=np.flip(scan.voxels, [FLIP_AXES[name] for name in names]))


@pytest.mark.parametrize("names", [["left-right"], ["front-back", "left-right"], ["head-foot", "left-right"]])
def test_a_body_that_lies_against_its_header_is_refused_with_the_remedy(ct, names):
    with pytest.raises(UnsuitableImageError, match=f"flip it {' and '.join(names)}[.]"):
        segment(mirrored(ct, *names))


def test_a_mirrored_body_is_segmented_if_forced(ct):
    assert segment(mirrored(ct, "left-right"), force=True).labels.any()
