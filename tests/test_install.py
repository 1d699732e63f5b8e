"""Installs outside the checkout."""

import sys
import sysconfig
from pathlib import Path

import pytest
from helpers import ROOT, assert_organs_in_place, run

from napari_slimseg import open_mask

pytestmark = pytest.mark.slow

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
