"""Changes of shape and sharpness, which suit scans and photos alike."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from napari_slimseg.training.augment.batch import Batch, blurred
from napari_slimseg.training.recipes import Recipe

# At a strength of 1. Zoom and stretch are logarithms, and the others shares of half the frame.
_ZOOM, _STRETCH, _SHIFT, _BULGE = 0.3, 0.12, 0.14, 0.07
_NOISE = 0.07


def warped_points(batch: Batch, recipe: Recipe) -> Tensor:
    """Where each output pixel looks in its input: (batch, 2, rows, columns), x then y, from -1 to 1."""
    y, x = batch.coordinates()
    aspect = batch.size[1] / batch.size[0]
    angle = torch.deg2rad(batch.each(-recipe.rotation, recipe.rotation)) * batch.happens(probability=0.5)
    points = torch.cat([x * angle.cos() - y / aspect * angle.sin(), x * aspect * angle.sin() + y * angle.cos()], 1)
    if recipe.flips:
        points *= batch.each(-1, 1, channels=2).sign()
    if recipe.warp:
        points *= (batch.around(_ZOOM * recipe.warp) + batch.around(_STRETCH * recipe.warp, channels=2)).exp()
        points += batch.around(_SHIFT * recipe.warp, channels=2)
        points += batch.field(_BULGE * recipe.warp, knots=6, channels=2) * batch.each()
    return points


def resampled(batch: Batch, points: Tensor, outside: str) -> Batch:
    """Look a batch up at `points`. `outside` is torch's padding mode."""
    grid = points.permute(0, 2, 3, 1)
    inputs = functional.grid_sample(batch.inputs, grid, "bilinear", outside, align_corners=False)
    targets = functional.grid_sample(batch.targets.float(), grid, "nearest", outside, align_corners=False)
    return replace(batch, inputs=inputs, targets=targets.to(torch.uint8))


def vary_texture(batch: Batch, strength: float) -> None:
    """Blur, sharpen and add noise. Sharpening is the likelier, since warping has blurred."""
    if some := batch.some(probability=0.5):
        some.inputs.lerp_(blurred(some.inputs), some.each(low=-0.8, high=0.65))
    if some := batch.some(probability=0.35):
        some.inputs.addcmul_(some.uniform(-1, 1, *some.inputs.shape[1:]), some.each(0, _NOISE * strength))
