"""Changes that are particular to photos of skin."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from napari_slimseg.training.augment.randomness import Randomness
from napari_slimseg.training.augment.shapes import resample

# A patch of the margin spans from a fifth of the frame to all of it, and most often little.
_SMALLEST_PATCH, _SMALL_BIAS = 0.2, 3
_EDGE = 0.97
_HALO = 7
_DARKEST_SKIN = 0.05
# At a strength of 1, as logarithms.
_FADING, _DEEPENING, _SATURATION = 0.9, 0.3, 0.6
_GAMMA, _GAIN, _TINT, _SHADING = 0.6, 0.25, 0.15, 0.08
_MELANIN_ABSORPTION = (0.7, 0.95, 1.15)
_SKIN_QUANTILE, _EVERY_NTH_PIXEL = 0.65, 8
_HAIRS, _CURL, _CURL_FREQUENCY, _CURL_PHASES = 12, 0.3, 2, 3
_TICK_WIDTH, _TICK_LENGTH, _TICK_DARKNESS = 0.25, 0.05, 0.8
# The ranges that are drawn from. Lengths are shares of half the frame.
_HAIR_WIDTHS, _HAIR_DARKNESS = (0.004, 0.016), (0.4, 1)
_TICK_FREQUENCIES, _RULER_OFFSETS = (8, 20), (0.6, 0.9)
_RIM_ASPECTS, _RIM_RADII, _RIM_SHARPNESS, _RIM_DARKNESS = (0.7, 1), (0.85, 1.25), (8, 60), (0.7, 1)
_SHIFTS, _ZOOMS_OUT = (-0.7, 0.7), (1, 2.2)


def look_at_the_margin(points: Tensor, random: Randomness, share: float) -> None:
    """Make some samples show only a patch near the edge, enlarged or mirrored to fill the frame: mostly bare skin."""
    corners = random.each(-1, 1, channels=2).sign()
    zooms = _SMALLEST_PATCH ** (1 - random.each(0, 1) ** _SMALL_BIAS)
    slides = random.each(*_SHIFTS)
    slides = torch.cat([slides, -slides], 1).clamp(min=0)
    for sample in random.some(share):
        folded = ((points[sample] * zooms[sample] + 0.25) % 1 - 0.5).abs()
        points[sample] = corners[sample] * (_EDGE - folded - slides[sample])


def look_from_afar(points: Tensor, random: Randomness, share: float) -> None:
    """Make some samples show the lesion among its mirror images, lest whatever repeats be taken for bare skin."""
    zooms = random.each(*_ZOOMS_OUT, channels=2)
    shifts = random.each(-1, 1, channels=2)
    for sample in random.some(share):
        points[sample] = points[sample] * zooms[sample] + shifts[sample]


def add_lesions(inputs: Tensor, targets: Tensor, random: Randomness, share: float) -> None:
    """Copy the pigment of the previous sample's lesion into some samples, in place: real photos seldom show two."""
    y, x = random.coordinates()
    points = (torch.stack(torch.broadcast_tensors(x, y)) - random.each(*_SHIFTS, channels=2)) * random.each(*_ZOOMS_OUT)
    donors, lesions = inputs.roll(1, 0), targets.roll(1, 0) == 1
    for sample in random.some(share):
        if lesions[sample, [0, -1]].any() or lesions[sample, :, [0, -1]].any():
            continue  # The frame has cut it off.
        donor, lesion = (part[0] for part in resample(donors[[sample]], lesions[[sample]], points[[sample]], "border"))
        halo = functional.max_pool2d(lesion[None].float(), _HALO, 1, _HALO // 2)
        ring = halo - lesion
        skin = (donor * ring).sum((1, 2), keepdim=True) / ring.sum().clamp(min=1)
        weight = functional.avg_pool2d(halo, _HALO, 1, _HALO // 2)
        inputs[sample] *= 1 + weight * (donor / skin.clamp(min=_DARKEST_SKIN) - 1)
        targets[sample][lesion > 0] = 1


def vary_colour(inputs: Tensor, random: Randomness, strength: float) -> Tensor:
    """Change contrast, saturation, white balance and the light; darken some to deeper skin tones."""
    if not strength:
        return inputs
    # Fading everything towards the skin's colour makes a pale lesion of a dark one.
    skin = inputs[:, :, ::_EVERY_NTH_PIXEL, ::_EVERY_NTH_PIXEL].flatten(2).quantile(_SKIN_QUANTILE, 2)[..., None, None]
    contrast = random.each(-_FADING * strength, _DEEPENING * strength) * random.happens(probability=0.4)
    inputs = torch.lerp(skin, inputs, contrast.exp())
    inputs = torch.lerp(inputs.mean(1, keepdim=True), inputs, random.around(_SATURATION * strength).exp()).clamp(
        min=1e-3
    )
    absorption = inputs.new_tensor(_MELANIN_ABSORPTION).view(3, 1, 1)
    melanin = random.each(0, strength) * random.happens(probability=0.15) * absorption
    gamma = (random.around(_GAMMA * strength) + random.around(_TINT * strength, channels=3)).exp()
    gain = random.around(_GAIN * strength) + random.around(_TINT * strength, channels=3) - melanin
    return (inputs.log() * gamma + gain + random.field(_SHADING * strength, knots=3)).exp()


def add_artefacts(inputs: Tensor, random: Randomness, share: float) -> None:
    """Draw hair, a ruler and a dermatoscope's dark rim, each on a share of the samples, in place."""
    y, x = random.coordinates()
    for sample in random.some(share):
        along, across = _turned(y, x, random, count=_HAIRS)
        offset, curl, phase = random.uniform(-1, 1, 3, _HAIRS, 1, 1)
        distance = (across + offset + _CURL * curl * torch.sin(_CURL_FREQUENCY * along + _CURL_PHASES * phase)).abs()
        hair = (1 - distance / random.uniform(*_HAIR_WIDTHS, _HAIRS, 1, 1)).clamp(min=0).amax(0)
        inputs[sample] *= 1 - hair * random.uniform(*_HAIR_DARKNESS, 1)
    for sample in random.some(share / 2):
        along, across = _turned(y, x, random, count=1)
        ticks = along * random.uniform(*_TICK_FREQUENCIES, 1) % 1 < _TICK_WIDTH
        ruler = (across - random.uniform(*_RULER_OFFSETS, 1)).abs() < _TICK_LENGTH
        inputs[sample] *= 1 - _TICK_DARKNESS * (ticks & ruler)
    for sample in random.some(share):
        rim = torch.hypot(y * random.uniform(*_RIM_ASPECTS, 1), x) - random.uniform(*_RIM_RADII, 1)
        inputs[sample] *= 1 - torch.sigmoid(rim * random.uniform(*_RIM_SHARPNESS, 1)) * random.uniform(
            *_RIM_DARKNESS, 1
        )


def _turned(y: Tensor, x: Tensor, random: Randomness, count: int) -> tuple[Tensor, Tensor]:
    angle = random.uniform(0, 2 * math.pi, count, 1, 1)
    return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
