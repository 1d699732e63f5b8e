import pytest
import torch

from napari_slimseg.networks.layers import resize, resize_by_products


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("given", "wanted"), [((3, 5), (12, 7)), ((2, 3, 4), (8, 3, 16))])
def test_resizing_by_products_is_interpolation(given, wanted, align_corners):
    maps = torch.rand(2, 3, *given)
    expected = resize(maps, wanted, align_corners=align_corners)
    torch.testing.assert_close(resize_by_products(maps, wanted, align_corners=align_corners), expected)
