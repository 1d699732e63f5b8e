"""Labels on an image's grid."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.classes import LARGEST_VALUE, ClassTable
from napari_slimseg.images.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Mask:
    """A class value for each voxel or pixel; 0 is background.

    Attributes
    ----------
    labels
        Upright for a scan, (rows, columns) for a photo.
    classes
        Names and colours, as far as they are known.
    geometry
        The scan's; None for a photo.
    vouched
        Where a person stands behind the labels. None means everywhere.
    made_by
        The model that made the labels, as long as nobody has changed them.
    """

    labels: np.ndarray
    classes: ClassTable = ()
    geometry: Geometry | None = None
    vouched: np.ndarray | None = None
    made_by: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.labels, np.ndarray) or self.labels.dtype.kind not in "biuf" or self.labels.ndim < 2:
            raise SlimSegError("A mask's labels are a 2D or 3D NumPy array of class numbers.")
        if self.labels.dtype.kind in "bf":
            try:
                object.__setattr__(self, "labels", as_labels(self.labels))
            except SlimSegError as error:
                raise SlimSegError(f"This array is no mask: {error}.") from error
        if self.geometry is not None and self.shape != self.geometry.shape:
            raise SlimSegError(f"Labels of shape {self.shape} do not fit a scan of {self.geometry.shape}.")
        if self.vouched is not None and (self.vouched.shape != self.shape or self.vouched.dtype != bool):
            raise SlimSegError(f"A mask's vouched is a boolean array of its labels' shape, {self.shape}.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.labels.shape

    def values(self) -> list[int]:
        """The class values that occur."""
        found: set[int] = set()
        for part in self.labels.reshape(-1, *self.shape[-2:]):
            # Only where a run of equal labels starts can a new value appear.
            run = part.ravel()
            found.update(np.unique(run[1:][run[1:] != run[:-1]]).tolist(), run[:1].tolist())
        return sorted(found - {0})

    def ignoring(self, value: int) -> "Mask":
        """Read `value` as nnU-Net's ignore label: nobody vouches for those voxels."""
        vouched = self.labels != value
        if self.vouched is not None:
            vouched &= self.vouched
        return replace(self, labels=self.labels * vouched, vouched=vouched)

    def renumbered(self, mapping: Mapping[int, int], classes: ClassTable) -> "Mask":
        """Give the values in `mapping` their new numbers, which `classes` then describes."""
        if all(old == new for old, new in mapping.items()):
            return replace(self, classes=classes)
        table = np.arange(LARGEST_VALUE + 1)
        table[list(mapping)] = list(mapping.values())
        highest = max(int(self.labels.max()), *mapping.values())
        return replace(self, labels=table.astype(np.min_scalar_type(highest))[self.labels], classes=classes)


def as_labels(values: np.ndarray) -> np.ndarray:
    """Return the smallest unsigned integers that hold `values`, which may be whole numbers stored inexactly."""
    if values.dtype in (np.uint8, bool):
        return values.view(np.uint8) if values.dtype == bool else values
    if values.dtype.kind == "f":
        rounded = np.rint(values)
        if not (np.abs(values - rounded) < 0.05).all():
            raise SlimSegError("it holds fractions, not class numbers")
        values = rounded
    lowest, highest = values.min(), values.max()
    if lowest < 0 or highest > LARGEST_VALUE:
        raise SlimSegError(f"it holds values from {lowest} to {highest}, not class numbers from 0 to {LARGEST_VALUE}")
    return values.astype(np.min_scalar_type(int(highest)), copy=False)
