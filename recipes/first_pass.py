"""Train an organ model's first pass: an eight-organ model goes on with 13 organs and the whole Hounsfield range.

    python recipes/first_pass.py DATA PARENT OUT --steps 4000

DATA is from organ_data.py. Repeat the command to resume.
"""

import argparse
import time
from pathlib import Path

import torch
from organ_data import CHOOSE
from organ_set import organ_examples

from napari_slimseg import load_model
from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.jobs import Progress, finish
from napari_slimseg.models.graph import exporting
from napari_slimseg.models.model import Model
from napari_slimseg.training.job import fitting
from napari_slimseg.training.loop import Step
from napari_slimseg.training.memory import keep_freed_memory
from napari_slimseg.training.recipes import RECIPES
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import TrainingSet

RECIPE = RECIPES["abdomen"].changed(
    full_range=(-1000, 1500), minutes=None, learning_rate=4e-3, foreground=0.72, output_weights=(1, 0, 0.3)
)
_STEPS_BETWEEN_REPORTS = 200


def widened(parent: Model, data: Path, folder: Path) -> Model:
    """The parent with the data's classes and the recipe's range. It sees the soft tissues as it did before."""
    old = parent.card.grid
    new = old.changed(full_range=RECIPE.full_range)
    added = tuple(entry for entry in read_dataset(data).classes if entry.value > len(parent.card.classes))
    card = parent.card.changed(grid=new, classes=parent.card.classes + added)
    network = parent.network()
    network.grow(len(card.classes))
    stem = next(layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d))
    stem.weight.data *= old.level_per_unit / new.level_per_unit
    model = Model(folder, card)
    model.write({name: value.numpy() for name, value in network.state_dict().items()})
    return model


def report(progress: Progress) -> None:
    if isinstance(progress, Step) and progress.number % _STEPS_BETWEEN_REPORTS == 0:
        print(time.strftime("%X"), progress.number, f"loss {progress.loss:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parent", type=load_model)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--learning-rate", type=float, default=RECIPE.learning_rate)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--final", action="store_true", help="also learn from the choose split's BTCV and LiTS scans")
    args = parser.parse_args()
    keep_freed_memory()
    start = widened(args.parent, args.data / "train", args.out.with_name(f"{args.out.name}-start"))
    recipe = RECIPE.changed(steps=args.steps, learning_rate=args.learning_rate, seed=args.seed)
    request = Request(start, recipe, args.out, validate=())
    examples = organ_examples(args.data / "train", request)
    if args.final:
        examples += [example for example in organ_examples(args.data / "choose", request) if example.name in CHOOSE]
    training_set = TrainingSet(start.card, examples)
    finish(exporting(finish(fitting(training_set, request), report)))


if __name__ == "__main__":
    main()
