"""Train the organ models' second stage, on 3D patches around the small organs.

    python recipes/refiner.py DATA FIRST_PASS OUT.safetensors --steps 10000

DATA is from organ_data.py, and FIRST_PASS gives the grid and the classes. Repeat the command to resume.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from first_pass import RECIPE
from organ_set import organ_examples
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from napari_slimseg import load_model
from napari_slimseg.models.card import Card
from napari_slimseg.models.grid import FULL_SCALE, ScanGrid
from napari_slimseg.networks.architectures import RefinerSettings
from napari_slimseg.networks.refiner import Refiner
from napari_slimseg.training.augment import contrast, shapes
from napari_slimseg.training.augment.randomness import Randomness
from napari_slimseg.training.checkpoint import Checkpoint, Tally
from napari_slimseg.training.examples import LABEL_ZOOM, Example
from napari_slimseg.training.loop import training_precision
from napari_slimseg.training.losses import IGNORED, supervised_loss
from napari_slimseg.training.memory import keep_freed_memory
from napari_slimseg.training.optimisers import build_optimisers, learning_rate
from napari_slimseg.training.request import Request
from napari_slimseg.training.validation import Split

REFINED = ("gallbladder", "pancreas", "stomach", "duodenum", "left adrenal gland", "right adrenal gland")
# How often a patch lies on each. The rest lie anywhere near them.
_FOCUS = (0.12, 0.28, 0.18, 0.14, 0.07, 0.07)
SLICE_MM = 2.5
_CHESTS = ("LIDC", "LUNG1")
_PATCH = (32, 64, 96)
_RECIPE = RECIPE.changed(batch=3, learning_rate=8e-3, head_rate=2, artefacts=0.2, lighting=0.6, output_weights=(1,))
_DEGREES = (10, 6, 6)
_LOG_ZOOM, _LOG_STRETCH = 0.1, 0.06
_WARP_CELLS, _WARP_KNOTS = 2.5, (3, 4, 5)
_OFF_CENTRE, _POSITION_NOISE = 0.3, 0.03
_THICK_SLICES = 0.15
_LARGEST_GRADIENT = 5
_STEPS_BETWEEN_SAVES = 200
_EVERY_NTH_VOXEL = 5


@dataclass(frozen=True, eq=False)
class Volume:
    """An example as whole arrays, with the cells of each refined class that it holds."""

    planes: Tensor
    labels: np.ndarray
    plane_mm: float
    slices_per_plane: float
    cells_of: list[np.ndarray]

    @classmethod
    def of(cls, example: Example, card: Card) -> "Volume":
        placement = example.placement
        labels = np.stack([example.labels(index).clip(max=IGNORED).astype(np.uint8) for index in example.packed])
        coarse = labels[:: int(placement.slices.step), ::LABEL_ZOOM, ::LABEL_ZOOM]
        cells_of = [np.argwhere(coarse == value)[::_EVERY_NTH_VOXEL] for value in refined_values(card)]
        return cls(torch.tensor(placement.planes()[:, 0]), labels, placement.plane_mm, placement.slices.step, cells_of)

    def centre(self, random: np.random.Generator) -> np.ndarray:
        pick = random.choice(len(_FOCUS) + 1, p=[*_FOCUS, 1 - sum(_FOCUS)])
        if pick < len(_FOCUS) and len(cells := self.cells_of[pick]):
            return cells[random.integers(len(cells))]
        cells = np.concatenate(self.cells_of)
        return random.uniform(cells.min(0), cells.max(0) + 1) if len(cells) else random.uniform(0, self.planes.shape)


def refined_values(card: Card) -> tuple[int, ...]:
    value_of = {entry.name: entry.value for entry in card.classes}
    return tuple(value_of[name] for name in REFINED)


def warped_cells(volume: Volume, grid: ScanGrid, random: np.random.Generator) -> Tensor:
    """Where each voxel of a patch lies in the volume: (3, slices, rows, columns), in cells."""
    voxel_mm = np.array([SLICE_MM, grid.pixel_mm, grid.pixel_mm])
    cell_mm = np.array([volume.plane_mm, grid.pixel_mm, grid.pixel_mm])
    turn = Rotation.from_euler("xyz", random.normal(0, _DEGREES), degrees=True).as_matrix()
    zoom = np.exp(random.normal(0, _LOG_ZOOM) + random.normal(0, _LOG_STRETCH, 3))
    knots = np.stack(np.meshgrid(*map(np.linspace, [-0.5] * 3, [0.5] * 3, _WARP_KNOTS), indexing="ij"), -1)
    voxels = (knots + random.uniform(-_OFF_CENTRE, _OFF_CENTRE, 3)) * np.subtract(_PATCH, 1)
    voxels += random.normal(0, _WARP_CELLS * random.random(), voxels.shape)
    cells = (voxels * voxel_mm * zoom) @ turn / cell_mm + volume.centre(random)
    coarse = torch.tensor(cells, dtype=torch.float32).permute(3, 0, 1, 2).contiguous()
    return functional.interpolate(coarse[None], _PATCH, mode="trilinear", align_corners=True)[0]


def draw_patch(volume: Volume, grid: ScanGrid, random: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """A patch's intensities, its position channels and its class values."""
    cells = warped_cells(volume, grid, random)
    lengths = torch.tensor(volume.planes.shape).view(3, 1, 1, 1)
    fractions = (cells + 0.5) / lengths
    points = (2 * fractions - 1).flip(0).permute(1, 2, 3, 0)[None]
    planes = volume.planes[None, None].float()
    if random.random() < _THICK_SLICES:
        planes = (planes + planes.roll(1, 2) + planes.roll(-1, 2)) / 3
    intensities = functional.grid_sample(planes, points, padding_mode="border", align_corners=False)[0, 0]

    finer = torch.tensor([volume.slices_per_plane, LABEL_ZOOM, LABEL_ZOOM]).view(3, 1, 1, 1)
    index = ((cells + 0.5) * finer).floor().int().numpy()
    labels = volume.labels.take(np.ravel_multi_index(tuple(index), volume.labels.shape, mode="clip"))
    labels[(index[0] < 0) | (index[0] >= len(volume.labels))] = IGNORED
    position = fractions[1:] + torch.tensor(random.normal(0, _POSITION_NOISE, (2, 1, 1, 1)), dtype=torch.float32)
    return intensities / FULL_SCALE, position, torch.from_numpy(labels)


def draw_batch(volumes: list[Volume], card: Card, step: int) -> tuple[Tensor, Tensor]:
    random = np.random.default_rng([_RECIPE.seed, step])
    patches = [draw_patch(volumes[pick], card.grid, random) for pick in random.choice(len(volumes), _RECIPE.batch)]
    intensities, position, labels = map(torch.stack, zip(*patches, strict=True))
    # The 2D augmentations take a patch's slices for channels.
    randomness = Randomness(intensities, int(random.integers(2**63)))
    contrast.vary_enhancement(intensities, labels, randomness, _RECIPE.artefacts, card.grid)
    intensities = contrast.vary_contrast(intensities, randomness, _RECIPE, card.grid)
    shapes.vary_texture(intensities, randomness, _RECIPE.lighting)
    targets = np.zeros(IGNORED + 1, np.uint8)
    targets[[*refined_values(card), IGNORED]] = [*range(1, len(REFINED) + 1), IGNORED]
    return torch.cat([intensities.clamp(0, 1)[:, None], position], 1), torch.from_numpy(targets.take(labels.numpy()))


def train(volumes: list[Volume], card: Card, steps: int, checkpoint: Checkpoint) -> Refiner:
    torch.manual_seed(_RECIPE.seed)
    network = Refiner(RefinerSettings(), len(REFINED)).to(memory_format=torch.channels_last_3d)
    precision = training_precision(torch.device("cpu"))
    optimisers = build_optimisers(network, _RECIPE, precision)
    tally = checkpoint.restore(network, optimisers)[0] if checkpoint.path.exists() else Tally()
    losses = []
    while tally.step < steps:
        inputs, targets = draw_batch(volumes, card, tally.step)
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == torch.bfloat16):
            (logits,) = network(inputs.contiguous(memory_format=torch.channels_last_3d))
        # Neighbouring slices teach much the same, and the loss on all of them would be a quarter of a step.
        scored = slice(tally.step % 2, None, 2)
        loss = supervised_loss([logits[:, :, scored].flatten(2, 3)], targets[:, scored].flatten(1, 2), _RECIPE)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), _LARGEST_GRADIENT, foreach=True)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate(_RECIPE, tally.step / steps, 0) * group["share"]
            optimiser.step()
            optimiser.zero_grad()
        tally.step += 1
        losses.append(loss.item())
        if tally.step % _STEPS_BETWEEN_SAVES == 0:
            checkpoint.save(tally, network, {}, optimisers)
            print(time.strftime("%X"), tally.step, f"loss {np.mean(losses[-_STEPS_BETWEEN_SAVES:]):.3f}", flush=True)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("first_pass", type=load_model)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, required=True)
    args = parser.parse_args()
    keep_freed_memory()
    torch.set_flush_denormal(True)
    card = args.first_pass.card
    examples = organ_examples(args.data / "train", Request(args.first_pass, _RECIPE, args.out))
    examples = [example for example in examples if not example.name.startswith(_CHESTS)]
    volume_of = {example: Volume.of(example, card) for example in set(examples)}
    checkpoint = Checkpoint(args.out.with_suffix(".checkpoint"), card, _RECIPE, Split(examples, examples))
    network = train([volume_of[example] for example in examples], card, args.steps, checkpoint)
    safetensors.torch.save_file({name: value.contiguous() for name, value in network.state_dict().items()}, args.out)


if __name__ == "__main__":
    main()
