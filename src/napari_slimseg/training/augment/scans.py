"""Changes that are particular to CT."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_slimseg.models.grid import ScanGrid
from napari_slimseg.training.augment.chance import Chance
from napari_slimseg.training.losses import IGNORED
from napari_slimseg.training.recipes import Recipe

_UNENHANCED_HU = 28
_LIVER_WINDOW = (-40, 160)


def _windowed(hounsfield: float, grid: ScanGrid) -> float:
    return (hounsfield - grid.window[0]) / (grid.window[1] - grid.window[0])


def vary_enhancement(inputs: Tensor, targets: Tensor, chance: Chance, share: float, grid: ScanGrid) -> None:
    """Give a share of the samples no contrast agent, and as many another phase of it, in place."""
    plain = _windowed(_UNENHANCED_HU, grid) + chance.around(25 / (grid.window[1] - grid.window[0]))
    unenhanced = chance.each(-0.05, 0.2) + chance.field(0.15, knots=5)
    other_phase = chance.each(0.4, 1.4) + chance.field(0.4, knots=5)
    kept = torch.where(chance.happens(0.5), unenhanced, other_phase)
    for sample in chance.some(2 * share):
        # Bone stays white. What is white in or beside an organ is contrast agent.
        near_organ = functional.max_pool2d(
            ((targets[sample] > 0) & (targets[sample] != IGNORED))[None].float(), 5, 1, 2
        )
        soft = ((1 - inputs[sample]) * 8 + near_organ).clamp(0, 1)
        inputs[sample] += (inputs[sample] - plain[sample]).clamp(min=0) * soft * (kept[sample] - 1)


def vary_contrast(inputs: Tensor, chance: Chance, recipe: Recipe, grid: ScanGrid) -> Tensor:
    """Change the grey scale; with artefacts, also how the file was clipped."""
    if recipe.lighting:
        gain = (chance.around(0.3 * recipe.lighting) + chance.field(0.08 * recipe.lighting, knots=4)).exp()
        bend = chance.around(0.5 * recipe.lighting)
        inputs = inputs * torch.addcmul(gain + bend, inputs, -bend)
    for sample in chance.some(recipe.artefacts / 6):
        inputs[sample].clamp_(*(_windowed(limit, grid) for limit in _LIVER_WINDOW))
    return inputs


def replace_with_decoys(inputs: Tensor, targets: Tensor, chance: Chance, share: float, grid: ScanGrid) -> None:
    """Turn some samples into a drawn head, neck or limb, whose even tissue must not be taken for an organ."""
    y, x = chance.coordinates()
    for sample in chance.some(share):
        half_height, half_width = chance.uniform(45, 110, 2) * 2 / grid.pixel_mm / y.new_tensor(grid.size)
        hounsfield, markings, scalp, skull, clutter = chance.uniform(0, 1, 5)
        radius = torch.hypot(y / half_height, x / half_width) + chance.field(0.12, knots=5)[0]
        tissue = _windowed(15 + 90 * hounsfield**2, grid) + 0.4 * markings**2 * (inputs[sample] - inputs[sample].mean())
        # Patches of bone and air stand in for the skull's base, the sinuses and the spine.
        patches = (chance.field(0.7, knots=12) + chance.field(0.4, knots=30))[0] * (1.6 * clutter)
        bone = (radius < 1) & ((radius > 0.82 + 0.24 * skull) | (patches > 0.5))
        inputs[sample] = torch.where(bone, 1, tissue * (radius < 1.02 + 0.15 * scalp) * (patches > -0.55)).clamp(0, 1)
        targets[sample] = 0


def add_tumours(inputs: Tensor, targets: Tensor, chance: Chance, share: float, grid: ScanGrid) -> None:
    """Draw lumps of the second class into the first, in place: real tumours are too few to learn their variety from."""
    y, x = (side * length * grid.pixel_mm / 2 for side, length in zip(chance.coordinates(), grid.size, strict=True))
    z = y.new_tensor(grid.context_mm).view(-1, 1, 1)
    roughness, mottling = chance.field(0.3, knots=28), chance.field(0.35, knots=48)
    for sample in chance.some(share):
        organ = targets[sample] == 1
        places = organ.nonzero()
        for pick, size, height, stretch, contrast, edge in (
            chance.uniform(0, 1, 1 + sample % 3, 6) if len(places) > 200 else ()
        ):
            row, column = places[int(pick * len(places))]
            radius, squeeze = 4 * 9 ** (size**1.5), 0.75 + 0.5 * stretch
            offsets = (y - y[row]) * squeeze, (x - x[:, column]) / squeeze, z + (height - 0.5) * 1.4 * radius
            depth = 1 + roughness[sample] - sum(offset**2 for offset in offsets) ** 0.5 / radius
            # Most are darker than the organ, and one in eight is brighter.
            hounsfield = torch.where(contrast < 0.12, 20 + 200 * contrast, -8 - 65 * contrast) * (1 + mottling[sample])
            lump = torch.sigmoid(depth * radius / (0.4 + 1.2 * edge)) * organ
            inputs[sample] += lump * hounsfield / (grid.window[1] - grid.window[0])
            targets[sample][organ & (depth[z.abs().argmin()] > 0)] = 2
