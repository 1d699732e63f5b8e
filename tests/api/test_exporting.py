import sys

import numpy as np
import onnx
import PIL.Image
import pytest
from helpers import run

from napari_slimseg import SlimSegError, export_model, load_model
from napari_slimseg.inference.runtimes import runtime_for
from napari_slimseg.models.grid import place

RUN_WITHOUT_US = """
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["napari_slimseg"] = None
import numpy as np, onnxruntime
np.save("out.npy", onnxruntime.InferenceSession("model.onnx").run(["probabilities"], {"images": np.load("in.npy")})[0])
"""


def exported_probabilities(slimseg, name, inputs, folder):
    assert slimseg("models", "export", name, "-o", folder / "model.onnx", "--format", "onnx")[0] == 0
    onnx.checker.check_model(folder / "model.onnx")
    np.save(folder / "in.npy", inputs[None].astype(np.float32))
    run(sys.executable, "-c", RUN_WITHOUT_US, cwd=folder)
    return np.load(folder / "out.npy"), onnx.load(folder / "model.onnx").doc_string


def own_probabilities(name, image, plane):
    model = load_model(name)
    return runtime_for(model, "cpu")(place(image, model.card.grid), [plane]) / 255


def test_a_photo_that_is_prepared_as_the_file_says_gets_our_probabilities(slimseg, lesion, tmp_path):
    rows, columns = load_model("skin-nmode").card.grid.size
    small = PIL.Image.fromarray(lesion[0].pixels).resize((columns, rows), PIL.Image.Resampling.BILINEAR)
    theirs, manual = exported_probabilities(slimseg, "skin-nmode", np.transpose(small, (2, 0, 1)) / 255, tmp_path)
    assert f"{rows} rows and {columns} columns" in manual
    assert np.abs(theirs - own_probabilities("skin-nmode", lesion[0], 0)).mean() < 0.001


def test_a_scan_gets_our_first_pass(slimseg, ct, tmp_path):
    grid = load_model("ct-organs-d2mlp").card.grid
    theirs, manual = exported_probabilities(slimseg, "ct-organs-d2mlp", place(ct, grid).inputs(20), tmp_path)
    assert np.abs(theirs - own_probabilities("ct-organs-d2mlp", ct, 20)).max() < 1.01 / 255
    values = np.linspace(-1200, 2000, 50)
    formula = manual.partition("Scale with `")[2].partition("`")[0]
    np.testing.assert_allclose(eval(formula, {"numpy": np, "values": values}), grid.normalised(values), atol=1e-5)
    assert "non-commercial" in manual


def test_an_export_replaces_nothing_unasked_and_fits_its_name(tmp_path):
    (tmp_path / "a.onnx").write_text("mine")
    with pytest.raises(SlimSegError, match="exists already"):
        export_model("skin-nmode", tmp_path / "a.onnx")
    with pytest.raises(SlimSegError, match=r"end in \.zip"):
        export_model("skin-nmode", tmp_path / "b.onnx", "bioimageio")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["skin-nmode", "ct-organs-d2mlp"])
def test_a_package_passes_bioimage_ios_own_test(name, tmp_path):
    export_model(name, tmp_path / "model.zip")
    code = """
import os
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "BIOIMAGEIO_CACHE_PATH": "cache"}
from bioimageio.core import test_model
summary = test_model("model.zip")
assert summary.status == "passed", summary.format()
"""
    run(sys.executable, "-c", code, cwd=tmp_path)
