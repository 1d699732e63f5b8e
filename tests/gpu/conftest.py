"""These tests need neither napari, Qt nor pydicom, so that they run on a bare GPU server."""

import pretend_gpu
import pytest
from helpers import needs_gpu


@pytest.fixture
def pretended(monkeypatch):
    pretend_gpu.plug_in(monkeypatch)
    yield "mps"
    pretend_gpu.forget_devices()


@pytest.fixture(params=["pretended", pytest.param("cuda", marks=needs_gpu)])
def gpu(request, caplog):
    """A device's name. The test fails if the CPU had to take over."""
    yield request.getfixturevalue("pretended") if request.param == "pretended" else request.param
    assert not [record.message for record in caplog.get_records("call") if "CPU is used" in record.message]
