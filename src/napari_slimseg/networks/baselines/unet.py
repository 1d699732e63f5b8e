"""UNet (Ronneberger et al., 2015) and Attention UNet (Oktay et al., 2018), in their common 2D forms."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_slimseg.networks.layers import Head, conv, pointwise, resize


def _normalised_conv(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU())


def _double_conv(inputs: int, outputs: int) -> nn.Sequential:
    return _normalised_conv(inputs, outputs) + _normalised_conv(outputs, outputs)


class Encoder(nn.Module):
    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(_double_conv(fine, deep) for fine, deep in pairwise((inputs, *widths)))

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stages[0](images)]
        for stage in self.stages[1:]:
            features.append(stage(functional.max_pool2d(features[-1], 2)))
        return features


class Decoder(nn.Module):
    def __init__(self, widths: Sequence[int], outputs: int, narrowed_to: int | None) -> None:
        super().__init__()
        skips = widths[-2::-1]
        decoded = [widths[-1], *(narrowed_to or width for width in (*skips[1:], skips[-1]))]
        self.stages = nn.ModuleList(
            _double_conv(skip + deep, fine) for skip, (deep, fine) in zip(skips, pairwise(decoded), strict=True)
        )
        self.head = Head(decoded[-1], outputs)

    def forward(self, features: Sequence[Tensor], _size: Sequence[int]) -> list[Tensor]:
        x = features[-1]
        for stage, skip in zip(self.stages, features[-2::-1], strict=True):
            x = stage(torch.cat([skip, resize(x, skip.shape[-2:], align_corners=True)], 1))
        return [self.head(x)]


class GatedStage(nn.Module):
    """Lets the decoder's state choose which pixels of the skip connection pass."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.up = nn.Sequential(nn.Upsample(scale_factor=2), _normalised_conv(2 * width, width))
        self.from_state = nn.Sequential(pointwise(width, half), nn.BatchNorm2d(half))
        self.from_skip = nn.Sequential(pointwise(width, half), nn.BatchNorm2d(half))
        self.gate = nn.Sequential(nn.ReLU(), pointwise(half, 1), nn.BatchNorm2d(1), nn.Sigmoid())
        self.merge = _double_conv(2 * width, width)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = self.up(x)
        merged: Tensor = self.merge(torch.cat([self.gate(self.from_state(x) + self.from_skip(skip)) * skip, x], 1))
        return merged


class AttentionDecoder(nn.Module):
    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(map(GatedStage, widths[-2::-1]))
        self.head = Head(widths[0], outputs)

    def forward(self, features: Sequence[Tensor], _size: Sequence[int]) -> list[Tensor]:
        x = features[-1]
        for stage, skip in zip(self.stages, features[-2::-1], strict=True):
            x = stage(x, skip)
        return [self.head(x)]
