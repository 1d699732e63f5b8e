"""Changes that are particular to CT."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_slimseg.models.grid import ScanGrid
from napari_slimseg.training.augment.randomness import Randomness
from napari_slimseg.training.losses import IGNORED
from napari_slimseg.training.recipes import Recipe

_UNENHANCED_HU = 28
# Public copies of CT come clipped to these.
_LIVER_WINDOW, _ABDOMEN_WINDOW = (-40, 160), (-125, 275)
_FEWEST_ORGAN_CELLS = 200


def _level(hounsfield: float, grid: ScanGrid) -> float:
    return float(grid.normalised(np.array(hounsfield)))


def _per_unit(grid: ScanGrid) -> float:
    """How much the input rises for one Hounsfield unit within the window."""
    low, high = grid.window
    return (_level(high, grid) - _level(low, grid)) / (high - low)


def vary_enhancement(inputs: Tensor, targets: Tensor, random: Randomness, share: float, grid: ScanGrid) -> None:
    """Give a share of the samples no contrast agent, and as many another phase of it, in place."""
    plain = _level(_UNENHANCED_HU, grid) + random.around(25 * _per_unit(grid))
    unenhanced = random.each(-0.05, 0.2) + random.field(0.15, knots=5)
    other_phase = random.each(0.4, 1.4) + random.field(0.4, knots=5)
    kept = torch.where(random.happens(0.5), unenhanced, other_phase)
    white = _level(grid.window[1], grid)
    for sample in random.some(2 * share):
        # Bone stays white. What is white in or beside an organ is contrast agent.
        near_organ = functional.max_pool2d(
            ((targets[sample] > 0) & (targets[sample] != IGNORED))[None].float(), 5, 1, 2
        )
        soft = ((white - inputs[sample]).clamp(min=0) * 8 + near_organ).clamp(0, 1)
        inputs[sample] += (inputs[sample] - plain[sample]).clamp(min=0) * soft * (kept[sample] - 1)


def vary_contrast(inputs: Tensor, random: Randomness, recipe: Recipe, grid: ScanGrid) -> Tensor:
    """Change the grey scale; with artefacts, also how the file was clipped."""
    if recipe.lighting:
        gain = (random.around(0.3 * recipe.lighting) + random.field(0.08 * recipe.lighting, knots=4)).exp()
        bend = random.around(0.5 * recipe.lighting)
        inputs = inputs * torch.addcmul(gain + bend, inputs, -bend)
    for sample in random.some(recipe.artefacts / 6):
        inputs[sample].clamp_(*(_level(limit, grid) for limit in _LIVER_WINDOW))
    if grid.full_range:
        for sample in random.some(recipe.artefacts):
            inputs[sample].clamp_(*(_level(limit, grid) for limit in _ABDOMEN_WINDOW))
    return inputs


def replace_with_hard_negatives(
    inputs: Tensor, targets: Tensor, random: Randomness, share: float, grid: ScanGrid
) -> None:
    """Turn some samples into a drawn head, neck or limb, whose even tissue must not be taken for an organ."""
    y, x = random.coordinates()
    for sample in random.some(share):
        half_height, half_width = random.uniform(45, 110, 2) * 2 / grid.pixel_mm / y.new_tensor(grid.size)
        hounsfield, markings, scalp, skull, clutter = random.uniform(0, 1, 5)
        radius = torch.hypot(y / half_height, x / half_width) + random.field(0.12, knots=5)[0]
        tissue = grid.normalised(15 + 90 * hounsfield**2) + 0.4 * markings**2 * (inputs[sample] - inputs[sample].mean())
        # Patches of bone and air stand in for the skull's base, the sinuses and the spine.
        patches = (random.field(0.7, knots=12) + random.field(0.4, knots=30))[0] * (1.6 * clutter)
        bone = (radius < 1) & ((radius > 0.82 + 0.24 * skull) | (patches > 0.5))
        inputs[sample] = torch.where(bone, 1, tissue * (radius < 1.02 + 0.15 * scalp) * (patches > -0.55)).clamp(0, 1)
        targets[sample] = 0


def add_tumours(
    inputs: Tensor, targets: Tensor, random: Randomness, share: float, grid: ScanGrid, nested: tuple[int, int]
) -> None:
    """Draw lumps of a class into the organ around it, in place: real tumours are too few to show their variety."""
    host, tumour = nested
    y, x = (side * length * grid.pixel_mm / 2 for side, length in zip(random.coordinates(), grid.size, strict=True))
    z = y.new_tensor(grid.context_mm).view(-1, 1, 1)
    roughness, mottling = random.field(0.3, knots=28), random.field(0.35, knots=48)
    for sample in random.some(share):
        organ = targets[sample] == host
        places = organ.nonzero()
        if len(places) <= _FEWEST_ORGAN_CELLS:
            continue
        for pick, size, height, stretch, contrast, edge in random.uniform(0, 1, 1 + sample % 3, 6):
            row, column = places[int(pick * len(places))]
            radius = 4 * 9 ** (size**1.5)
            squeeze = 0.75 + 0.5 * stretch
            offsets = (y - y[row]) * squeeze, (x - x[:, column]) / squeeze, z + (height - 0.5) * 1.4 * radius
            depth = 1 + roughness[sample] - sum(offset**2 for offset in offsets) ** 0.5 / radius
            # Most are darker than the organ, and one in eight is brighter.
            hounsfield = torch.where(contrast < 0.12, 20 + 200 * contrast, -8 - 65 * contrast) * (1 + mottling[sample])
            lump = torch.sigmoid(depth * radius / (0.4 + 1.2 * edge)) * organ
            inputs[sample] += lump * hounsfield * _per_unit(grid)
            targets[sample][organ & (depth[z.abs().argmin()] > 0)] = tumour
