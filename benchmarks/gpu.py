"""Time a GPU from arrays: memory to mask, the paper-size D2-MLP, and training.

    PYTHONPATH=src python benchmarks/gpu.py SCAN.npy --spacing 2.5 0.7 0.7

SCAN.npy holds a CT's `open_image(...).voxels`. Beside torch, numpy and Pillow this needs only pydantic, safetensors,
platformdirs, threadpoolctl and connected-components-3d.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from napari_slimseg import load_model, segment
from napari_slimseg.images import Geometry, Mask, Scan
from napari_slimseg.images.geometry import affine_from_axes
from napari_slimseg.inference.devices import resolve_device
from napari_slimseg.jobs import finish
from napari_slimseg.models.model import Model
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.networks.build import build_network
from napari_slimseg.training.job import fitting
from napari_slimseg.training.recipes import RECIPES
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import preparing


def seconds(work: Callable[[], object], runs: int) -> tuple[float, float]:
    """The first run, and the median of the others."""
    times = []
    for _ in range(1 + runs):
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return times[0], statistics.median(times[1:])


def time_segmenting(scan: Scan, model: Model, args: argparse.Namespace) -> Mask:
    first, median = seconds(lambda: segment(scan, model, device=args.device), args.runs)
    ours, reference = (segment(scan, model, device=device) for device in (args.device, "cpu"))
    print(f"{scan.shape} from memory to mask: {median:.3f} s, and {first:.2f} s the first time")
    print(f"It agrees with the CPU's on {np.mean((ours.labels == reference.labels)[reference.labels > 0]):.2%}.")
    return reference


@torch.no_grad()
def time_paper_network(args: argparse.Namespace) -> None:
    size = (args.paper_size, args.paper_size)
    network = build_network(ARCHITECTURES["d2mlp"], 1, 4, size).to(args.device).eval()
    images = torch.rand(args.paper_batch, 1, *size, device=args.device)
    _, plain = seconds(lambda: network(images), args.runs)
    print(f"The paper's D2-MLP in eager float32: {plain * 1000:.1f} ms a batch")
    network, images = (part.to(memory_format=torch.channels_last) for part in (network, images))
    variants = {"as we run it": network}
    if args.compile:
        variants["compiled, with CUDA graphs"] = torch.compile(network, mode="reduce-overhead")
    for name, variant in variants.items():
        with torch.autocast(args.device, torch.bfloat16, enabled=args.device == "cuda"):
            first, median = seconds(lambda variant=variant: variant(images), args.runs)
        print(f"  {name}: {plain / median:.2f} times as fast, after a first batch of {first:.1f} s")


def time_training(scan: Scan, mask: Mask, model: Model, folder: Path, args: argparse.Namespace) -> None:
    recipe = RECIPES["abdomen"].changed(minutes=None, steps=args.steps)
    request, times = Request(model, recipe, folder, args.device, validate=()), []
    training_set = finish(preparing(request, [lambda: (scan, mask)]))
    finish(fitting(training_set, request), lambda _: times.append(time.perf_counter()))
    print(f"Training: {recipe.batch / np.median(np.diff(times)):.0f} samples a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--spacing", type=float, nargs=3, required=True, help="in mm, in the array's order")
    parser.add_argument("--slices", type=int, default=300, help="the scan's slices are repeated to this many")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--paper-size", type=int, default=512)
    parser.add_argument("--paper-batch", type=int, default=14)
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()
    if resolve_device(args.device) != args.device:
        parser.exit(1)
    voxels = np.load(args.scan)
    spacing = (args.spacing[0] * len(voxels) / args.slices, *args.spacing[1:])
    voxels = voxels[np.arange(args.slices) * len(voxels) // args.slices]
    scan = Scan("scan", voxels, Geometry(voxels.shape, affine_from_axes("IPL", spacing)))
    with tempfile.TemporaryDirectory() as folder:
        # Without its graph, the model runs on the CPU in eager float32 torch, which is the reference.
        shipped, no_graph = load_model("ct-organs-d2mlp").folder, shutil.ignore_patterns("*.onnx")
        model = load_model(shutil.copytree(shipped, Path(folder, "eager"), ignore=no_graph))
        mask = time_segmenting(scan, model, args)
        time_paper_network(args)
        time_training(scan, mask, model, Path(folder, "trained"), args)


if __name__ == "__main__":
    main()
