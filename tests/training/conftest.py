from functools import partial

import pytest

from napari_slimseg.formats.datasets import read_dataset


@pytest.fixture
def cases(photo_folder):
    dataset = read_dataset(photo_folder)
    return [partial(dataset.open, case) for case in dataset.cases]


@pytest.fixture
def no_export(monkeypatch):
    """Exporting starts a process, which takes seconds."""
    monkeypatch.setattr("napari_slimseg.training.job.exporting", lambda *_: iter(()))
