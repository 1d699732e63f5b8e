"""Train one of the smart stroke's networks on the scribbles of the benchmark's simulated user.

    PYTHONPATH=benchmarks python recipes/train_stroke.py OUT.onnx --steps N --data DATASET MODEL... [--data ...]

The masks to correct come from the models, which see altered copies so that they err as on new patients, and from
spoiling the true masks. Cases that match --leave-out are not used.
"""

import argparse
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from common import labelled_cases
from corrections import strokes_on
from scipy import ndimage
from torch import nn

from napari_slimseg import load_model
from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.snapping import padded, scored_part
from napari_slimseg.editing.surroundings import surroundings
from napari_slimseg.images import Geometry, Image, Mask, Photo
from napari_slimseg.images.boxes import bounding_box
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.segmenting import Options, segmenting
from napari_slimseg.jobs import finish
from napari_slimseg.training.loop import training_precision
from napari_slimseg.training.optimisers import Muon

RANDOM = np.random.default_rng(0)
LEVELS_PER_UNIT = 32  # Evidence is kept in 8 bits, so that thousands of strokes fit in memory.
STROKES_PER_STEP = 4
CLICKS = 0.1  # The share of strokes that are a single dab.

Opinion = Callable[[int, Sequence[np.ndarray]], np.ndarray | None]


class StrokeNetwork(nn.Module):
    """A U-Net whose finest level is only pointwise: there, wider kernels would be most of the cost."""

    def __init__(self, inputs: int, dimensions: int, widths: tuple[int, ...] = (16, 32, 48, 64)) -> None:
        super().__init__()
        conv, up = (getattr(nn, f"{name}{dimensions}d") for name in ("Conv", "ConvTranspose"))
        self.first, self.mix, self.last = (
            conv(inputs, widths[0], 1),
            conv(widths[0], widths[0], 1),
            conv(widths[0], 1, 1),
        )
        self.down = nn.ModuleList(conv(fine, deep, 2, 2) for fine, deep in pairwise(widths))
        self.up = nn.ModuleList(up(deep, fine, 2, 2) for fine, deep in pairwise(widths))
        self.before, self.after = (
            nn.ModuleList(conv(width, width, 3, padding=1) for width in widths[1:]) for _ in "ba"
        )
        nn.init.constant_(self.last.bias, -3)

    def forward(self, evidence: torch.Tensor) -> torch.Tensor:
        x, skips = self.first(evidence).relu(), []
        for down, before in zip(self.down, self.before, strict=True):
            skips.append(x)
            x = down(x)
            x = x + before(x.relu())
        for up, after in zip(self.up[::-1], self.after[::-1], strict=True):
            x = up(x + after(x.relu())) + skips.pop()
        return self.last(self.mix(x.relu()).relu())


@dataclass(frozen=True)
class Lesson:
    """`maps` holds the evidence, then what is open, then what is wrong."""

    maps: np.ndarray
    wrong_mm3: float


def altered(image: Image) -> Image:
    if isinstance(image, Photo):
        return image
    geometry = Geometry(image.shape, image.geometry.affine * [*np.exp(RANDOM.normal(0, 0.16, 3)), 1])
    voxels = image.voxels * np.float32(RANDOM.uniform(0.55, 1.35)) + np.float32(RANDOM.uniform(-20, 15))
    return replace(image, voxels=voxels, geometry=geometry)


def spoiled(image: Image, truth: Mask) -> np.ndarray:
    """Leave out much of each class, as in a mask that is only begun, or let it leak into what lies beside it."""
    labels = truth.labels.copy()
    for value in RANDOM.permutation(truth.values()):
        box = bounding_box(truth.labels == value, margin=30)
        part, true = labels[box], truth.labels[box]
        beside = np.argwhere((true != value) & (np.roll(true, RANDOM.choice([-4, 4]), RANDOM.integers(-2, 0)) == value))
        if not len(beside):
            continue
        centre = RANDOM.choice(beside)
        spacing = image.geometry.spacing if image.geometry else [200 / max(image.shape)] * 2
        offsets = zip(np.indices(part.shape, np.float32, sparse=True), centre, spacing, strict=True)
        blob = sum(((at - middle) * step / RANDOM.uniform(15, 70)) ** 2 for at, middle, step in offsets) < 1
        if RANDOM.random() < 0.5:
            part[(part == value) & (blob, ~blob, True)[RANDOM.choice(3, p=(0.5, 0.35, 0.15))]] = 0
        elif neighbour := true[*centre]:
            part[blob & (true == neighbour)] = value
        else:
            part[blob & (isinstance(image, Photo) or ndimage.uniform_filter(image.voxels[box], (1, 5, 5)) > -25)] = (
                value
            )
    return labels


def as_if_predicted(labels: np.ndarray) -> Opinion:
    """The opinion of a model that is sure of these labels. Without it, the network would learn to trust any model."""
    labels, blur, ceiling = labels.copy(), RANDOM.uniform(0.5, 1.5), RANDOM.uniform(0.95, 1)
    return lambda value, indices: ndimage.gaussian_filter((labels[np.ix_(*indices)] == value) * ceiling, blur)


def predicted(prediction: Prediction) -> Opinion:
    names = {entry.value: entry.name for entry in prediction.classes}
    return lambda value, indices: prediction.probability(names[value], indices)


def lessons_from(annotation: Annotation, truth: Mask, opinion: Opinion | None, strokes: int) -> Iterator[Lesson]:
    for value, stroke in strokes_on(annotation, truth, strokes):
        if RANDOM.random() < CLICKS:
            stroke = stroke.only(np.arange(len(stroke)) == len(stroke) // 2)
        likelihood = partial(opinion, value) if opinion and RANDOM.random() < 0.8 else lambda _: None
        near = surroundings(annotation.image, annotation.labels, stroke, value, likelihood)
        wrong = near.open & ((truth.labels[near.box] == value) == bool(stroke.values[0]))
        evidence = np.rint(near.evidence * LEVELS_PER_UNIT).clip(-127, 127)
        yield Lesson(np.array([*evidence, near.open, wrong], np.int8), wrong.sum() * near.spacing.prod())
        # The next stroke meets what an imperfect tool left.
        distance = ndimage.distance_transform_edt(~near.stroke, near.spacing)
        noise = ndimage.gaussian_filter(RANDOM.normal(size=wrong.shape), 3)
        score = (
            ndimage.gaussian_filter(wrong * 4.0, 1) - 0.8 + noise / noise.std() * 0.6 - distance / RANDOM.uniform(8, 40)
        )
        annotation.apply_stroke(stroke, scored_part(annotation.labels, stroke, value, near, score))


def gather(folder: Path, models: list[str], leave_out: list[str]) -> Iterator[Lesson]:
    for image, truth in labelled_cases(folder, "*imagesTr*", "*train*"):
        if any(fnmatch(image.name, pattern) for pattern in leave_out):
            continue
        for model in map(load_model, models):
            mask, prediction = finish(segmenting(altered(image), model, Options(force=True)))
            yield from lessons_from(Annotation(image, mask), truth, predicted(prediction), 4 if image.geometry else 2)
            for has_opinion in (False, True):
                if RANDOM.random() < (0.5 if has_opinion else 0.25):
                    labels = spoiled(image, truth)
                    opinion = as_if_predicted(labels) if has_opinion else None
                    yield from lessons_from(Annotation(image, Mask(labels)), truth, opinion, 2)


def loss_on(network: nn.Module, lesson: Lesson) -> torch.Tensor:
    maps = np.flip(lesson.maps, [axis for axis in range(1, lesson.maps.ndim) if RANDOM.random() < 0.5])
    maps = padded(maps.swapaxes(-1, -2) if RANDOM.random() < 0.5 else maps)
    evidence = torch.from_numpy(np.moveaxis(maps[None, :-2], 1, -1).copy()).movedim(-1, 1) / LEVELS_PER_UNIT
    is_open, wrong = torch.tensor(maps[-2:], dtype=torch.float32)
    # oneDNN's bfloat16 gradient is not finite where a map is thinner than the kernel.
    halved = min(wrong.shape) >= 24 and training_precision(torch.device("cpu")) == torch.bfloat16
    with torch.autocast("cpu", enabled=halved):
        score = network(evidence)[0, 0]
    return nn.functional.binary_cross_entropy_with_logits(score.float(), wrong, is_open) * 10


def train(lessons: list[Lesson], steps: int, parent: Path | None) -> nn.Module:
    torch.manual_seed(0)
    channels, *size = lessons[0].maps.shape
    network = StrokeNetwork(channels - 2, len(size))
    if parent:
        stored = onnx.load(parent).graph.initializer
        network.load_state_dict({part.name: torch.tensor(onnx.numpy_helper.to_array(part)) for part in stored})
    kernels = [weight for weight in network.parameters() if weight.ndim > 1 and len(weight) > 1]
    rest = [weight for weight in network.parameters() if weight.ndim == 1 or len(weight) == 1]
    optimisers = [Muon([{"params": kernels}], 0.05, torch.float32), torch.optim.AdamW(rest, weight_decay=0)]
    # Large errors matter most, but must not decide everything.
    shares, losses = np.array([lesson.wrong_mm3 for lesson in lessons]) ** 0.5, []
    for step in range(steps):
        for index in RANDOM.choice(len(lessons), STROKES_PER_STEP, p=shares / shares.sum()):
            loss = loss_on(network, lessons[index])
            loss.backward()
            losses.append(loss.item())
        nn.utils.clip_grad_norm_(network.parameters(), 2, error_if_nonfinite=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 4e-3 * min((step + 1) / 50, 1 - step / steps)
            optimiser.step()
            optimiser.zero_grad()
        if step % 200 == 199:
            print(f"step {step + 1}, loss {np.mean(losses[-800:]):.3f}", flush=True)
    return network


def export(network: nn.Module, lesson: Lesson, path: Path) -> None:
    example = torch.tensor(padded(lesson.maps[:-2])[None], dtype=torch.float32)
    sizes = {axis: 8 * torch.export.Dim(f"blocks{axis}") for axis in range(2, example.ndim)}
    with warnings.catch_warnings(action="ignore"):
        proto = torch.onnx.export(network.eval(), (example,), dynamic_shapes=[sizes], verbose=False).model_proto
    graph = proto.graph
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        del part.metadata_props[:]
    onnx.save(proto, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--from", dest="parent", type=Path, help="a network to train further")
    parser.add_argument("--data", nargs="+", action="append", required=True, metavar="DATASET MODEL")
    parser.add_argument("--leave-out", nargs="*", default=[])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    lessons = [lesson for folder, *models in args.data for lesson in gather(Path(folder), models, args.leave_out)]
    export(train(lessons, args.steps, args.parent), lessons[0], args.out)


if __name__ == "__main__":
    main()
