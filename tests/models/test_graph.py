import shutil

import pytest

from napari_slimseg import load_model
from napari_slimseg.jobs import finish
from napari_slimseg.models.graph import exporting


@pytest.fixture
def bare(tmp_path):
    folder = load_model("skin-nmode").folder
    return load_model(shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("*.onnx")))


def test_a_parents_graph_is_copied_where_it_fits(bare):
    parent = load_model("skin-nmode")
    assert not list(exporting(bare, parent))
    assert bare.graph.read_bytes() == parent.graph.read_bytes()


def test_an_export_can_be_stopped(bare):
    job = exporting(bare)
    assert next(job).stage == "Exporting"
    job.close()
    assert not bare.graph.exists()


def test_a_failed_export_names_its_cause(bare, caplog):
    (bare.folder / "weights.safetensors").write_bytes(b"nonsense")
    finish(exporting(bare))
    assert "could not be exported" in caplog.text
    assert "is damaged" in caplog.text
