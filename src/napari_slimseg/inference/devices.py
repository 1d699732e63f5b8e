"""Choosing a device and running a job on it, without importing torch where there is no GPU."""

import ctypes
import logging
import sys
import threading
from collections.abc import Callable
from functools import cache

from napari_slimseg.errors import SlimSegError
from napari_slimseg.jobs import Job

log = logging.getLogger(__name__)

GPUS = ("cuda", "mps")
DEVICES = ("auto", "cpu", *GPUS)

# Two threads on Apple's GPU kill the process, and on NVIDIA's a second one spoils the recording of a CUDA graph.
_gpu_turn = threading.RLock()


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise SlimSegError(f"There is no device {device!r}; choose from {', '.join(DEVICES)}.")


@cache
def resolve_device(device: str) -> str:
    """Decide where to run.

    Parameters
    ----------
    device
        One of `DEVICES`. If a GPU is asked for or is there, but cannot be used, one notice says why.

    Returns
    -------
    str
        "cpu", "cuda" or "mps".
    """
    check_device(device)
    if device == "auto":
        device = next(filter(is_installed, GPUS), "cpu")
    if device != "cpu" and (reason := obstacle(device)):
        log.warning("No %s device is available, so the CPU is used: %s.", device.upper(), reason)
        return "cpu"
    return device


@cache
def is_installed(gpu: str) -> bool:
    """Whether this computer has the driver for "cuda" or "mps", whatever torch makes of it."""
    if gpu == "mps":
        return sys.platform == "darwin"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def obstacle(gpu: str) -> str | None:
    """Why "cuda" or "mps" cannot be used, and what to do about it; None if it can. This may import torch."""
    if not is_installed(gpu):
        return "there is no NVIDIA driver" if gpu == "cuda" else "this is no Mac"
    try:
        import torch
    except (ImportError, OSError) as error:
        return f"torch does not load ({_first_line(error)}); start with slimseg view, or install torch again"
    if getattr(torch, gpu).is_available():
        return None
    if gpu == "mps":
        return "torch finds no Apple GPU; it needs Apple silicon and a recent macOS"
    if torch.version.cuda is None:
        return "this torch is for the CPU only; run uv pip install --reinstall torch torchvision --torch-backend auto"
    return f"torch finds no GPU for its CUDA {torch.version.cuda}; update NVIDIA's driver, or install a torch that fits"


def on_device[T](device: str, start: Callable[[str], Job[T]], *, fall_back: bool = True) -> Job[T]:
    """Run a job on a device. Jobs take turns on a GPU, so whatever touches one must run through here.

    Parameters
    ----------
    device
        One of `DEVICES`.
    start
        Makes the job for "cpu", "cuda" or "mps".
    fall_back
        Whether a GPU that fails leads to a notice and a new start on the CPU.

    Returns
    -------
    object
        The job's result.
    """
    device = resolve_device(device)
    if device != "cpu":
        try:
            return (yield from _taking_turns(start(device)))
        except RuntimeError as error:
            if not fall_back:
                raise
            log.warning("The %s device failed (%s); the CPU is used.", device, _first_line(error))
    return (yield from start("cpu"))


def gpu_turn() -> threading.RLock:
    """To be held for any work on a GPU between the steps of a job."""
    return _gpu_turn


def _taking_turns[T](job: Job[T]) -> Job[T]:
    try:
        while True:
            with gpu_turn():
                progress = next(job)
            yield progress
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        with gpu_turn():
            job.close()


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
