"""EGE-UNet (Ruan et al., 2023). Its bridges need masks from its decoder, so an nmODE decoder drops them."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from napari_slimseg.networks.baselines.light_unet import WIDTHS, Encoder, decoder_stages
from napari_slimseg.networks.baselines.parts import ChannelNorm, initialised
from napari_slimseg.networks.layers import Head, depthwise, pointwise, resize

_TABLE_SIZE = 8


def _norm(channels: int) -> ChannelNorm:
    return ChannelNorm(channels, eps=1e-6)


class Profile(nn.Module):
    """A learned factor for each channel and each position along one axis."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.ones(1, channels, _TABLE_SIZE, 1))
        self.refine = nn.Sequential(
            nn.Conv1d(channels, channels, 3, padding=1, groups=channels), nn.GELU(), nn.Conv1d(channels, channels, 1)
        )

    def forward(self, length: int) -> Tensor:
        profile: Tensor = self.refine(resize(self.table, (length, 1), align_corners=True)[..., 0])
        return profile


class HadamardUnit(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        quarter = inputs // 4
        self.norm = _norm(inputs)
        self.table = nn.Parameter(torch.ones(1, quarter, _TABLE_SIZE, _TABLE_SIZE))
        self.refine_table = nn.Sequential(depthwise(quarter), nn.GELU(), pointwise(quarter, quarter))
        self.height, self.width = Profile(quarter), Profile(quarter)
        self.local = nn.Sequential(pointwise(quarter, quarter), nn.GELU(), depthwise(quarter))
        self.project = nn.Sequential(_norm(inputs), depthwise(inputs), nn.GELU(), pointwise(inputs, outputs))

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = x.shape[-2:]
        first, second, third, fourth = self.norm(x).chunk(4, 1)
        quarters = [
            first * self.refine_table(resize(self.table, (rows, columns), align_corners=True)),
            second * self.height(rows)[..., :, None],
            third * self.width(columns)[..., None, :],
            self.local(fourth),
        ]
        projected: Tensor = self.project(torch.cat(quarters, 1))
        return projected


class Bridge(nn.Module):
    """Joins a skip connection, the bridge below it and the decoder's mask, in four groups of growing dilation."""

    def __init__(self, deep: int, width: int) -> None:
        super().__init__()
        group = width // 2 + 1
        self.from_below = pointwise(deep, width)
        self.groups = nn.ModuleList(
            nn.Sequential(_norm(group), depthwise(group, dilation=dilation)) for dilation in (1, 2, 5, 7)
        )
        self.project = nn.Sequential(_norm(4 * group), pointwise(4 * group, width))

    def forward(self, below: Tensor, skip: Tensor, mask: Tensor) -> Tensor:
        below = resize(self.from_below(below), skip.shape[-2:], align_corners=True)
        parts = zip(self.groups, below.chunk(4, 1), skip.chunk(4, 1), strict=True)
        joined: Tensor = self.project(torch.cat([group(torch.cat([*pair, mask], 1)) for group, *pair in parts], 1))
        return joined


def encoder(inputs: int) -> Encoder:
    return Encoder(inputs, HadamardUnit)


class Decoder(nn.Module):
    """With several classes, a bridge's mask is the first one's."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.stages = decoder_stages(HadamardUnit)
        self.masks = nn.ModuleList(Head(width, outputs) for width in WIDTHS[-2::-1])
        self.bridges = nn.ModuleList(Bridge(deep, width) for deep, width in pairwise(WIDTHS[::-1]))
        self.head = Head(WIDTHS[0], outputs)
        initialised(self)

    def forward(self, features: Sequence[Tensor], size: Sequence[int]) -> list[Tensor]:
        x = bridged = features[-1]
        masks = []
        for stage, head, bridge, skip in zip(self.stages, self.masks, self.bridges, features[-2::-1], strict=True):
            x = stage(x)
            masks.append(head(x))
            bridged = bridge(bridged, skip, masks[-1][:, :1])
            x = x + bridged
        outputs = [self.head(x), *(masks[::-1] if self.training else ())]
        return [resize(logits, size, align_corners=True) for logits in outputs]
