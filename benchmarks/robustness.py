"""Score models on altered copies of held-out cases, and on images in which there is nothing to find.

    python benchmarks/robustness.py BTCV '*imagesTs*' --model ct-organs-d2mlp ct-organs-nmode --empty HEAD_SCAN
    python benchmarks/robustness.py ../shared/data/isic2017/val '*' --model skin-nmode skin-d2mlp

A refused image scores as an empty mask.
"""

import argparse
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import skimage.data
from alterations import ALTERATIONS, RANDOM, TUBES, bare_skin, chest, pelvis
from common import labelled_cases, mean_dice, overlap

from napari_slimseg import load_model, open_image, segment
from napari_slimseg.errors import UnsuitableImageError
from napari_slimseg.images import Image, Photo, Scan
from napari_slimseg.models.model import Model

Case = tuple[Image, np.ndarray]

_FLIPS = {"head-foot": (0,), "front-back": (1,), "left-right": (2,), "prone": (1, 2), "feet first": (0, 2)}
_NO_SKIN = ("brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel", "moon", "page", "rocket", "text")


def labels_of(image: Image, model: Model) -> np.ndarray:
    try:
        return segment(image, model).labels
    except UnsuitableImageError:
        return np.zeros(image.shape, np.uint8)


def accuracy(image: Image, truth: np.ndarray, model: Model) -> float:
    labels = labels_of(image, model)
    return mean_dice(labels, truth) if image.kind == "scan" else overlap(labels > 0, truth > 0)[1]


def is_empty(image: Image, _truth: np.ndarray, model: Model) -> float:
    return not labels_of(image, model).any()


def false_millilitres(scan: Scan, truth: np.ndarray, model: Model) -> float:
    """Of the largest class. Where the truth has any, the tubes that run on through the chest are no fault."""
    voxels = np.bincount(labels_of(scan, model).ravel(), minlength=max(TUBES) + 1)
    voxels[[0, *(TUBES if truth.any() else ())]] = 0
    return voxels.max() * np.prod(scan.geometry.spacing) / 1000


def is_refused(scan: Scan, _truth: np.ndarray, model: Model) -> float:
    try:
        segment(scan, model)
    except UnsuitableImageError:
        return True
    return False


def other_pictures() -> Iterator[Case]:
    pictures = [getattr(skimage.data, name)() for name in _NO_SKIN]
    pictures += [RANDOM.integers(256, size=(side, side, 3), dtype=np.uint8) for side in (64, 256, 1024)]
    pictures += [np.full((256, 256), grey, np.uint8) for grey in (0, 128, 255)]
    return ((Photo.from_array("picture", picture), np.zeros(0)) for picture in pictures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("patterns", nargs="+", help="which images, by path")
    parser.add_argument("--model", type=load_model, nargs="+", required=True)
    parser.add_argument("--empty", type=open_image, nargs="+", default=[], help="scans with no abdomen in them")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    cases = [(image, mask.labels) for image, mask in labelled_cases(args.dataset, *args.patterns)]
    kind = cases[0][0].kind

    def row(
        name: str, altered: Iterable[Case | None], score: Callable[..., float], summary: Callable = np.mean
    ) -> None:
        scores = [[score(*case, model) for model in args.model] for case in altered if case]
        if scores:
            print(f"{name:20}{len(scores):6}", *(f"{one:16.3f}" for one in summary(scores, 0)), flush=True)

    print(f"{'Dice' if kind == 'scan' else 'IoU':20}{'cases':>6}", *(f"{model.name:>16}" for model in args.model))
    for name, alter in {"unaltered": lambda *case: case, **ALTERATIONS[kind]}.items():
        row(name, (alter(*case) for case in cases), accuracy)
    if kind == "photo":
        print("The share of empty masks")
        row("bare skin", (bare_skin(*case) for case in cases), is_empty)
        row("no skin", other_pictures(), is_empty)
        return
    print("The most millilitres of an organ that is not there")
    row("chest", (chest(*case) for case in cases), false_millilitres, np.max)
    row("pelvis", (pelvis(*case) for case in cases), false_millilitres, np.max)
    row("given as empty", ((scan, np.zeros(0)) for scan in args.empty), false_millilitres, np.max)
    print("The share that is refused, of bodies that lie otherwise than their header says")
    for name, axes in _FLIPS.items():
        row(name, ((replace(scan, voxels=np.flip(scan.voxels, axes)), truth) for scan, truth in cases), is_refused)


if __name__ == "__main__":
    main()
