"""Who made a mask's voxels, and what a person has said of them."""

from dataclasses import dataclass
from enum import IntEnum


class Provenance(IntEnum):
    """Who set a voxel. Models replace only their own work, and learn only from the hand's.

    A threshold spares every other edit. `IGNORED` is an imported mask's ignore label, which stays unknown.
    """

    MODEL = 0
    TOOL = 1
    HAND = 2
    THRESHOLD = 3
    IGNORED = 4


@dataclass(frozen=True)
class Standing:
    """What holds for a mask as a whole. Undo restores it along with the voxels.

    Attributes
    ----------
    slices
        The slices that a person found right, as (upright axis, index).
    accepted
        A person found all of it right.
    models
        The names of the models whose results it took, latest last.
    looked_at
        The classes that a model or a person searched the image for. Of the others, an empty mask says nothing.
    relinked
        The checksum of the unlinked mask that was laid on this image, if one was.
    """

    slices: frozenset[tuple[int, int]] = frozenset()
    accepted: bool = False
    models: tuple[str, ...] = ()
    looked_at: frozenset[int] = frozenset()
    relinked: int | None = None

    def confirmed_along(self, axis: int) -> list[int]:
        return sorted(index for own, index in self.slices if own == axis)
