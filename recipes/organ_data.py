"""Build the organ models' data set: 13 organs, by people where they drew them and model-labelled elsewhere.

    python recipes/organ_data.py BTCV LITS TCIA TEACHER OUT

BTCV and LITS are in the Decathlon's layout. TCIA holds the folders train, chest, choose and report, with a folder of
DICOM files for each series. TEACHER is the FLARE 2025 entry's graph. OUT gets the same splits, less chest, which
joins train. Cases that exist are kept, so repeat the command to resume.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cc3d
import numpy as np
import safetensors.torch
from flare_teacher import OUTPUTS, Teacher
from packs import IGNORE, TUMOUR, VALUES
from torch import nn
from unclipping import BTCV_WINDOW, LITS_WINDOW, new_network, train_unclipper, unclipped

from napari_slimseg import Mask, open_image, open_mask
from napari_slimseg.formats.opening import list_images
from napari_slimseg.formats.saving import save_plain
from napari_slimseg.images import Scan
from napari_slimseg.images.boxes import bounding_box
from napari_slimseg.images.geometry import Geometry

CHOOSE = ("btcv_0009", "btcv_0027", "lits_023", "lits_030", "lits_039", "lits_050")
_BTCV_ORGANS = 8
_THICKEST_SLICE_MM = 7
# LiTS's scans run far beyond the organs. This much from above the liver fits two of the teacher's patches.
_ABOVE_LIVER_MM, _LITS_LENGTH_MM = 50, 340


def model_labelled(scan: Scan, teacher: Teacher) -> np.ndarray:
    """The teacher's labels in our numbers. Pieces apart from an organ's largest are ignored in training."""
    labels = np.array([0, *(VALUES[name] for name in OUTPUTS)], np.uint8)[teacher(scan)]
    for value in VALUES.values():
        if (box := bounding_box(labels == value)) is not None:
            region = labels[box] == value
            labels[box][region & (cc3d.largest_k(region, 1) == 0)] = IGNORE
    return labels


def with_btcv_labels(labels: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    added = (drawn == 0) & (labels > _BTCV_ORGANS) & (labels != IGNORE)
    return np.where(added, labels, drawn)


def with_lits_labels(labels: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    labels[labels == VALUES["liver"]] = 0
    return np.where(drawn > 0, np.array([0, VALUES["liver"], TUMOUR], np.uint8)[drawn], labels)


def around_the_liver(scan: Scan, drawn: np.ndarray) -> tuple[Scan, np.ndarray]:
    slice_mm = scan.geometry.spacing[0]
    first = max(0, int(drawn.any((1, 2)).argmax() - _ABOVE_LIVER_MM / slice_mm))
    kept = slice(first, first + int(_LITS_LENGTH_MM / slice_mm))
    voxels = scan.voxels[kept]
    return replace(scan, voxels=voxels, geometry=Geometry(voxels.shape, scan.geometry.affine)), drawn[kept]


def series_in(folder: Path) -> Iterator[Scan]:
    """Each phase of each series."""
    for series in sorted(folder.iterdir()):
        for number, source in enumerate(list_images([series])):
            yield replace(source.open(), name=f"{series.name}_{number}")


def unclipper_for(tcia: Path, kept: Path) -> nn.Module:
    if not kept.exists():
        scans = [scan for split in ("train", "chest") for scan in series_in(tcia / split)]
        safetensors.torch.save_file(
            {name: value.contiguous() for name, value in train_unclipper(scans).state_dict().items()}, kept
        )
    network = new_network()
    network.load_state_dict(safetensors.torch.load_file(kept))
    return network.eval()


def save_case(scan: Scan, labels: np.ndarray, split: Path) -> None:
    save_plain(scan, split / "imagesTr" / f"{scan.name}.nii.gz")
    save_plain(Mask(labels, geometry=scan.geometry), split / "labelsTr" / f"{scan.name}.nii.gz")
    names = {"background": 0, **VALUES, "ignore": IGNORE, "liver tumour": TUMOUR}
    (split / "dataset.json").write_text(json.dumps({"labels": names}))
    print(split.name, scan.name, scan.shape, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("btcv", "lits", "tcia", "teacher", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    teacher = Teacher(args.teacher)
    unclipper = unclipper_for(args.tcia, args.out / "unclipper.safetensors")
    done = {path.name.removesuffix(".nii.gz") for path in args.out.glob("*/labelsTr/*.nii.gz")}

    for path in [*sorted(args.btcv.glob("imagesTr/*")), *sorted(args.lits.glob("imagesTr/*"))]:
        scan = open_image(path)
        if scan.name in done or scan.geometry.spacing[0] > _THICKEST_SLICE_MM:
            continue
        drawn = open_mask(path.parents[1] / "labelsTr" / path.name, scan).labels
        if path.is_relative_to(args.btcv):
            scan = unclipped(scan, BTCV_WINDOW, unclipper)
            labels = with_btcv_labels(model_labelled(scan, teacher), drawn)
        else:
            scan, drawn = around_the_liver(scan, drawn)
            scan = unclipped(scan, LITS_WINDOW, unclipper)
            labels = with_lits_labels(model_labelled(scan, teacher), drawn)
        save_case(scan, labels, args.out / ("choose" if scan.name in CHOOSE else "train"))

    for source, split in {"train": "train", "chest": "train", "choose": "choose", "report": "report"}.items():
        for scan in series_in(args.tcia / source):
            if scan.name not in done:
                save_case(scan, model_labelled(scan, teacher), args.out / split)


if __name__ == "__main__":
    main()
