"""Samples a second in training, beside any command that prints its own rate as its last line.

python benchmarks/training.py BTCV --model ct-organs-d2mlp --peer 'NAME=python other.py {dataset} {model}'
"""

import argparse
import shlex
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from napari_slimseg import load_model
from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.jobs import finish
from napari_slimseg.training.job import fitting
from napari_slimseg.training.recipes import find_recipe
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import preparing

CASES, STEPS, WARM_UP = 4, 40, 5


def samples_a_second(folder: Path, model: str, recipe_name: str) -> float:
    dataset, recipe, times = read_dataset(folder), find_recipe(recipe_name).changed(minutes=None, steps=STEPS), []
    with tempfile.TemporaryDirectory() as output:
        request = Request(load_model(model), recipe, Path(output, "model"), validate=())
        training_set = finish(preparing(request, [partial(dataset.open, case) for case in dataset.cases[:CASES]]))
        finish(fitting(training_set, request), lambda at: at.stage == "Training" and times.append(time.perf_counter()))
    return recipe.batch * (STEPS - WARM_UP - 1) / (times[-1] - times[WARM_UP])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", nargs="+", required=True)
    parser.add_argument("--recipe", default="abdomen")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND")
    args = parser.parse_args()
    for model in args.model:
        ours = samples_a_second(args.dataset, model, args.recipe)
        print(f"{model}: {ours:.1f} samples a second", flush=True)
        for name, command in (peer.split("=", 1) for peer in args.peer):
            words = [word.format(dataset=args.dataset, model=model) for word in shlex.split(command)]
            theirs = float(subprocess.check_output(words, text=True).split()[-1])
            print(f"  {name}: {theirs:.1f}; ours is {ours / theirs:.2f} times that", flush=True)


if __name__ == "__main__":
    main()
