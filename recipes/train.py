"""Train one network of a shipped segmentation model.

    python recipes/train.py PACK NETWORK OUT.safetensors [--minutes 5] [--final]

PACK is from pack_data.py. Repeat the command to resume.
"""

import argparse
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from ct_lessons import LIVER_AND_TUMOURS, ORGANS, Lessons, Subject, where_tumours_are_unknown
from designs import DESIGNS
from fitting import DEVICE, fit, mixed_precision, on_device
from packs import read_photos, read_scans
from photo_lessons import PhotoLessons
from rough_tumours import with_rough_tumours
from torch import Tensor, nn
from volumes import Volumes

from napari_slimseg.networks.build import build_network
from napari_slimseg.networks.refiner import Refiner
from napari_slimseg.training.losses import supervised_loss
from napari_slimseg.training.recipes import RECIPES, Recipe


@dataclass(frozen=True)
class Course:
    """How one network of the `model` is trained: on photos, or on a `subject` in CT."""

    model: str
    recipe: Recipe
    subject: Subject | None = None
    refiner: bool = False


_PLANES = RECIPES["abdomen"].adjusted(
    steps=10_000, batch=64, learning_rate=6e-3, head_rate=2, warp=1.1, lighting=0.8, decoys=0.05, tumours=0.1,
    output_weights=(1, 0, 0.3),
)  # fmt: skip
_PATCHES = _PLANES.changed(batch=6, learning_rate=8e-3, decoys=0.01, output_weights=(1,))
_LIVER = {"artefacts": 0.2, "lighting": 0.7, "tumours": 0.45}
_PHOTOS = RECIPES["skin"].adjusted(steps=5000, batch=64, head_rate=2, decoys=0.14)
COURSES = {
    "ct-organs-d2mlp": Course("ct-organs-d2mlp", _PLANES, ORGANS),
    "ct-organs-nmode": Course("ct-organs-nmode", _PLANES, ORGANS),
    "organs-refiner": Course("ct-organs-d2mlp", _PATCHES, ORGANS, refiner=True),
    "ct-liver-d2mlp": Course("ct-liver-d2mlp", _PLANES.changed(**_LIVER), LIVER_AND_TUMOURS),
    "liver-refiner": Course("ct-liver-d2mlp", _PATCHES.changed(**_LIVER), LIVER_AND_TUMOURS, refiner=True),
    "skin-d2mlp": Course("skin-d2mlp", _PHOTOS.changed(learning_rate=5e-3)),
    "skin-nmode": Course("skin-nmode", _PHOTOS),
}


def new_network(course: Course, start: Path | None) -> nn.Module:
    card = DESIGNS[course.model]
    if course.refiner:
        network = Refiner(card.refinement.architecture, len(card.refinement.classes))
    else:
        sizes = card.grid.channels, len(card.classes), card.grid.size
        network = build_network(card.architecture, *sizes, pretrained=start is None)
    if start:
        network.load_state_dict(safetensors.torch.load_file(start))
    return on_device(network)


def _loss(network: nn.Module, course: Course, inputs: Tensor, targets: Tensor) -> Tensor:
    with mixed_precision():
        outputs = network(inputs)
    if course.refiner:
        outputs, targets = [outputs[0].transpose(1, 2).flatten(0, 1)], targets.flatten(0, 1)
    if course.subject is LIVER_AND_TUMOURS:
        outputs, targets = where_tumours_are_unknown(outputs, targets)
    return supervised_loss(outputs, targets, course.recipe)


def train(course: Course, recipe: Recipe, pack: Path, out: Path, *, final: bool, start: Path | None = None) -> None:
    """A `final` run learns from the choose split too. `start` holds weights to begin with."""
    torch.manual_seed(recipe.seed)
    card, network = DESIGNS[course.model], new_network(course, start)
    splits = ("train", "choose") if final else ("train",)
    loss = partial(_loss, network, course)
    if course.subject:
        scans = [with_rough_tumours(scan, course.subject.unchecked_liver) for scan in read_scans(pack, *splits)]
        volumes = Volumes(scans, DEVICE, course.subject.draws)
        fit(network, Lessons(volumes, course.subject, card, recipe, in_3d=course.refiner), loss, recipe, out)
    else:
        lessons, held_out = (
            PhotoLessons(read_photos(pack, *names), card.grid, recipe, DEVICE) for names in (splits, ["choose"])
        )
        fit(network, lessons, loss, recipe, out, partial(held_out.scores, network))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pack", type=Path)
    parser.add_argument("network", choices=COURSES)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, help="in place of the recipe's steps")
    parser.add_argument("--final", action="store_true", help="also learn from the choose split")
    parser.add_argument("--start", type=Path, help="weights to begin with; nothing is downloaded then")
    args = parser.parse_args()
    course = COURSES[args.network]
    recipe = course.recipe.adjusted(minutes=args.minutes) if args.minutes else course.recipe
    train(course, recipe, args.pack, args.out, final=args.final, start=args.start)


if __name__ == "__main__":
    main()
