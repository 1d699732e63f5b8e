"""The "best" quality: four views of each input, through both families where both are shipped for the same job."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType

from napari_slimseg.inference.runtimes import runtime_for
from napari_slimseg.models.arrays import Array
from napari_slimseg.models.grid import FULL_SCALE, Placement
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import shipped_models

# Changes maps with the given library; a direction of -1 changes them back.
View = Callable[[ModuleType, Array, int], Array]

_ROUNDED_AWAY = 0.1  # What a probability of 0 in 255 counts as.


def _mirrored(axes: tuple[int, ...], xp: ModuleType, maps: Array, _direction: int) -> Array:
    return xp.flip(maps, axes)


def _shifted(down: int, across: int, xp: ModuleType, maps: Array, direction: int) -> Array:
    return xp.roll(maps, (down * direction, across * direction), (-2, -1))


# A scan is only shifted, since a mirror would swap its kidneys.
_VIEWS: dict[str, list[View]] = {
    "photo": [partial(_mirrored, axes) for axes in ((), (-2,), (-1,), (-2, -1))],
    "scan": [partial(_shifted, *shift) for shift in ((0, 0), (2, -1), (-1, 2), (-3, -3))],
}


def _seen_in(view: View, placement: Placement) -> Placement:
    return replace(placement, plane=lambda index, arrays: view(arrays.xp, placement.plane(index, arrays), 1))


def _job(model: Model) -> tuple[object, ...]:
    """A model that was not made for some kind of image, and so is not scored on it, would drag the other down there."""
    return model.card.grid, model.card.classes, {score.data for score in model.card.scores}


class Ensemble:
    """A runtime that averages. A user's own model is never mixed with a shipped one."""

    def __init__(self, model: Model, device: str) -> None:
        alike = [other for other in shipped_models() if _job(other) == _job(model)]
        members = alike if model in alike else [model]
        self.members = [runtime_for(member, device) for member in members]
        self.views = _VIEWS[model.card.grid.kind]
        first = self.members[0]
        self.arrays, self.batch, self.threaded = first.arrays, first.batch, first.threaded

    def __call__(self, placement: Placement, planes: Sequence[int]) -> Array:
        arrays, xp = self.arrays, self.arrays.xp
        results = [
            view(xp, member(_seen_in(view, placement), planes), -1) for member in self.members for view in self.views
        ]
        # The geometric mean is as confident as one model is, which the clean-up relies on.
        logarithms = sum(xp.log(arrays.cast(result, "float32") + _ROUNDED_AWAY) for result in results)
        agreed = xp.exp(logarithms / len(results))
        return arrays.cast(agreed * (FULL_SCALE / agreed.sum(1)[:, None]) + 0.5, "uint8")
