import getpass
from datetime import datetime, timedelta

import numpy as np
import PIL.Image
import pytest
from helpers import dice, rows_in
from sitting import Disk

from napari_slimseg import SlimSegError, load_model, measure_study


@pytest.fixture
def log_in(monkeypatch):
    def as_user(name):
        monkeypatch.setattr(getpass, "getuser", lambda: name)

    as_user("anna")
    return as_user


@pytest.fixture
def first(sit, photos, log_in):
    """Anna has accepted three photos, the first with a bar added and a comment. Its prediction is `predicted`."""
    sitting = sit(photos)
    sitting.predicted = sitting.labels.copy()
    sitting.paint(np.s_[:10, :40])
    sitting.review.comment("melanoma?")
    sitting.accepted = sitting.labels.copy()
    sitting.accept(), sitting.accept(), sitting.accept()
    sitting.statuses()
    return sitting


def files_of_the_first(photos):
    return {path: path.read_bytes() for path in (photos / "slimseg-study/masks").glob("case[012]*")}


def test_a_review_says_who_and_when_for_as_long_as_it_holds(first, photos):
    first.do(first.bench.raters.rename, "Dr Anna")
    first.go_to("case1")
    first.paint(np.s_[0])
    first.statuses()
    reviewed, edited, *_ = measure_study(photos)
    assert reviewed["reviewed_by"] == "Dr Anna"
    assert abs(datetime.fromisoformat(reviewed["reviewed_at"]) - datetime.now().astimezone()) < timedelta(minutes=10)
    assert (edited["reviewed_by"], edited["reviewed_at"]) == (None, None)


@pytest.mark.parametrize("start", ["prediction", "nothing"])
def test_a_second_rater_neither_sees_nor_changes_the_first(first, photos, start):
    before, bench = files_of_the_first(photos), first.bench
    first.do(bench.raters.add, "Ben", start)
    assert first.review.position == "case0"
    assert np.array_equal(first.labels, first.predicted * (start == "prediction"))
    assert not first.case.annotation.history.past
    assert set(first.statuses().values()) <= {"new", "predicted"}
    assert "melanoma?" not in first.review.describe("case0")
    first.paint(np.s_[-5:])
    first.accept()
    bench.classes.add("hair")
    for change in (
        lambda: bench.classes.delete(1),
        lambda: bench.classes.merge(1, 2),
        lambda: bench.classes.rename(1, "mole"),
        lambda: bench.classes.set_speck_size(9),
        lambda: bench.choose_models([load_model("skin-nmode")]),
    ):
        with pytest.raises(SlimSegError, match="Only the first rater, anna"):
            change()
    first.statuses()
    assert files_of_the_first(photos) == before
    first.do(bench.raters.choose, "anna")
    assert first.review.position == "case3"
    assert np.array_equal(first.go_to("case0").annotation.labels, first.accepted)


def test_masks_among_the_images_are_hidden_from_a_second_rater(sit, photo_folder):
    sitting = sit(photo_folder)
    assert sitting.labels.any()
    sitting.do(sitting.bench.raters.add, "Ben", "nothing")
    assert not sitting.labels.any()
    with pytest.raises(SlimSegError, match="outlines from nothing"):
        sitting.bench.segmenter.segment()
    with pytest.raises(SlimSegError, match="outlines from nothing"):
        sitting.review.bulk.segment_new()
    sitting.do(sitting.bench.open_study, photo_folder)
    assert (sitting.case, sitting.review, sitting.bench.raters.current) == (None, None, None)


def test_nothing_is_shown_until_a_colleague_has_said_who_they_are(first, sit, photos, log_in):
    first.quit()
    log_in("ben")
    second = sit(photos)
    assert (second.case, second.review, list(second.bench.actions)) == (None, None, ["anna"])
    with pytest.raises(SlimSegError, match="a rater of this study already"):
        second.bench.raters.add(" ANNA ")
    second.do(second.bench.raters.add, "Ben")
    assert np.array_equal(second.labels, first.predicted)
    second.quit()
    log_in("anna")
    again = sit(photos)
    assert (again.case, list(again.bench.actions)) == (None, ["anna", "Ben"])
    again.do(again.bench.answer, "anna")
    assert again.review.status_of("case0") == "reviewed"


def test_opening_the_folder_above_does_not_bring_anothers_work(first, sit, photos, log_in):
    log_in("ben")
    assert "reviewed" not in sit(photos.parent).statuses().values()


def test_outlines_are_overlaid_only_after_ones_own_verdict_and_later_changes_are_not_blind(
    first, photos, tmp_path, slimseg
):
    raters, shown = first.bench.raters, []
    raters.outline_changed.connect(lambda labels, _: shown.append(labels))
    first.do(raters.add, "Ben", "nothing")
    first.do(raters.toggle_comparing)
    assert (shown[-1], "stays hidden" in first.bench.message) == (None, True)
    first.paint(first.predicted == 1)
    first.accept(), first.accept()
    assert all(labels is None for labels in shown)
    first.go_to("case0")
    assert np.array_equal(shown[-1], first.accepted)
    score = dice(first.accepted == 1, first.predicted == 1)
    assert f"Dice {score:.2f} for lesion" in first.bench.message

    def agreement(folder):
        first.statuses()
        assert slimseg("export", photos, "-o", folder, "--format", "tables", "--against", "ben")[0] == 0
        return rows_in(folder / "agreement_by_case.csv"), rows_in(folder / "agreement.csv")

    first.accept()
    (outlined, missed), (summary,) = agreement(tmp_path / "before")
    assert (float(outlined["dice"]), outlined["blind"]) == (pytest.approx(score, abs=1e-4), "yes")
    assert float(outlined["area_px2_1"]) == first.accepted.sum()
    assert (missed["dice"], missed["lesions_1"], missed["lesions_2"]) == ("0.0000", "1", "0")
    assert (summary["cases"], summary["found_by_one"], summary["rater_2"]) == ("2", "1", "Ben")
    first.go_to("case0")
    first.paint(np.s_[:10, :40])
    first.accept()
    (outlined, _), (summary,) = agreement(tmp_path / "after")
    assert (outlined["dice"], outlined["blind"], summary["not_blind"]) == ("1.0000", "no", "1")


def test_raters_are_compared_on_the_same_picture_whatever_it_is_called_now(first, photos):
    first.do(first.bench.raters.add, "Ben")
    first.accept(), first.accept(), first.statuses()
    (photos / "case0.png").rename(photos / "zero.png")
    PIL.Image.open(photos / "case1.png").rotate(180).save(photos / "case1.png")
    rows = []
    first.do(first.bench.raters.measure_agreement, rows.extend)
    assert (rows[0]["cases"], rows[0]["dice_mean"]) == (1, dice(first.accepted == 1, first.predicted == 1))


def test_edits_that_could_not_be_saved_go_back_to_their_own_rater(first, sit, photos, monkeypatch):
    first.do(first.bench.raters.add, "Ben")
    first.statuses()
    before, disk = files_of_the_first(photos), Disk(monkeypatch, photos)
    disk.fill()
    first.paint(np.s_[-5:])
    first.quit()
    disk.free()
    sitting = sit()
    sitting.do(sitting.bench.open_study, photos, rater="anna")
    sitting.do(sitting.bench.recovery.look)
    assert sitting.bench.recovery.offers[0].text.startswith("Ben's edits")
    sitting.do(sitting.bench.recovery.answer, "Restore")
    assert (sitting.review.study.rater.name, sitting.labels[-5:].all()) == ("Ben", True)
    assert files_of_the_first(photos) == before


def test_two_raters_work_on_one_case_at_the_same_time(first, sit, photos):
    first.do(first.bench.raters.add, "Ben", "nothing")
    other = sit()
    other.do(other.bench.open_study, photos, rater="anna")
    other.go_to("case0")
    first.paint(np.s_[-1])
    other.paint(np.s_[-2])
    first.statuses(), other.statuses()
    areas = [measure_study(photos, rater=name)[0]["lesion_area_px2"] for name in ("Ben", "anna")]
    assert areas == [first.labels.shape[1], first.accepted.sum() + first.labels.shape[1]]
