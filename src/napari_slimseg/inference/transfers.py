"""Arrays in a GPU's memory, and the precision that a device computes in."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from napari_slimseg.models.arrays import HOST, Arrays

# The types that every GPU has and that images come in. Others are sent as float32.
_SENT_AS_THEY_ARE = ("uint8", "int16", "float32")


def upload(array: np.ndarray, device: torch.device | str) -> Tensor:
    """Copy an array of any strides and byte order. It travels as it lies in memory, and is turned on arrival."""
    backwards = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
    dtype = array.dtype.name if array.dtype.name in _SENT_AS_THEY_ARE else np.float32
    sent = torch.tensor(np.flip(array, backwards).astype(dtype, copy=False), device=device)
    return sent.flip(backwards) if backwards else sent


class GpuArrays(Arrays):
    """A GPU waits for Python between operations, so it gets few and large ones."""

    xp = torch
    planes_at_once = 64
    pixels_at_once = 1 << 25

    def __init__(self, device: str) -> None:
        self.device = device

    def from_host(self, array: np.ndarray) -> Tensor:
        return upload(array, self.device)

    def to_host(self, array: Tensor) -> np.ndarray:
        # numpy asks for huge pages, which fill several times faster than the small ones that torch would get.
        copy = np.empty(array.shape, str(array.dtype).removeprefix("torch."))
        torch.from_numpy(copy).copy_(array.contiguous())
        return copy

    def floats(self, array: np.ndarray) -> Tensor:
        return upload(array, self.device).float()


@cache
def arrays_on(device: str) -> Arrays:
    """For "cpu", "cuda" or "mps"."""
    return HOST if device == "cpu" else GpuArrays(device)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
