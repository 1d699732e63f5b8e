"""From labelled images to a model folder, starting from an architecture or from another model."""

import hashlib
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.images import ClassTable, Image, Mask, Scan
from napari_slimseg.images.classes import covering, merge_by_name
from napari_slimseg.inference.devices import announce_failure, resolve_device
from napari_slimseg.inference.suitability import looks_like_hounsfield
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.card import MOST_CLASSES, Card, Verdict
from napari_slimseg.models.model import CARD, Model
from napari_slimseg.networks.architectures import Architecture
from napari_slimseg.networks.build import Segmenter, build_network
from napari_slimseg.shipped import SHIPPED
from napari_slimseg.training.checkpoint import Checkpoint
from napari_slimseg.training.examples import Case, Example, make_example
from napari_slimseg.training.holdout import Split, hold_back
from napari_slimseg.training.loop import Run
from napari_slimseg.training.planning import find_bodies, find_sketched, plan_grid
from napari_slimseg.training.ranks import Ranks
from napari_slimseg.training.recipes import Recipe

CHECKPOINT = "checkpoint.safetensors"
_CASES_TO_PLAN_FROM = 4


@dataclass(frozen=True)
class Order:
    """What to train.

    Attributes
    ----------
    validate
        Patterns for the names of the cases to hold back. None leaves the choice to `hold_back`.
    command
        How the run was asked for, for the card.
    stop
        Set it to end early and keep the best weights so far. Closing the job keeps only the checkpoint.
    """

    start: Model | Architecture
    recipe: Recipe
    output: Path
    device: str = "auto"
    validate: Sequence[str] | None = None
    command: str = ""
    stop: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Material:
    """The new model's card, the examples on its grid, and the class values that their labels speak of."""

    card: Card
    examples: list[Example]
    named: set[int]


def training(order: Order, cases: Sequence[Case]) -> Job[Model]:
    """Train and save a model with its graph. Repeating an interrupted order resumes it."""
    model = yield from training_on((yield from preparing(order, cases)), order)
    if Ranks.join(resolve_device(order.device)).leads and not model.graph.exists():
        from napari_slimseg.models.graph import export_graph

        yield Progress("Exporting", 0)
        export_graph(model)
    return model


def training_on(material: Material, order: Order) -> Job[Model]:
    """Train and save a model. It has a graph only if its parent's fits.

    If a GPU fails, the CPU goes on from the last checkpoint.
    """
    ranks = Ranks.join(resolve_device(order.device))
    try:
        return (yield from _training_as(ranks, material, order))
    except RuntimeError as error:
        if ranks.device.type == "cpu" or ranks.count > 1:
            raise
        announce_failure(ranks.device.type, error)
    return (yield from _training_as(Ranks.join("cpu"), material, order))


def _training_as(ranks: Ranks, material: Material, order: Order) -> Job[Model]:
    card = material.card
    split = hold_back(material.examples, order.validate, card.grid.kind)
    checkpoint = Checkpoint(order.output / CHECKPOINT, _fingerprint(card, order.recipe, split))
    network = _starting_network(order, card, resuming=checkpoint.path.exists())
    # Only a parent that knows every class is worth staying near.
    stays_near = isinstance(order.start, Model) and len(order.start.card.classes) == len(card.classes)
    recipe = order.recipe if stays_near else order.recipe.changed(parent_share=0)
    run = Run(network, card, recipe, split, material.named, ranks, checkpoint)
    for step in run.steps():
        yield step
        if order.stop.is_set():
            if run.holding_back:
                run.validate()
            break
    tally = run.tally
    verdict = Verdict(held_back=split.description, before=tally.before, after=tally.after) if tally.before else None
    model = Model(order.output.absolute(), card.changed(verdict=verdict))
    if ranks.leads:
        if isinstance(order.start, Model) and order.start.graph.name == model.graph.name and order.start.graph.exists():
            write_bytes(model.graph, order.start.graph.read_bytes())
        model.write(run.weights())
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


def preparing(order: Order, cases: Sequence[Case]) -> Job[Material]:
    _check_output(order.output)
    if not cases:
        raise SlimSegError("There is nothing to learn from; give at least one image with its mask.")
    start, recipe = order.start, order.recipe
    parent = start.card if isinstance(start, Model) else None
    kind = parent.grid.kind if parent else recipe.kind

    def load(case: Case) -> tuple[Image, Mask]:
        image, mask = case()
        if image.kind != kind:
            raise SlimSegError(f"{image.name} is a {image.kind}, but the model or recipe is for {kind}s.")
        return image, mask

    grid = parent.grid if parent else plan_grid(recipe, [load(case) for case in cases[:_CASES_TO_PLAN_FROM]])
    classes: ClassTable = parent.classes if parent else ()
    examples, named, hounsfield = [], set[int](), True
    for done, case in enumerate(cases):
        yield Progress("Reading", done / len(cases))
        image, mask = load(case)
        classes, mapping = merge_by_name(classes, covering(mask.classes, mask.values()))
        if len(classes) > MOST_CLASSES:
            raise SlimSegError(f"The mask of {image.name} brings the classes to over {MOST_CLASSES}; is it a mask?")
        named.update(mapping.values())
        hounsfield &= isinstance(image, Scan) and looks_like_hounsfield(image)
        examples.append(make_example(image, mask.renumbered(mapping, classes), grid))
    if not classes:
        raise SlimSegError("There is nothing to learn from: no mask holds a label.")
    data = f"{len(cases)} {kind}{'s' * (len(cases) > 1)} labelled by the user"
    card = Card(
        architecture=start.card.architecture if isinstance(start, Model) else start,
        grid=grid,
        classes=classes,
        bodies=parent.bodies if parent else find_bodies(examples) if recipe.remove_islands else (),
        sketched=find_sketched(parent, classes, examples) if kind == "scan" and recipe.remove_islands else (),
        hounsfield=hounsfield,
        parent=start.name if isinstance(start, Model) else None,
        data=f"{data}. Before that: {parent.data}" if parent else data,
        terms=parent.terms if parent else "",
        command=order.command,
    )
    return Material(card, examples, named)


def _starting_network(order: Order, card: Card, *, resuming: bool) -> Segmenter:
    if isinstance(order.start, Model):
        network = order.start.network()
        network.grow(len(card.classes))
        return network
    torch.manual_seed(order.recipe.seed)
    pretrained = order.recipe.pretrained and not resuming
    return build_network(
        card.architecture, card.grid.channels, len(card.classes), card.grid.size, pretrained=pretrained
    )


def _fingerprint(card: Card, recipe: Recipe, split: Split) -> str:
    """What must be the same for a run to resume. The budget may change."""
    settings = card.model_dump_json(exclude={"command"}) + recipe.model_dump_json(
        exclude={"minutes", "steps", "epochs"}
    )
    digest = hashlib.sha256(settings.encode())
    for example in split.learn:
        digest.update(b"".join(example.packed.values()))
    return digest.hexdigest()
