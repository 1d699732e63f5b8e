from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import dice, needs_gpu, upright_scan

from napari_slimseg import Mask, load_model, segment
from napari_slimseg.images.classes import class_table
from napari_slimseg.jobs import finish
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.training import loop
from napari_slimseg.training.job import fitting
from napari_slimseg.training.recipes import RECIPES
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import preparing

TINY = RECIPES["skin"].changed(size=(32, 32), minutes=None, steps=8, batch=4, artefacts=0.5, decoys=0.5, tumours=0.5)


def trained(request, *cases, watch=lambda _: None):
    training_set = finish(preparing(request, [lambda case=case: case for case in cases]))
    return finish(fitting(training_set, request), watch)


def losses_of(request, *cases):
    steps = []
    trained(request, *cases, watch=steps.append)
    return [step.loss for step in steps if isinstance(step, loop.Step)]


@pytest.fixture
def photo_case(lesion):
    return lesion[0], Mask(lesion[1], class_table({1: "lesion"}))


def test_a_new_model_learns_with_every_augmentation(gpu, photo_case, tmp_path):
    losses = losses_of(Request(ARCHITECTURES["unext-s"], TINY.changed(steps=20), tmp_path / "a", gpu), photo_case)
    assert np.mean(losses[-4:]) < 0.9 * np.mean(losses[:4])


def test_a_two_stage_model_is_taught_one_class_with_a_verdict_and_a_preview(gpu, ct, ct_mask, tmp_path):
    scan = upright_scan(ct.voxels[14:22], (3, 3, 3))
    lesson = Mask(ct_mask.labels[14:22] == 5, class_table({1: "liver"}), scan.geometry)
    request = Request.of(load_model("ct-organs-d2mlp"), "scan", device=gpu, steps=2, batch=2, artefacts=0.5, decoys=0.5)
    previews = []

    def watch(step):
        if isinstance(step, loop.Step):
            previews.append(step.run.preview(scan, 4))

    assert trained(request, (scan, lesson), watch=watch).card.verdict.held_back.startswith("1 of 8 slices")
    assert dice(previews[-1] == 5, lesson.labels[4] == 1) > 0.8


def test_the_cpu_goes_on_from_where_a_gpu_failed(pretended, photo_case, tmp_path, monkeypatch, caplog):
    step, devices = loop.Run._step, []

    def failing(self):
        if self.tally.step == 5 and self.ranks.device.type != "cpu":
            raise RuntimeError("launch failure")
        devices.append(self.ranks.device.type)
        return step(self)

    monkeypatch.setattr(loop.Run, "_step", failing)
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    trained(Request(ARCHITECTURES["unext-s"], TINY, tmp_path / "a", pretended), photo_case)
    assert devices == ["mps"] * 5 + ["cpu"] * 3
    assert "launch failure" in caplog.text


@needs_gpu
def test_a_cuda_graph_learns_as_eager_torch_does(photo_case, tmp_path, caplog):
    parent = load_model("skin-nmode")
    photo, mask = photo_case
    lesson = photo, replace(mask, labels=np.roll(mask.labels, 40, 1))
    requests = [Request.of(parent, "photo", device="cuda", steps=15, cuda_graph=on) for on in (True, False)]
    replayed, eager = (losses_of(request, lesson) for request in requests)
    np.testing.assert_allclose(replayed, eager, atol=0.1)
    assert "CPU is used" not in caplog.text


@needs_gpu
def test_cuda_learns_a_lesson(ct, ct_mask, caplog):
    without_spleen = replace(ct_mask, labels=ct_mask.labels * (ct_mask.labels != 7))
    request = Request.of(load_model("ct-organs-d2mlp"), "scan", device="cuda", steps=150, parent_share=0)
    labels = segment(ct, trained(request, (ct, without_spleen)), device="cuda").labels
    assert np.count_nonzero(labels == 7) < 0.2 * np.count_nonzero(ct_mask.labels == 7)
    assert dice(labels == 5, ct_mask.labels == 5) > 0.9
    assert "CPU is used" not in caplog.text


def test_each_rank_takes_its_own_gpu_before_it_joins(monkeypatch):
    calls = []
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "1")
    monkeypatch.setenv("LOCAL_RANK", "2")
    monkeypatch.setattr(torch.cuda, "set_device", calls.append)
    monkeypatch.setattr(torch.distributed, "init_process_group", calls.append)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 2)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 4)
    monkeypatch.setattr("atexit.register", lambda _: None)
    assert loop.Ranks.join("cuda").device == torch.device("cuda:2")
    assert calls == [2, "nccl"]
