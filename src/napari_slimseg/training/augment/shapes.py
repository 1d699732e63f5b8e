"""Changes of shape and sharpness, which suit scans and photos alike."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_slimseg.training.augment.randomness import Randomness
from napari_slimseg.training.recipes import Recipe

# At a strength of 1. Zoom and stretch are logarithms, and the others shares of half the frame.
_ZOOM, _STRETCH, _SHIFT, _BULGE = 0.3, 0.12, 0.14, 0.07
_NOISE = 0.07


def warped_points(random: Randomness, recipe: Recipe) -> Tensor:
    """Where each output pixel looks in its input: (batch, 2, rows, columns), x then y, from -1 to 1."""
    y, x = random.coordinates()
    aspect = random.size[1] / random.size[0]
    angle = torch.deg2rad(random.each(-recipe.rotation, recipe.rotation)) * random.happens(probability=0.5)
    points = torch.cat([x * angle.cos() - y / aspect * angle.sin(), x * aspect * angle.sin() + y * angle.cos()], 1)
    if recipe.flips:
        points *= random.each(-1, 1, channels=2).sign()
    if recipe.warp:
        points *= (random.around(_ZOOM * recipe.warp) + random.around(_STRETCH * recipe.warp, channels=2)).exp()
        points += random.around(_SHIFT * recipe.warp, channels=2)
        points += random.field(_BULGE * recipe.warp, knots=6, channels=2) * random.each(0, 1)
    return points


def resample(inputs: Tensor, targets: Tensor, points: Tensor, outside: str) -> tuple[Tensor, Tensor]:
    """Look both up at `points`. `outside` is torch's padding mode."""
    grid = points.permute(0, 2, 3, 1)
    inputs = functional.grid_sample(inputs, grid, "bilinear", outside, align_corners=False)
    sampled = functional.grid_sample(targets[:, None].float(), grid, "nearest", outside, align_corners=False)
    return inputs, sampled[:, 0].to(torch.uint8)


def vary_texture(inputs: Tensor, random: Randomness, strength: float) -> None:
    """Blur, sharpen and add noise, in place. Sharpening is the likelier, since warping has blurred."""
    amounts = random.each(low=-1, high=0.8)
    for sample in random.some(probability=0.5):
        padded = functional.pad(inputs[sample], (1, 1, 1, 1), mode="replicate")
        neighbours = (padded[:, 2:, 1:-1] + padded[:, :-2, 1:-1] + padded[:, 1:-1, 2:] + padded[:, 1:-1, :-2]) / 4
        inputs[sample].lerp_(neighbours, amounts[sample])
    levels = random.each(0, _NOISE * strength)
    for sample in random.some(probability=0.35):
        inputs[sample] += random.uniform(-1, 1, *inputs.shape[1:]) * levels[sample]
