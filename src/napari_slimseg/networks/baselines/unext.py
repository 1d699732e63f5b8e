"""UNeXt (Valanarasu and Patel, 2022): three convolutional stages, then two of shifted MLPs."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_slimseg.networks.baselines.parts import ChannelNorm, initialised
from napari_slimseg.networks.layers import Head, conv, depthwise, pointwise

_CONVOLUTIONAL_STAGES = 3


def shift(x: Tensor, axis: int) -> Tensor:
    """Move five groups of channels by -2 to 2 pixels along an axis, filling with zeros."""
    groups = functional.pad(x, (2, 2) if axis == 3 else (0, 0, 2, 2)).chunk(5, 1)
    return torch.cat([group.narrow(axis, 4 - index, x.shape[axis]) for index, group in enumerate(groups)], 1)


class TokenBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = ChannelNorm(width)
        self.down_columns = nn.Sequential(pointwise(width, width), initialised(depthwise(width)), nn.GELU())
        self.along_rows = pointwise(width, width)
        self.norm_after = ChannelNorm(width)
        for linear in (self.down_columns[0], self.along_rows):
            weight, bias = linear.parameters()
            nn.init.trunc_normal_(weight, std=0.02)
            nn.init.zeros_(bias)

    def forward(self, x: Tensor) -> Tensor:
        mixed: Tensor = self.norm_after(x + self.along_rows(shift(self.down_columns(shift(self.norm(x), 2)), 3)))
        return mixed


class Encoder(nn.Module):
    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(conv(fine, deep), nn.BatchNorm2d(deep), nn.MaxPool2d(2), nn.ReLU())
            if level < _CONVOLUTIONAL_STAGES
            else nn.Sequential(initialised(conv(fine, deep, stride=2)), ChannelNorm(deep), TokenBlock(deep))
            for level, (fine, deep) in enumerate(pairwise((inputs, *widths)))
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(accumulate(self.stages, lambda x, stage: stage(x), initial=images))[1:]


def _double_size() -> nn.Upsample:
    return nn.Upsample(scale_factor=2, mode="bilinear")


class Decoder(nn.Module):
    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.up = nn.ModuleList(
            nn.Sequential(conv(deep, fine), nn.BatchNorm2d(fine), _double_size(), nn.ReLU())
            for deep, fine in pairwise(widths[::-1])
        )
        self.mix = nn.ModuleList([TokenBlock(widths[3]), TokenBlock(widths[2]), nn.Identity(), nn.Identity()])
        self.finish = nn.Sequential(conv(widths[0], widths[0]), _double_size(), nn.ReLU(), Head(widths[0], outputs))

    def forward(self, features: Sequence[Tensor], _size: Sequence[int]) -> list[Tensor]:
        x = features[-1]
        for up, mix, skip in zip(self.up, self.mix, features[-2::-1], strict=True):
            x = mix(up(x) + skip)
        return [self.finish(x)]
