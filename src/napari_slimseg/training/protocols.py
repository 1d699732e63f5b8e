"""The papers' ways of scoring an architecture: train on several splits, and score each on the cases left out."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_slimseg.analysis.scores import Agreement, Summary, compare, mean_of_classes, summarise
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Mask
from napari_slimseg.images.classes import covering, merge_by_name
from napari_slimseg.inference.segmenting import Options, segmenting
from napari_slimseg.jobs import Job, Progress, finish
from napari_slimseg.models.grid import Axis
from napari_slimseg.models.model import CARD, Model
from napari_slimseg.training.examples import Case
from napari_slimseg.training.job import training
from napari_slimseg.training.request import Request

log = logging.getLogger(__name__)

RUNS = 5
_TEST_SHARE = 0.3


def held_out_sets(count: int, protocol: str, seed: int) -> list[set[int]]:
    """Five folds, or five random draws of 30%."""
    if count < RUNS:
        raise SlimSegError(f"{protocol} needs at least {RUNS} cases, not {count}; add cases or use another recipe.")
    random = np.random.default_rng(seed)
    if protocol == "5-fold":
        return [set(fold.tolist()) for fold in np.array_split(random.permutation(count), RUNS)]
    return [set(random.permutation(count)[: round(_TEST_SHARE * count)].tolist()) for _ in range(RUNS)]


def cross_validating(request: Request, cases: Sequence[Case]) -> Job[list[dict[str, Summary]]]:
    """Train and score a model on each split of the recipe's protocol.

    Parameters
    ----------
    request
        Each run gets a folder in its `output`. Runs that finished before are not repeated.
    cases
        All of them; see `preparing`.

    Returns
    -------
    list of dict
        Each run's scores by class name, and as "mean".
    """
    recipe = request.recipe
    results = []
    for number, test in enumerate(held_out_sets(len(cases), recipe.protocol, recipe.seed), 1):
        # The last weights count: picking the best on the test cases would flatter the score.
        run = replace(
            request,
            output=request.output / f"run-{number}",
            recipe=recipe.changed(seed=recipe.seed + number),
            validate=(),
        )
        if (run.output / CARD).exists():
            log.warning("%s is trained already, and is only scored.", run.output)
            model = Model.read(run.output)
        else:
            model = yield from training(run, [case for index, case in enumerate(cases) if index not in test])
        agreements = []
        for done, index in enumerate(sorted(test)):
            yield Progress(f"Scoring run {number} of {RUNS}", done / len(test))
            agreements += _score(model, cases[index], request.device)
        by_class = summarise(agreements)
        results.append(by_class | {"mean": mean_of_classes(by_class.values())})
    return results


def _score(model: Model, case: Case, device: str) -> list[Agreement]:
    image, reference = case()
    classes, mapping = merge_by_name(model.card.classes, covering(reference.classes, reference.values()))
    predicted, _ = finish(segmenting(image, model, Options(device, force=True)))
    masks = [predicted, reference.renumbered(mapping, classes)]
    if image.kind == "photo":
        masks = [_shrunk(mask, model.card.grid.size) for mask in masks]
    return compare(image.name, masks[0], masks[1], {entry.name: [entry.value] for entry in classes})


def _shrunk(mask: Mask, size: tuple[int, int]) -> Mask:
    """The nmODE paper counts pixels at the network's size, so that large photos do not outweigh small ones."""
    axes = map(Axis.spanning, mask.shape, size)
    pixels = np.ix_(
        *(np.rint(axis.to_pixels(np.arange(axis.cells))).clip(0, axis.length - 1).astype(int) for axis in axes)
    )
    return Mask(mask.labels[pixels], vouched=None if mask.vouched is None else mask.vouched[pixels])
