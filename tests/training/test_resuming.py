import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from napari_slimseg import SlimSegError, load_model, open_image, segment
from napari_slimseg.jobs import finish
from napari_slimseg.models.store import discard_run, unfinished_runs, user_store
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.training import loop
from napari_slimseg.training.job import resuming, training
from napari_slimseg.training.recipes import RECIPES
from napari_slimseg.training.request import Request

pytestmark = pytest.mark.usefixtures("no_export")

VERSION_1 = Path(__file__).with_name("version_1")
MODEL_FILES = ["card.json", "weights.safetensors"]


@pytest.fixture
def tiny(monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    return Request.of(ARCHITECTURES["unext-s-euler"], "photo", device="cpu", size=(32, 32), steps=12, batch=4)


@pytest.fixture
def version_1(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_1, tmp_path / "version_1"))


def after_five_steps(request, cases):
    running = training(request, cases)
    list(islice(running, len(cases) + 5))
    return running


def steps_and_model(job):
    seen = []
    model = finish(job, seen.append)
    return [step.number for step in seen if isinstance(step, loop.Step)], model


def files_in(folder):
    return sorted(file.name for file in folder.iterdir())


def test_a_request_picks_its_recipe_and_folder():
    request = Request.of(load_model("skin-nmode"), "photo", steps=5)
    assert request.recipe == RECIPES["photo-fine-tune"].changed(minutes=None, steps=5)
    assert request.output == user_store() / "skin-nmode-tuned-1"
    request = Request.of(ARCHITECTURES["unet"], "scan", name="mine")
    assert (request.recipe, request.output) == (RECIPES["ct"], user_store() / "mine")


def test_a_request_needs_no_torch():
    code = "import sys, napari_slimseg.training.request; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("optimiser", ["muon", "adamw", "sgd"])
def test_a_repeated_request_ends_like_an_unbroken_one(tiny, cases, tmp_path, optimiser):
    request = replace(tiny, recipe=tiny.recipe.changed(optimiser=optimiser))
    unbroken = finish(training(replace(request, output=tmp_path / "whole"), cases))
    after_five_steps(request, cases).close()
    steps, resumed = steps_and_model(training(request, cases))
    assert steps == list(range(6, 13))
    np.testing.assert_equal(resumed.weights(), unbroken.weights())
    assert files_in(resumed.folder) == MODEL_FILES


def test_a_run_resumes_without_its_cases_and_keeps_no_image_or_name(tiny, cases, tmp_path):
    request = replace(tiny, validate=["case[01]"])
    unbroken = finish(training(replace(request, output=tmp_path / "whole"), cases))
    after_five_steps(request, cases).close()
    (folder,) = unfinished_runs()
    assert not any(b"case0" in file.read_bytes() for file in folder.iterdir())
    steps, resumed = steps_and_model(resuming(folder, "cpu"))
    assert steps == list(range(6, 13))
    np.testing.assert_equal(resumed.weights(), unbroken.weights())
    assert files_in(folder) == MODEL_FILES


def test_another_request_leaves_an_unfinished_run_as_it_is(tiny, cases):
    after_five_steps(tiny, cases).close()
    with pytest.raises(SlimSegError, match="other data or settings"):
        finish(training(tiny, cases[1:]))
    assert steps_and_model(resuming(tiny.output, "cpu"))[0] == list(range(6, 13))


def test_a_living_run_is_not_offered_discarded_or_joined(tiny, cases):
    running = after_five_steps(tiny, cases)
    assert not list(unfinished_runs())
    with pytest.raises(SlimSegError, match="being trained"):
        discard_run(tiny.output)
    with pytest.raises(SlimSegError, match="being trained"):
        finish(resuming(tiny.output, "cpu"))
    running.close()
    assert list(unfinished_runs()) == [tiny.output]
    discard_run(tiny.output)
    assert not tiny.output.exists()


def test_discarding_a_run_that_has_ended_since_keeps_its_model(tiny, cases):
    finish(training(tiny, cases))
    discard_run(tiny.output)
    assert files_in(tiny.output) == MODEL_FILES


def test_a_damaged_run_says_so(tiny, cases):
    after_five_steps(tiny, cases).close()
    (tiny.output / "unfinished.safetensors").write_bytes(b"nonsense")
    with pytest.raises(SlimSegError, match="damaged run"):
        finish(resuming(tiny.output))


def test_a_version_1_checkpoint_resumes_by_its_command(version_1, slimseg, monkeypatch):
    settings = "size=[32,32] steps=12 batch=4 widths=[4,4,4,4,4] encoder_depths=[0,0,0,0,0] decoder_depths=[0,0,0,0]"
    command = ["train", "photos", "-o", "command", "--architecture", "d2mlp-compact", "--device", "cpu"]
    command += [word for setting in settings.split() for word in ("--set", setting)]
    assert "other data or settings" in slimseg(*command, "--set", "seed=1")[2]
    steps, step = [], loop.Run._step
    monkeypatch.setattr(loop.Run, "_step", lambda run: steps.append(run.tally.step + 1) or step(run))
    assert slimseg(*command)[0] == 0
    assert steps == list(range(6, 13))
    assert files_in(Path("command")) == MODEL_FILES


@pytest.mark.parametrize("parent_is_gone", [False, True])
def test_a_version_1_run_of_the_viewer_resumes(version_1, parent_is_gone):
    photo = open_image("photos/images/case0.png")
    if parent_is_gone:
        shutil.rmtree("parent")
    shutil.copytree("viewer", user_store() / "mine")
    (folder,) = unfinished_runs()
    steps, model = steps_and_model(resuming(folder, "cpu"))
    assert steps == list(range(6, 13))
    assert model.card.parent == "parent"
    assert model.card.verdict.after["class 1"] > 0.8
    assert np.mean((segment(photo, model).labels > 0) == (photo.pixels[..., 0] < 128)) > 0.9
    assert files_in(folder) == MODEL_FILES
