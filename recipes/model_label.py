"""Build the organ models' larger training set: BTCV's labelled scans, and LiTS's with model-labelled organs.

    python recipes/model_label.py BTCV LITS OUT TEACHER TEACHER [--once CASE ...]

LiTS brings other hospitals and more patients, but only its livers are drawn by people. The other organs are
taken where both teachers agree, and are ignored in training where they do not.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_slimseg import load_model, segment
from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.formats.saving import save_plain

LIVER, IGNORE = 5, 9
BTCV_COPIES = 3  # Keeps most of each batch labelled by people.


def unclipped(voxels: np.ndarray) -> np.ndarray:
    """This copy of LiTS is clipped to [-40, 160] HU. Stretch its ends to where fat and bone usually lie."""
    table = np.interp(np.arange(-40, 161), (-40, -25, 0, 140, 160), (-105, -40, 0, 140, 215)).astype(np.int16)
    return table[voxels + 40]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("btcv", "lits", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("teachers", nargs=2, type=load_model)
    parser.add_argument("--once", nargs="*", default=[], help="BTCV cases for validation, which get no copies")
    args = parser.parse_args()
    images, labels = args.out / "imagesTr", args.out / "labelsTr"

    lits = read_dataset(args.lits)
    for case in lits.cases:
        scan, truth = lits.open(case)
        scan = replace(scan, voxels=unclipped(scan.voxels))
        first, second = (segment(scan, teacher) for teacher in args.teachers)
        agreed = np.where(first.labels == second.labels, first.labels, np.uint8(IGNORE))
        agreed[(first.labels == LIVER) | (second.labels == LIVER)] = IGNORE
        agreed[(agreed == IGNORE) & np.isin(first.labels, (0, LIVER)) & np.isin(second.labels, (0, LIVER))] = 0
        agreed[truth.labels > 0] = LIVER
        save_plain(scan, images / f"{case.name}.nii.gz")
        save_plain(replace(first, labels=agreed), labels / f"{case.name}.nii.gz")

    btcv = read_dataset(args.btcv)
    for case in btcv.cases:
        for copy in range(1 if case.name in args.once else BTCV_COPIES):
            (images / f"{case.name}_{copy}.nii.gz").symlink_to(case.image.path.resolve())
            (labels / f"{case.name}_{copy}.nii.gz").symlink_to(case.mask.resolve())
    names = {"background": 0, **{entry.name: entry.value for entry in btcv.classes}, "ignore": IGNORE}
    (args.out / "dataset.json").write_text(json.dumps({"labels": names}))


if __name__ == "__main__":
    main()
