import csv
import gc
import weakref

import numpy as np
import PIL.Image
from helpers import dice
from qtpy.QtCore import Qt

from napari_slimseg import open_mask


def test_working_through_a_study(user, photos, tmp_path):
    panel = user.pages.study
    (photos / "case1.png").write_text("broken")
    review = user.open_study(photos)
    assert dice(user.layer.data == 1, open_mask(photos.parent / "masks/case0.png").labels == 1) > 0.9
    user.layer.paint((3, 3), 1)
    where = user.dock.accept.accept.native.mapToGlobal(user.dock.accept.accept.native.rect().center())
    user.press("n"), user.look()
    assert user.layer_names == ["case2", "case2_seg"]
    assert "case1 was passed over" in user.message
    assert user.dock.accept.accept.native.mapToGlobal(user.dock.accept.accept.native.rect().center()) == where
    user.press("shift+u"), user.look()
    user.layer.data = user.layer.data * 0
    user.look(), user.press("n")
    user.choose(panel.segment, "Segment all")
    assert user.statuses() == ["reviewed", "failed", "unusable", "nothing to segment", "predicted", "predicted"]
    doubts = [float(panel.table.cases.index(row, 2).data() or 0) for row in range(6)]
    assert doubts == sorted(doubts, reverse=True)

    user.click_case("case0")
    assert (user.layer_names[0], user.layer.data[3, 3]) == ("case0", 1)
    cell = panel.table.selectionModel().selectedRows()[0]
    user.wait(lambda: cell.data(Qt.ItemDataRole.DecorationRole).toImage().pixelColor(4, 18).red() > 150)
    assert panel.status.visibleRegion().boundingRect().width() > 80
    user.pick(panel.status, "predicted")
    user.press("Next")
    assert (sorted(review.queue.names), review.position in review.queue.names) == (["case4", "case5"], True)

    user.will_choose(tmp_path / "tables")
    user.click(user.pages.export.tables)
    assert "INCOMPLETE: 1 " in user.bench.message
    with (tmp_path / "tables/measurements.csv").open(encoding="utf-8-sig") as table:
        cases = [line["case"] for line in csv.DictReader(table) if line["part"] == "all"]
    assert cases == ["case0", "case3", "case4", "case5"]


def test_a_recent_study_is_one_click_and_lost_work_can_be_relinked(user, photos):
    user.open_study(photos)
    user.layer.paint((3, 3), 1)
    labels = user.layer.data.copy()
    user.close()
    PIL.Image.open(photos / "case0.png").point(lambda level: level // 2).save(photos / "case0.png")
    user.__init__(user.qtbot, user.monkeypatch)
    panel = user.pages.study
    user.click(user.dock.welcome.recent_buttons[0])
    assert (user.layer.data[3, 3], panel.unlinked.currentText()) == (0, "Unlinked: case0 (its image has changed)")
    user.click(panel.relink)
    assert np.array_equal(user.layer.data, labels)
    user.wait(panel.unlinked_row.isHidden)


def test_a_finished_case_is_freed_without_a_garbage_collection(user, photos):
    user.open_study(photos)
    user.press("n"), user.look()
    gc.disable()
    try:
        labels = weakref.ref(user.case.annotation)
        for _ in range(3):
            user.press("n"), user.look()
        user.qtbot.waitUntil(lambda: labels() is None, timeout=10_000)
    finally:
        gc.enable()
