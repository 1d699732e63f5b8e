"""Moving arrays to a device while it works."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from napari_slimseg.models.arrays import Arrays

_SENT_AS_THEY_ARE = {"uint8": torch.uint8, "int16": torch.int16}


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array of any strides and byte order. On CUDA this returns at once, and the copy overlaps other work."""
    is_cuda = device.type == "cuda"
    staged = torch.empty(array.shape, dtype=_SENT_AS_THEY_ARE.get(array.dtype.name, torch.float32), pin_memory=is_cuda)
    np.copyto(staged.numpy(), array)
    if not is_cuda:
        return staged.to(device)
    working, copying = torch.cuda.current_stream(device), _copy_stream(device)
    with torch.cuda.stream(copying):
        sent = staged.to(device, non_blocking=True)
    working.wait_stream(copying)
    sent.record_stream(working)
    return sent


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@cache
def arrays_on(device: str) -> Arrays:
    return Arrays(torch, lambda array: upload(array, torch.device(device)).float())
