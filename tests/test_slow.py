"""Installs, kills, clusters and very large inputs, all in real processes."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pytest
from helpers import assert_organs_in_place, dice
from isal import igzip

from napari_slimseg import load_model, open_mask
from napari_slimseg.editing.annotation import Maker
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.study.autosave import leftovers

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
SLIMSEG = (sys.executable, "-m", "napari_slimseg")
TINY = ("--architecture", "unext-s-euler", "--set", "size=[32,32]", "--set", "batch=4")

OFFLINE_SAMPLE = """
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit("went online"))
import npe2, napari_slimseg as slimseg
assert slimseg.__file__.startswith(sys.prefix)
manager = npe2.PluginManager.instance()
manager.discover()
assert len(manager.get_manifest("napari-slimseg").contributions.sample_data) == 2
assert str(slimseg.load_model("skin-nmode").folder).startswith(sys.prefix)
from napari_slimseg.plugin.samples import SAMPLE_CT
slimseg.save_mask(slimseg.segment(slimseg.open_image(SAMPLE_CT)), "mask.nii.gz")
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, **options)


def capped(gigabytes):
    return lambda: resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * 2**30),) * 2)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_segments_the_sample_offline(tmp_path, source):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    requirement = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    run(python, "-m", "pip", "install", "--no-deps", requirement)
    # The dependencies are borrowed from this environment, without its own copy of the package.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    for installed in Path(sysconfig.get_path("purelib")).iterdir():
        if "slimseg" not in installed.name and not (packages / installed.name).exists():
            (packages / installed.name).symlink_to(installed)
    run(python, "-I", "-c", OFFLINE_SAMPLE, cwd=tmp_path)
    assert_organs_in_place(open_mask(tmp_path / "mask.nii.gz"))
    assert b"skin-d2mlp" in run(tmp_path / "env/bin/slimseg", "models", capture_output=True).stdout


def test_every_command_in_the_manifest_imports():
    from npe2 import PluginManifest

    manifest = PluginManifest.from_file(ROOT / "napari.yaml")
    manifest.validate_imports()
    assert [item.command for item in manifest.contributions.menus["napari/layers/segment"]] == ["napari-slimseg.dock"]


EDITING_FOR_EVER = """
import itertools, sys
import numpy as np
from napari_slimseg import open_image
from napari_slimseg.editing.annotation import Annotation, Maker
from napari_slimseg.editing.change import Change
from napari_slimseg.study.autosave import lone_autosave
annotation = Annotation.blank(open_image(sys.argv[1]))
autosave = lone_autosave(annotation, sys.argv[1])
for edit in itertools.count(1):
    annotation.apply(Change(np.array([edit]), np.array([1], np.uint8)), Maker.HAND)
    annotation.toggle_slice(edit % 3, edit // 3 % 100)
    autosave.flush()
    print(edit, flush=True)
"""


def test_fifty_kills_in_the_middle_of_saving_lose_nothing(ct):
    delays = random.Random(0)
    for _ in range(50):
        with subprocess.Popen([sys.executable, "-c", EDITING_FOR_EVER, SAMPLE_CT], stdout=subprocess.PIPE) as process:
            first = process.stdout.readline()
            time.sleep(delays.uniform(0, 0.15))
            process.kill()
            saved = int((first + process.stdout.read()).split()[-1])
        (leftover,) = leftovers()
        annotation = leftover.slot.load(ct)
        edits = np.count_nonzero(annotation.labels)
        assert edits in (saved, saved + 1)
        assert np.flatnonzero(annotation.makers == Maker.HAND).tolist() == list(range(1, edits + 1))
        assert len(annotation.confirmed.slices) == edits
        leftover.slot.delete()


IN_A_WINDOW = """
import os, signal, sys, napari
from qtpy.QtCore import QTimer
from napari_slimseg.plugin.launch import open_paths
viewer = napari.Viewer()
dock = open_paths(viewer, [])
def edit():
    if (mask := dock.workspace.mask) is None:
        return QTimer.singleShot(20, edit)
    mask.layer.paint((100, 50, 60), 2)
    mask.layer.paint((105, 50, 60), 2)
    mask.layer.undo()
    if sys.argv[1] == "kill":
        QTimer.singleShot(5000, lambda: os.kill(os.getpid(), signal.SIGKILL))
    else:
        dock.segment.segment()
        viewer.close()
edit()
napari.run()
"""


@pytest.mark.parametrize(("ending", "status"), [("kill", -signal.SIGKILL), ("close", 0)])
def test_a_window_that_is_killed_or_closed_in_mid_run_keeps_the_last_edit(ct, ending, status):
    ended = subprocess.run([sys.executable, "-c", IN_A_WINDOW, ending], capture_output=True, text=True, timeout=120)
    assert (ended.returncode, "Traceback" in ended.stderr) == (status, False), ended.stderr
    (leftover,) = leftovers()
    assert leftover.slot.load(ct).labels[[100, 105], 50, 60].tolist() == [2, 0]


def test_a_disk_that_fills_up_leaves_the_old_mask(tmp_path):
    command = (*SLIMSEG, "segment", SAMPLE_CT, "-o", tmp_path, "--overwrite")
    run(*command)
    before = (tmp_path / "example_ct_seg.nii.gz").read_bytes()
    small_files = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))  # noqa: E731
    ended = subprocess.run(command, capture_output=True, text=True, preexec_fn=small_files)
    assert ended.returncode == 1
    assert "could not be written" in ended.stderr
    assert [file.read_bytes() for file in tmp_path.glob("*.*") if file.is_file()] == [before]


def test_training_resumes_after_a_kill(photo_folder, tmp_path):
    command = (*SLIMSEG, "train", photo_folder, "-o", tmp_path / "mine", *TINY, "--minutes", "0.7")
    with subprocess.Popen(command) as process:
        while not (tmp_path / "mine/checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.1)
        process.kill()
    progress = run(*command, capture_output=True, text=True).stderr
    assert int(progress.partition("%")[0].split()[-1]) >= 70
    assert load_model(tmp_path / "mine").graph.exists()


TWO_RANKS = """
import hashlib, sys
from functools import partial
from pathlib import Path
from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.jobs import finish
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.training.job import Order, training
from napari_slimseg.training.recipes import RECIPES
data, output, steps = read_dataset(Path(sys.argv[1])), Path(sys.argv[2]), []
recipe = RECIPES["photo"].changed(size=(32, 32), minutes=0.05, batch=2)
order = Order(ARCHITECTURES["d2mlp-compact"], recipe, output, "cpu")
finish(training(order, [partial(data.open, case) for case in data.cases]), steps.append)
last = [step for step in steps if hasattr(step, "run")][-1]
weights = b"".join(weight.detach().numpy().tobytes() for weight in last.run.network.parameters())
output.with_name(f"rank{last.run.ranks.own}").write_text(f"{hashlib.sha256(weights).hexdigest()} {last.loss}")
"""


def test_training_ranks_see_other_batches_and_end_with_equal_weights(photo_folder, tmp_path):
    (tmp_path / "ranks.py").write_text(TWO_RANKS)
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1")
    run(*torchrun, tmp_path / "ranks.py", photo_folder, tmp_path / "mine")
    first, second = ((tmp_path / f"rank{rank}").read_text().split() for rank in (0, 1))
    assert first[0] == second[0]
    assert first[1] != second[1]
    run(*torchrun, "-m", "napari_slimseg", "train", photo_folder, "-o", tmp_path / "command", *TINY, "--set", "steps=3")
    assert load_model(tmp_path / "command").graph.exists()


def test_a_cluster_gives_the_same_masks_and_a_killed_worker_loses_no_case(tmp_path):
    from distributed import LocalCluster

    (tmp_path / "in").mkdir()
    for index in range(8):
        nibabel.save(nibabel.load(SAMPLE_CT).slicer[:, :, 8 * index :], tmp_path / f"in/{index}.nii.gz")
    run(*SLIMSEG, "segment", tmp_path / "in", "-o", tmp_path / "here")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        command = (
            *SLIMSEG,
            "segment",
            tmp_path / "in",
            "-o",
            tmp_path / "there",
            "--scheduler",
            cluster.scheduler_address,
        )
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            assert len(process.stdout.readlines()) == 7
    assert process.returncode == 0
    for mask in (tmp_path / "here").glob("*.gz"):
        assert mask.read_bytes() == (tmp_path / "there" / mask.name).read_bytes()


def test_headers_and_cards_that_claim_too_much_are_refused_under_a_memory_cap(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((4000, 4000, 4000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(999))
    (tmp_path / "b.nrrd").write_text("NRRD0004\ntype: short\ndimension: 3\nsizes: 4000 4000 4000\nencoding: gzip\n\n")
    (tmp_path / "c.mha").write_text(
        "NDims = 3\nDimSize = 4000 4000 4000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    ended = subprocess.run(
        (*SLIMSEG, "segment", tmp_path, "-o", tmp_path / "out"), capture_output=True, text=True, preexec_fn=capped(1)
    )
    assert (ended.returncode, ended.stderr.count("over the limit")) == (1, 3)

    model = shutil.copytree(load_model("ct-organs-d2mlp").folder, tmp_path / "model")
    card = json.loads((model / "card.json").read_text())
    card["architecture"]["widths"] = [16384] * 5
    (model / "card.json").write_text(json.dumps(card))
    command = (*SLIMSEG, "segment", SAMPLE_CT, "-o", tmp_path / "out", "--model", model)
    assert "do not fit its card" in subprocess.run(command, capture_output=True, text=True, preexec_fn=capped(3)).stderr


def test_a_100_megapixel_photo(tmp_path, lesion):
    photo, truth = lesion
    PIL.Image.fromarray(photo.pixels).resize((12000, 9000), PIL.Image.Resampling.NEAREST).save(tmp_path / "big.jpg")
    run(*SLIMSEG, "segment", tmp_path / "big.jpg", "-o", tmp_path, preexec_fn=capped(3))
    assert dice(open_mask(tmp_path / "big_seg.png").labels[7::15, 7::15] == 1, truth) > 0.9


def test_a_scan_of_1024_by_1024_by_3000(tmp_path, ct, ct_mask):
    """Within the memory of the image and its mask, plus 1.5 GB."""
    header = nibabel.Nifti1Header()
    header.set_data_shape((1024, 1024, 3000))
    header.set_data_dtype(np.int16)
    header.set_sform(np.diag([-3 / 8, -3 / 8, -3 / 25, 1]), "scanner")
    with igzip.open(tmp_path / "big.nii.gz", "wb", 0) as stream:
        header.write_to(stream)
        for index in range(120):
            plane = np.pad(ct.voxels[min(index, 111)], ((0, 27), (0, 6)), constant_values=-1000).astype(np.int16)
            stream.writelines([plane.repeat(8, 0).repeat(8, 1).tobytes()] * 25)
    run(*SLIMSEG, "segment", tmp_path / "big.nii.gz", "-o", tmp_path, preexec_fn=capped(3 * 3000 / 1024 + 1.5))
    labels = open_mask(tmp_path / "big_seg.nii.gz").labels
    assert dice(labels[12::25, 4::8, 4::8][:112, :101, :122] == 5, ct_mask.labels == 5) > 0.93


def test_the_gpu_benchmark_runs_without_napari_qt_or_the_format_libraries(ct, tmp_path):
    np.save(tmp_path / "scan.npy", ct.voxels[10:40])
    absent = ["napari", "qtpy", "magicgui", "nibabel", "pydicom", "highdicom", "nrrd", "isal", "onnx", "onnxruntime"]
    script = Path(__file__).parents[1] / "benchmarks" / "gpu.py"
    hiding = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}))"
    command = [sys.executable, "-c", f"{hiding}; runpy.run_path({str(script)!r}, None, '__main__')"]
    options = "--spacing 3 3 3 --slices 30 --device cpu --runs 1 --paper-size 64 --paper-batch 2 --steps 3"
    printed = subprocess.check_output([*command, tmp_path / "scan.npy", *options.split()], text=True)
    assert "agrees with the CPU's on 100.00%" in printed
    assert "samples a second" in printed
