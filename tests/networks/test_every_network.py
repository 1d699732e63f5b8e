import numpy as np
import pytest
import torch

from napari_slimseg.images import Photo
from napari_slimseg.images.classes import class_table
from napari_slimseg.inference.runtimes import GraphRuntime, TorchRuntime
from napari_slimseg.models.card import Card
from napari_slimseg.models.exporter import export_graphs
from napari_slimseg.models.grid import PhotoGrid, place
from napari_slimseg.models.model import Model
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.networks.build import build_network

SIZE = (64, 64)


def saved(network, name, folder):
    card = Card(architecture=ARCHITECTURES[name], grid=PhotoGrid(size=SIZE), classes=class_table({1: "a", 2: "b"}))
    Model(folder, card).write({key: value.numpy() for key, value in network.state_dict().items()})
    return Model.read(folder)


# Between them, these have every encoder and every solver.
EVERYDAY = (
    "d2mlp-compact", "nmode-compact", "unet-sum", "att-unet", "unext-euler", "unext-s", "malunet-multistep",
    "ege-unet", "unext-s-heun",
)  # fmt: skip


@pytest.mark.parametrize(
    "name", [name if name in EVERYDAY else pytest.param(name, marks=pytest.mark.slow) for name in ARCHITECTURES]
)
def test_backward_odd_sizes_saving_and_growing(name, tmp_path):
    torch.manual_seed(0)
    network, images = build_network(ARCHITECTURES[name], 3, 2, SIZE), torch.rand(2, 3, 37, 61)
    outputs = network(images)
    assert outputs[0].shape == (2, 2, 37, 61)
    sum(logits.square().mean() for logits in outputs).backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in network.parameters())

    with torch.no_grad():
        images = torch.rand(1, 3, 70, 33)
        (before,), loaded = network.eval()(images), saved(network, name, tmp_path).network()
        torch.testing.assert_close(loaded(images)[0], before, atol=0.02 * before.abs().max().item(), rtol=0)
        network.grow(3)
        (grown,) = network(images)
    torch.testing.assert_close(grown[:, :2], before, atol=0.02, rtol=0.02)
    assert grown[:, 2].max() < -5


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["d2mlp", "nmode-compact", "unet-heun", "att-unet", "unext", "malunet", "ege-unet", "ege-unet-multistep"]
)
def test_the_exported_graph_is_the_same_network(name, tmp_path):
    model = saved(build_network(ARCHITECTURES[name], 3, 2, SIZE), name, tmp_path)
    export_graphs(model)
    noise = place(
        Photo("noise", np.random.default_rng(0).integers(256, size=(*SIZE, 3), dtype=np.uint8)), model.card.grid
    )
    graph, eager = (run(noise, range(1)) for run in (GraphRuntime(model), TorchRuntime(model.network(), SIZE, "cpu")))
    assert np.abs(graph.astype(int) - eager).max() <= 1
    assert model.graph.stat().st_size < 1e6
