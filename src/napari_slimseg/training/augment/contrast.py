"""Changes to the grey values of CT: the phase of the contrast agent, the scanner, and how a copy was clipped."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_slimseg.models.grid import ScanGrid
from napari_slimseg.training.augment.randomness import Randomness
from napari_slimseg.training.losses import IGNORED
from napari_slimseg.training.recipes import Recipe

_UNENHANCED_HU, _UNENHANCED_SPREAD_HU = 28, 25
# How sharply values stop counting as soft tissue towards the top of the window.
_BONE_STEEPNESS = 8
_NEAR_CELLS = 5
_GAIN, _LOCAL_GAIN, _BEND = 0.3, 0.08, 0.5
# Public copies of CT come clipped to these.
_LIVER_WINDOW, _ABDOMEN_WINDOW = (-40, 160), (-125, 275)
_LIVER_WINDOW_SHARE = 1 / 6


def vary_enhancement(inputs: Tensor, targets: Tensor, random: Randomness, share: float, grid: ScanGrid) -> None:
    """Give a share of the samples no contrast agent, and as many another phase of it, in place."""
    plain = grid.level(_UNENHANCED_HU) + random.around(_UNENHANCED_SPREAD_HU * grid.level_per_unit)
    unenhanced = random.each(low=-0.05, high=0.2) + random.field(spread=0.15, knots=5)
    other_phase = random.each(low=0.4, high=1.4) + random.field(spread=0.4, knots=5)
    kept = torch.where(random.happens(probability=0.5), unenhanced, other_phase)
    white = grid.level(grid.window[1])
    for sample in random.some(2 * share):
        # Bone stays white. What is white in or beside an organ is contrast agent.
        organ = (targets[sample] > 0) & (targets[sample] != IGNORED)
        near_organ = functional.max_pool2d(organ[None].float(), _NEAR_CELLS, 1, _NEAR_CELLS // 2)[0]
        soft = ((white - inputs[sample]).clamp(min=0) * _BONE_STEEPNESS + near_organ).clamp(0, 1)
        inputs[sample] += (inputs[sample] - plain[sample]).clamp(min=0) * soft * (kept[sample] - 1)


def vary_contrast(inputs: Tensor, random: Randomness, recipe: Recipe, grid: ScanGrid) -> Tensor:
    """Change the grey scale; with artefacts, also how the file was clipped."""
    if strength := recipe.lighting:
        gain = (random.around(_GAIN * strength) + random.field(_LOCAL_GAIN * strength, knots=4)).exp()
        bend = random.around(_BEND * strength)
        inputs = inputs * torch.addcmul(gain + bend, inputs, -bend)
    for sample in random.some(recipe.artefacts * _LIVER_WINDOW_SHARE):
        inputs[sample].clamp_(*map(grid.level, _LIVER_WINDOW))
    if grid.full_range:
        for sample in random.some(recipe.artefacts):
            inputs[sample].clamp_(*map(grid.level, _ABDOMEN_WINDOW))
    return inputs
