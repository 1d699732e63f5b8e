"""Changes to the grey values of CT: the phase of the contrast agent, the scanner, and how a copy was clipped."""

import torch

from napari_slimseg.models.grid import ScanGrid
from napari_slimseg.training.augment.batch import Batch, blurred, dilated
from napari_slimseg.training.losses import IGNORED

_UNENHANCED_HU, _UNENHANCED_SPREAD_HU = 32, 25
# How sharply values stop counting as soft tissue towards the top of the window.
_BONE_STEEPNESS = 8
_NEAR_CELLS = 5
_GAIN, _LOCAL_GAIN, _BEND = 0.3, 0.08, 0.5
# Public copies of CT come clipped to these.
LIVER_WINDOW, ABDOMEN_WINDOW = (-40, 160), (-125, 275)
_LIVER_WINDOW_SHARE = 1 / 3


def vary_enhancement(batch: Batch, grid: ScanGrid) -> None:
    """Give half of the samples no contrast agent, and the others another phase of it."""
    plain = grid.level(_UNENHANCED_HU) + batch.around(_UNENHANCED_SPREAD_HU * grid.level_per_unit)
    unenhanced = batch.each(low=-0.05, high=0.25) + batch.field(spread=0.15, knots=5)
    other_phase = batch.each(low=0.4, high=1.4) + batch.field(spread=0.4, knots=5)
    kept = torch.where(batch.happens(probability=0.5), unenhanced, other_phase)
    # Bone stays white. What is white in or beside an organ is contrast agent.
    near_organ = dilated((batch.targets > 0) & (batch.targets != IGNORED), _NEAR_CELLS)
    soft = ((grid.level(grid.window[1]) - batch.inputs).clamp(min=0) * _BONE_STEEPNESS + near_organ).clamp(0, 1)
    # The noise stays, more or less, whatever the phase.
    enhancement = (batch.inputs.lerp(blurred(batch.inputs), batch.each(high=0.7)) - plain).clamp(min=0)
    batch.inputs.add_(enhancement * soft * (kept - 1))


def vary_grey_scale(batch: Batch, strength: float) -> None:
    gain = (batch.around(_GAIN * strength) + batch.field(_LOCAL_GAIN * strength, knots=4)).exp()
    bend = batch.around(_BEND * strength)
    batch.inputs.mul_(torch.addcmul(gain + bend, batch.inputs, -bend))


def clip_like_public_copies(batch: Batch, grid: ScanGrid, share: float) -> None:
    batch.some(share * _LIVER_WINDOW_SHARE).inputs.clamp_(*map(grid.level, LIVER_WINDOW))
    if grid.full_range:
        batch.some(share).inputs.clamp_(*map(grid.level, ABDOMEN_WINDOW))
