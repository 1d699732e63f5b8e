import errno
import fcntl
import shutil
import threading

import nibabel
import numpy as np
import PIL.Image
import pytest
from sitting import Disk

from napari_slimseg import SlimSegError, load_model, open_mask
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.formats.sources import Source
from napari_slimseg.inference import batch
from napari_slimseg.study.autosaves import leftovers
from napari_slimseg.study.exports import Request
from napari_slimseg.study.recent import recent_studies
from napari_slimseg.study.study import Study


def mask_file(folder, name):
    return next((folder / "slimseg-study/masks").glob(f"{name}_seg.[pn]*"))


def edit_outside(path):
    labels = np.array(PIL.Image.open(path))
    labels[-1, -5:] = 255
    PIL.Image.fromarray(labels).save(path)


def test_going_through_a_study_with_a_bad_file(sit, photos):
    (photos / "case1.png").write_text("broken")
    sitting = sit(photos)
    review = sitting.review
    sitting.accept()
    assert (review.position, "case1 was passed over" in sitting.bench.message) == ("case2", True)
    sitting.do(review.reject)
    sitting.paint(..., 0)
    sitting.accept()
    sitting.do(review.bulk.segment_new)
    expected = ["reviewed", "failed", "unusable", "nothing to segment", "predicted", "predicted"]
    assert list(sitting.statuses().values()) == expected
    assert "case1.png is damaged" in review.study.entries["case1"].reason
    doubts = [review.study.entries[name].stored.record.notes.doubt or 0 for name in review.queue.names]
    assert doubts == sorted(doubts, reverse=True)
    assert 0 < doubts[0] < 0.5


def test_previous_and_next_go_through_all_listed_cases(sit, photos):
    sitting = sit(photos)
    review = sitting.review
    sitting.accept(), review.comment("ask Łukasz"), sitting.accept()
    sitting.do(review.previous), sitting.do(review.previous), sitting.do(review.previous)
    assert review.position == "case5"
    sitting.statuses()
    review.queue.filter("reviewed")
    sitting.do(review.next), sitting.do(review.next), sitting.do(review.next)
    assert (review.queue.names, review.position) == (["case0", "case1"], "case0")
    review.queue.filter(search="łukasz")
    assert review.queue.names == ["case1"]


def test_the_order_the_last_case_and_the_model_travel_with_the_folder(sit, photos, tmp_path):
    model = load_model(shutil.copytree(load_model("skin-d2mlp").folder, tmp_path / "mine"))
    sitting = sit(photos)
    sitting.bench.choose_models([model])
    sitting.review.queue.sort("name", descending=True)
    sitting.go_to("case3")
    sitting.quit()
    assert recent_studies() == [photos]
    shutil.rmtree(model.folder)
    sitting = sit(photos.rename(tmp_path / "moved"))
    assert (sitting.review.position, sitting.review.queue.names[0]) == ("case3", "case5")
    sitting.accept()
    assert (sitting.review.position, sitting.case.annotation.standing.models) == ("case2", ("mine",))

    shutil.rmtree(tmp_path / "moved/slimseg-study/models/mine")
    sitting.go_to("case5")
    assert "no model 'mine'" in sitting.bench.message
    with pytest.raises(SlimSegError, match="No model has looked"):
        sitting.accept()


def test_opening_never_changes_a_case_and_repredicting_spares_what_is_reviewed(sit, photos):
    sitting = sit(photos)
    sitting.accept()
    sitting.paint(np.s_[0, :9])
    sitting.do(sitting.review.bulk.segment_new)
    sitting.bench.choose_models([load_model("skin-d2mlp")])
    sitting.quit()
    before = {path: path.read_bytes() for path in (photos / "slimseg-study/masks").glob("case*")}
    sitting = sit(photos)
    for name in sitting.review.queue.names:
        assert sitting.go_to(name).annotation.standing.models == ("skin-nmode",)
    assert sitting.case.predictions
    sitting.statuses()
    assert {path: path.read_bytes() for path in before} == before

    sitting.do(sitting.review.bulk.repredict)
    sitting.statuses()
    models = [entry.stored.state.models[-1] for entry in sitting.review.study.entries.values()]
    assert models == ["skin-nmode"] + ["skin-d2mlp"] * 5
    assert open_mask(mask_file(photos, "case1")).labels[0, :9].all()


def test_a_protocol_of_two_models_gives_what_the_command_gives(sit, scans, tmp_path, slimseg):
    names = ["ct-organs-d2mlp", "ct-liver-d2mlp"]
    sitting = sit()
    sitting.bench.choose_models([load_model(name) for name in names], "scan")
    sitting.do(sitting.bench.open_study, scans)
    sitting.do(sitting.review.bulk.segment_new)
    sitting.statuses()
    assert slimseg("segment", scans, "-o", tmp_path / "out", "--model", names[0], "--model", names[1])[0] == 0
    for case in "ab":
        ours, theirs = open_mask(mask_file(scans, case)), open_mask(tmp_path / f"out/{case}_seg.nii.gz")
        assert np.array_equal(ours.labels, theirs.labels)
        assert ours.classes == theirs.classes
    assert (sitting.case.annotation.classes[-1].name, sitting.case.annotation.classes[-1].inside) == ("liver tumour", 5)


def test_classes_hold_for_the_whole_study_and_can_be_taken_back_after_a_restart(sit, photos):
    sitting = sit(photos)
    classes = sitting.bench.classes
    sitting.do(classes.add, "ink"), sitting.paint(np.s_[0, :4]), sitting.accept()
    sitting.do(classes.add, "hair"), sitting.paint(np.s_[0, :6])
    sitting.do(classes.rename, 1, "mole")
    classes.select(1), sitting.do(classes.toggle_lock), sitting.accept()
    assert sitting.names == {1: "mole", 2: "ink", 3: "hair"}
    assert sitting.labels.max() == 1
    sitting.do(classes.merge, 2, 3)
    first = open_mask(mask_file(photos, "case0"))
    assert (first.labels[0, 0], [entry.name for entry in first.classes]) == (3, ["mole", "hair"])
    sitting.do(classes.delete, 3)
    assert open_mask(mask_file(photos, "case1")).values() == [1]
    sitting.quit()

    sitting = sit(photos)
    sitting.do(sitting.bench.classes.take_back), sitting.do(sitting.bench.classes.take_back)
    assert [open_mask(mask_file(photos, name)).labels[0, 0] for name in ("case0", "case1")] == [2, 3]
    assert (sitting.statuses()["case0"], sitting.case.annotation.schema.locked()) == ("reviewed", {1})


def test_two_windows_never_give_one_value_to_two_classes(sit, photos):
    first, second = sit(photos), sit(photos)
    assert (first.review.position, second.review.position) == ("case0", "case1")
    first.do(first.bench.classes.add, "ink"), second.do(second.bench.classes.add, "hair")
    first.bench.poll()
    assert first.names == second.names == {1: "lesion", 2: "ink", 3: "hair"}
    second.do(second.review.go_to, "case0")
    assert "another window" in second.bench.message
    first.paint(np.s_[0, 0]), first.go_to("case4"), first.statuses()
    assert second.go_to("case0").annotation.labels[0, 0] == 2


def test_accepting_needs_a_look_and_undo_takes_it_back(sit, photos):
    sitting = sit(photos)
    sitting.paint(np.s_[0, :3])
    sitting.accept()
    with pytest.raises(SlimSegError, match="only just appeared"):
        sitting.review.accept()
    sitting.paint(np.s_[0, :3])
    sitting.do(sitting.bench.undo)
    assert sitting.review.position == "case1"
    sitting.do(sitting.bench.undo)
    assert (sitting.review.position, sitting.statuses()["case0"], sitting.labels[0, 0]) == ("case0", "edited", 1)
    sitting.do(sitting.bench.undo)
    assert (sitting.statuses()["case0"], sitting.labels[0, 0]) == ("predicted", 0)
    sitting.do(sitting.review.reject), sitting.do(sitting.bench.undo)
    assert (sitting.review.position, sitting.statuses()["case0"]) == ("case0", "predicted")


def test_a_stray_dab_on_a_reviewed_case_is_not_reviewed(sit, photos):
    sitting = sit(photos)
    sitting.accept(), sitting.go_to("case0"), sitting.paint(np.s_[0, 0]), sitting.go_to("case3")
    assert sitting.statuses()["case0"] == "edited"
    sitting.go_to("case0"), sitting.do(sitting.bench.undo)
    assert sitting.statuses()["case0"] == "reviewed"


def test_a_scan_that_the_model_refused_is_not_nothing_to_segment(sit, scans):
    scan = nibabel.load(scans / "a.nii.gz")
    nibabel.save(nibabel.Nifti1Image(np.abs(scan.get_fdata()).astype(np.int16) // 8, scan.affine), scans / "a.nii.gz")
    sitting = sit(scans)
    assert list(sitting.bench.actions) == ["Run anyway"]
    with pytest.raises(SlimSegError, match="No model has looked"):
        sitting.accept()
    sitting.do(sitting.bench.answer, "Run anyway"), sitting.accept()
    assert sitting.review.position == "b"


def test_an_outside_edit_of_the_prepared_case_is_kept(sit, photos):
    sitting = sit(photos)
    sitting.do(sitting.review.bulk.segment_new)
    sitting.review.queue.sort("name"), sitting.bench.wait()
    edit_outside(mask_file(photos, "case1"))
    sitting.accept()
    assert (sitting.labels[-1, -1], sitting.statuses()["case1"]) == (1, "edited")
    assert np.array_equal(sitting.case.annotation.provenance == Provenance.TOOL, sitting.labels == 1)


def test_an_outside_edit_of_the_open_case_is_shown_or_else_kept_aside(sit, photos):
    sitting = sit(photos)
    sitting.statuses()
    edit_outside(mask_file(photos, "case0"))
    sitting.do(sitting.bench.poll)
    assert sitting.labels[-1, -1] == 1
    sitting.paint(np.s_[0, 0])
    PIL.Image.new("L", (200, 150), 255).save(mask_file(photos, "case0"))
    sitting.accept(), sitting.statuses()
    assert open_mask(mask_file(photos, "case0")).labels[[0, 0], [0, 1]].tolist() == [1, 0]
    (theirs,) = Study.open(photos).unlinked()
    assert open_mask(theirs.slot.existing_mask()).labels.all()


def test_a_script_that_writes_into_the_array_is_not_lost(sit, photos):
    sitting = sit(photos)
    sitting.statuses()
    sitting.labels[0, :3] = 1
    sitting.go_to("case1")
    assert (sitting.statuses()["case0"], open_mask(mask_file(photos, "case0")).labels[0, 0]) == ("edited", 1)


@pytest.mark.parametrize(
    ("error", "remedy"), [(errno.ENOSPC, "free some space"), (errno.EACCES, "permission"), (errno.EIO, "drive")]
)
def test_edits_that_cannot_be_saved_stay_unsaved_and_are_not_reviewed_on_disk(
    sit, photos, monkeypatch, tmp_path, error, remedy
):
    sitting, disk = sit(photos), Disk(monkeypatch, photos)
    sitting.statuses()
    disk.error = error
    disk.fill(".png")
    sitting.paint(np.s_[0, :3]), sitting.accept(), sitting.do(sitting.review.skip)
    (problem,) = sitting.bench.save_all()
    assert ("case0 are NOT saved" in problem, remedy in problem, "data folder" in problem) == (True, True, True)
    assert Study.open(photos, create=False).entries["case0"].status == "predicted"
    sitting.do(sitting.review.bulk.export, tmp_path / "tables", Request("tables"))
    assert "not saved yet" in sitting.bench.message
    assert (leftovers(), sitting.go_to("case0").annotation.labels[0, 0]) == ([], 1)
    disk.free()
    assert sitting.statuses()["case0"] == "reviewed"
    sitting.quit()
    assert leftovers() == []


def test_an_unforeseen_error_in_saving_is_told(sit, photos, monkeypatch):
    sitting = sit(photos)
    monkeypatch.setattr("napari_slimseg.study.work.encode_mask", lambda *_: 1 / 0)
    sitting.paint(np.s_[0, 0])
    assert "ZeroDivisionError" in sitting.bench.save_all()[0]


def test_a_study_that_cannot_be_written_to_can_be_looked_at(sit, photos, monkeypatch):
    sitting = sit(photos)
    sitting.accept(), sitting.quit()

    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(fcntl, "flock", refuse)
    Disk(monkeypatch, photos).fill()
    sitting = sit(photos)
    assert sitting.go_to("case0").annotation.standing.accepted
    assert sitting.go_to("case4").annotation.labels.any()
    assert sitting.bench.save_all() == []


def test_a_drive_without_locks(sit, photos, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    sitting = sit(photos)
    sitting.accept()
    assert sitting.statuses()["case0"] == "reviewed"


def test_a_read_that_fails_once_is_tried_again(sit, photos, monkeypatch):
    sitting = sit(photos)
    with monkeypatch.context() as patch:
        patch.setattr(Source, "open", lambda _: (_ for _ in ()).throw(SlimSegError("The drive is gone.")))
        sitting.do(sitting.review.bulk.segment_new)
    assert sitting.statuses()["case5"] == "failed"
    assert Study.open(photos).entries["case5"].status == "new"
    sitting.do(sitting.review.bulk.segment_new)
    assert set(sitting.statuses().values()) == {"predicted"}


def test_the_case_that_a_batch_is_on_opens_and_keeps_its_edits(sit, photos, monkeypatch):
    sitting, is_on_it, may_end = sit(photos), threading.Event(), threading.Event()
    segmenting = batch.segmenting

    def held_back(image, *arguments):
        if image.name == "case4" and not is_on_it.is_set():
            is_on_it.set(), may_end.wait(60)
        return (yield from segmenting(image, *arguments))

    monkeypatch.setattr(batch, "segmenting", held_back)
    sitting.review.bulk.segment_new()
    assert is_on_it.wait(60)
    sitting.review.go_to("case4")
    while sitting.review.opening:
        sitting.bench.tasks.deliver()
    sitting.paint(np.s_[0, 0])
    may_end.set(), sitting.bench.wait()
    assert (sitting.statuses()["case4"], sitting.review.study.unlinked()) == ("edited", [])


def test_a_notice_comes_with_its_own_case(sit, photos):
    PIL.Image.new("RGB", (200, 200), (225, 180, 160)).save(photos / "case1.png")
    sitting = sit(photos)
    assert sitting.bench.message == ""
    sitting.accept()
    assert "found nothing in case1" in sitting.bench.message
    sitting.accept()
    assert sitting.bench.message == ""


def test_a_flip_is_kept(sit, scans):
    sitting = sit(scans)
    labels = sitting.labels.copy()
    sitting.bench.segmenter.flip(2), sitting.accept()
    case = sitting.go_to("a")
    assert (case.image.geometry.flipped, case.annotation.standing.accepted) == ({2}, True)
    assert np.array_equal(sitting.labels, labels[..., ::-1])
    assert np.array_equal(open_mask(mask_file(scans, "a")).labels, labels)


def test_an_edited_case_has_its_doubt_again_after_a_restart(sit, scans):
    sitting = sit(scans)
    sitting.paint(np.s_[0, 0, 0])
    sitting.do(sitting.bench.tools.go_to_doubt)
    doubtful, labels = sitting.case.slice, sitting.labels.copy()
    sitting.quit()
    sitting = sit(scans)
    sitting.do(sitting.bench.tools.go_to_doubt)
    assert (sitting.case.slice, doubtful is None) == (doubtful, False)
    assert np.array_equal(sitting.labels, labels)
