"""From labelled images to a model folder, starting from an architecture or from another model."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.inference.devices import on_device, resolve_device
from napari_slimseg.inference.passes import second_stage
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.card import Card, Verdict
from napari_slimseg.models.graph import exporting
from napari_slimseg.models.model import CARD, Model
from napari_slimseg.models.store import CHECKPOINT, forget_run, holding_run
from napari_slimseg.networks.build import Segmenter, build_network
from napari_slimseg.shipped import SHIPPED
from napari_slimseg.training.checkpoint import Checkpoint
from napari_slimseg.training.examples import Case
from napari_slimseg.training.loop import Run
from napari_slimseg.training.ranks import Ranks
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import TrainingSet, preparing
from napari_slimseg.training.unfinished import load_unfinished, save_unfinished
from napari_slimseg.training.validation import validation_split


def training(request: Request, cases: Sequence[Case]) -> Job[Model]:
    """Train and save a model.

    Until the run ends, its folder holds all that it needs. If it is cut short, `resuming` goes on from there, and so
    does the same request with the same cases.

    Parameters
    ----------
    request
        What to train.
    cases
        Each gives an image and its mask; see `preparing`.

    Returns
    -------
    Model
        The saved model, with its graph.
    """
    _check_output(request.output)
    training_set = yield from preparing(request, cases)
    split = validation_split(training_set.examples, request.validate, training_set.card.grid.kind)
    # Before anything is written, so that another run's folder stays as it is.
    Checkpoint(request.output / CHECKPOINT, training_set.card, request.recipe, split).check()
    return (yield from _running(request, training_set, keep=True))


def resuming(folder: Path, device: str = "auto", stop: threading.Event | None = None) -> Job[Model]:
    """Go on with a run that was cut short.

    Parameters
    ----------
    folder
        One of `unfinished_runs`.
    device
        "auto", "cpu", "cuda" or "mps".
    stop
        Set it to end early and keep the best weights so far.

    Returns
    -------
    Model
        The saved model, with its graph.
    """
    request, training_set = load_unfinished(folder)
    request = replace(request, device=device, stop=stop or request.stop)
    return (yield from _running(request, training_set, keep=False))


def _running(request: Request, training_set: TrainingSet, *, keep: bool) -> Job[Model]:
    leads = Ranks.join(resolve_device(request.device)).leads
    with _owning(request.output) if leads else nullcontext():
        if leads and keep:
            save_unfinished(request, training_set)
        model = yield from fitting(training_set, request)
    if leads:
        yield from exporting(model, request.parent)
    return model


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """The kept images are patients' data, so they stay only while the run can go on."""
    try:
        with holding_run(folder):
            yield
    except FileError:
        raise
    except SlimSegError:
        forget_run(folder)  # It would only fail again.
        raise
    forget_run(folder)


def fitting(training_set: TrainingSet, request: Request) -> Job[Model]:
    """The part of `training` that fits and saves the weights. If a GPU fails, the CPU goes on from the checkpoint.

    Parameters
    ----------
    training_set
        From `preparing`.
    request
        What to train.

    Returns
    -------
    Model
        The saved model, which has no graph yet.
    """
    alone = Ranks.join(resolve_device(request.device)).count == 1
    return (yield from on_device(request.device, partial(_fitting_on, training_set, request), fall_back=alone))


def _refining(training_set: TrainingSet, parent: Model, device: str) -> Job[TrainingSet]:
    """The second stage is not trained, so what it says of each example is worked out once."""
    examples = []
    for done, example in enumerate(training_set.examples):
        yield Progress("Refining", done / len(training_set.examples))
        examples.append(replace(example, refined=second_stage(example.placement, parent, device)))
    return replace(training_set, examples=examples)


def _fitting_on(training_set: TrainingSet, request: Request, device: str) -> Job[Model]:
    ranks = Ranks.join(device)
    if request.parent and training_set.card.refinement:
        training_set = yield from _refining(training_set, request.parent, device)
    card, parent = training_set.card, request.parent
    split = validation_split(training_set.examples, request.validate, card.grid.kind)
    checkpoint = Checkpoint(request.output / CHECKPOINT, card, request.recipe, split)
    network = _starting_network(request, card, checkpoint)
    # Only a parent that knows every class is worth staying near.
    stays_near = parent and len(parent.card.classes) == len(card.classes)
    recipe = request.recipe if stays_near else request.recipe.changed(parent_share=0)
    run = Run(network, card, recipe, split, ranks, checkpoint)
    for step in run.steps():
        yield step
        if request.stop.is_set():
            if run.validating:
                run.validate()
            break
    tally = run.tally
    verdict = Verdict(held_back=split.description, before=tally.before, after=tally.after) if tally.before else None
    model = Model(request.output.absolute(), card.changed(verdict=verdict))
    if ranks.leads:
        model.write(run.weights(), parent.refiner_weights() if parent else None)
        checkpoint.path.unlink(missing_ok=True)
    ranks.wait_for_all()
    return model


def _check_output(output: Path) -> None:
    if output.resolve().is_relative_to(SHIPPED.resolve()):
        raise FileError(output, "is among the shipped models, which are never changed; choose another folder")
    if (output / CARD).exists() or output.is_file():
        raise FileError(output, "exists already; choose another name, or delete it")
    # Better to learn now than after hours that the folder cannot be written.
    nearest = next(folder for folder in (output, *output.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise FileError(output, "cannot be written; choose another folder")


def _starting_network(request: Request, card: Card, checkpoint: Checkpoint) -> Segmenter:
    if request.parent:
        network = request.parent.network()
        network.grow(len(card.classes))
        return network
    resumes = checkpoint.path.exists()
    pretrained = request.recipe.pretrained and not resumes
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(request.recipe.seed)
        network = build_network(
            card.architecture, card.grid.channels, len(card.classes), card.grid.size, pretrained=pretrained
        )
    if resumes:
        # If the run's parent is gone, this is the nearest thing to it.
        network.load_state_dict(checkpoint.network_state())
    return network
