"""A stand-in for Apple's GPU. It computes on the CPU, and refuses what the real one would.

That is: tensors of two devices in one operation, float64, numpy's view of device memory, operations for which torch
lists no MPS kernel, and any use outside of `gpu_turn`, where torch itself says that it has no such device.
"""

import threading
from functools import cache
from importlib.resources import files

import torch
import yaml
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from napari_slimseg.inference import devices, runtimes

MPS = torch.device("mps")
# Their first argument decides the device, and the others may be anywhere.
_COPIES = (Tensor.copy_, Tensor.data.__set__, torch._has_compatible_shallow_copy_type)
_TO_NUMPY = (Tensor.numpy, Tensor.__array__)


def is_on_gpu(value):
    return isinstance(value, Tensor) and getattr(value.untyped_storage(), "is_pretended", False)


def _put_on_gpu(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            if tensor.dtype == torch.float64:
                raise TypeError("MPS has no float64.")
            tensor.untyped_storage().is_pretended = True
    return result


def _named_device(values):
    names = (str(value) for value in values if isinstance(value, str | torch.device))
    return next((name for name in names if name in ("cpu", "mps")), None)


class _Placing(TorchFunctionMode):
    """Keeps track of which tensors are on the GPU, by a mark on their storage."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.device, Tensor.untyped_storage, torch._C._nn._parse_to):
            return function(*args, **kwargs)
        values = tree_leaves((args, kwargs))
        tensors = [value for value in values if isinstance(value, Tensor)]
        from_gpu = any(map(is_on_gpu, tensors))
        target = "cpu" if function is Tensor.cpu else _named_device(values) if _moves(function, kwargs) else None
        if target:
            args, kwargs = tree_map(lambda value: "cpu" if _named_device([value]) else value, (args, kwargs))
            result = function(*args, **kwargs)
            if tensors and from_gpu != (target == "mps"):
                result = result.clone()
            return _put_on_gpu(result) if target == "mps" else result
        if not from_gpu or function in _COPIES:
            return function(*args, **kwargs)
        if function in _TO_NUMPY:
            raise TypeError("An MPS tensor cannot be seen by numpy.")
        if function == Tensor.device.__get__:
            return MPS
        if function == Tensor.is_cpu.__get__:
            return False
        if function in (Tensor.__getitem__, Tensor.__setitem__):  # Indices may be on the CPU.
            tensors = [value for value in (args[0], *args[2:]) if isinstance(value, Tensor)]
        if any(tensor.ndim and not is_on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{function.__name__} got tensors on two devices.")
        with _Kernels():
            return _put_on_gpu(function(*args, **kwargs))


def _moves(function, kwargs):
    return function is Tensor.to or "device" in kwargs


@cache
def _without_mps_kernel():
    listing = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(listing.read_text(), yaml.CSafeLoader)}
    missing = set()
    for name, entry in entries.items():
        dispatch = entry.get("dispatch", {}) | entries[entry.get("structured_delegate", name)].get("dispatch", {})
        keys = {key for backends in dispatch for key in backends.split(", ")}
        if "CPU" in keys and "MPS" not in keys and not any(key.startswith("Composite") for key in keys):
            missing.add(f"aten::{name}")
    return missing


class _Kernels(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.name() in _without_mps_kernel():
            raise NotImplementedError(f"MPS has no {function.name()}.")
        return function(*args, **kwargs or {})


class _Turn:
    """`gpu_turn`. Only the thread that has it sees the GPU."""

    def __init__(self):
        self.lock = threading.RLock()
        self.modes = []

    def __enter__(self):
        self.lock.acquire()
        self.modes.append(None if self.modes else _Placing().__enter__())

    def __exit__(self, *error):
        if mode := self.modes.pop():
            mode.__exit__(*error)
        self.lock.release()


def plug_in(monkeypatch):
    """Make "mps" available until the patches are undone."""
    group, generator = torch._C._group_tensors_by_device_and_dtype, torch.Generator

    def by_pretended_device(*arguments):
        return {(lists[0][0].device, dtype): (lists, at) for (_, dtype), (lists, at) in group(*arguments).items()}

    class Generator(generator):
        def __new__(cls, device="cpu"):
            return generator()

    monkeypatch.setattr(devices, "_gpu_turn", _Turn())
    monkeypatch.setattr(devices, "obstacle", lambda gpu: None)
    monkeypatch.setattr(torch._C, "_group_tensors_by_device_and_dtype", by_pretended_device)
    monkeypatch.setattr(torch, "Generator", Generator)
    forget_devices()


def forget_devices():
    devices.resolve_device.cache_clear()
    runtimes._load.cache_clear()
