import json

import numpy as np
import PIL.Image
import pytest

from napari_slimseg import SlimSegError
from napari_slimseg.formats.datasets import read_dataset, split_masks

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


def test_no_image_is_lost_to_its_name(tmp_path):
    files = [tmp_path / name for name in ("a.jpg", "arm_lesion.jpg", "for_segmentation/b.jpg")]
    assert split_masks(files, tmp_path) == (files, [])


def test_a_second_channel_is_refused(tmp_path):
    for name in ("imagesTr/a_0000.nii.gz", "imagesTr/a_0001.nii.gz", "labelsTr/a.nii.gz"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(SlimSegError, match="second channel"):
        read_dataset(tmp_path)
