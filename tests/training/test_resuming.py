import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from itertools import islice
from pathlib import Path

import nibabel
import numpy as np
import pytest
import safetensors.torch

from napari_slimseg import SlimSegError, load_model, open_image, segment
from napari_slimseg.jobs import finish
from napari_slimseg.models.migration import shipped_in_version_1
from napari_slimseg.models.store import discard_run, unfinished_runs, user_store
from napari_slimseg.networks import build_network
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.training import loop
from napari_slimseg.training.job import resuming, training
from napari_slimseg.training.recipes import RECIPES
from napari_slimseg.training.request import Request

pytestmark = pytest.mark.usefixtures("no_export")

VERSION_1 = Path(__file__).with_name("version_1")
MODEL_FILES = ["card.json", "curves.csv", "curves.png", "run.json", "weights.safetensors"]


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
    assert request.recipe == RECIPES["photo-fine-tune"].changed(steps=5)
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
    assert model.card.verdict.finding == "cannot tell yet"
    assert np.mean((segment(photo, model).labels > 0) == (photo.pixels[..., 0] < 128)) > 0.9
    assert files_in(folder) == MODEL_FILES


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_fine_tune_ends_like_an_unbroken_one_whatever_became_of_its_parent(version_1, slimseg, monkeypatch, fate):
    def command(output):
        settings = ("--set", "parent_share=0.5", "--set", "frozen_stages=1")
        return "train", "photos", "-o", output, "--from", "parent", "--steps", 8, *settings

    def interrupted(run):
        if run.tally.step == 5:
            raise SystemExit(130)
        return step(run)

    step = loop.Run._step
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    slimseg(*command("whole"))
    with monkeypatch.context() as patched:
        patched.setattr(loop.Run, "_step", interrupted)
        assert slimseg(*command("broken"))[0] == 130
    shutil.rmtree("parent")
    if fate == "replaced":
        load_model("skin-nmode").copy_to(Path("parent"))
    assert slimseg(*command("broken"))[0] == 0
    whole, broken = load_model(Path("whole")), load_model(Path("broken"))
    np.testing.assert_equal(broken.weights(), whole.weights())
    assert broken.card.verdict == whole.card.verdict
    assert broken.card.verdict.held_back
    assert Path("broken/curves.csv").read_text() == Path("whole/curves.csv").read_text()
    assert files_in(broken.folder) == MODEL_FILES


@pytest.fixture
def slab_folder(tmp_path):
    source = nibabel.load(SAMPLE_CT).slicer[:, :, 90:96]
    labels = np.zeros(source.shape, np.uint8)
    labels[70:100, 40:70], labels[20:30, 30:40] = 1, 2
    for name, image in (("imagesTr", source), ("labelsTr", nibabel.Nifti1Image(labels, source.affine))):
        (tmp_path / "data" / name).mkdir(parents=True)
        nibabel.save(image, tmp_path / "data" / name / "a.nii.gz")
    (tmp_path / "data/dataset.json").write_text(json.dumps({"labels": {"0": "background", "1": "liver", "2": "cyst"}}))
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("parent", "fingerprint"),
    [
        ("ct-organs-d2mlp", "515158d1396dff85b9667a9d07c73a9dcf72fd4c94e76d3bd8894ccf54cdb507"),
        ("ct-liver-d2mlp", "b2e08a4784f957f14a4c533537a4827838c7ade581acbf8a162a80bbecde713a"),
    ],
)
def test_a_version_1_command_resumes_although_its_shipped_parent_is_another_now(
    slab_folder, tmp_path, slimseg, parent, fingerprint
):
    """The fingerprints are those that commit 6654593 wrote. Its checkpoints of 40 MB are too large to keep."""
    earlier = shipped_in_version_1(parent)
    network = build_network(earlier.architecture, 5, len(earlier.classes) + 1, earlier.grid.size)
    tally = {"step": 3, "seconds": 2, "validations": 8, "before": {"liver": 0.5}, "after": {"liver": 0.6}}
    (tmp_path / "run").mkdir()
    safetensors.torch.save_file(
        {f"network/{name}": value for name, value in network.state_dict().items()},
        tmp_path / "run/checkpoint.safetensors",
        {"format_version": "1", "run": fingerprint, "tally": json.dumps(tally)},
    )
    command = ("train", slab_folder, "-o", tmp_path / "run", "--from", parent, "--steps", 4)
    assert "other data or settings" in slimseg(*command, "--set", "seed=1")[2]
    assert slimseg(*command)[0] == 0
    model = load_model(tmp_path / "run")
    assert (model.card.grid, model.card.classes[-1].name) == (earlier.grid, "cyst")
    np.testing.assert_allclose(model.weights()["body.down.1.weight"], network.body.down[1].weight.detach(), atol=0.002)
    assert (tmp_path / "run/curves.csv").read_text().splitlines()[1].startswith("4,")


def test_a_version_1_run_without_a_checkpoint_teaches_its_labels_to_todays_model(version_1, caplog):
    stop = threading.Event()
    stop.set()
    seen = []
    model = finish(resuming(Path("organs"), "cpu", stop), seen.append)
    today = load_model("ct-organs-d2mlp").card
    assert "starts from ct-organs-d2mlp" in caplog.text
    assert (model.card.grid, model.card.classes[:-1], model.card.classes[-1].name) == (
        today.grid,
        today.classes,
        "cyst",
    )
    (example,) = next(step for step in seen if isinstance(step, loop.Step)).run.split.everything
    # The liver's box is 90 mm square, and lies on the liver.
    liver = example.labels(3)[::2, ::2] == 5
    assert liver.sum() * today.grid.pixel_mm**2 == pytest.approx(90**2, rel=0.15)
    assert today.grid.level(0) < np.median(example.inputs(3)[2][liver]) < today.grid.level(120)
