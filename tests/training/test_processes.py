"""Training in real processes: kills, ranks and a bare environment."""

import subprocess
import sys
import time

import pytest
from helpers import ROOT, SLIMSEG, run

from napari_slimseg import load_model

pytestmark = pytest.mark.slow

TINY = ("--architecture", "unext-s-euler", "--set", "size=[32,32]", "--set", "batch=4")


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
from napari_slimseg.training.job import training
from napari_slimseg.training.request import Request
from napari_slimseg.training.recipes import RECIPES
data, output, steps = read_dataset(Path(sys.argv[1])), Path(sys.argv[2]), []
recipe = RECIPES["photo"].changed(size=(32, 32), minutes=0.05, batch=2)
request = Request(ARCHITECTURES["d2mlp-compact"], recipe, output, "cpu")
finish(training(request, [partial(data.open, case) for case in data.cases]), steps.append)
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


def test_the_gpu_benchmark_runs_without_napari_qt_or_pydicom():
    absent = ["napari", "qtpy", "magicgui", "pydicom", "highdicom", "nrrd"]
    script = ROOT / "benchmarks" / "gpu.py"
    hiding = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}))"
    command = [sys.executable, "-c", f"{hiding}; runpy.run_path({str(script)!r}, None, '__main__')"]
    options = ["--device", "cpu", "--runs", "1", "--steps", "2", "--stages"]
    printed = subprocess.check_output([*command, *options], text=True)
    assert "agrees on 100.00% with the CPU" in printed
    assert "Teaching five slices in 2 steps" in printed
