"""D2-MLP (Yang, Yu and Qiu, arXiv:2409.08905): a U-shaped network of dynamic decomposed mixers."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_slimseg.errors import SlimSegError
from napari_slimseg.networks.architectures import D2MLPSettings
from napari_slimseg.networks.layers import Head, channels_last, conv, crop_like, depthwise, pad_to_multiple, pointwise

Size = tuple[int, int]

_AS_IN_THE_PAPER = D2MLPSettings()


def channel_mlp(channels: int, hidden: int) -> nn.Sequential:
    return nn.Sequential(pointwise(channels, hidden), depthwise(hidden), nn.GELU(), pointwise(hidden, channels))


def vector_mlp(channels: int, outputs: int) -> nn.Sequential:
    hidden = max(channels // 4, 1)
    return nn.Sequential(nn.Linear(channels, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def pixel_list(maps: Tensor) -> Tensor:
    """View maps as (batch, pixels, channels)."""
    return channels_last(maps).permute(0, 2, 3, 1).flatten(1, 2)


class SpatialMixer(nn.Module):
    """Mixes each row as a whole, together with the channels of one patch.

    Parameters
    ----------
    channels
        Of its input and output, a multiple of ``settings.patches``.
    row_length
        The maps' columns.
    settings
        Only `patches`, `spatial_groups` and `spatial_hidden` are used.
    """

    def __init__(self, channels: int, row_length: int, settings: D2MLPSettings) -> None:
        super().__init__()
        self.patches = settings.patches
        patch_channels = channels // settings.patches
        features = patch_channels * row_length
        hidden = settings.spatial_hidden or features
        groups = settings.spatial_groups or patch_channels
        if features % groups or hidden % groups:
            raise SlimSegError(f"spatial_groups ({groups}) must divide the widths {features} and {hidden}.")
        self.mix = nn.Sequential(
            nn.Conv2d(features, hidden, 1, groups=groups),
            nn.Conv2d(hidden, hidden, (1, 3), padding=(0, 1), groups=hidden),
            nn.GELU(),
            nn.Conv2d(hidden, features, 1, groups=groups),
        )

    def forward(self, x: Tensor) -> Tensor:
        _, channels, rows, columns = x.shape
        narrow, along_rows, activation, widen = self.mix
        features = x.unflatten(1, (self.patches, -1)).transpose(2, 3).flatten(3)
        hidden = activation(along_rows(_along_last_axis(narrow, features).permute(0, 3, 1, 2)))
        mixed = _along_last_axis(widen, hidden.permute(0, 2, 3, 1)).unflatten(3, (-1, columns))
        return mixed.transpose(2, 3).reshape(-1, channels, rows, columns)


def _along_last_axis(layer: nn.Module, features: Tensor) -> Tensor:
    """Apply a 1×1 convolution. As a linear layer, a dense one spares ONNX Runtime two slow transpositions."""
    assert isinstance(layer, nn.Conv2d)
    if layer.groups == 1:
        return functional.linear(features, layer.weight.flatten(1), layer.bias)
    return channels_last(layer(features.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)


class DynamicDecomposedMixer(nn.Module):
    """The DDM module: width, height and channel paths, weighted by what they find.

    It maps ``(batch, channels, *size)`` to the same shape.

    Parameters
    ----------
    channels
        A multiple of ``settings.patches``.
    size
        The maps' rows and columns, to which its weights are tied.
    settings
        Those of its `SpatialMixer`. By default, the paper's.

    Examples
    --------
    >>> DynamicDecomposedMixer(16, (8, 12))(torch.rand(2, 16, 8, 12)).shape
    torch.Size([2, 16, 8, 12])
    """

    def __init__(self, channels: int, size: Size, settings: D2MLPSettings = _AS_IN_THE_PAPER) -> None:
        super().__init__()
        self.height_path = SpatialMixer(channels, size[0], settings)
        self.width_path = SpatialMixer(channels, size[1], settings)
        self.channel_path = channel_mlp(channels, channels)
        self.width_to_height = vector_mlp(channels, channels)
        self.height_to_width = vector_mlp(channels, channels)
        self.path_scores = vector_mlp(channels, 3 * channels)

    def forward(self, x: Tensor) -> Tensor:
        height = pixel_list(self.height_path(channels_last(x).mT).mT)
        width = pixel_list(self.width_path(channels_last(x)))
        channel = pixel_list(self.channel_path(x))
        # The gradient of a sum is a broadcast, which costs nothing; that of a mean is a full-size map.
        share = 1 / height.shape[1]
        height_mean, width_mean, channel_mean = (path.sum(1, keepdim=True) * share for path in (height, width, channel))

        # Spatial mixing adds attention times message to each spatial path. Attention sums to 1, so the
        # paths' new means are known without that sum, and both additions wait for one product below.
        attention = torch.cat([(height @ width_mean.mT).mT, (width @ height_mean.mT).mT], 1).softmax(2)
        messages = torch.cat([self.width_to_height(width_mean), self.height_to_width(height_mean)], 1)
        summary = height_mean + width_mean + channel_mean + messages.sum(1, keepdim=True) * share

        weights = self.path_scores(summary).view(-1, 3, x.shape[1]).softmax(1).to(height.dtype)
        mixed = attention.mT @ (weights[:, :2] * messages)
        for weight, path in zip(weights.split(1, 1), (height, width, channel), strict=True):
            mixed = torch.addcmul(mixed, weight, path)
        return channels_last(mixed.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2))


class MixerBlock(nn.Module):
    """D2-MLP's block: a `DynamicDecomposedMixer` and a channel MLP, each after a batch norm and with a shortcut.

    Parameters
    ----------
    channels, size, settings
        As for `DynamicDecomposedMixer`. The settings' `expansion` and `mixer` count too.
    """

    def __init__(self, channels: int, size: Size, settings: D2MLPSettings = _AS_IN_THE_PAPER) -> None:
        super().__init__()
        dynamic = settings.mixer == "dynamic"
        mixer = DynamicDecomposedMixer(channels, size, settings) if dynamic else channel_mlp(channels, channels)
        self.mixer = nn.Sequential(nn.BatchNorm2d(channels), mixer)
        self.mlp = nn.Sequential(nn.BatchNorm2d(channels), channel_mlp(channels, settings.expansion * channels))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.mixer(x)
        refined: Tensor = x + self.mlp(x)
        return refined


class D2MLP(nn.Module):
    """Maps images to a list of logit maps: one of their own size and, in training, those of deep supervision.

    Parameters
    ----------
    settings
        Its widths, depths and mixer.
    inputs, outputs
        The numbers of channels and of logits.
    size
        The rows and columns to which the spatial weights are tied. Other sizes are padded and run as tiles of it.
    """

    def __init__(self, settings: D2MLPSettings, inputs: int, outputs: int, size: Size) -> None:
        super().__init__()
        self.size = rows, columns = (size[0] + -size[0] % 32, size[1] + -size[1] % 32)
        widths = settings.widths

        def stages(depths: tuple[int, ...]) -> nn.ModuleList:
            sizes = [(rows >> level, columns >> level) for level in range(1, 6)]
            return nn.ModuleList(
                nn.Sequential(*(MixerBlock(width, stage_size, settings) for _ in range(depth)))
                for depth, width, stage_size in zip(depths, widths, sizes, strict=False)
            )

        self.down = nn.ModuleList(
            [conv(inputs, widths[0], 7, stride=2), *(nn.Conv2d(fine, deep, 2, 2) for fine, deep in pairwise(widths))]
        )
        self.encoder = stages(settings.encoder_depths)
        self.up = nn.ModuleList(nn.ConvTranspose2d(deep, fine, 2, 2) for fine, deep in pairwise(widths))
        self.merge = nn.ModuleList(pointwise(2 * width, width) for width in widths[:-1])
        self.decoder = stages(settings.decoder_depths)
        self.to_full_size = nn.ConvTranspose2d(widths[0], widths[0], 2, 2)
        self.head = Head(widths[0], outputs)
        supervised = widths[:-1] if settings.deep_supervision else ()
        self.side_heads = nn.ModuleList(Head(width, outputs) for width in supervised)

    def forward(self, images: Tensor) -> list[Tensor]:
        if images.shape[-2:] == self.size:
            return self._forward_tiles(images)
        padded = pad_to_multiple(images, *self.size)
        down, across = padded.shape[-2] // self.size[0], padded.shape[-1] // self.size[1]
        tiles = padded.unflatten(3, (across, -1)).unflatten(2, (down, -1)).permute(0, 2, 4, 1, 3, 5).flatten(0, 2)
        stitched = (
            logits.unflatten(0, (-1, down, across)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
            for logits in self._forward_tiles(tiles)
        )
        return [crop_like(logits, images, padded) for logits in stitched]

    def _forward_tiles(self, x: Tensor) -> list[Tensor]:
        features = []
        for down, stage in zip(self.down, self.encoder, strict=True):
            x = stage(down(x))
            features.append(x)
        for level in reversed(range(len(self.decoder))):
            merged = self.merge[level](torch.cat([features[level], self.up[level](x)], 1))
            x = features[level] = self.decoder[level](merged)
        logits = [self._full_size_logits(x)]
        if self.training:
            logits += [head(stage) for head, stage in zip(self.side_heads, features, strict=False)]
        return logits

    def _full_size_logits(self, x: Tensor) -> Tensor:
        """Apply the last two layers as one: both are linear, and the map between them is the largest."""
        head = self.head.weight.flatten(1)
        weight = torch.einsum("oc,icyx->oyxi", head, self.to_full_size.weight).flatten(0, 2)
        bias = functional.linear(cast("Tensor", self.to_full_size.bias), head, self.head.bias).repeat_interleave(4)
        return functional.pixel_shuffle(channels_last(functional.conv2d(x, weight[..., None, None], bias)), 2)
