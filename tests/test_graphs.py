import os

from helpers import SLIMSEG, run

from napari_slimseg.plugin.samples import SAMPLE_CT


def test_segmenting_leaves_no_device_id_or_telemetry_queue(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    # ONNX Runtime keeps quiet by itself where it sees CI's variables.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    run(*SLIMSEG, "segment", SAMPLE_CT, "-o", tmp_path / "out", env=environment | {"HOME": str(home)})
    assert list(home.rglob("*")) == []
