"""The pages for lesions, scales, raters and exports, with real keys and drags."""

import numpy as np
import pytest
from helpers import ball, rows_in, upright_scan
from qtpy.QtWidgets import QInputDialog

from napari_slimseg import Mask, save_mask
from napari_slimseg.formats.saving import save_plain
from napari_slimseg.images.classes import class_table


def lines(user):
    return [line.text for line in user.stage.sketches]


def test_going_to_a_lesion_and_deleting_it(user, tmp_path):
    shape = (30, 80, 80)
    liver, large, small = (ball(shape, *sphere) for sphere in (((15, 40, 40), 35), ((8, 30, 30), 6), ((22, 50, 55), 4)))
    scan = upright_scan(np.select([large | small, liver], [40, 100], -100).astype(np.int16))
    host, tumour = class_table({1: "liver", 2: "tumour"})
    save_plain(scan, tmp_path / "study/a.nii.gz")
    labels = liver.astype(np.uint8) + (large | small)
    save_mask(Mask(labels, (host, tumour.changed(inside=1)), scan.geometry), tmp_path / "study/a_seg.nii.gz")
    user.open_study(tmp_path / "study")
    panel = user.pages.lesions
    user.show(panel)
    user.click_on(panel.table.viewport(), panel.table.visualRect(panel.table.model().index(1, 0)).center())
    assert (user.case.slices_on_view, lines(user)) == ({0: 22, 1: 50, 2: 55}, ["9.0 mm"])
    assert not panel.table.horizontalScrollBar().isVisible()
    layers = user.layer_names
    user.press("Delete", "Delete")
    assert np.array_equal(user.layer.data, liver.astype(np.uint8) + large)
    assert (user.layer_names, lines(user), panel.summary.text()) == (layers, [], "1 lesion")
    user.press("j")
    assert (user.case.axial_slice, lines(user)) == (8, ["13.0 mm"])


def test_a_ruler_a_second_rater_and_their_tables(user, photos, tmp_path, monkeypatch):
    user.open_study(photos)
    user.press("m")
    user.drag(user.at((20, 50)), user.at((20, 100)), user.at((20, 150)))
    user.press("shift+m")
    assert (user.case.work.scale.pixel_mm, lines(user)) == (pytest.approx(0.1, rel=0.01), ["10 mm"])
    user.press("n")
    assert (user.case.work.scale.source, lines(user)) == ("copied", [])
    user.press("Prior")
    assert lines(user) == ["10 mm"]

    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("Ben", True))
    user.pick(user.pages.raters.who, "New rater, from the prediction")
    layers = user.layer_names
    user.press("shift+d")
    assert (user.layer_names, "stays hidden" in user.bench.message) == (layers, True)
    user.press("g")
    user.look()
    user.press("n")
    user.press("Prior")
    assert user.stage.overlays.own_colour
    assert "Dice 0.9" in user.bench.message

    export = user.pages.export
    user.show(export)
    user.pick(export.against, f"with {user.bench.raters.others[0]}")
    user.will_choose(tmp_path / "tables")
    user.click(export.tables)
    (agreement,) = rows_in(tmp_path / "tables/agreement_by_case.csv")
    assert float(agreement["area_mm2_1"]) > float(agreement["area_mm2_2"])
    assert export.open.enabled

    user.will_choose(photos)
    user.click(user.pages.open.folder)
    assert (user.case, user.pages.raters.who.currentText()) == (None, "Who is rating?")
    user.pick(user.pages.raters.who, "Ben")
    assert user.statuses()[0] == "reviewed"
