"""labelme and COCO, the latter against pycocotools."""

import base64
import io
import json

import numpy as np
import PIL.Image
import pytest
from helpers import ball, dice
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from napari_slimseg import Mask, SlimSegError, open_image, open_mask, save_mask
from napari_slimseg.formats.datasets import find_cases, read_dataset
from napari_slimseg.formats.guessing import is_mask
from napari_slimseg.formats.polygons import filled, outlines_of
from napari_slimseg.images import Photo
from napari_slimseg.images.classes import class_table

SHAPE = (60, 80)
PHOTO = Photo("a", np.zeros((*SHAPE, 3), np.uint8))
RING = ball(SHAPE, (30, 30), 20) & ~ball(SHAPE, (30, 30), 8)


def labelme(path, *shapes, encoding="utf-8"):
    keys = ("label", "shape_type", "points", "mask")
    content = {
        "shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes],
        "imageHeight": 60,
        "imageWidth": 80,
    }
    path.write_text(json.dumps(content, ensure_ascii=False), encoding)
    return path


def coco(path, segmentations, **categories):
    images = [
        {"id": 7 + number, "file_name": name, "height": 60, "width": 80} for number, name in enumerate(segmentations)
    ]
    annotations = [
        {"id": number, "image_id": 7 + number, "category_id": categories.get("id", 1), "segmentation": segmentation}
        for number, segmentation in enumerate(segmentations.values())
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        json.dumps(
            {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "mole"} | categories]}
        )
    )
    return path


def square(side):
    return [[0, 0, side, 0, side, side, 0, side]]


@pytest.mark.parametrize("seed", range(20))
def test_outlines_give_their_region_back(seed):
    region = np.random.default_rng(seed).random((17, 23)) < seed / 19
    assert np.array_equal(filled(region.shape, outlines_of(region)), region)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labelme_s_shapes(tmp_path, encoding, caplog):
    PIL.Image.fromarray(np.eye(4, dtype=bool)).save(patch := io.BytesIO(), "PNG")
    path = labelme(
        tmp_path / "a.json",
        ("é", "polygon", [[-5, 0], [10, 0], [10, 5], [-5, 5]]),
        ("É", "rectangle", [[30, 10], [20, 0]]),
        ("_background_", "rectangle", [[22, 2], [24, 4]]),
        ("disc", "circle", [[40, 35], [40, 50]]),
        ("patch", "mask", [[70, 50], [73, 53]], base64.b64encode(patch.getvalue()).decode()),
        ("__ignore__", "rectangle", [[0, 50], [3, 53]]),
        ("ruler", "line", [[0, 0], [9, 9]]),
        encoding=encoding,
    )
    mask = open_mask(path, PHOTO)
    areas = {entry.name: np.count_nonzero(mask.labels == entry.value) for entry in mask.classes}
    assert areas == {"é": 146, "disc": pytest.approx(np.pi * 15**2, rel=0.02), "patch": 4}
    assert (np.count_nonzero(~mask.vouched), mask.labels[53, 73]) == (9, 2)
    assert "a line for ruler" in caplog.text
    assert is_mask(path)


@pytest.mark.parametrize("kind", ["polygon", "packed"])
def test_coco_agrees_with_pycocotools(tmp_path, kind):
    segmentation = [[5.2, 7.9, 70.1, 12.3, 50.7, 55.5, 30.2, 25.1]]
    truth = coco_masks.decode(coco_masks.frPyObjects(segmentation, *SHAPE))[..., 0] > 0
    if kind == "packed":
        truth, packed = RING, coco_masks.encode(np.asfortranarray(RING))
        segmentation = packed | {"counts": packed["counts"].decode()}
    mask = open_mask(coco(tmp_path / "set.json", {"b.jpg": square(3), "A.JPG": segmentation}, id=0), PHOTO)
    assert [(entry.value, entry.name) for entry in mask.classes] == [(1, "mole")]
    assert dice(mask.labels == 1, truth) >= (0.99 if kind == "polygon" else 1)


def test_labelme_files_that_were_edited_by_hand(tmp_path):
    box = [[0, 0], [2, 2]]
    assert open_mask(labelme(tmp_path / "a.json", ("a\tb", " Rectangle ", box))).classes[0].name == "a b"
    (tmp_path / "b.json").write_text('{\n"shapes": [],\n!}')
    causes = {
        tmp_path / "b.json": "not valid JSON in line 3",
        labelme(tmp_path / "c.json", ("a", "blob", box)): "unknown type 'blob'",
        labelme(tmp_path / "d.json", (None, "rectangle", box)): "without a label",
        labelme(tmp_path / "e.json", ("a", "rectangle")): "lacks 'points'",
    }
    for path, cause in causes.items():
        with pytest.raises(SlimSegError, match=cause):
            open_mask(path)


def test_a_coco_file_of_other_photos_or_of_boxes_is_refused(tmp_path):
    with pytest.raises(SlimSegError, match="0 photos named a"):
        open_mask(coco(tmp_path / "other.json", {"b.jpg": square(3)}), PHOTO)
    with pytest.raises(SlimSegError, match="boxes without outlines"):
        open_mask(coco(tmp_path / "boxes.json", {"a.jpg": []}), PHOTO)


def test_written_coco_is_exact_for_us_and_for_pycocotools(tmp_path):
    labels = RING * np.uint16(3)
    labels[0, 0] = labels[-1, -1] = labels[:, 60:62] = 300
    classes = class_table({3: "é", 4: "absent", 300: "ink"})
    (path,) = save_mask(Mask(labels, classes), tmp_path / "a_seg.coco.json")
    back, theirs = open_mask(path, PHOTO), COCO(path)
    assert (back.classes, back.labels.tolist()) == (classes, labels.tolist())
    objects = list(theirs.anns.values())
    assert np.array_equal(sum(theirs.annToMask(one).astype(int) * one["category_id"] for one in objects), labels)
    assert [one["bbox"] for one in objects] == [coco_masks.toBbox(theirs.annToRLE(one)).tolist() for one in objects]
    assert len(objects) == 4


@pytest.mark.parametrize(
    "files",
    [
        {"train/_annotations.coco.json": {"1.png": 2}, "test/_annotations.coco.json": {"1.png": 3}},
        {"annotations/instances_train.json": {"1.png": 2}, "annotations/instances_test.json": {"1.png": 3}},
        {"export.json": {"train/1.png": 2, "test\\1.png": 3}},
    ],
)
def test_each_photo_gets_its_own_part_of_a_coco_file(tmp_path, files):
    for name, sides in files.items():
        coco(tmp_path / name, {photo: square(side) for photo, side in sides.items()})
    for folder in ("test", "train"):
        (tmp_path / folder).mkdir(exist_ok=True)
        PIL.Image.fromarray(PHOTO.pixels).save(tmp_path / folder / "1.png")
    dataset = read_dataset(tmp_path)
    assert {case.name: dataset.open(case)[1].labels.sum() for case in dataset.cases} == {"test_1": 9, "train_1": 4}


def test_labelme_files_pair_by_name_and_other_json_is_no_mask(tmp_path):
    for name in "ab":
        PIL.Image.fromarray(PHOTO.pixels).save(tmp_path / f"{name}.jpg")
    labelme(tmp_path / "a.json")
    (tmp_path / "b.json").write_text('{"age": 40, "images": 1}')
    cases, problems = find_cases(tmp_path)
    assert ([case.masks for case in cases], problems) == ([(tmp_path / "a.json",), ()], [])


def test_a_batch_gathers_one_coco_file(photo_folder, tmp_path, slimseg):
    for name in ("coco", "png"):
        assert slimseg("segment", photo_folder / "images", "-o", tmp_path / name, "--format", name)[0] == 0
    path = tmp_path / "coco/annotations.coco.json"
    assert [image["file_name"] for image in COCO(path).imgs.values()] == [f"case{number}.png" for number in range(6)]
    photo = open_image(photo_folder / "images/case3.png")
    assert np.array_equal(open_mask(path, photo).labels, open_mask(tmp_path / "png/case3_seg.png").labels)
