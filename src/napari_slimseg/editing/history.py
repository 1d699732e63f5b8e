"""The way back and forward through a mask's edits."""

from dataclasses import dataclass, field

import numpy as np

from napari_slimseg.editing.change import Change
from napari_slimseg.editing.provenance import Standing

_MOST_STEPS = 100
MOST_REMEMBERED_VOXELS = 50_000_000


@dataclass(frozen=True, eq=False)
class Step:
    """A state of some voxels. Restoring it gives the step that leads back."""

    change: Change
    provenance: np.ndarray
    standing: Standing
    name: str = ""


@dataclass
class History:
    """The steps that undo and redo would restore, the next one last."""

    past: list[Step] = field(default_factory=list)
    future: list[Step] = field(default_factory=list)

    @property
    def voxels(self) -> int:
        return sum(len(step.change) for step in self.past + self.future)

    def record(self, back: Step) -> None:
        """Keep the way back from a new edit, however large, and forget the oldest ones beyond the limits."""
        self.future.clear()
        while len(self.past) >= _MOST_STEPS or self.voxels > MOST_REMEMBERED_VOXELS:
            del self.past[0]
        self.past.append(back)
