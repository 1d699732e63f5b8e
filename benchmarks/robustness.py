"""Score a model on altered copies of held-out cases, which stand in for other hospitals and cameras.

    python benchmarks/robustness.py BTCV '*imagesTs*' --model ct-organs-d2mlp ct-organs-nmode
    python benchmarks/robustness.py ../shared/data/isic2017/val '*' --model skin-nmode skin-d2mlp

The alterations are written apart from training's, but by the same authors: real images will differ in more ways.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
from common import labelled_cases, mean_dice, overlap
from PIL import ImageDraw
from scipy import ndimage

from napari_slimseg import load_model, segment
from napari_slimseg.images import Geometry, Photo, Scan
from napari_slimseg.images.geometry import affine_from_axes

RANDOM = np.random.default_rng(0)


def rebuilt(scan: Scan, voxels: np.ndarray, slice_mm: float | None = None) -> Scan:
    spacing = (slice_mm or scan.geometry.spacing[0], *scan.geometry.spacing[1:])
    return Scan(scan.name, voxels, Geometry(voxels.shape, affine_from_axes("IPL", spacing)))


def in_phase(scan: Scan, truth: np.ndarray, kept: float, organs: dict[int, float]) -> tuple[Scan, np.ndarray]:
    """Keep a share of soft tissue's enhancement, or in and around some organs a share of their own."""
    smooth = ndimage.uniform_filter(scan.voxels.astype(np.float32), (1, 3, 3))
    shares = np.full(truth.max() + 1, kept, np.float32)
    shares[[value for value in organs if value < len(shares)]] = [
        share for value, share in organs.items() if value < len(shares)
    ]
    near = ndimage.maximum_filter(truth, (1, 5, 5))
    bone = ndimage.maximum_filter((smooth > 0.93 * smooth.max()) & (near == 0), (1, 5, 5))
    return rebuilt(scan, scan.voxels + np.maximum(smooth - 35, 0) * (shares[near] - 1) * ~bone), truth


def resliced(scan: Scan, truth: np.ndarray, slice_mm: float) -> tuple[Scan, np.ndarray]:
    step = slice_mm / scan.geometry.spacing[0]
    at = np.arange(0, len(truth) - 1, step)
    voxels = ndimage.uniform_filter1d(scan.voxels, max(round(step), 1), axis=0)
    planes = [np.rint(voxels[int(z)] * (1 - z % 1) + voxels[int(z) + 1] * (z % 1)).astype(np.int16) for z in at]
    return rebuilt(scan, np.array(planes), slice_mm), truth[np.rint(at).astype(int)]


def off_centre(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray]:
    margins = ((0, 0), (120, 0), (0, 160))
    return rebuilt(scan, np.pad(scan.voxels, margins, constant_values=-1000)), np.pad(truth, margins)


def slab(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray]:
    start = max(int(np.count_nonzero(truth, (1, 2)).argmax()) - 5, 0)
    return rebuilt(scan, scan.voxels[start : start + 10]), truth[start : start + 10]


def narrow_field(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray]:
    """Keep 20 cm around the middle of the organs."""
    half = round(100 / scan.geometry.spacing[1])
    middle = map(round, ndimage.center_of_mass(truth.any(0)))
    box = (slice(None), *(slice(max(at - half, 0), at + half) for at in middle))
    return rebuilt(scan, scan.voxels[box]), truth[box]


def infant(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray]:
    """An adult at a newborn's size."""
    spacing = tuple(0.35 * step for step in scan.geometry.spacing)
    return Scan(scan.name, scan.voxels, Geometry(scan.shape, affine_from_axes("IPL", spacing))), truth


def whole_body(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray]:
    """Add a metre of thighs, made of the lowest slices, and arms beside the trunk."""
    count = round(1000 / scan.geometry.spacing[0])
    voxels = np.pad(
        np.concatenate([scan.voxels, scan.voxels[-1 - np.arange(count) % 3]]), ((0, 0), (0, 0), (100, 100)), "minimum"
    )
    y, x = np.ogrid[: voxels.shape[1], : voxels.shape[2]]
    radius = (
        np.minimum(np.hypot(y - 280, x - 55), np.hypot(y - 280, x - voxels.shape[2] + 55)) * scan.geometry.spacing[1]
    )
    voxels[:, radius < 36] = np.where(radius < 11, scan.voxels.max(), 50)[radius < 36]
    lowest = truth[-1 - np.arange(count) % 3]
    return rebuilt(scan, voxels), np.pad(np.concatenate([truth, lowest]), ((0, 0), (0, 0), (100, 100)))


def pelvis(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray] | None:
    start = np.flatnonzero(truth.any((1, 2)))[-1] + 5
    return (rebuilt(scan, scan.voxels[start:]), truth[start:]) if start < len(truth) - 3 else None


def drawn_on(photo: Photo, lines: list[list[tuple[float, float]]]) -> Photo:
    picture = PIL.Image.fromarray(photo.pixels).resize((photo.shape[1] * 3, photo.shape[0] * 3))
    for line in lines:
        ImageDraw.Draw(picture).line(
            [(x * picture.width, y * picture.height) for x, y in line], (45, 30, 25), picture.width // 250
        )
    return replace(photo, pixels=np.asarray(picture.reduce(3)))


def hair(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    t = np.linspace(0, 1, 20)[:, None]
    curves = ((1 - t) ** 2 * a + 2 * t * (1 - t) * b + t**2 * c for a, b, c in RANDOM.uniform(-0.2, 1.2, (25, 3, 2)))
    return drawn_on(photo, [curve.tolist() for curve in curves]), truth


def ruler(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    ticks = [[(x / 40, 0.92), (x / 40, 0.87 if x % 5 else 0.8)] for x in range(4, 37)]
    return drawn_on(photo, [[(0.1, 0.92), (0.9, 0.92)], *ticks]), truth


def relit(photo: Photo, pixels: np.ndarray) -> Photo:
    return replace(photo, pixels=pixels.clip(0, 255).astype(np.uint8))


def vignette(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    y, x = np.indices(photo.shape) - np.reshape(photo.shape, (2, 1, 1)) / 2
    return relit(photo, photo.pixels * np.clip(8 - 15 * np.hypot(y, x) / max(photo.shape), 0.03, 1)[..., None]), truth


def pale(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    return relit(photo, photo.pixels * 0.45 + 0.55 * np.percentile(photo.pixels, 70, (0, 1))), truth


def large(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    enlarged = (
        np.asarray(PIL.Image.fromarray(array).resize((6000, 4000), mode))
        for array, mode in ((photo.pixels, 2), (truth, 0))
    )
    return replace(photo, pixels=next(enlarged)), next(enlarged)


def two_lesions(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    return replace(photo, pixels=np.hstack([photo.pixels, photo.pixels[::-1]])), np.hstack([truth, truth[::-1]])


def bare_skin(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray] | None:
    rows, columns = (length // 3 for length in photo.shape)
    part = np.s_[rows : 2 * rows, :columns]
    clear = not ndimage.maximum_filter(truth, 21)[part].any()
    return (replace(photo, pixels=photo.pixels[part]), truth[part]) if clear else None


ALTERATIONS = {
    "scan": {
        "unenhanced": lambda scan, truth: in_phase(scan, truth, 0.15, {}),
        "arterial": lambda scan, truth: in_phase(
            scan, truth, 0.5, {1: 2, 3: 1.1, 4: 1.1, 7: 1.1} if truth.max() > 2 else {}
        ),
        "0.5 mm slices": lambda scan, truth: resliced(scan, truth, 0.5),
        "10 mm slices": lambda scan, truth: resliced(scan, truth, 10),
        "off centre": off_centre,
        "ten slices": slab,
        "20 cm field": narrow_field,
        "infant-sized": infant,
        "arms and legs": whole_body,
        "pelvis only": pelvis,
    },
    "photo": {
        "hair": hair,
        "ruler": ruler,
        "dark vignette": vignette,
        "pale lesion": pale,
        "darker skin": lambda photo, truth: (relit(photo, photo.pixels * (0.55, 0.42, 0.36)), truth),
        "24 megapixels": large,
        "two side by side": two_lesions,
        "bare skin": bare_skin,
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("patterns", nargs="+", help="which images, by path")
    parser.add_argument("--model", type=load_model, nargs="+", required=True)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    cases = list(labelled_cases(args.dataset, *args.patterns))
    kind = cases[0][0].kind
    print("Mean Dice for scans and IoU for photos; where nothing is to be found, the share of empty masks.")
    print(f"{'':16}{'cases':>6}", *(f"{model.name:>16}" for model in args.model))
    for name, alter in {"unaltered": lambda *case: case, **ALTERATIONS[kind]}.items():
        scores = []
        for altered, truth in filter(None, (alter(image, mask.labels) for image, mask in cases)):
            masks = (segment(altered, model).labels for model in args.model)
            scores.append(
                [
                    mean_dice(labels, truth) if kind == "scan" and truth.any() else overlap(labels > 0, truth > 0)[1]
                    for labels in masks
                ]
            )
        print(f"{name:16}{len(scores):6}", *(f"{score:16.3f}" for score in np.mean(scores, 0)), flush=True)


if __name__ == "__main__":
    main()
