"""A case is its image's content."""

import json
import os
import shutil
from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pytest
from helpers import axial, write_series
from PIL import PngImagePlugin
from sitting import swap

from napari_slimseg import SlimSegError, open_mask
from napari_slimseg.study.study import Study


def review(sitting, *names):
    """Give each case a mark of its own length, and return the masks."""
    masks = {}
    for length, name in enumerate(names, 1):
        sitting.go_to(name)
        sitting.paint((0,) * (sitting.labels.ndim - 1) + (slice(length),), 1)
        masks[name] = sitting.labels.copy()
        sitting.accept()
    sitting.quit()
    return masks


def reviewed(folder, **options):
    study = Study.open(folder, **options)
    return {
        name: study.open_work(name).annotation.labels
        for name, entry in study.entries.items()
        if entry.status == "reviewed"
    }


def same(found, expected):
    return found.keys() == expected.keys() and all(np.array_equal(found[name], expected[name]) for name in found)


def test_work_follows_renamed_moved_and_swapped_photos(sit, photos):
    masks = review(sit(photos), "case0", "case1", "case2", "case3")
    (photos / "arm").mkdir()
    (photos / "case0.png").rename(photos / "arm/mole.png")
    swap(photos / "case1.png", photos / "case2.png")
    PIL.Image.open(photos / "case5.png").save(photos / "case3.jpg")
    expected = {
        "arm/mole": masks["case0"],
        "case1": masks["case2"],
        "case2": masks["case1"],
        "case3_png": masks["case3"],
    }
    assert same(reviewed(photos, create=False), expected)
    assert same(reviewed(photos), expected)
    for name, labels in expected.items():
        assert np.array_equal(open_mask(photos / f"slimseg-study/masks/{name}_seg.png").labels, labels)
    assert Study.open(photos).unlinked() == []


def test_a_crash_at_any_move_of_a_swap_loses_nothing(sit, photos, monkeypatch):
    masks = review(sit(photos), "case1", "case2")
    swap(photos / "case1.png", photos / "case2.png")
    replace = Path.replace
    for moves in range(8):
        folder, left = shutil.copytree(photos, photos.with_name(f"copy{moves}")), iter(range(moves))

        def crashing(path, target, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return replace(path, target)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(Path, "replace", crashing)
            Study.open(folder)
        assert same(reviewed(folder), {"case1": masks["case2"], "case2": masks["case1"]}), moves


def test_a_photo_whose_tags_were_edited_keeps_its_work(sit, photos):
    masks = review(sit(photos), "case0")
    tags = PngImagePlugin.PngInfo()
    tags.add_text("Rating", "5")
    PIL.Image.open(photos / "case0.png").copy().save(photos / "case0.png", pnginfo=tags)
    assert same(reviewed(photos), masks)


def test_work_on_a_changed_or_missing_image_is_listed_and_can_be_relinked(sit, photos):
    masks = review(sit(photos), "case0", "case1")
    PIL.Image.open(photos / "case0.png").rotate(180).save(photos / "case0.png")
    (photos / "case1.png").rename(photos.parent / "away.png")
    sitting = sit(photos)
    study = sitting.review.study
    assert "reviewed" not in sitting.statuses().values()
    unlinked = {work.name: work for work in study.unlinked()}
    assert {name: work.reason for name, work in unlinked.items()} == {
        "case0": "its image has changed",
        "case1": "its image is gone",
    }

    sitting.go_to("case0")
    sitting.do(sitting.review.bulk.relink, unlinked["case0"])
    assert np.array_equal(sitting.labels, masks["case0"])
    assert (sitting.statuses()["case0"], study.unlinked()) == ("edited", [unlinked["case1"]])
    sitting.do(sitting.bench.undo)
    assert (sitting.statuses()["case0"], len(study.unlinked())) == ("predicted", 2)
    sitting.review.bulk.discard(unlinked["case0"])
    sitting.quit()
    (photos.parent / "away.png").rename(photos / "back.png")
    assert same(reviewed(photos), {"back": masks["case1"]})
    assert Study.open(photos).unlinked() == []


def test_work_is_relinked_to_a_scan_whose_header_was_mended(sit, scans):
    masks = review(sit(scans), "a")
    scan = nibabel.load(scans / "a.nii.gz")
    nibabel.save(nibabel.Nifti1Image(np.asarray(scan.dataobj), scan.affine * (1, 1, 1.5, 1)), scans / "a.nii.gz")
    sitting = sit(scans)
    sitting.go_to("a")
    sitting.do(sitting.review.bulk.relink, *sitting.review.study.unlinked())
    assert np.array_equal(sitting.labels, masks["a"])


@pytest.mark.parametrize("heights", [[0, -3, -6, -9], [0, -3, -9, -12]], ids=["tilted", "tilted with a gap"])
def test_a_tilted_series_is_reviewed_and_opens_again(sit, tmp_path, ct, heights):
    write_series(
        tmp_path / "study/a", ct.voxels[10:14], axial(heights), cosines=(1, 0, 0, 0, 0.96, 0.28), spacing=(3, 3)
    )
    sitting = sit(tmp_path / "study")
    sitting.statuses()
    assert not sitting.case.work.is_outdated()
    masks = review(sitting, "a")
    assert same(reviewed(tmp_path / "study"), masks)
    assert Study.open(tmp_path / "study").unlinked() == []


def test_images_that_differ_only_where_the_listing_does_not_look(sit, tmp_path, lesion):
    (tmp_path / "twins").mkdir()
    for name, corner in (("a", 0), ("b", 255)):
        pixels = lesion[0].pixels.copy()
        pixels[123, 456] = corner
        PIL.Image.fromarray(pixels).save(tmp_path / f"twins/{name}.bmp")
    masks = review(sit(tmp_path / "twins"), "a")
    swap(tmp_path / "twins/a.bmp", tmp_path / "twins/b.bmp")
    sitting = sit(tmp_path / "twins")
    assert not sitting.go_to("a").annotation.standing.accepted
    assert np.array_equal(sitting.go_to("b").annotation.labels, masks["a"])


def test_a_patient_who_sorts_first_in_a_flat_dicom_folder_takes_nobodys_work(sit, tmp_path, ct):
    folder = tmp_path / "flat"

    def add_patient(letter, start):
        for path in write_series(folder, ct.voxels[start : start + 3], axial([0, -3, -6]), spacing=(3, 3)):
            path.rename(path.with_name(letter + path.name))

    add_patient("m", 10), add_patient("n", 20)
    sitting = sit(folder)
    masks = review(sitting, *sitting.review.queue.names)
    add_patient("a", 30)
    study = Study.open(folder)
    for name, entry in study.entries.items():
        annotation = study.open_work(name).annotation
        start = next(
            start
            for start in (10, 20, 30)
            if np.array_equal(annotation.image.voxels[:, 50], np.maximum(ct.voxels[start : start + 3, 50], -1024))
        )
        assert entry.status == ("new" if start == 30 else "reviewed")
        assert start == 30 or np.array_equal(annotation.labels, list(masks.values())[start // 20])


def test_the_parent_and_a_sub_folder_see_the_work_and_say_so(sit, photos, tmp_path):
    clinic = tmp_path / "clinic"
    clinic.mkdir()
    monday = photos.rename(clinic / "monday")
    masks = review(sit(monday), "case0")
    assert same(reviewed(clinic, create=False), {"monday/case0": masks["case0"]})
    assert not (clinic / "slimseg-study").exists()
    (clinic / "tuesday").mkdir()
    (monday / "case5.png").rename(clinic / "tuesday/late.png")
    sitting = sit(clinic)
    assert sitting.statuses()["monday/case0"] == "reviewed"
    late = review(sitting, "tuesday/late")
    assert same(reviewed(clinic / "tuesday"), {"late": late["tuesday/late"]})


def test_a_moved_study_and_its_own_folder_open_alike(sit, photos, tmp_path):
    masks = review(sit(photos), "case0")
    moved = Path(shutil.move(photos, tmp_path / "moved"))
    assert same(reviewed(moved), masks)
    assert same(reviewed(moved / "slimseg-study"), masks)


def test_another_disc_at_the_same_place_gets_none_of_the_work(sit, photos, user_folder, monkeypatch):
    mkdir = Path.mkdir

    def read_only(self, *arguments, **options):
        if self.is_relative_to(photos):
            raise OSError(30, "Read-only file system")
        mkdir(self, *arguments, **options)

    monkeypatch.setattr(Path, "mkdir", read_only)
    before = sorted(photos.rglob("*"))
    masks = review(sit(photos), "case0")
    assert sorted(photos.rglob("*")) == before
    assert Study.open(photos).layout.folder.is_relative_to(user_folder)
    first_disc = (photos / "case0.png").read_bytes()
    PIL.Image.open(photos / "case0.png").rotate(180).save(photos / "case0.png")
    assert reviewed(photos) == {}
    (photos / "case0.png").write_bytes(first_disc)
    assert same(reviewed(photos), masks)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_records_that_an_editor_saved_again(sit, photos, encoding):
    masks = review(sit(photos), "case0")
    for path in photos.rglob("*.json"):
        path.write_text(path.read_text(), encoding, newline="\r\n")
    assert same(reviewed(photos), masks)


@pytest.mark.parametrize(
    ("file", "content"), [("case0_seg.json", "{"), ("case0_seg.json", "[]"), ("case0_seg.png", "x")]
)
def test_damaged_work_is_named_and_never_replaced(sit, photos, slimseg, file, content):
    review(sit(photos), "case0")
    (photos / "slimseg-study/masks" / file).write_text(content)
    sitting = sit(photos)
    sitting.do(sitting.review.go_to, "case0")
    assert (sitting.statuses()["case0"], f"{file} is damaged" in sitting.bench.message) == ("failed", True)
    sitting.do(sitting.review.bulk.segment_new)
    assert (photos / "slimseg-study/masks" / file).read_text() == content
    status, table, errors = slimseg("measure", photos, "--csv")
    assert (status, "case1" in table, "case0 is left out" in errors) == (1, True, True)


def test_a_study_of_a_newer_release_is_refused(sit, photos):
    review(sit(photos), "case0")
    index = photos / "slimseg-study/study.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"format_version": 3}))
    with pytest.raises(SlimSegError, match="newer release"):
        Study.open(photos)


def test_a_deleted_mask_is_not_reviewed(sit, photos):
    review(sit(photos), "case0")
    (photos / "slimseg-study/masks/case0_seg.png").unlink()
    assert Study.open(photos).entries["case0"].status == "new"


def test_a_folder_whose_name_is_not_utf_8(sit, photos):
    folder = photos.rename(photos.with_name(os.fsdecode(b"caf\xe9")))
    (folder / "case0.png").rename(folder / os.fsdecode(b"\xe9.png"))
    masks = review(sit(folder), os.fsdecode(b"\xe9"))
    assert same(reviewed(folder), masks)
    lone = sit()
    lone.do(lone.bench.files.open_image, folder / "case1.png")
    lone.paint(np.s_[0, :3], 1)
    assert lone.bench.save_all() == []
