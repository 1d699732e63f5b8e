"""Train several networks for the same number of steps on one set of photos, and score them on another.

python benchmarks/architectures.py ../shared/data/isic2017/train ../shared/data/isic2017/val
"""

import argparse
import logging
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import labelled_cases, overlap
from torch.utils.flop_counter import FlopCounterMode

from napari_slimseg import segment
from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.jobs import finish
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.training.job import fitting
from napari_slimseg.training.recipes import RECIPES
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import preparing

NETWORKS = {
    "D2-MLP": ARCHITECTURES["d2mlp-compact"],
    "Basic Mixer": ARCHITECTURES["d2mlp-compact"].changed(mixer="basic"),
    **{name: ARCHITECTURES[name] for name in ("unext-s", "unext-s-euler", "unext-s-heun", "unext-s-multistep")},
}


@torch.no_grad()
def cost(network: torch.nn.Module, size: tuple[int, int]) -> tuple[int, float, float]:
    """Parameters, millions of multiply-accumulates, and the median milliseconds of eager torch for one image."""
    image = torch.rand(1, 3, *size)
    with FlopCounterMode(display=False) as counter:
        network(image)
    times = []
    for _ in range(30):
        started = time.perf_counter()
        network(image)
        times.append(time.perf_counter() - started)
    return (
        sum(weight.numel() for weight in network.parameters()),
        counter.get_total_flops() / 2e6,
        np.median(times) * 1e3,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    recipe = RECIPES["photo"].changed(size=(96, 96), batch=8, minutes=None, steps=args.steps, learning_rate=4e-3)
    dataset, test = read_dataset(args.train), list(labelled_cases(args.test, "*"))
    print("network            parameters   MMACs     ms   IoU by seed")
    with tempfile.TemporaryDirectory() as folder:
        request = Request(NETWORKS["D2-MLP"], recipe, Path(folder), "cpu", validate=())
        training_set = finish(preparing(request, [partial(dataset.open, case) for case in dataset.cases]))
        for name, network in NETWORKS.items():
            scores = []
            for seed in range(args.seeds):
                run = replace(
                    request, start=network, recipe=recipe.changed(seed=seed), output=Path(folder, f"{name}{seed}")
                )
                model = finish(
                    fitting(replace(training_set, card=training_set.card.changed(architecture=network)), run)
                )
                scores.append(
                    np.mean([overlap(segment(photo, model).labels > 0, truth.labels > 0)[1] for photo, truth in test])
                )
            parameters, operations, latency = cost(model.network(), recipe.size)
            print(
                f"{name:19}{parameters:10,}{operations:8.1f}{latency:7.1f}  ",
                *(f"{score:.3f}" for score in scores),
                flush=True,
            )


if __name__ == "__main__":
    main()
