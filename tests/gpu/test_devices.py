import ctypes.util
import sys

import pretend_gpu
import pytest
import torch
from helpers import dice, run

from napari_slimseg import segment
from napari_slimseg.inference import devices
from napari_slimseg.inference.transfers import has_bfloat16


@pytest.fixture
def nvidia_card(monkeypatch):
    monkeypatch.setattr(devices, "is_installed", lambda gpu: gpu == "cuda")
    monkeypatch.setattr(devices, "obstacle", devices.obstacle.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    pretend_gpu.forget_devices()
    yield
    pretend_gpu.forget_devices()


@pytest.mark.parametrize(("built_for", "remedy"), [(None, "for the CPU only; run"), ("13.0", "update NVIDIA's driver")])
def test_a_card_that_torch_cannot_use_is_explained_once(nvidia_card, built_for, remedy, monkeypatch, caplog):
    monkeypatch.setattr(torch.version, "cuda", built_for)
    assert [devices.resolve_device("auto") for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count(remedy) == 1


def test_segmenting_needs_no_torch_that_loads(nvidia_card, lesion, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert dice(segment(lesion[0]).labels == 1, lesion[1]) > 0.9
    assert "torch does not load" in caplog.text


def test_a_card_from_before_ampere_does_not_get_emulated_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    assert not has_bfloat16(torch.device("cuda"))


def test_beside_mesa_torch_keeps_its_own_kernels():
    llvm = ctypes.util.find_library("LLVM-15") or ctypes.util.find_library("LLVM-19")
    if not (llvm and torch.version.cuda and hasattr(torch.backends, "python_native")):
        pytest.skip("needs Mesa's LLVM, and a torch that uses Triton")
    code = f"""
import ctypes, torch
ctypes.CDLL({llvm!r})
from napari_slimseg.networks import ARCHITECTURES, build_network
assert torch.backends.python_native.triton.enabled
network = build_network(ARCHITECTURES["unext-s"], 3, 1, (32, 32))
assert not torch.backends.python_native.triton.enabled
torch.optim.AdamW(network.parameters())
"""
    run(sys.executable, "-c", code)
