"""What lies on the skin, or on the lens, and is no lesion: hair, ink, a ruler and a dermatoscope's rim."""

import math

import torch
from torch import Tensor

from napari_slimseg.training.augment.batch import Batch

_HAIRS, _CURL, _CURL_FREQUENCY = 12, 0.3, 2
_TICK_WIDTH, _TICK_LENGTH, _TICK_DARKNESS = 0.25, 0.05, 0.8
# The ranges that are drawn from. Lengths are shares of half the frame.
_HAIR_WIDTHS, _HAIR_DARKNESS = (0.004, 0.016), (0.4, 1)
_TICK_FREQUENCIES, _RULER_OFFSETS = (8, 20), (0.6, 0.9)
_RIM_ASPECTS, _RIM_RADII, _RIM_SHARPNESS, _RIM_DARKNESS = (0.7, 1), (0.85, 1.25), (8, 60), (0.7, 1)
_RING_RADII, _PEN_WIDTHS, _DOT_RADII, _DOTS = (0.35, 1), (0.015, 0.07), (-0.08, 0.16), 4
# The shares of red, green and blue light that violet and blue pens absorb.
_VIOLET, _BLUE, _BLACK_SHARE = (0.55, 0.75, 0.2), (0.85, 0.6, 0.15), 0.25


def add_marks(batch: Batch, share: float) -> None:
    """Draw each kind on a `share` of the samples, and rulers on half as many."""
    for add, probability in ((_add_ink, share), (_add_hair, share), (_add_ruler, share / 2), (_add_rim, share)):
        if some := batch.some(probability):
            add(some)


def _add_ink(batch: Batch) -> None:
    """A broken ring, and dots. Black ink makes no dots, since those would be lesions for all that a photo shows."""
    y, x = batch.coordinates()
    y, x = y + batch.field(spread=0.1, knots=5), x + batch.field(spread=0.1, knots=5)
    from_ring = (torch.hypot(y + batch.around(0.5), x + batch.around(0.5)) - batch.each(*_RING_RADII)).abs()
    ring = (1 - from_ring / batch.each(*_PEN_WIDTHS)) * (batch.field(spread=1, knots=5) > batch.each(-1, 0.8))
    from_dots = torch.hypot(y - batch.each(-1, 1, _DOTS), x - batch.each(-1, 1, _DOTS))
    dots = (batch.each(*_DOT_RADII, _DOTS) - from_dots).amax(1, keepdim=True) / _PEN_WIDTHS[1]
    black = batch.happens(_BLACK_SHARE)
    ink = (3 * torch.maximum(ring, dots * ~black)).clamp(0, 1) * (batch.each(0.6, 1) + batch.field(0.2, knots=40))
    absorbed = torch.where(black, 0.8, torch.lerp(batch.constant(_VIOLET), batch.constant(_BLUE), batch.each()))
    batch.inputs.mul_(1 - ink * absorbed * (batch.targets != 1))


def _add_hair(batch: Batch) -> None:
    along, across = _turned(batch, _HAIRS)
    curls = batch.each(-_CURL, _CURL, _HAIRS) * torch.sin(_CURL_FREQUENCY * along + batch.each(0, math.tau, _HAIRS))
    distance = (across + batch.each(-1, 1, _HAIRS) + curls).abs()
    hair = (1 - distance / batch.each(*_HAIR_WIDTHS, _HAIRS)).clamp(min=0).amax(1, keepdim=True)
    batch.inputs.mul_(1 - hair * batch.each(*_HAIR_DARKNESS))


def _add_ruler(batch: Batch) -> None:
    along, across = _turned(batch, 1)
    ticks = along * batch.each(*_TICK_FREQUENCIES) % 1 < _TICK_WIDTH
    ruler = (across - batch.each(*_RULER_OFFSETS)).abs() < _TICK_LENGTH
    batch.inputs.mul_(1 - _TICK_DARKNESS * (ticks & ruler))


def _add_rim(batch: Batch) -> None:
    y, x = batch.coordinates()
    rim = torch.hypot(y * batch.each(*_RIM_ASPECTS), x) - batch.each(*_RIM_RADII)
    batch.inputs.mul_(1 - torch.sigmoid(rim * batch.each(*_RIM_SHARPNESS)) * batch.each(*_RIM_DARKNESS))


def _turned(batch: Batch, count: int) -> tuple[Tensor, Tensor]:
    y, x = batch.coordinates()
    angle = batch.each(0, math.tau, count)
    return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
