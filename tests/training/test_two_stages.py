"""A whole two-stage model, whose second stage is wrong on purpose: it denies the liver everywhere."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import dice, upright_scan

from napari_slimseg import Mask, load_model, segment
from napari_slimseg.inference.runtimes import Graph, TorchNetwork, refiner_for
from napari_slimseg.jobs import finish
from napari_slimseg.models.card import Refinement
from napari_slimseg.models.graph import exporting
from napari_slimseg.models.model import Model
from napari_slimseg.networks import Refiner, RefinerSettings
from napari_slimseg.training.job import training
from napari_slimseg.training.request import Request

pytestmark = pytest.mark.xdist_group("two stages")  # Or each process would export the model.

LIVER = 1


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    first = load_model("ct-liver-d2mlp")
    settings = RefinerSettings(widths=(4, 4), depth=0, state_channels=4)
    refinement = Refinement(
        architecture=settings, classes=[LIVER], slice_mm=2.5, margin_mm=20, weight=0.6, floor=0.01, first_pass_mm=0
    )
    torch.manual_seed(0)
    refiner = Refiner(settings, 1)
    refiner.decoder.head.bias.data.fill_(-5)
    model = Model(tmp_path_factory.mktemp("two"), first.card.changed(refinement=refinement, cleanup=()))
    model.write(first.weights(), {name: value.numpy() for name, value in refiner.state_dict().items()})
    shutil.copy(first.graph, model.graph)
    finish(exporting(model))
    return model


@pytest.fixture(scope="module")
def slab(ct):
    return upright_scan(ct.voxels[8:20], (3, 3, 3))


@pytest.mark.parametrize("shape", [(4, 8, 8), (22, 36, 12)])
def test_the_refiners_graph_agrees_with_torch_at_any_size(model, shape):
    inputs = np.random.default_rng(0).normal(0, 100, (1, 3, *shape)).astype(np.float32)
    graph = refiner_for(model, "cpu")
    expected = TorchNetwork(model.refiner(), "cpu")(inputs)
    assert isinstance(graph, Graph)
    assert expected[:, 1].std() > 10
    assert np.abs(graph(inputs).astype(int) - expected).mean() < 0.01


def test_the_second_stage_does_not_undo_a_lesson_and_the_verdict_judges_both(model, slab):
    liver = segment(slab, replace(model, card=model.card.changed(refinement=None))).labels > 0
    before = dice(segment(slab, model).labels == LIVER, liver)
    assert before < 0.9
    lesson = Mask(liver.astype(np.uint8), model.card.classes, slab.geometry)
    tuned = finish(training(Request.of(model, "scan", device="cpu", steps=50, batch=2), [lambda: (slab, lesson)]))
    assert dice(segment(slab, tuned).labels == LIVER, liver) > 0.94
    assert tuned.card.verdict.before["liver"] == pytest.approx(before, abs=0.05)
    assert tuned.card.verdict.is_better
    assert [graph.read_bytes() for graph in tuned.graphs] == [graph.read_bytes() for graph in model.graphs]
    np.testing.assert_equal(tuned.refiner_weights(), model.refiner_weights())
