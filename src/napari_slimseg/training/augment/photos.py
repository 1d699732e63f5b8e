"""Changes that are particular to photos of skin."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from napari_slimseg.training.augment.randomness import Randomness
from napari_slimseg.training.augment.shapes import resample

_HALO = 7


def look_at_the_margin(points: Tensor, random: Randomness, share: float) -> None:
    """Make some samples show only a patch near the edge, enlarged or mirrored to fill the frame: mostly bare skin."""
    corners, zooms = random.each(-1, 1, channels=2).sign(), 0.2 * 5 ** (random.each(0, 1) ** 3)
    slides = random.each(-0.7, 0.7)
    slides = torch.cat([slides, -slides], 1).clamp(min=0)
    for sample in random.some(share):
        folded = ((points[sample] * zooms[sample] + 0.25) % 1 - 0.5).abs()
        points[sample] = corners[sample] * (0.97 - folded - slides[sample])


def look_from_afar(points: Tensor, random: Randomness, share: float) -> None:
    """Make some samples show the lesion among its mirror images, lest whatever repeats be taken for bare skin."""
    zooms, shifts = random.each(1, 2.2, channels=2), random.each(-1, 1, channels=2)
    for sample in random.some(share):
        points[sample] = points[sample] * zooms[sample] + shifts[sample]


def add_lesions(inputs: Tensor, targets: Tensor, random: Randomness, share: float) -> None:
    """Copy the pigment of the previous sample's lesion into some samples, in place: real photos seldom show two."""
    y, x = random.coordinates()
    points = (torch.stack(torch.broadcast_tensors(x, y)) - random.each(-0.7, 0.7, channels=2)) * random.each(1, 2.2)
    donors, lesions = inputs.roll(1, 0), targets.roll(1, 0) == 1
    for sample in random.some(share):
        if lesions[sample, [0, -1]].any() or lesions[sample, :, [0, -1]].any():
            continue  # The frame has cut it off.
        donor, lesion = (part[0] for part in resample(donors[[sample]], lesions[[sample]], points[[sample]], "border"))
        halo = functional.max_pool2d(lesion[None].float(), _HALO, 1, _HALO // 2)
        ring = halo - lesion
        skin = (donor * ring).sum((1, 2), keepdim=True) / ring.sum().clamp(min=1)
        weight = functional.avg_pool2d(halo, _HALO, 1, _HALO // 2)
        inputs[sample] *= 1 + weight * (donor / skin.clamp(min=0.05) - 1)
        targets[sample][lesion > 0] = 1


def vary_colour(inputs: Tensor, random: Randomness, strength: float) -> Tensor:
    """Change contrast, saturation, white balance and the light; darken some to deeper skin tones."""
    if not strength:
        return inputs
    # Fading everything towards the skin's colour makes a pale lesion of a dark one.
    skin = inputs[:, :, ::8, ::8].flatten(2).quantile(0.65, 2)[..., None, None]
    inputs = torch.lerp(skin, inputs, (random.each(-0.9 * strength, 0.3 * strength) * random.happens(0.4)).exp())
    inputs = torch.lerp(inputs.mean(1, keepdim=True), inputs, random.around(0.6 * strength).exp()).clamp(min=1e-3)
    melanin = random.each(0, strength) * random.happens(0.15) * inputs.new_tensor([0.7, 0.95, 1.15]).view(3, 1, 1)
    gamma = (random.around(0.6 * strength) + random.around(0.15 * strength, channels=3)).exp()
    gain = random.around(0.25 * strength) + random.around(0.15 * strength, channels=3) - melanin
    return (inputs.log() * gamma + gain + random.field(0.08 * strength, knots=3)).exp()


def add_artefacts(inputs: Tensor, random: Randomness, share: float) -> None:
    """Draw hair, a ruler and a dermatoscope's dark rim, each on a share of the samples, in place."""
    y, x = random.coordinates()
    for sample in random.some(share):
        along, across = _turned(y, x, random, count=12)
        offset, curl, phase = random.uniform(-1, 1, 3, 12, 1, 1)
        distance = (across + offset + 0.3 * curl * torch.sin(2 * along + 3 * phase)).abs()
        hair = (1 - distance / random.uniform(0.004, 0.016, 12, 1, 1)).clamp(min=0).amax(0)
        inputs[sample] *= 1 - hair * random.uniform(0.4, 1, 1)
    for sample in random.some(share / 2):
        along, across = _turned(y, x, random, count=1)
        ticks = (along * random.uniform(8, 20, 1) % 1 < 0.25) & ((across - random.uniform(0.6, 0.9, 1)).abs() < 0.05)
        inputs[sample] *= 1 - 0.8 * ticks
    for sample in random.some(share):
        rim = torch.hypot(y * random.uniform(0.7, 1, 1), x) - random.uniform(0.85, 1.25, 1)
        inputs[sample] *= 1 - torch.sigmoid(rim * random.uniform(8, 60, 1)) * random.uniform(0.7, 1, 1)


def _turned(y: Tensor, x: Tensor, random: Randomness, count: int) -> tuple[Tensor, Tensor]:
    angle = random.uniform(0, 2 * math.pi, count, 1, 1)
    return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
