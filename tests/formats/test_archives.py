import pickle
import shutil
import zipfile

import numpy as np
import pytest
from helpers import axial, write_series

from napari_slimseg import SlimSegError, open_image
from napari_slimseg.formats import archives
from napari_slimseg.formats.opening import list_images

VOXELS = np.random.default_rng(0).integers(-1000, 500, (3, 8, 10))


def zipped(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def slices(folder, prefix=""):
    return {prefix + file.name: file.read_bytes() for file in write_series(folder, VOXELS, axial([2, 1, 0]))}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("prefix", ["", "a/b/", "a\\", "../../", "/"])
def test_a_zipped_series_is_the_same_image_and_nothing_is_written(tmp_path, method, prefix):
    strays = {"__MACOSX/._1.dcm": b"\0\5", "readme.txt": b"hello", "preview.jpg": b"x"}
    path = zipped(tmp_path / "case.zip", slices(tmp_path / "ct", prefix) | strays, method)
    before = sorted(tmp_path.parent.rglob("*"))
    (source,), (unpacked,) = list_images([path]), list_images([tmp_path / "ct"])
    assert np.array_equal(pickle.loads(pickle.dumps(source)).open().voxels, VOXELS)
    assert (source.name, source.sample(), source.digest()) == ("case", unpacked.sample(), unpacked.digest())
    assert sorted(tmp_path.parent.rglob("*")) == before


def test_patients_in_one_archive_are_named_by_their_folders(tmp_path):
    path = zipped(tmp_path / "all.zip", slices(tmp_path / "1", "x/smith/") | slices(tmp_path / "2", "x/jones/"))
    sources = list_images([path])
    assert [source.name for source in sources] == ["all_jones", "all_smith"]
    assert len({source.digest() for source in sources}) == 2


def test_refusals(tmp_path, monkeypatch):
    files = slices(tmp_path / "ct")
    whole = zipped(tmp_path / "whole.zip", files).read_bytes()
    (tmp_path / "cut.zip").write_bytes(whole[:-30])
    flags = whole.index(b"PK\1\2") + 8
    (tmp_path / "locked.zip").write_bytes(whole[:flags] + b"\1" + whole[flags + 1 :])
    causes = {
        tmp_path / "cut.zip": "cut short",
        tmp_path / "locked.zip": "needs a password",
        zipped(tmp_path / "lzma.zip", files, zipfile.ZIP_LZMA): "another method",
        zipped(tmp_path / "nifti.zip", {"a.nii": b"x"}): "holds a.nii, but only DICOM is read",
        zipped(tmp_path / "nested.zip", {"inner.zip": whole}): "holds inner.zip",
        zipped(tmp_path / "notes.zip", {"a.txt": b"x"}): "holds no DICOM",
        shutil.make_archive(tmp_path / "ct", "gztar", tmp_path / "ct"): "archive of a kind that is not read; unpack it",
    }
    for path, cause in causes.items():
        with pytest.raises(SlimSegError, match=cause):
            open_image(path)
    for limit, cause in (("MOST_UNPACKED_BYTES", "unpacks to more than"), ("MOST_ENTRIES", "more than 2 entries")):
        monkeypatch.setattr(archives, limit, 2)
        with pytest.raises(SlimSegError, match=cause):
            open_image(tmp_path / "whole.zip")
