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
from napari_slimseg.models.graph import exporting, inherit_graphs
from napari_slimseg.models.model import CARD, Model
from napari_slimseg.models.store import CHECKPOINT, UNFINISHED, forget_run, holding_run
from napari_slimseg.networks.build import Segmenter, build_network
from napari_slimseg.shipped import SHIPPED
from napari_slimseg.training.checkpoint import Checkpoint
from napari_slimseg.training.examples import Case
from napari_slimseg.training.loop import Run
from napari_slimseg.training.migration import rejoining_command, rejoining_viewer
from napari_slimseg.training.ranks import Ranks
from napari_slimseg.training.recipes import BUDGETS, default_recipe
from napari_slimseg.training.record import write_record
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import TrainingSet, add_to_checksum, preparing
from napari_slimseg.training.unfinished import load_unfinished, save_unfinished, what_was_asked
from napari_slimseg.training.validation import Learned
from napari_slimseg.training.verdict import LEARNED, comparing, judge

# A run is too short if it got under this share of the usual steps, or its last third still gained this much Dice.
_ENOUGH_STEPS, _STILL_RISING = 0.6, 0.05


def training(request: Request, cases: Sequence[Case]) -> Job[Model]:
    """Train and save a model.

    Until the run ends, its folder holds all that it needs. If it is cut short, `resuming` goes on from there, and so
    does the same request with the same cases.

    Parameters
    ----------
    request
        What to train.
    cases
        Each gives an image and its mask; see `reading`.

    Returns
    -------
    Model
        The saved model, with its graph and the record of its run.
    """
    _check_output(request.output)
    asked = what_was_asked(request)
    if (request.output / CHECKPOINT).exists():
        request, training_set = yield from _rejoining(request, cases)
    else:
        training_set = yield from preparing(request, cases)
        request = request.settled(training_set.card)
    return (yield from _running(request, training_set, asked))


def resuming(folder: Path, device: str = "auto", stop: threading.Event | None = None) -> Job[Model]:
    """Go on with a run that was cut short.

    Parameters
    ----------
    folder
        One of `unfinished_runs`.
    device
        "auto", "cpu", "cuda" or "mps".
    stop
        Set it to end early and keep what is learned.

    Returns
    -------
    Model
        As from `training`.
    """
    run = load_unfinished(folder)
    if run.asked is None:
        request, training_set = yield from rejoining_viewer(run, folder, device)
    else:
        request, training_set = run.request(folder), run.training_set
    request = replace(request.settled(training_set.card), device=device, stop=stop or request.stop)
    return (yield from _running(request, training_set, run.asked or what_was_asked(request)))


def _rejoining(request: Request, cases: Sequence[Case]) -> Job[tuple[Request, TrainingSet]]:
    """The run in the request's folder, with the request's budget. Another run's folder stays as it is."""
    folder = request.output
    if (folder / UNFINISHED).exists():
        run, checksum = load_unfinished(folder), 0
        for done, case in enumerate(cases):
            yield Progress("Reading", done / len(cases))
            checksum = add_to_checksum(checksum, *case())
        if (run.asked, run.training_set.checksum) == (what_was_asked(request), checksum):
            request = replace(request, start=run.request(folder).start).settled(run.training_set.card)
            recipe = run.recipe.changed(**{key: getattr(request.recipe, key) for key in (*BUDGETS, "cuda_graph")})
            return replace(request, recipe=recipe), run.training_set
    elif rejoined := (yield from rejoining_command(request, cases)):
        return rejoined
    raise FileError(folder / CHECKPOINT, "is from a run with other data or settings; repeat that command, or delete it")


def _running(request: Request, training_set: TrainingSet, asked: str) -> Job[Model]:
    leads = Ranks.join(resolve_device(request.device)).leads
    with _owning(request.output) if leads else nullcontext():
        if leads:
            save_unfinished(request, training_set, asked)
        model = yield from fitting(training_set, request)
    if leads:
        yield from exporting(model)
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
    """The part of `training` that fits, judges and saves. If a GPU fails, the CPU goes on from the checkpoint.

    Parameters
    ----------
    training_set
        From `preparing`.
    request
        What to train.

    Returns
    -------
    Model
        The saved model, which has only those graphs that its parent's fit.
    """
    alone = Ranks.join(resolve_device(request.device)).count == 1
    run = yield from on_device(request.device, partial(_fitting_on, training_set, request), fall_back=alone)
    card, parent, split = training_set.card, request.parent, training_set.split
    learns_all = request.validate == () or run.recipe.held_back_for < 1
    seen = split.everything if learns_all else split.training
    model = Model(request.output.absolute(), card.changed(learned=Learned(card.learned).together_with(seen)))
    if run.ranks.leads:
        model.write_weights(run.weights(), parent.refiner_weights() if parent else None)
        if parent:
            inherit_graphs(model, parent)
            verdict = yield from _judging(model, parent, training_set, run, learns_all=learns_all)
            model = replace(model, card=model.card.changed(verdict=verdict))
        hardware = f"{run.ranks.device.type}, {str(run.precision).removeprefix('torch.')}"
        write_record(model.folder, run.recipe, run.tally, model.card.verdict, hardware)
        model.write_card()
        (request.output / CHECKPOINT).unlink(missing_ok=True)
    run.ranks.wait_for_all()
    return model


def _refining(training_set: TrainingSet, parent: Model, device: str) -> Job[TrainingSet]:
    """The second stage is not trained, so what it says of each example is worked out once."""
    examples = []
    for done, example in enumerate(training_set.examples):
        yield Progress("Refining", done / len(training_set.examples))
        examples.append(replace(example, refined=second_stage(example.placement, parent, device)))
    return replace(training_set, examples=examples)


def _fitting_on(training_set: TrainingSet, request: Request, device: str) -> Job[Run]:
    card, parent, recipe = training_set.card, request.parent, request.recipe
    if parent and card.refinement:
        training_set = yield from _refining(training_set, parent, device)
    checkpoint = Checkpoint(request.output / CHECKPOINT)
    network = starting_network(request, card, pretrained=recipe.pretrained and not checkpoint.path.exists())
    run = Run(network, card, recipe, training_set.split, Ranks.join(device), checkpoint)
    for step in run.steps():
        yield step
        if request.stop.is_set():
            if run.validating and step.score is None:
                run.validate()
            break
    return run


def _judging(model: Model, parent: Model, training_set: TrainingSet, run: Run, *, learns_all: bool) -> Job[Verdict]:
    card, held_back = model.card, training_set.split.validation
    if learns_all:
        return Verdict(advice="Every label was learned, so none is left to judge by.")
    comparisons = yield from comparing(
        model, held_back, training_set.baselines, run.ranks.device.type, by_slice=training_set.is_split_by_slice
    )
    verdict = judge(comparisons, card, training_set.describe_held_back(), by_slice=training_set.is_split_by_slice)
    new_classes = card.classes[len(parent.card.classes) :]
    usual = default_recipe(card.grid.kind, fine_tuning=True, new_class=bool(new_classes))
    assert usual.steps
    scores = [score for _, score in run.tally.scores] or [0]
    too_short = (
        run.tally.step * run.batch < _ENOUGH_STEPS * usual.steps * usual.batch
        or scores[-1] - max(scores[: 2 * len(scores) // 3 + 1]) > _STILL_RISING
        or any(verdict.after.get(entry.name, 1) < LEARNED for entry in new_classes)
    )
    return verdict.changed(too_short=too_short)


def _check_output(output: Path) -> None:
    if output.resolve().is_relative_to(SHIPPED.resolve()):
        raise FileError(output, "is among the shipped models, which are never changed; choose another folder")
    if (output / CARD).exists() or output.is_file():
        raise FileError(output, "exists already; choose another name, or delete it")
    # Better to learn now than after hours that the folder cannot be written.
    nearest = next(folder for folder in (output, *output.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise FileError(output, "cannot be written; choose another folder")


def starting_network(request: Request, card: Card, *, pretrained: bool) -> Segmenter:
    if request.parent:
        network = request.parent.network()
        network.grow(len(card.classes))
        return network
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(request.recipe.seed)
        return build_network(
            card.architecture, card.grid.channels, len(card.classes), card.grid.size, pretrained=pretrained
        )
