"""Whatever is done to a file that we parse ourselves, it gives a result or one clear sentence."""

import json
import re
import zipfile

import nibabel
import numpy as np
import PIL.Image
import pytest
from helpers import axial, ball, write_series

from napari_slimseg import Mask, SlimSegError, open_image, save_mask
from napari_slimseg.formats.datasets import Dataset, find_cases
from napari_slimseg.formats.saving import save_plain
from napari_slimseg.images.classes import class_table

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

ROUNDS = 200
ODD_VALUES = (
    b"",
    b"0",
    b"-1",
    b"1e999",
    b"99999999999",
    b"nan",
    b"null",
    b"[]",
    b"{}",
    b'"a"',
    b"0.5",
    b"\xff",
    b"65536",
)
TARGETS = {
    "scans": ("a.zip", "b.mha", "c.hdr", "d_seg.nii", "labels.txt", "dataset.json",
              "e_seg.seg.nrrd", "ct_seg.dcm", "rt_seg.rtstruct.dcm"),
    "photos": ("a.json", "b_seg.coco.json", "c_seg.png", "d_seg.bmp"),
}  # fmt: skip


def write_scans(root):
    for name in ("ct", "rt"):
        files = write_series(root / name, np.full((3, 8, 8), -100), axial(range(3)))
    with zipfile.ZipFile(root / "a.zip", "w") as archive:
        for file in files:
            archive.write(file, file.name)
    labels = ball((3, 8, 8), (1, 4, 4), 2).astype(np.uint8)
    for name, saved in (("ct", "ct_seg.dcm"), ("rt", "rt_seg.rtstruct.dcm"), ("ct", "e_seg.seg.nrrd")):
        scan = open_image(root / name)
        save_mask(Mask(labels, class_table({1: "liver"}), scan.geometry), root / saved)
    for name in "de":
        save_plain(scan, root / f"{name}.nii.gz")
    nibabel.save(nibabel.Nifti1Image(scan.geometry.as_stored(labels), scan.geometry.stored_affine), root / "d_seg.nii")
    nibabel.save(nibabel.Nifti1Pair(scan.voxels, np.eye(4)), root / "c.img")
    header = (
        "DimSize = 8 8 3\nElementSpacing = 1 1 2\nHeaderSize = -1\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    (root / "b.mha").write_bytes(header.encode() + scan.voxels.tobytes())
    (root / "labels.txt").write_text('0 0 0 0 0 0 0 "Clear Label"\n1 255 0 0 1 1 1 "liver"\n')
    (root / "dataset.json").write_text(
        '{"labels": {"liver": [1, 2], "mass": 2, "ignore": 3}, "regions_class_order": [1, 2]}'
    )


def write_photos(root):
    labels = ball((12, 16), (6, 6), 4) + 2 * ball((12, 16), (3, 14), 2)
    for name in "abcd":
        PIL.Image.new("RGB", (16, 12)).save(root / f"{name}.jpg")
    shapes = [{"label": "a", "shape_type": kind, "points": [[1, 2], [9, 3], [4, 8]]} for kind in ("polygon", "circle")]
    (root / "a.json").write_text(json.dumps({"shapes": shapes, "imageHeight": 12, "imageWidth": 16}))
    for name in ("b_seg.coco.json", "c_seg.png"):
        save_mask(Mask(labels), root / name)
    PIL.Image.fromarray(np.uint8([(0, 0, 0), (200, 0, 0), (0, 90, 200)])[labels]).save(root / "d_seg.bmp")


def damaged(content, random):
    numbers = list(re.finditer(rb"-?\d+(\.\d+)?", content))
    start = random.integers(len(content))
    match random.integers(4):
        case 0 if numbers:
            number = numbers[random.integers(len(numbers))]
            return content[: number.start()] + ODD_VALUES[random.integers(len(ODD_VALUES))] + content[number.end() :]
        case 1:
            return content[:start] + content[start + random.integers(1, 400) :]
    changed = np.frombuffer(content, np.uint8).copy()
    changed[random.integers(len(content), size=3)] = random.integers(256, size=3)
    return changed.tobytes()


def refusals(root):
    """Open all that is in a folder."""
    try:
        cases, problems = find_cases(root)
        dataset = Dataset.described(root, cases)
    except SlimSegError as error:
        return [error]
    for case in cases:
        try:
            case.image.sample()
            image = case.image.open()
            if case.masks:
                assert dataset.open_mask(case, image).shape == image.shape
        except SlimSegError as error:
            problems.append(error)
    return problems


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind, names in TARGETS.items() for name in names])
def test_any_damage_gives_a_result_or_one_sentence(tmp_path, kind, name):
    (write_scans if kind == "scans" else write_photos)(tmp_path)
    assert refusals(tmp_path) == []
    content, random, refused = (tmp_path / name).read_bytes(), np.random.default_rng(0), 0
    for _ in range(ROUNDS):
        (tmp_path / name).write_bytes(damaged(content, random))
        for error in refusals(tmp_path):
            assert "\n" not in str(error)
            assert str(tmp_path) in str(error)
            refused += 1
    assert refused
