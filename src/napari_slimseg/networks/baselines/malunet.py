"""MALUNet (Ruan et al., 2022). Its bridge belongs to the encoder here, so an nmODE decoder keeps it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_slimseg.networks.baselines.light_unet import WIDTHS, Encoder, decoder_stages, group_norm
from napari_slimseg.networks.baselines.parts import initialised
from napari_slimseg.networks.layers import Head, depthwise, pointwise, resize


class ExternalAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = pointwise(width, width)
        self.keys = nn.Parameter(torch.randn(4 * width, width) * (2 / width) ** 0.5)
        self.values = nn.Parameter(self.keys.detach().T.clone())
        self.project = nn.Sequential(pointwise(width, width, bias=False), group_norm(width))

    def forward(self, x: Tensor) -> Tensor:
        attention = (self.keys @ self.query(x).flatten(2)).softmax(2)
        attention = attention / (attention.sum(1, keepdim=True) + 1e-9)
        return functional.gelu(x + self.project((self.values @ attention).view(x.shape)))


def _separable(inputs: int, outputs: int, size: int = 3) -> nn.Sequential:
    return nn.Sequential(depthwise(inputs, size), group_norm(inputs), pointwise(inputs, outputs))


class DilatedGatedUnit(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.quarters = nn.ModuleList(depthwise(inputs // 4, dilation=dilation) for dilation in (7, 5, 2, 1))
        self.join = nn.Sequential(group_norm(inputs), pointwise(inputs, inputs), nn.GELU())
        self.gate = _separable(inputs, inputs).append(nn.Sigmoid())
        self.content = _separable(inputs, inputs, 5).append(nn.GELU())
        self.project = _separable(inputs, outputs).append(nn.GELU())
        self.shortcut = pointwise(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.join(torch.cat([layer(part) for layer, part in zip(self.quarters, x.chunk(4, 1), strict=True)], 1))
        gated: Tensor = self.project(self.gate(x) * self.content(x)) + self.shortcut(x)
        return gated


class Bridge(nn.Module):
    """Spatial attention within each level, then channel attention from all levels together."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(2, 1, 7, padding=9, dilation=3)
        self.across_levels = nn.Conv1d(1, 1, 3, padding=1, bias=False)
        self.channel = nn.ModuleList(nn.Linear(sum(widths), width) for width in widths)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        attended = [x * self.spatial(torch.stack([x.mean(1), x.amax(1)], 1)).sigmoid() for x in features]
        summed = [x + spatial for x, spatial in zip(features, attended, strict=True)]
        summary = self.across_levels(torch.cat([x.mean((2, 3)) for x in summed], 1)[:, None])[:, 0]
        return [
            x * linear(summary).sigmoid()[..., None, None] + spatial
            for x, spatial, linear in zip(summed, attended, self.channel, strict=True)
        ]


def encoder(inputs: int) -> Encoder:
    def unit(fine: int, deep: int) -> nn.Module:
        return nn.Sequential(ExternalAttention(fine), DilatedGatedUnit(fine, deep))

    return Encoder(inputs, unit, Bridge(WIDTHS[:-1]))


class Decoder(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.stages = decoder_stages(
            lambda deep, fine: nn.Sequential(DilatedGatedUnit(deep, fine), ExternalAttention(fine))
        )
        self.head = Head(WIDTHS[0], outputs)
        initialised(self)

    def forward(self, features: Sequence[Tensor], size: Sequence[int]) -> list[Tensor]:
        x = features[-1]
        for stage, skip in zip(self.stages, features[-2::-1], strict=True):
            x = stage(x) + skip
        return [resize(self.head(x), size, align_corners=True)]
