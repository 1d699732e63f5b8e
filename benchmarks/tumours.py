"""Score liver tumours lesion by lesion.

    python benchmarks/tumours.py LITS '*imagesTs*' --model ct-liver-d2mlp --organs ct-organs-d2mlp

A tumour is found if any of it is marked, and a marked one is false if it touches none. Both count from 1 cm, taken as
the diameter of a ball of their volume.
"""

import argparse
from pathlib import Path

import cc3d
import numpy as np
from common import labelled_cases, overlap

from napari_slimseg import load_model, segment

TUMOUR, LIVER_OF_THE_ORGANS = 2, 5
_SMALLEST_MM3 = np.pi / 6 * 10**3


def touched(lesions: np.ndarray, others: np.ndarray, voxel_mm3: float) -> np.ndarray:
    """For each of the `lesions` that is large enough, whether it touches one of the `others`."""
    numbers = cc3d.connected_components(lesions)[lesions]
    return np.bincount(numbers, others[lesions])[np.bincount(numbers) * voxel_mm3 >= _SMALLEST_MM3] > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("patterns", nargs="+", help="which images, by path")
    parser.add_argument("--model", type=load_model, required=True)
    parser.add_argument("--organs", type=load_model, help="an organ model, which should count tumours as liver")
    parser.add_argument("--quality", default="fast")
    args = parser.parse_args()
    livers, tumours, found, false, errors, as_liver = [], [], [], [], [], []
    for scan, mask in labelled_cases(args.dataset, *args.patterns):
        labels = segment(scan, args.model, quality=args.quality).labels
        ours, theirs, voxel_mm3 = labels == TUMOUR, mask.labels == TUMOUR, np.prod(scan.geometry.spacing)
        livers.append(overlap(labels > 0, mask.labels > 0)[0])
        false.append(np.count_nonzero(~touched(ours, theirs, voxel_mm3)))
        if theirs.any():
            tumours.append(overlap(ours, theirs)[0])
            found += list(touched(theirs, ours, voxel_mm3))
            errors.append(abs(ours.sum() / theirs.sum() - 1))
            if args.organs:
                as_liver.append(np.mean(segment(scan, args.organs).labels[theirs] == LIVER_OF_THE_ORGANS))
    print(f"{len(livers)} scans: Dice {np.mean(livers):.3f} for the liver, {np.mean(tumours):.3f} for its tumours")
    print(f"{sum(found)} of {len(found)} tumours found, with {np.mean(false):.2f} false ones a scan")
    print(f"Median volume error {np.median(errors):.0%}, largest {max(errors):.0%}")
    if as_liver:
        print(f"The organ model counts {np.mean(as_liver):.0%} of the tumour as liver; at least {min(as_liver):.0%}")


if __name__ == "__main__":
    main()
