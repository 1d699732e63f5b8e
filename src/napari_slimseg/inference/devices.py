"""Choosing a device, without importing torch where there is no GPU."""

import ctypes
import logging
import sys
from functools import cache

from napari_slimseg.errors import SlimSegError

log = logging.getLogger(__name__)

DEVICES = ("auto", "cpu", "cuda", "mps")


def resolve_device(device: str) -> str:
    """Decide where to run.

    Parameters
    ----------
    device
        One of `DEVICES`. A GPU that was asked for but is absent becomes the CPU, with a notice.

    Returns
    -------
    str
        "cpu", "cuda" or "mps".
    """
    if device not in DEVICES:
        raise SlimSegError(f"There is no device {device!r}; choose from {', '.join(DEVICES)}.")
    if device == "auto":
        return next((gpu for gpu in ("cuda", "mps") if _is_present(gpu)), "cpu")
    if device == "cpu" or _is_present(device):
        return device
    log.warning("No %s device is available; the CPU is used.", device.upper())
    return "cpu"


def announce_failure(device: str, error: Exception) -> None:
    log.warning("The %s device failed (%s); the CPU is used.", device, str(error).partition("\n")[0])


@cache
def _is_present(gpu: str) -> bool:
    if not (_has_nvidia_driver() if gpu == "cuda" else sys.platform == "darwin"):
        return False
    import torch

    return bool(getattr(torch, gpu).is_available())


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
