"""Changes that are particular to photos of skin: framing, second lesions and light."""

from dataclasses import replace

import torch
from torch.nn import functional

from napari_slimseg.training.augment.batch import Batch, blurred, dilated
from napari_slimseg.training.augment.shapes import resampled

# A patch of the margin spans from a fifth of the frame to all of it, and most often little.
_SMALLEST_PATCH, _SMALL_BIAS = 0.2, 3
_EDGE = 0.97
_SHIFTS, _ZOOMS_OUT = (-0.7, 0.7), (1, 2.2)
_HALO = 7
_DARKEST_SKIN = 0.05
_PICTURE_KNOTS = (3, 7, 17, 48, 192)
# At a strength of 1, as logarithms.
_FADING, _DEEPENING, _SATURATION = 0.9, 0.3, 0.6
_GAMMA, _GAIN, _TINT, _SHADING = 0.6, 0.25, 0.15, 0.08
_MELANIN_ABSORPTION = (0.7, 0.95, 1.15)
_SKIN_QUANTILE, _EVERY_NTH_PIXEL = 0.65, 8


def vary_framing(points: Batch, share: float) -> None:
    """Change where a `share` of the samples look. The inputs of `points` are those of `shapes.warped_points`."""
    # A patch near the edge, enlarged or mirrored to fill the frame, is mostly bare skin.
    if some := points.some(share):
        zooms = _SMALLEST_PATCH ** (1 - some.each() ** _SMALL_BIAS)
        slides = some.each(*_SHIFTS)
        slides = torch.cat([slides, -slides], 1).clamp(min=0)
        folded = ((some.inputs * zooms + 0.25) % 1 - 0.5).abs()
        some.inputs.copy_(some.each(-1, 1, channels=2).sign() * (_EDGE - folded - slides))
    # The lesion among its mirror images, lest whatever repeats be taken for bare skin.
    if some := points.some(share):
        some.inputs.mul_(some.each(*_ZOOMS_OUT, channels=2)).add_(some.each(-1, 1, channels=2))


def add_lesion(batch: Batch) -> None:
    """Copy the pigment of the previous sample's lesion into each sample: real photos seldom show two."""
    y, x = batch.coordinates()
    points = (torch.stack(torch.broadcast_tensors(x, y)) - batch.each(*_SHIFTS, channels=2)) * batch.each(*_ZOOMS_OUT)
    lesions = batch.targets.roll(1, 0) == 1
    cut_off = lesions.sum((2, 3), keepdim=True) > lesions[..., 1:-1, 1:-1].sum((2, 3), keepdim=True)
    donors = resampled(replace(batch, inputs=batch.inputs.roll(1, 0), targets=lesions & ~cut_off), points, "border")
    halo = dilated(donors.targets, _HALO)
    ring = halo - donors.targets
    skin = (donors.inputs * ring).sum((2, 3), keepdim=True) / ring.sum((2, 3), keepdim=True).clamp(min=1)
    batch.inputs.mul_(1 + blurred(halo, _HALO) * (donors.inputs / skin.clamp(min=_DARKEST_SKIN) - 1))
    batch.targets.masked_fill_(donors.targets > 0, 1)


def replace_with_other_picture(batch: Batch) -> None:
    """Draw hard negatives that are no photos of skin: noise, clouds, blots and tiles, in any colours."""
    layers = [batch.field(1, knots, channels=3) * batch.each() ** 2 for knots in _PICTURE_KNOTS]
    tiles = batch.uniform(-1, 1, 3, *batch.choices.integers(2, _PICTURE_KNOTS[-2], 2).tolist())
    layers.append(functional.interpolate(tiles, batch.size) * batch.happens(probability=0.3))
    pattern = torch.stack(layers).sum(0)
    pattern = torch.lerp(pattern[:, :1], pattern, batch.each() ** 2)
    shades = torch.sigmoid((pattern + batch.around(0.5)) * batch.each(0, 4).exp())
    dark, light = batch.each(0, 0.7, channels=3) * batch.each(), 1 - batch.each(0, 0.9, channels=3) * batch.each()
    batch.inputs.copy_(torch.lerp(dark, light, shades))
    batch.targets.zero_()


def vary_colour(batch: Batch, strength: float) -> None:
    """Change contrast, saturation, white balance and the light; darken some to deeper skin tones."""
    inputs = batch.inputs
    # Fading everything towards the skin's colour makes a pale lesion of a dark one.
    sample = inputs[:, :, ::_EVERY_NTH_PIXEL, ::_EVERY_NTH_PIXEL].flatten(2)
    skin = sample.sort(2).values[..., int(_SKIN_QUANTILE * sample.shape[2]), None, None]
    contrast = batch.each(-_FADING * strength, _DEEPENING * strength) * batch.happens(probability=0.4)
    inputs = torch.lerp(skin, inputs, contrast.exp())
    inputs = torch.lerp(inputs.mean(1, keepdim=True), inputs, batch.around(_SATURATION * strength).exp())
    melanin = batch.each(0, strength) * batch.happens(probability=0.15) * batch.constant(_MELANIN_ABSORPTION)
    gamma = (batch.around(_GAMMA * strength) + batch.around(_TINT * strength, channels=3)).exp()
    gain = batch.around(_GAIN * strength) + batch.around(_TINT * strength, channels=3) - melanin
    batch.inputs.copy_((inputs.clamp(min=1e-3).log() * gamma + gain + batch.field(_SHADING * strength, knots=3)).exp())
