"""Small layers that several networks share."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_BIAS_OF_ONE_CLASS, _BIAS_PER_LOG_CLASS = -1, 1.5
_MID_GREY, _INPUT_GAIN = 0.5, 4


class Head(nn.Conv2d):
    """A layer that gives one logit for each class. It starts out saying background, as most pixels are."""

    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)
        nn.init.constant_(self.bias, _background_bias(outputs))


class Head3d(nn.Conv3d):
    """A `Head` for volumes."""

    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)
        nn.init.constant_(self.bias, _background_bias(outputs))


def _background_bias(outputs: int) -> float:
    return _BIAS_OF_ONE_CLASS - math.log(outputs) * _BIAS_PER_LOG_CLASS


def centred(inputs: Tensor) -> Tensor:
    """Bring inputs from 0 to 1 to about the mean and spread that layers are initialised for."""
    return (inputs - _MID_GREY) * _INPUT_GAIN


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2)


def pointwise(inputs: int, outputs: int, *, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 1, bias=bias)


def depthwise(channels: int, size: int = 3, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, size, padding=dilation * (size // 2), dilation=dilation, groups=channels)


def channels_last(maps: Tensor) -> Tensor:
    """Pin the memory layout of maps and their gradient: arithmetic on mixed layouts is several times slower."""
    maps = maps.contiguous(memory_format=torch.channels_last)
    if maps.requires_grad:
        maps = maps.view_as(maps)
        maps.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
    return maps


def resize(maps: Tensor, size: Sequence[int], *, align_corners: bool = False) -> Tensor:
    if tuple(maps.shape[2:]) == tuple(size):
        return maps
    if maps.is_cuda and maps.requires_grad:
        return resize_by_products(maps, size, align_corners=align_corners)
    mode = "bilinear" if len(size) == 2 else "trilinear"
    return functional.interpolate(maps, tuple(size), mode=mode, align_corners=align_corners)


def resize_by_products(maps: Tensor, size: Sequence[int], *, align_corners: bool = False) -> Tensor:
    """`resize` as one matrix product for each axis. On CUDA, torch's own gradient queues up in atomic additions."""
    maps = maps.movedim(1, -1)
    for axis, length in reversed(list(enumerate(size, 1))):
        identity = torch.eye(maps.shape[axis], device=maps.device)[None]
        weights = functional.interpolate(identity, length, mode="linear", align_corners=align_corners).mT
        lines = maps.flatten(axis + 1).flatten(0, axis - 1)
        product = torch.bmm(weights.to(maps.dtype).expand(len(lines), -1, -1), lines)
        maps = product.view(*maps.shape[:axis], length, *maps.shape[axis + 1 :])
    return maps.movedim(-1, 1)


def pad_to_multiple(images: Tensor, rows: int, columns: int) -> Tensor:
    below, right = -images.shape[-2] % rows, -images.shape[-1] % columns
    return functional.pad(images, (0, right, 0, below)) if below or right else images


def crop_like(logits: Tensor, images: Tensor, padded: Tensor) -> Tensor:
    """Cut from a map of any resolution the part that came from padding."""
    stride = padded.shape[-1] // logits.shape[-1]
    return logits[..., : -(-images.shape[-2] // stride), : -(-images.shape[-1] // stride)]
