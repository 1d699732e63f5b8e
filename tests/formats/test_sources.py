"""Studies store samples and digests, so their values are pinned here."""

import shutil

import numpy as np
import pytest
from helpers import axial, write_series

from napari_slimseg.errors import FileError
from napari_slimseg.formats.opening import list_images

CONTENT = bytes(range(251)) * 400
HEADERS = {
    ".mhd": "NDims = 3\nDimSize = 251 20 20\nElementType = MET_UCHAR\nElementDataFile = {}\n",
    ".nhdr": "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 251 20 20\ndata file: {}\nencoding: raw\n",
}


def prints(path):
    return [(source.sample(), source.digest()) for source in list_images([path])]


def write_pinned_series(folder):
    """By hand, so that no library's choices reach the bytes."""

    def element(group, number, value):
        return np.array([group, number], "<u2").tobytes() + len(value).to_bytes(4, "little") + value

    folder.mkdir()
    for height in range(3):
        tags = [
            element(0x08, 0x60, b"CT"),
            element(0x20, 0x32, b"0\\0\\%d " % height),
            element(0x20, 0x37, b"1\\0\\0\\0\\1\\0 "),
            element(0x28, 0x10, b"\2\0"),
            element(0x28, 0x11, b"\2\0"),
            element(0x28, 0x30, b"1\\1 "),
            element(0x7FE0, 0x10, bytes(8)),
        ]
        (folder / str(height)).write_bytes(b"".join(tags))


def test_the_values_never_change(tmp_path):
    (tmp_path / "a.png").write_bytes(CONTENT)
    write_pinned_series(tmp_path / "ct")
    assert prints(tmp_path / "a.png") == [
        ("59215d4db16ec3464fdabdf4fb7aaa4f", "532b7a15676789132602005ea29b92d99a740e1e7be819d6f2a09c3feeaec72f")
    ]
    assert prints(tmp_path / "ct") == [
        ("12a78be516a4b9eddf2bb2693e21847c", "319f037589e1725913974e2b6aaf1c2e0751502c953659d3112a6101be9e2689")
    ]


@pytest.mark.parametrize("ending", HEADERS)
def test_data_files_count_and_their_names_do_not(tmp_path, ending):
    for name, content in (("a", CONTENT), ("b", CONTENT), ("c", CONTENT[::-1])):
        (tmp_path / f"{name}{ending}").write_text(HEADERS[ending].format(f"{name}.raw"))
        (tmp_path / f"{name}.raw").write_bytes(content)
    (first,), (renamed,), (other,) = (prints(tmp_path / f"{name}{ending}") for name in "abc")
    assert first == renamed
    assert not set(first) & set(other)
    (tmp_path / "a.raw").unlink()
    with pytest.raises(FileError, match=r"a\.raw, which does not exist"):
        prints(tmp_path / f"a{ending}")


def test_one_changed_byte_changes_the_digest(tmp_path):
    (tmp_path / "a.png").write_bytes(CONTENT)
    (tmp_path / "b.png").write_bytes(CONTENT[:9000] + b"\xff" + CONTENT[9001:])
    assert prints(tmp_path / "a.png")[0][1] != prints(tmp_path / "b.png")[0][1]


def test_phases_without_uids_differ_and_are_known_again_under_other_names(tmp_path):
    planes = np.arange(8)[:, None, None] * np.ones((8, 8))
    files = write_series(tmp_path / "a", planes, axial([0, 1, 2, 3] * 2), SeriesInstanceUID="", StudyInstanceUID="")
    (tmp_path / "b").mkdir()
    for number, file in enumerate(files):
        shutil.copyfile(file, tmp_path / "b" / f"{-number}.dcm")
    first, second = prints(tmp_path / "a")
    assert not set(first) & set(second)
    assert prints(tmp_path / "b") == [first, second]
