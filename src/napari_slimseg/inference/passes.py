"""Filling a prediction: every plane for a model of one stage, and only those that are needed for one of two."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from napari_slimseg.inference.posture import check_posture
from napari_slimseg.inference.prediction import Prediction, winners
from napari_slimseg.inference.refinement import Refined, RefinerRuntime, blend, mixed, refine
from napari_slimseg.inference.runtimes import Runtime, refiner_for, runtime_for
from napari_slimseg.jobs import Job, Progress, in_threads, runs_of
from napari_slimseg.models.card import Card, Posture
from napari_slimseg.models.grid import Placement
from napari_slimseg.models.model import Model

STAGE = "Segmenting"
# The shares of the whole job that are done once the scouts are, and once the networks are.
_SCOUTED, NETWORKS_DONE = 0.4, 0.9
# `in_threads` works only a few tasks ahead, so those beside the refiner must be long enough to last while it runs.
_PLANES_BESIDE_THE_REFINER = 16


def in_one_stage(prediction: Prediction, runtime: Runtime, threads: int, posture: Posture | None = None) -> Job[None]:
    """Run the network on every plane of `prediction`, with so many `threads`, and check any `posture`."""
    planes = range(prediction.placement.slices.cells)
    yield from _working(_fills(prediction, runtime, planes, runtime.batch), threads, (0, NETWORKS_DONE))
    if posture:
        check_posture(prediction, planes, runtime, posture)


def in_two_stages(
    prediction: Prediction,
    card: Card,
    runtime: Runtime,
    refiner: RefinerRuntime,
    threads: int,
    *,
    every_plane: bool,
    posture: Posture | None = None,
) -> Job[None]:
    """Run the first pass on some planes, and the refiner around what they hold.

    Scout planes come first and place the crop. The planes between them are run beside the refiner, unless both of
    their scouts are empty. Any others are interpolated.

    Parameters
    ----------
    prediction
        An empty one, which is filled in.
    card
        A two-stage model's.
    runtime, refiner
        Run its networks.
    threads
        How many calls may run at once.
    every_plane
        Whether to give the first pass every plane, and not only as many as the card asks for.
    posture
        If given, the scouts are checked for it.
    """
    placement, probabilities, arrays = prediction.placement, prediction.probabilities, prediction.arrays
    step, scouts = _spacing(placement, card)
    yield from _working(_fills(prediction, runtime, scouts, runtime.batch), threads, (0, _SCOUTED))
    if posture:
        check_posture(prediction, scouts, runtime, posture)

    best = winners(probabilities[scouts], arrays)
    between: list[int] = []
    for (above, below), found in zip(pairwise(scouts), pairwise(map(np.any, best)), strict=True):
        if every_plane:
            between += range(above + 1, below)
        elif any(found):
            between += range(above + step, below, step)
    refined: list[Refined] = []
    tasks = [lambda: refined.append(refine(placement, scouts, best, card, refiner, arrays))]
    tasks += _fills(prediction, runtime, between, max(runtime.batch, _PLANES_BESIDE_THE_REFINER))
    yield from _working(tasks, threads, (_SCOUTED, NETWORKS_DONE))

    _interpolate_skipped(prediction, np.union1d(scouts, between).astype(int))
    blend(probabilities, refined[0], card, arrays)


def _interpolate_skipped(prediction: Prediction, seen: np.ndarray) -> None:
    probabilities, arrays = prediction.probabilities, prediction.arrays
    skipped = np.setdiff1d(np.arange(len(probabilities)), seen)
    for run in runs_of(arrays.planes_at_once, len(skipped)):
        planes = skipped[run]
        following = np.searchsorted(seen, planes)
        above, below = seen[following - 1], seen[following]
        probabilities[planes] = mixed(probabilities, above, below, (planes - above) / (below - above), arrays)


def second_stage(placement: Placement, model: Model, device: str) -> Refined:
    """What a two-stage `model`'s refiner says of a scan on its grid, before it is weighed against the first pass."""
    _, scouts = _spacing(placement, model.card)
    runtime = runtime_for(model, device)
    arrays = runtime.arrays
    best = winners(runtime(placement, scouts), arrays)
    refined = refine(placement, scouts, best, model.card, refiner_for(model, device), arrays)
    return replace(refined, probabilities=arrays.to_host(refined.probabilities))


def _spacing(placement: Placement, card: Card) -> tuple[int, list[int]]:
    """The step from one plane of the first pass to the next, and the scouts: every other of those, and the last."""
    assert card.refinement
    step = max(1, int(card.refinement.first_pass_mm / placement.plane_mm))
    last = placement.slices.cells - 1
    return step, [*range(0, last, 2 * step), last]


def _fills(prediction: Prediction, runtime: Runtime, planes: Sequence[int], batch: int) -> list[Callable[[], None]]:
    return [partial(prediction.fill, runtime, planes[run.start : run.stop]) for run in runs_of(batch, len(planes))]


def _working(tasks: Sequence[Callable[[], None]], threads: int, shares: tuple[float, float]) -> Job[None]:
    for done, _ in enumerate(in_threads(lambda task: task(), tasks, threads), 1):
        yield Progress(STAGE, float(np.interp(done, (0, len(tasks)), shares)))
