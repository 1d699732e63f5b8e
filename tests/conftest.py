import os
from functools import lru_cache
from pathlib import Path
from unittest.mock import patch

import nibabel
import numpy as np
import PIL.Image
import pytest

from napari_slimseg import open_image, segment
from napari_slimseg.inference.runtimes import Graph
from napari_slimseg.plugin.samples import SAMPLE_CT, draw_lesion

SHARED = Path(__file__).parents[2] / "shared" / "data"
os.environ["NAPARI_CONFIG"] = ""  # The user's own napari settings are neither read nor written.
os.environ.setdefault("OMP_NUM_THREADS", "1")  # torch's threads spin against those of the other test process.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Windows share one keyboard and mouse, so one process gets all their tests."""
    for item in items:
        if "qtbot" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("windows"))


@pytest.fixture(scope="session", autouse=True)
def remembering_graphs():
    """Dozens of tests segment the same sample. A graph is a pure function, so it runs once for each input."""
    run = Graph.__call__

    @lru_cache(maxsize=400)
    def remembered(graph, shape, content):
        return run(graph, np.frombuffer(content, np.float32).reshape(shape))

    def call(graph, inputs):
        assert inputs.dtype == np.float32
        return remembered(graph, inputs.shape, inputs.tobytes()).copy()

    with patch.object(Graph, "__call__", call):
        yield


@pytest.fixture(autouse=True)
def user_folder(tmp_path, monkeypatch):
    """Keep each test's models and autosaves apart from the user's own, in its subprocesses too."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user"))
    monkeypatch.setattr("napari_slimseg.models.store.user_data_path", lambda name, **_: tmp_path / "user" / name)
    return tmp_path / "user" / "napari-slimseg"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def formats(shared):
    return shared / "formats"


@pytest.fixture(scope="session")
def ct():
    return open_image(SAMPLE_CT)


@pytest.fixture(scope="session")
def ct_mask(ct):
    return segment(ct)


@pytest.fixture(scope="session")
def lesion():
    """The synthetic photo, and where its lesion is."""
    return draw_lesion()


@pytest.fixture
def photo_folder(tmp_path, lesion):
    """Six small photos in images/, with their masks in masks/."""
    photo, truth = lesion
    for folder, array in (("images", photo.pixels), ("masks", truth.astype(np.uint8) * 255)):
        (tmp_path / "photos" / folder).mkdir(parents=True)
        for index in range(6):
            variant = np.roll(np.rot90(array[::4, ::4], index), 4 * index, 1)
            PIL.Image.fromarray(variant).save(tmp_path / "photos" / folder / f"case{index}.png")
    return tmp_path / "photos"


@pytest.fixture
def slimseg(capsys):
    """Run the command in this process; give its exit status, output and errors."""
    from napari_slimseg.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def photos(photo_folder):
    """The six photos without their masks."""
    return photo_folder / "images"


@pytest.fixture
def scans(tmp_path):
    """Two scans, a and b, of the sample's upper abdomen."""
    (tmp_path / "scans").mkdir()
    for name, start in (("a", 80), ("b", 84)):
        nibabel.save(nibabel.load(SAMPLE_CT).slicer[:, :, start:], tmp_path / f"scans/{name}.nii.gz")
    return tmp_path / "scans"


@pytest.fixture
def sit():
    """Starts a scripted sitting, on a folder if one is given."""
    from sitting import Sitting

    sittings = []

    def start(folder=None):
        sittings.append(Sitting(folder))
        return sittings[-1]

    yield start
    for sitting in sittings:
        sitting.quit()
