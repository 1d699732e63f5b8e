from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import dice, upright_scan

from napari_slimseg import load_model, segment
from napari_slimseg.inference.devices import gpu_turn
from napari_slimseg.inference.runtimes import GraphRuntime, TorchNetwork, runtime_for
from napari_slimseg.inference.segmenting import Options, segmenting, segmenting_slice
from napari_slimseg.inference.transfers import arrays_on
from napari_slimseg.jobs import finish
from napari_slimseg.models.grid import place


def agreement(ours, reference):
    labelled = (ours > 0) | (reference > 0)
    assert labelled.sum() > 500
    return np.mean((ours == reference)[labelled])


@pytest.fixture(scope="module")
def slab(ct):
    return upright_scan(ct.voxels[14:29], (3, 3, 3))


@pytest.mark.parametrize("name", ["ct-organs-d2mlp", "ct-organs-nmode", "ct-liver-d2mlp", "skin-nmode"])
def test_a_gpu_agrees_with_the_cpu(gpu, name, slab, lesion):
    image, model = slab if name.startswith("ct") else lesion[0], load_model(name)
    (ours, prediction), (reference, _) = (finish(segmenting(image, model, Options(on))) for on in (gpu, "cpu"))
    assert ours.labels.dtype == reference.labels.dtype
    assert agreement(ours.labels, reference.labels) > 0.99
    assert isinstance(prediction.probabilities, np.ndarray)


def test_the_best_quality_and_one_slice(gpu, slab, lesion):
    assert dice(segment(lesion[0], device=gpu, quality="best").labels == 1, lesion[1]) > 0.9
    model = load_model("ct-organs-nmode")
    ours, reference = (finish(segmenting_slice(slab, model, Options(on), 7)).labels for on in (gpu, "cpu"))
    assert agreement(ours, reference) > 0.98


def test_several_threads_take_turns(gpu, lesion):
    with ThreadPoolExecutor(3) as pool:
        masks = list(pool.map(lambda _: segment(lesion[0], device=gpu), range(3)))
    assert all(dice(mask.labels == 1, lesion[1]) > 0.9 for mask in masks)


@pytest.mark.parametrize("dtype", ["int16", ">i2", "uint16", "int32", "float64"])
def test_torch_resamples_as_numpy_does(gpu, ct, dtype):
    voxels = ct.voxels[:11].clip(0 if dtype == "uint16" else -1000).astype(dtype)[:, ::-1]
    if dtype == "float64":
        voxels[:, 50:60] = np.nan
    voxels.flags.writeable = False
    placement = place(upright_scan(voxels, (1.5, 3, 3)), load_model("ct-organs-d2mlp").card.grid)
    with gpu_turn():
        ours = arrays_on(gpu).to_host(placement.batch(range(6), arrays_on(gpu)))
    expected = placement.batch(range(6))
    assert expected.std() > 0.1
    assert np.abs(ours - expected).max() < 1.01 / 255


def test_a_gpu_that_runs_out_of_memory_gets_smaller_batches(pretended, slab, monkeypatch, caplog):
    run, sizes = TorchNetwork.__call__, []

    def cramped(self, inputs):
        sizes.append(len(inputs))
        if len(inputs) > 4:
            raise torch.OutOfMemoryError
        return run(self, inputs)

    monkeypatch.setattr(TorchNetwork, "__call__", cramped)
    ours, reference = (segment(slab, "ct-organs-nmode", device=on).labels for on in (pretended, "cpu"))
    assert agreement(ours, reference) > 0.99
    assert max(sizes) > 4
    assert not caplog.text


def test_after_a_gpu_fails_the_cpu_runs_the_graph(pretended, slab, monkeypatch, caplog):
    def failing(self, inputs):
        raise RuntimeError("launch failure")

    monkeypatch.setattr(TorchNetwork, "__call__", failing)
    assert np.array_equal(segment(slab, device=pretended).labels, segment(slab, device="cpu").labels)
    assert caplog.text.count("launch failure") == 1
    assert isinstance(runtime_for(load_model("ct-organs-d2mlp"), "cpu"), GraphRuntime)


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda ones: ones + torch.ones(3), "two devices"),
        (lambda ones: ones.double(), "float64"),
        (lambda ones: np.asarray(ones), "numpy"),
        (lambda ones: ones.mode(), "MPS has no"),
        (lambda ones: torch.nn.utils.clip_grads_with_norm_(with_gradient(ones), 1, ones[0], foreach=True), "foreach"),
    ],
)
def test_the_pretended_gpu_refuses_what_a_real_one_does(pretended, misuse, complaint):
    with gpu_turn(), pytest.raises((RuntimeError, TypeError), match=complaint):
        misuse(torch.ones(3, device=pretended))


def with_gradient(weight):
    weight.requires_grad_().sum().backward()
    return weight
