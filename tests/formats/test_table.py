"""The manifest and the manual follow from the table of formats."""

from fnmatch import fnmatch
from functools import partial
from pkgutil import resolve_name

import pytest
from helpers import ROOT
from npe2 import PluginManifest

from napari_slimseg.formats.table import FORMATS, image_endings, mask_formats

CONTRIBUTIONS = PluginManifest.from_file(ROOT / "napari.yaml").contributions
LEFT_TO_OTHERS = {".png", ".bmp", ".tif", ".tiff", ".zip"}


def is_offered(name):
    return any(fnmatch(name, pattern) for reader in CONTRIBUTIONS.readers for pattern in reader.filename_patterns)


def test_napari_offers_us_our_images_but_for_those_that_microscopy_uses_too():
    assert {ending for ending in image_endings() if not is_offered(f"a{ending}")} == LEFT_TO_OTHERS
    assert all(map(is_offered, ("IM0001", "CT.1.3.12.7", "I70")))
    assert not any(map(is_offered, ("a.nd2", "a.h5", "a.hdf5", "a.zarr", "a.n5", "a.ome.tif", "a.dm3", "a.mp4")))
    assert not any(reader.accepts_directories for reader in CONTRIBUTIONS.readers)


def test_napari_can_save_every_format():
    (writer,) = CONTRIBUTIONS.writers
    assert {entry.ending for kind in ("scan", "photo") for entry in mask_formats(kind)} <= {*writer.filename_extensions}
    assert [mask_formats(kind)[0].ending for kind in ("scan", "photo")] == [".nii.gz", ".png"]


@pytest.mark.parametrize("entry", FORMATS, ids=lambda entry: entry.name)
def test_each_format_s_functions_exist_and_the_manual_names_it(entry):
    for function in (entry.reader, entry.mask_reader, entry.writer, entry.parts):
        if isinstance(function, partial):
            assert callable(resolve_name(f"napari_slimseg.formats.{function.args[0]}"))
    manual = (ROOT / "docs/formats.md").read_text()
    assert entry.title in manual
    assert not entry.writer or f"| `{entry.name}` | " in manual
