"""Pack the training data for every shipped network.

    python recipes/pack_data.py PACK --organs ORGANS --photos ISIC2017/train PHONE/train

ORGANS is from organ_data.py. The phone photos have their masks from phone_labels.py.
"""

import argparse
import re
from itertools import batched
from pathlib import Path

import numpy as np
import PIL.Image
from packs import PHOTO_GRID, SCAN_GRID, PackedPhotos, PackedScan, write_photos, write_scan

from napari_slimseg import open_image, open_mask
from napari_slimseg.formats.datasets import find_cases
from napari_slimseg.images import Scan
from napari_slimseg.models.grid import FULL_SCALE, place

_PHOTOS_IN_A_FILE = 256


def packed_scan(scan: Scan, labels: np.ndarray) -> PackedScan:
    placement = place(scan, SCAN_GRID)
    axes = (placement.slices, placement.rows, placement.columns)
    slices, rows, columns = (np.rint(axis.to_pixels(np.arange(axis.cells))).astype(int) for axis in axes)
    padded = np.pad(labels.take(slices, 0, mode="clip"), ((0, 0), (1, 1), (1, 1)))
    on_grid = padded.take(rows + 1, 1, mode="clip").take(columns + 1, 2, mode="clip").astype(np.uint8)
    spacing = tuple(axis.step * mm for axis, mm in zip(axes, scan.geometry.spacing, strict=True))
    return PackedScan(scan.name, placement.planes()[:, 0], on_grid, spacing)


def pack_scans(organs: Path, pack: Path) -> None:
    for split in ("train", "choose"):
        for path in sorted((organs / split / "labelsTr").glob("*.nii.gz")):
            scan = open_image(organs / split / "imagesTr" / path.name)
            write_scan(packed_scan(scan, open_mask(path, scan).labels), pack, split)


def pack_photos(folder: Path, pack: Path) -> None:
    """A photo chooses if its number, or its patient's, ends in 0."""
    splits = {"train": [], "choose": []}
    for case in find_cases(folder)[0]:
        photo = case.image.open()
        lesion = PIL.Image.fromarray((open_mask(case.mask, photo).labels > 0) * np.uint8(FULL_SCALE))
        mask = np.uint8(np.asarray(lesion.resize(PHOTO_GRID.size, PIL.Image.Resampling.BILINEAR)) > FULL_SCALE / 2)
        pixels = place(photo, PHOTO_GRID).planes()[0].transpose(1, 2, 0)
        splits["choose" if re.search(r"\d+", photo.name)[0].endswith("0") else "train"].append(
            (photo.name, pixels, mask)
        )
    for split, photos in splits.items():
        for part in batched(photos, _PHOTOS_IN_A_FILE):
            names, pixels, masks = zip(*part, strict=True)
            write_photos(PackedPhotos(list(names), np.stack(pixels), np.stack(masks)), pack, split)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pack", type=Path)
    parser.add_argument("--organs", type=Path)
    parser.add_argument("--photos", type=Path, nargs="+", default=[])
    args = parser.parse_args()
    if args.organs:
        pack_scans(args.organs, args.pack)
    for folder in args.photos:
        pack_photos(folder, args.pack)


if __name__ == "__main__":
    main()
