"""The "best" quality: four views of each input, through both families where both are shipped."""

from collections.abc import Callable
from functools import partial

import numpy as np

from napari_slimseg.inference.runtimes import runtime_for
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import shipped_models

View = Callable[[np.ndarray], np.ndarray]

_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + 0.1)
_roll = partial(np.roll, axis=(2, 3))
# Each view comes with its inverse. A scan is only shifted, since a mirror would swap its kidneys.
_VIEWS: dict[str, list[tuple[View, View]]] = {
    "photo": [(partial(np.flip, axis=axes), partial(np.flip, axis=axes)) for axes in ((), (2,), (3,), (2, 3))],
    "scan": [
        (partial(_roll, shift=(y, x)), partial(_roll, shift=(-y, -x))) for y, x in ((0, 0), (2, -1), (-1, 2), (-3, -3))
    ],
}


class Ensemble:
    """A runtime that averages. A user's own model is never mixed with a shipped one."""

    def __init__(self, model: Model, device: str) -> None:
        job = model.card.grid, model.card.classes
        alike = [other for other in shipped_models() if (other.card.grid, other.card.classes) == job]
        self.members = [runtime_for(member, device) for member in (alike if model in alike else [model])]
        self.views = _VIEWS[model.card.grid.kind]
        self.batch, self.threaded = self.members[0].batch, self.members[0].threaded

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        opinions = [undo(member(change(inputs).copy())) for member in self.members for change, undo in self.views]
        # The geometric mean is as confident as one model is, which the clean-up relies on.
        agreed = np.exp(np.mean([_LOGARITHMS.take(opinion) for opinion in opinions], 0))
        return np.asarray(agreed * (255 / agreed.sum(1, keepdims=True)) + 0.5, np.uint8)
