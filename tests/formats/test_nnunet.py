import json

import numpy as np
import pytest
from helpers import upright_scan

from napari_slimseg import Mask, SlimSegError
from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.formats.nnunet import DatasetWriter
from napari_slimseg.images import Photo
from napari_slimseg.images.classes import class_table

CLASSES = class_table({3: "background", 7: "ignore", 300: "liver"})
PHOTO = Photo("Musterfrau", np.zeros((4, 6, 3), np.uint8))


@pytest.mark.parametrize("image", [PHOTO, upright_scan(np.zeros((2, 4, 6), np.int16))], ids=["photo", "scan"])
def test_classes_are_numbered_without_gaps_and_unvouched_voxels_are_ignored(tmp_path, image):
    labels, vouched = np.resize([0, 3, 7, 300, 300, 0], image.shape), np.resize([True] * 4 + [False] * 2, image.shape)
    writer = DatasetWriter(tmp_path / "set", CLASSES)
    assert writer.add(image, Mask(labels, CLASSES, image.geometry, vouched)) == "case_0000"
    writer.finish()
    assert json.loads((tmp_path / "set/dataset.json").read_text())["labels"] == {
        "background": 0,
        "background (class 1)": 1,
        "ignore (class 2)": 2,
        "liver": 3,
        "ignore": 4,
    }
    dataset = read_dataset(tmp_path / "set")
    _, mask = dataset.open(*dataset.cases)
    assert np.array_equal(mask.labels, np.resize([0, 1, 2, 3, 0, 0], image.shape))
    assert np.array_equal(mask.vouched, vouched)
    assert not any(b"Musterfrau" in bytes(file) + file.read_bytes() for file in (tmp_path / "set").rglob("*.*"))


def test_refusals(tmp_path, ct, ct_mask):
    writer = DatasetWriter(tmp_path, CLASSES)
    with pytest.raises(SlimSegError, match="value 5, which is no class"):
        writer.add(PHOTO, Mask(np.full(PHOTO.shape, 5)))
    writer.add(PHOTO, Mask(np.full(PHOTO.shape, 3)))
    with pytest.raises(SlimSegError, match="either scans or photos"):
        writer.add(ct, ct_mask)
    with pytest.raises(SlimSegError, match="not empty"):
        DatasetWriter(tmp_path, CLASSES)
