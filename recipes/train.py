"""Rebuild a shipped model as its card describes it.

    python recipes/train.py MODEL PACK WORK [--go-on] [--final]

PACK is from pack_data.py. The model is written to WORK/MODEL, beside the weights and the checkpoint of each network.
Repeat the command to resume. A network that WORK has already is kept, so the organ models can share their refiner.
"""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import prompt_ct
import prompt_photo
import safetensors.numpy
import torch
from ct_lessons import LIVER_AND_TUMOURS, ORGANS, Lessons, Subject, where_tumours_are_unknown
from fitting import DEVICE, fit, mixed_precision, on_device
from packs import read_photos, read_scans
from photo_lessons import PhotoLessons
from rough_tumours import with_rough_tumours
from simulated_user import train_promptable
from torch import Tensor, nn
from volumes import Volumes

from napari_slimseg import load_model
from napari_slimseg.jobs import finish
from napari_slimseg.models.card import Card
from napari_slimseg.models.exporter import export_prompt_graph
from napari_slimseg.models.graph import exporting
from napari_slimseg.models.model import Model, PromptModel
from napari_slimseg.models.store import prompt_model
from napari_slimseg.networks.build import build_network
from napari_slimseg.networks.promptable import Promptable
from napari_slimseg.networks.refiner import Refiner
from napari_slimseg.training.losses import supervised_loss
from napari_slimseg.training.memory import keep_freed_memory
from napari_slimseg.training.recipes import RECIPES, Recipe


@dataclass(frozen=True)
class Course:
    """How one network is trained: on photos, or on a `subject` in CT."""

    name: str
    recipe: Recipe
    subject: Subject | None = None
    refiner: bool = False


_PLANES = RECIPES["abdomen"].adjusted(
    steps=10_000, batch=64, learning_rate=6e-3, head_rate=2, warp=1.1, lighting=0.8, decoys=0.05, tumours=0.1,
    output_weights=(1, 0, 0.3),
)  # fmt: skip
_PATCHES = _PLANES.changed(batch=6, learning_rate=8e-3, decoys=0.01, output_weights=(1,))
_LIVER = {"artefacts": 0.2, "warp": 0.8, "lighting": 0.7, "tumours": 0.25}
_PHOTOS = RECIPES["skin"].adjusted(steps=5000, batch=64, head_rate=2, decoys=0.14)
_ORGANS_REFINER = Course("organs-refiner", _PATCHES, ORGANS, refiner=True)
# For each model, its first network and the second that it gets if its card has one.
COURSES = {
    "ct-organs-d2mlp": (Course("organs-d2mlp", _PLANES, ORGANS), _ORGANS_REFINER),
    "ct-organs-nmode": (Course("organs-nmode", _PLANES, ORGANS), _ORGANS_REFINER),
    "ct-liver-d2mlp": (
        Course("liver-d2mlp", _PLANES.changed(**_LIVER), LIVER_AND_TUMOURS),
        Course("liver-refiner", _PATCHES.changed(**_LIVER), LIVER_AND_TUMOURS, refiner=True),
    ),
    "skin-d2mlp": (Course("skin-d2mlp", _PHOTOS.changed(learning_rate=5e-3)),),
    "skin-nmode": (Course("skin-nmode", _PHOTOS),),
}
_CHECKED_CROPS = 32
_PROMPTS = {"steps": 12_000, "learning_rate": 4e-3, "head_rate": 2}
PROMPTABLE = {
    "ct-prompt-nmode": (prompt_ct.sampler, RECIPES["ct"].adjusted(batch=32, **_PROMPTS)),
    "photo-prompt-nmode": (prompt_photo.sampler, RECIPES["photo"].adjusted(batch=128, **_PROMPTS)),
}


def starting_network(model: Model, course: Course, *, go_on: bool) -> nn.Module:
    card = model.card
    if go_on:
        return model.refiner() if course.refiner else model.network()
    torch.manual_seed(course.recipe.seed)
    if course.refiner:
        return Refiner(card.refinement.architecture, len(card.refinement.classes))
    return build_network(card.architecture, card.grid.channels, len(card.classes), card.grid.size, pretrained=True)


def _loss(network: nn.Module, course: Course, inputs: Tensor, targets: Tensor) -> Tensor:
    with mixed_precision():
        outputs = network(inputs)
    if course.refiner:
        outputs, targets = [outputs[0].transpose(1, 2).flatten(0, 1)], targets.flatten(0, 1)
    if course.subject is LIVER_AND_TUMOURS:
        outputs, targets = where_tumours_are_unknown(outputs, targets)
    return supervised_loss(outputs, targets, course.recipe)


def train(network: nn.Module, card: Card, course: Course, pack: Path, splits: tuple[str, ...], out: Path) -> None:
    recipe, loss = course.recipe, partial(_loss, network, course)
    if subject := course.subject:
        scans = [with_rough_tumours(scan, subject.unchecked_liver) for scan in read_scans(pack, *splits)]
        lessons = Lessons(Volumes(scans, DEVICE, subject.draws), subject, card, recipe, in_3d=course.refiner)
        fit(network, lessons, loss, recipe, out)
    else:
        lessons = PhotoLessons(read_photos(pack, *splits), card.grid, recipe, DEVICE)
        chosen_on = PhotoLessons(read_photos(pack, "choose"), card.grid, recipe, DEVICE)
        fit(network, lessons, loss, recipe, out, partial(chosen_on.scores, network))


def rebuild_segmenter(args: argparse.Namespace, changes: dict[str, float], splits: tuple[str, ...]) -> None:
    shipped, weights = load_model(args.model), []
    for usual in COURSES[args.model][: 2 if shipped.card.refinement else 1]:
        course, out = replace(usual, recipe=usual.recipe.adjusted(**changes)), args.work / f"{usual.name}.safetensors"
        if not out.exists():
            network = on_device(starting_network(shipped, course, go_on=args.go_on))
            train(network, shipped.card, course, args.pack, splits, out)
        weights.append(safetensors.numpy.load_file(out))
    model = Model((args.work / args.model).absolute(), shipped.card.changed(scores=()))
    model.write(*weights)
    finish(exporting(model, shipped))


def rebuild_promptable(args: argparse.Namespace, changes: dict[str, float], splits: tuple[str, ...]) -> None:
    sampler, usual = PROMPTABLE[args.model]
    shipped, recipe = prompt_model(usual.kind), usual.adjusted(**changes)
    card, out = shipped.card, args.work / f"{args.model}.safetensors"
    if not out.exists():
        torch.manual_seed(recipe.seed)
        network = on_device(shipped.network() if args.go_on else Promptable(card.architecture))
        lessons, chosen_on = (sampler(args.pack, some, card.zoom, args.work) for some in (splits, ("choose",)))
        train_promptable(network, lessons.draw, chosen_on.checks(_CHECKED_CROPS), recipe, out)
    model = PromptModel((args.work / args.model).absolute(), card.changed(scores=()))
    model.write(safetensors.numpy.load_file(out))
    export_prompt_graph(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", choices=[*COURSES, *PROMPTABLE])
    parser.add_argument("pack", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--go-on", action="store_true", help="start from the shipped weights")
    parser.add_argument("--final", action="store_true", help="also learn from the choose split")
    settings = {"minutes": float, "steps": int, "batch": int, "learning_rate": float}
    for name, kind in settings.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, help="for each network, in place of its own")
    args = parser.parse_args()
    changes = {name: value for name in settings if (value := getattr(args, name))}
    splits = ("train", "choose") if args.final else ("train",)
    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    args.work.mkdir(parents=True, exist_ok=True)

    rebuild = rebuild_promptable if args.model in PROMPTABLE else rebuild_segmenter
    rebuild(args, changes, splits)


if __name__ == "__main__":
    main()
