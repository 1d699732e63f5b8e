"""What is known of liver tumours outside LiTS.

rough_tumours.csv has ellipsoids, in cells of the pack, that a language model placed around the HCC patients' large
tumours by looking at their slices. They teach that such a mass is tumour, and nothing of its border.
"""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
from packs import IGNORE, TUMOUR, VALUES, PackedScan

LIVER_OR_TUMOUR = TUMOUR + 1
# As shares of an ellipsoid's radii: what is tumour whatever the teacher said, what is if it said liver, and beyond what
# the liver is sound.
_CORE, _BULK, _REACH = 0.7, 0.85, 1.25


def with_rough_tumours(scan: PackedScan, unknown: int) -> PackedScan:
    """Liver that may be tumour gets the value `unknown`."""
    if scan.name.startswith("lits"):
        return scan
    rows = csv.DictReader(Path(__file__).with_suffix(".csv").read_text().splitlines())
    distances = [_distance(scan, row) for row in rows if row["scan"] == scan.name]
    liver, labels = scan.labels == VALUES["liver"], scan.labels.copy()
    if not distances:
        labels[liver] = unknown
        return replace(scan, labels=labels)
    distance = np.min(distances, 0)
    labels[distance < _BULK] = IGNORE
    labels[liver & (distance < _REACH)] = unknown
    labels[distance < np.where(liver, _BULK, _CORE)] = TUMOUR
    return replace(scan, labels=labels)


def _distance(scan: PackedScan, ellipsoid: dict[str, str]) -> np.ndarray:
    cells = np.indices(scan.labels.shape, np.float32, sparse=True)
    offsets = (
        (index - float(ellipsoid[axis])) / float(ellipsoid[f"radius_{axis}"])
        for index, axis in zip(cells, "zyx", strict=True)
    )
    return np.sqrt(sum(offset**2 for offset in offsets))
