"""How long a run will take here."""

import time
from functools import partial
from itertools import pairwise

import numpy as np

from napari_slimseg.images import Mask, Photo
from napari_slimseg.images.classes import class_table
from napari_slimseg.inference.devices import on_device
from napari_slimseg.jobs import Job
from napari_slimseg.models.card import Card
from napari_slimseg.models.model import Model
from napari_slimseg.training.examples import make_example
from napari_slimseg.training.job import starting_network
from napari_slimseg.training.loop import Run
from napari_slimseg.training.planning import plan_grid
from napari_slimseg.training.ranks import Ranks
from napari_slimseg.training.request import Request
from napari_slimseg.training.validation import Split

_STEPS = 3


def timing_a_step(request: Request) -> Job[float]:
    """Train for a moment on a blank picture, and return the seconds that a step of this request takes."""
    return on_device(request.device, partial(_timing_on, request))


def _timing_on(request: Request, device: str) -> Job[float]:
    recipe = request.recipe.adjusted(steps=_STEPS)
    if isinstance(request.start, Model):
        card = request.start.card.changed(refinement=None)
    else:
        grid = plan_grid(recipe.changed(pixel_mm=1, window=(0, 1)), [])
        card = Card(architecture=request.start, grid=grid, classes=class_table({1: "any"}))
    labels = np.resize([entry.value for entry in card.classes], card.grid.size)
    example = make_example(Photo.from_array("blank", 0 * labels), Mask(labels), card.grid)
    network = starting_network(request, card, pretrained=False)
    ends = []
    for step in Run(network, card, recipe, Split.of([example], {}), Ranks.join(device)).steps():
        ends.append(time.monotonic())
        yield step
    return min(end - start for start, end in pairwise(ends))
