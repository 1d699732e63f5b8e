import json
import os
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from helpers import upright_scan

from napari_slimseg import Mask, SlimSegError, save_mask
from napari_slimseg.formats.datasets import find_cases, read_dataset
from napari_slimseg.formats.saving import save_plain
from napari_slimseg.images.classes import class_table

LAYOUTS = {
    "FLARE": ("TrainingImg/train_000_0000.nii.gz", "TrainingMask/train_000.nii.gz"),
    "MSD": (
        "imagesTr/liver_0.nii.gz",
        "labelsTr/liver_0.nii.gz",
        "imagesTr/._liver_0.nii.gz",
        "imagesTs/liver_9.nii.gz",
        "labelsTs/liver_9.nii.gz",
    ),
    "nnU-Net": ("imagesTr/case_0000_0000.png", "labelsTr/case_0000.png"),
    "nnU-Net with words": ("imagesTr/anna_0000.png", "labelsTr/anna.png"),
    "ISIC 2017": (
        "ISIC-2017_Training_Data/ISIC_0000000.jpg",
        "ISIC-2017_Training_Part1_GroundTruth/ISIC_0000000_segmentation.png",
        "ISIC-2017_Training_Data/ISIC_0000000_superpixels.png",
    ),
    "ISIC 2018": (
        "ISIC2018_Task1-2_Training_Input/ISIC_0000000.jpg",
        "ISIC2018_Task1_Training_GroundTruth/ISIC_0000000_segmentation.png",
    ),
    "PH2": (
        "IMD002/IMD002_Dermoscopic_Image/IMD002.bmp",
        "IMD002/IMD002_lesion/IMD002_lesion.bmp",
        "IMD002/IMD002_roi/IMD002_R1_Label4.bmp",
    ),
    "pair": ("images/arm_lesion.jpg", "masks/arm_lesion.png"),
    "any folder for masks": ("ct/a.nii.gz", "my segmentations/a.nii.gz"),
    "KiTS": ("case_00000/imaging.nii.gz", "case_00000/segmentation.nii.gz"),
    "LiTS": ("volume-0.nii", "segmentation-0.nii"),
    "LiTS in folders": ("volume_pt1/volume-0.nii", "segmentations/segmentation-0.nii"),
    "BTCV": ("Training/img/img0001.nii.gz", "Training/label/label0001.nii.gz"),
    "HAM10000": ("HAM10000_images_part_1/ISIC_1.jpg", "HAM10000_segmentations_lesion_tschandl/ISIC_1_segmentation.png"),
    "MONAI Label": ("spleen_1.nii.gz", "labels/final/spleen_1.nii.gz", "labels/original/spleen_1.nii.gz"),
    "3D Slicer": ("p1/5 Abdomen.nrrd", "p1/Segmentation.seg.nrrd", "p1/Segmentation-label.nrrd"),
    "a folder for each patient": ("images/p1/ct.nii.gz", "masks/p1.nii.gz"),
    "below a name for masks": ("liver_segmentation/a.nii.gz", "liver_segmentation/a_seg.nii.gz"),
    "side by side": ("a.nii.gz", "a_seg.nii.gz"),
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(tmp_path, files, caplog):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (case,) = read_dataset(tmp_path).cases
    assert (case.image.path, case.mask) == (tmp_path / files[0], tmp_path / files[1])
    assert not caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "labels", [{"0": "background", "1": "é", "2": "ignore"}, {"background": 0, "é": 1, "ignore": 2}]
)
def test_names_and_the_ignore_label(photo_folder, labels, encoding):
    (photo_folder / "dataset.json").write_text(json.dumps({"labels": labels}, ensure_ascii=False), encoding)
    values = np.zeros((150, 200), np.uint8)
    values[:10], values[-20:] = 1, 2
    PIL.Image.fromarray(values).save(photo_folder / "masks/case0.png")
    dataset = read_dataset(photo_folder)
    _, mask = dataset.open(dataset.cases[0])
    assert [(entry.value, entry.name) for entry in mask.classes] == [(1, "é")]
    assert np.array_equal(mask.vouched, values != 2)
    assert mask.values() == [1]


def pairs_in(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    cases, problems = find_cases(root)
    assert not problems
    return {
        case.image.path.relative_to(root).as_posix(): [mask.relative_to(root).as_posix() for mask in case.masks]
        for case in cases
    }


def test_no_image_is_lost_to_its_name(tmp_path):
    names = ("a.jpg", "a_lesion.jpg", "arm_lesion.jpg", "for_segmentation/b.jpg", "p1/p1_lesion.jpg")
    assert pairs_in(tmp_path, *names) == {name: [] for name in names}


@pytest.mark.parametrize(
    ("image", "mask", "other"),
    [
        ("smith/ct.nii.gz", "smith/ct_seg.nii.gz", "jones/ct.nii.gz"),
        ("train/images/001.png", "train/masks/001.png", "test/images/001.png"),
        ("images/smith/1.png", "masks/smith/1.png", "images/jones/1.png"),
        ("imagesTr/1.nii", "labelsTr/1.nii", "imagesTs/1.nii"),
        ("smith_ct/1.nii", "smith_masks/1.nii", "jones_ct/1.nii"),
        ("smith/mr.nii", "smith/mr_seg.nii", "smith/ct.nii"),
        ("mr/1.nii", "mr_masks/1.nii", "ct/1.nii"),
        ("1/imaging.nii", "1/segmentation.nii", "11/imaging.nii"),
        ("volume-1.nii", "segmentation-1.nii", "volume-01.nii"),
        ("a/1.nii", "masks/1.nii", "b/1.png"),
    ],
)
def test_a_mask_is_only_ever_paired_with_its_own_image(tmp_path, image, mask, other):
    assert pairs_in(tmp_path, image, mask, other) == {image: [mask], other: []}
    (tmp_path / image).unlink()
    assert pairs_in(tmp_path)[other] == []


@pytest.mark.parametrize(
    "names", [("a/1.png", "b/1.png", "masks/1.png"), ("p/arterial.nii", "p/ct.nii", "p/Segmentation.seg.nrrd")]
)
def test_a_mask_that_could_be_either_image_s_is_named_and_left_out(tmp_path, names, caplog):
    assert pairs_in(tmp_path, *names) == {names[0]: [], names[1]: []}
    assert f"no single image and are left out, such as {names[2]}" in caplog.text


def test_totalsegmentator_s_class_folders(tmp_path):
    names = [f"{case}/{name}.nii.gz" for case in ("s1", "s2") for name in ("ct", "segmentations/liver")]
    assert pairs_in(tmp_path, *names, "s3/ct.nii.gz") == {
        "s1/ct.nii.gz": ["s1/segmentations"],
        "s2/ct.nii.gz": ["s2/segmentations"],
        "s3/ct.nii.gz": [],
    }


def test_a_folder_that_cannot_be_listed_is_a_problem(photo_folder, monkeypatch):
    scandir = os.scandir

    def guarded(path):
        if str(path).endswith("masks"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    cases, (problem,) = find_cases(photo_folder)
    assert (len(cases), problem.path) == (6, photo_folder / "masks")
    assert "Permission denied" in str(problem)


def test_a_second_channel_is_refused(tmp_path):
    for name in ("imagesTr/a_0000.nii.gz", "imagesTr/a_0001.nii.gz", "labelsTr/a.nii.gz"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(SlimSegError, match="second channel"):
        read_dataset(tmp_path)


def test_whatever_looks_like_an_image_is_a_case_or_is_named(tmp_path, caplog):
    names = (
        "a.heic",
        "b.gif",
        "c.tar.gz",
        "d.npy",
        "e.raw",
        "notes.txt",
        "table.csv.gz",
        "ct/scan.nii",
        "ct/snapshot0001.png",
    )
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    cases, problems = find_cases(tmp_path)
    assert [case.name for case in cases] == ["a", "scan"]
    assert [problem.path.name for problem in problems] == ["b.gif", "c.tar.gz", "d.npy", "e.raw"]
    assert "snapshot0001.png" in caplog.text


@pytest.mark.parametrize("name", ["liver.nii.gz", "Untitled.nii", "aorta.nrrd"])
def test_a_mask_of_any_name_beside_a_scan_is_no_case(tmp_path, ct, ct_mask, name, caplog):
    save_plain(ct, tmp_path / "ct.nii.gz")
    save_mask(ct_mask, tmp_path / name)
    assert [case.name for case in find_cases(tmp_path)[0]] == ["ct"]
    assert name in caplog.text


def test_an_image_that_was_cut_down_to_one_organ_is_a_case(tmp_path, ct, ct_mask):
    save_plain(ct, tmp_path / "ct.nii.gz")
    save_plain(replace(ct, voxels=(ct_mask.labels == 5) * ct.voxels.clip(0)), tmp_path / "liver.nii.gz")
    assert [case.name for case in find_cases(tmp_path)[0]] == ["ct", "liver"]


def test_a_slicer_scene(tmp_path):
    names = ("p/Data/5 Abdomen.nrrd", "p/Data/liver.seg.nrrd", "p/2024-01-01-Scene.mrml", "p/2024-01-01-Scene.png")
    assert pairs_in(tmp_path, *names) == {names[0]: [names[1]]}


def described_mask(root, description, labels, names):
    scan = upright_scan(np.zeros((1, 1, len(labels)), np.int16))
    save_plain(scan, root / "imagesTr/a.nii.gz")
    save_mask(Mask(np.uint8([[labels]]), class_table(names), scan.geometry), root / "labelsTr/a.seg.nrrd")
    (root / "dataset.json").write_text(json.dumps(description))
    dataset = read_dataset(root)
    return dataset.open(*dataset.cases)[1]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({1: "Spleen", 2: "liver", 3: "cyst"}, ["spleen", "liver", "cyst"]),
        ({1: "Segment_1", 2: "Segment_2", 3: "Segment_3"}, ["liver", "spleen", "aorta"]),
        ({}, ["liver", "spleen", "aorta"]),
    ],
)
def test_a_file_s_own_names_outrank_the_data_set_s_numbers(tmp_path, names, expected):
    mask = described_mask(
        tmp_path, {"Labels": {"Background": 0, "liver": 1, "spleen": 2, "aorta": 3}}, [1, 2, 3], names
    )
    name_of = {entry.value: entry.name for entry in mask.classes}
    assert [name_of[value] for value in mask.labels.flat] == expected
    assert (name_of[1], name_of[2]) == ("liver", "spleen")


def test_one_structure_is_the_data_set_s_only_class_whatever_its_value(tmp_path):
    assert described_mask(tmp_path, {"labels": {"liver": 1}}, [0, 63], {}).labels.tolist() == [[[0, 1]]]


def test_nnunet_s_regions_become_nested_classes(tmp_path):
    regions = {
        "labels": {"background": 0, "kidney": [1, 2, 3], "masses": [2, 3], "tumour": 2},
        "regions_class_order": [1, 3, 2],
    }
    classes = described_mask(tmp_path, regions, [1, 2, 3], {}).classes
    assert [(entry.value, entry.name, entry.inside) for entry in classes] == [
        (1, "kidney", None),
        (2, "tumour", 3),
        (3, "masses", 1),
    ]
