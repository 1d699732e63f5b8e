"""Noticing a body that lies otherwise than its header says: the first pass is far surer of its mirror image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from napari_slimseg.errors import UnsuitableImageError
from napari_slimseg.images.image import FLIP_AXES
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.runtimes import Runtime
from napari_slimseg.models.arrays import Array, Arrays
from napari_slimseg.models.card import Posture
from napari_slimseg.models.grid import FULL_SCALE, Placement

_SURE = int(0.95 * FULL_SCALE)
_PLANES = 10
_FLIPS = [names for count in (1, 2, 3) for names in combinations(FLIP_AXES, count)]


@dataclass(frozen=True)
class _Finds:
    """How many cells a plane has, on average, that are likelier a class than background, and that are `sure` of one."""

    found: float
    sure: float

    @classmethod
    def of(cls, probabilities: Array, arrays: Arrays) -> "_Finds":
        highest = arrays.xp.amax(probabilities[:, 1:], 1)
        found, sure = (int(cells.sum()) / len(highest) for cells in (highest > probabilities[:, 0], highest > _SURE))
        return cls(found, sure)

    @property
    def certainty(self) -> float:
        return self.sure / max(self.found, 1)


def check_posture(prediction: Prediction, planes: Sequence[int], runtime: Runtime, posture: Posture) -> None:
    """Raise `UnsuitableImageError`, with the flips that would mend it, if a scan is mirrored or upside down.

    Parameters
    ----------
    prediction, planes
        Planes from all over the scan, which the first pass has filled.
    runtime
        Runs the first pass.
    posture
        From the model's card.
    """
    some = list(planes[:: math.ceil(len(planes) / _PLANES)])
    given = _Finds.of(prediction.probabilities[some], runtime.arrays)
    if given.certainty >= posture.usual_certainty:
        return
    finds = {names: _Finds.of(runtime(_flipped(prediction.placement, names), some), runtime.arrays) for names in _FLIPS}
    names, best = max(finds.items(), key=lambda entry: entry[1].sure * entry[1].certainty)
    clearer = best.certainty >= given.certainty + posture.least_gain and best.sure > given.sure
    if clearer and best.sure >= posture.least_cells:
        raise UnsuitableImageError(
            f"The body seems to lie otherwise than the scan's header says; flip it {' and '.join(names)}."
        )


def _flipped(placement: Placement, names: Sequence[str]) -> Placement:
    """Each plane keeps its number. The grid is centred on the body, so it need not be placed anew."""
    axes = {FLIP_AXES[name] for name in names}

    def plane(index: int, arrays: Arrays) -> Array:
        return arrays.xp.flip(placement.plane(index, arrays), tuple(axes - {0}))

    return replace(placement, plane=plane, context=placement.context * (-1 if 0 in axes else 1))
