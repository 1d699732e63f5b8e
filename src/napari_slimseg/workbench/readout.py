"""What lies at a point, in words."""

import numpy as np

from napari_slimseg.images import Image, Scan
from napari_slimseg.workbench.case import Case


def describe_point(image: Image, case: Case | None, point: np.ndarray) -> str:
    """The class at an upright index, and on a line below it a scan's value. Empty outside the image."""
    index = tuple(np.rint(point).astype(int).tolist())
    if not all(0 <= at < length for at, length in zip(index, image.shape, strict=True)):
        return ""
    lines = [case.annotation.name_of(int(case.annotation.labels[index])) if case else ""]
    if isinstance(image, Scan):
        value = float(image.voxels[index])
        lines.append(f"{value:.0f} HU" if image.is_hounsfield else f"{value:.5g}")
    return "\n".join(filter(None, lines))
