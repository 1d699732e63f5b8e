"""Time a GPU: a 512×512×300 scan from memory to mask, and teaching a model five slices of it.

    python benchmarks/gpu.py [SCAN] [--stages] [--paper]

The scan, by default the sample CT, is enlarged to that size at 1.5 mm. This needs neither napari nor Qt.
"""

import argparse
import logging
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from napari_slimseg import load_model, open_image, segment
from napari_slimseg.images import Geometry, Mask, Scan
from napari_slimseg.images.geometry import affine_from_axes
from napari_slimseg.inference.devices import resolve_device
from napari_slimseg.jobs import finish
from napari_slimseg.models.model import Model
from napari_slimseg.networks import ARCHITECTURES, build_network
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.training.job import training
from napari_slimseg.training.request import Request

SHAPE, SLICE_MM = (300, 512, 512), 1.5
ZOOMS = [(0.9, 1, 1), (1, 0.9, 0.95), (1.1, 1.05, 0.9), (0.95, 0.95, 1.05), (1.05, 0.9, 0.9)]
LIVER, SHRUNK_BY = 5, 5
# The functions that --stages times. Some call others.
SEGMENTING = """
    inference.segmenting.check_suitable inference.prediction.place inference.transfers.upload
    models.grid.Placement.batch inference.runtimes.TorchNetwork.__call__ inference.prediction.Prediction.fill
    inference.passes.winners inference.passes.refine inference.passes._interpolate_skipped inference.passes.blend
    inference.segmenting.clean_up inference.prediction.Prediction.paint inference.prediction.Prediction.finished
    inference.prediction.Prediction.on_host inference.transfers.GpuArrays.to_host
"""
TEACHING = """
    training.training_set.make_example training.training_set.plan_cleanup training.job.save_unfinished
    training.job.second_stage training.job.starting_network training.loop.Run.__init__ training.loop.Run._record
    training.loop.Run._step training.loop.Run._draw training.loop.augment training.loop.Run._forward
    training.loop.through_refiner training.loop.supervised_loss training.loop.Run.validate training.loop.Run.weights
    training.baseline._segmented models.model.Model.write_weights training.verdict.clean_up
"""


def now() -> float:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    started = now()
    result = work()
    return now() - started, result


def median_seconds(work: Callable[[], object], runs: int) -> float:
    return statistics.median(timed(work)[0] for _ in range(runs))


@contextmanager
def stages(names: str) -> Iterator[None]:
    """Print how long each function took. Waiting for the GPU around each makes the whole a little slower."""
    spent = defaultdict(list)

    def watched(name: str, function: Callable) -> Callable:
        def call(*args: object, **kwargs: object) -> object:
            seconds, result = timed(lambda: function(*args, **kwargs))
            spent[name].append(seconds)
            return result

        return call

    with ExitStack() as patches:
        for name in names.split():
            target = f"napari_slimseg.{name}"
            patches.enter_context(patch(target, watched(name, resolve_name(target))))
        yield
    for name, times in spent.items():
        print(f"  {name:48}{1000 * sum(times):8.1f} ms in {len(times)} calls")


def enlarged(source: Scan) -> Scan:
    """As a NIfTI file is read: 16 bits, with the rows and columns running backwards in memory."""
    volume = torch.tensor(source.voxels.astype(np.float32))[None, None]
    stored = functional.interpolate(volume, SHAPE, mode="trilinear")[0, 0].flip(1, 2).short().numpy()
    spacing = np.multiply(source.geometry.spacing, source.shape) / SHAPE
    return Scan("scan", stored[:, ::-1, ::-1], Geometry(SHAPE, affine_from_axes("IPL", (SLICE_MM, *spacing[1:]))))


def time_segmenting(scan: Scan, model: Model, args: argparse.Namespace) -> Mask:
    def run(image: Scan = scan) -> Mask:
        return segment(image, model, device=args.device)

    first, mask = timed(run)
    print(f"From memory to mask: {median_seconds(run, args.runs):.3f} s, and {first:.2f} s the first time")
    # Other patients give the networks other sizes of batch and crop, for which cuDNN must plan anew.
    others = (replace(scan, geometry=Geometry(SHAPE, scan.geometry.affine @ np.diag([*zoom, 1]))) for zoom in ZOOMS)
    print("With the patient at other sizes:", *(f"{timed(lambda one=one: run(one))[0]:.3f}" for one in others), "s")
    if args.stages:
        with stages(SEGMENTING):
            run()
    seconds, reference = timed(lambda: segment(scan, model, device="cpu").labels)
    labelled = (reference > 0) | (mask.labels > 0)
    print(f"It agrees on {np.mean((mask.labels == reference)[labelled]):.2%} with the CPU, which takes {seconds:.2f} s")
    return mask


def time_teaching(scan: Scan, mask: Mask, model: Model, args: argparse.Namespace) -> None:
    """The lesson is a liver that ends a few pixels short of the model's. It is scored on slices between the five."""
    holding = np.flatnonzero((mask.labels == LIVER).any((1, 2)))
    slices = holding[np.linspace(0, len(holding), 11)[1:-1].astype(int)]
    taught, between = slices[::2], slices[1::2]
    labels, vouched = np.zeros_like(mask.labels), np.zeros(mask.shape, bool)
    for index in slices:
        liver = mask.labels[index] == LIVER
        labels[index] = np.where(liver & ~ndimage.binary_erosion(liver, iterations=SHRUNK_BY), 0, mask.labels[index])
    vouched[taught] = True
    lesson = Mask(labels * vouched, mask.classes, mask.geometry, vouched)

    def teach() -> Model:
        request = Request.of(model, "scan", output=tempfile.mkdtemp(dir=folder), device=args.device, steps=args.steps)
        return finish(training(request, [lambda: (scan, lesson)]))

    with tempfile.TemporaryDirectory() as folder:
        first, _ = timed(teach)
        seconds, tuned = timed(teach)
        print(f"Teaching five slices in {args.steps} steps: {seconds:.2f} s, and {first:.2f} s the first time")
        masks = mask, segment(scan, tuned, device=args.device)
        before, after = (np.count_nonzero(one.labels[between] != labels[between]) for one in masks)
        print(f"Wrong voxels on the slices between them: {before} before, and {after} after")
        if args.stages:
            with stages(TEACHING):
                teach()


@torch.no_grad()
def time_paper_network(args: argparse.Namespace) -> None:
    size = (512, 512)
    network = build_network(ARCHITECTURES["d2mlp"], 1, 4, size).to(args.device).eval()
    images = torch.rand(14, 1, *size, device=args.device)
    plain = median_seconds(lambda: network(images), args.runs)
    network, images = (part.to(memory_format=torch.channels_last) for part in (network, images))
    with torch.autocast(args.device, torch.bfloat16):
        ours = median_seconds(lambda: network(images), args.runs)
    print(f"The paper's D2-MLP: {plain * 1000:.1f} ms a batch in float32, and {ours * 1000:.1f} ms as we run it")


class Stop(logging.Handler):
    """A notice means that the CPU took over, and its times are not the ones asked for."""

    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger().exception(record.getMessage())
        sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path, nargs="?", default=SAMPLE_CT)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--steps", type=int, default=115, help="by default as many as 20 seconds give on a CPU")
    parser.add_argument("--stages", action="store_true", help="also say where the time goes")
    parser.add_argument("--paper", action="store_true", help="also time the paper's D2-MLP")
    args = parser.parse_args()
    logging.getLogger("napari_slimseg.inference.devices").addHandler(Stop())
    resolve_device(args.device)
    scan, model = enlarged(open_image(args.scan)), load_model("ct-organs-d2mlp")
    time_teaching(scan, time_segmenting(scan, model, args), model, args)
    if args.paper:
        time_paper_network(args)


if __name__ == "__main__":
    main()
