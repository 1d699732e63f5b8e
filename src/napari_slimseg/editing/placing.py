"""Laying the region that some prompts have drawn into a mask, so that the next prompt can take any of it back."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from napari_slimseg.editing.change import Change
from napari_slimseg.editing.patch import Patch
from napari_slimseg.images.boxes import enclosing


@dataclass(frozen=True, eq=False)
class Placed:
    """A `region` that was given a class, and the labels that lay `beneath` it."""

    region: Patch
    beneath: Patch

    @classmethod
    def nothing(cls, ndim: int) -> "Placed":
        return cls(Patch.empty(ndim, bool), Patch.empty(ndim))

    def replaced(
        self, labels: np.ndarray, region: Patch, value: int, sources: Collection[int]
    ) -> tuple["Placed", Change]:
        """Give `value` to another region instead. It takes only from the classes in `sources`."""
        box = enclosing([self.region.box, region.box])
        if box is None:
            return self, Change.nothing()
        present, before = labels[box], self.region.within(box)
        beneath = present.copy()
        np.copyto(beneath, self.beneath.within(box), where=before)
        lost = before & ~region.within(box) & (present == value) & (beneath != value)
        given_back = Change(Change.within(labels, box, lost, value).indices, beneath[lost])
        return Placed(region, Patch(box, beneath)), given(labels, region, value, sources) + given_back


def given(labels: np.ndarray, region: Patch, value: int, sources: Collection[int]) -> Change:
    """Give `value` to what the classes in `sources` have of a region."""
    if not region.values.size:
        return Change.nothing()
    present = labels[region.box]
    return Change.within(
        labels, region.box, region.values & np.logical_or.reduce([present == s for s in sources]), value
    )
