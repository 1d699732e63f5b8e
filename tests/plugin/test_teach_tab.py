from pathlib import Path

import numpy as np
from helpers import dice
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QInputDialog, QMessageBox

from napari_slimseg import load_model
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.training import loop


def set_budget(user, steps):
    panel = user.pages.teach
    user.show(panel)
    panel.steps.value = steps
    user.wait()
    return panel


def step_of(user):
    task = user.bench.tasks.find(user.bench.teaching, "train")
    return task and hasattr(task.progress, "number") and task.progress


def test_correct_five_slices_train_and_go_back(user):
    user.pick(user.pages.models.pickers[0], "ct-organs-d2mlp")
    case, panel = user.open_and_segment(), set_budget(user, 1000)
    labels, first = user.layer.data, user.layer.data.copy()
    assert "Nothing to learn from" in panel.plan.text()
    user.click(panel.train)
    assert "nothing to learn from" in user.message

    wanted = np.where(np.isin(first, (5, 8)), 7, first)  # This user calls the liver and the stomach spleen.
    slices = [3, 8, 13, 18, 23]
    for index in slices:
        rows, columns = np.nonzero(wanted[index] != first[index])
        user.layer.data_setitem((np.full_like(rows, index), rows, columns), 7)
        case.annotation.toggle_slice(0, index)
    assert "5 confirmed slices" in panel.plan.text()
    user.wait()
    assert "1,000 steps, about" in panel.plan.text()
    corrected = labels.copy()
    user.click(panel.train, wait=False)
    user.qtbot.waitUntil(
        lambda: bool("preview" in user.viewer.layers and step_of(user) and step_of(user).number > 45), timeout=240_000
    )
    losses = user.bench.teaching.run.losses
    assert losses[-1][1] < losses[0][1]
    assert "left" in panel.curves.caption.text()
    user.click(panel.stop)

    assert panel.verdict.text.text().startswith("Better.")
    assert panel.curves.isVisible()
    assert user.pages.models.pickers[0].value == "ct-organs-d2mlp-tuned-1"
    assert dice(labels == 7, wanted == 7) > 0.8
    assert np.array_equal(labels[slices], corrected[slices])
    assert len(user.viewer.layers) == 2
    user.layer.undo()
    assert np.array_equal(labels, corrected)
    user.layer.redo()
    user.click(panel.verdict.back)
    assert user.pages.models.pickers[0].value == "ct-organs-d2mlp"
    assert np.array_equal(labels, corrected)


def test_a_closed_window_offers_its_edits_and_its_training_back(user, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0.5)
    case, panel = user.open_and_segment(), set_budget(user, 1000)
    user.layer.paint((100, 50, 60), 2)
    case.annotation.toggle_slice(0, 12)
    labels = user.layer.data.copy()
    user.click(panel.train, wait=False)
    user.qtbot.waitUntil(lambda: len(user.bench.teaching.run.losses) > 4, timeout=120_000)
    user.restart()

    offers = user.dock.banners.offers
    assert "edits to example_ct" in offers.text.text()
    user.click(offers.answers.buttons["Restore"])
    assert np.array_equal(user.layer.data, labels)
    assert user.case.annotation.standing.confirmed_along(0) == [12]
    assert user.case.annotation.provenance[100, 50, 60] == Provenance.HAND
    user.click(offers.answers.buttons["Resume"], wait=False)
    user.qtbot.waitUntil(lambda: bool(step_of(user)), timeout=120_000)
    assert step_of(user).number > 1
    user.click(user.pages.teach.stop)
    assert "Cannot tell yet" in user.pages.teach.verdict.text.text()


def test_a_studys_reviewed_cases_are_taught_by_a_key_and_a_short_run_goes_on(user, photos):
    user.open_study(photos)
    panel = set_budget(user, 2)
    assert "No case is reviewed yet" in panel.plan.text()
    for _ in range(4):
        user.bench.tools.grow()
        user.look()
        user.press("n")
    user.wait(lambda: "4 reviewed cases. 2 steps, about" in panel.plan.text())
    place = panel.train.native.mapToGlobal(panel.rect().topLeft())
    user.press("shift+f")
    assert "too short" in panel.verdict.text.text()
    assert panel.train.native.mapToGlobal(panel.rect().topLeft()) == place
    panel.learn_all.value = True
    user.click(panel.verdict.go_on, wait=False)
    user.qtbot.waitUntil(lambda: bool(step_of(user)), timeout=60_000)
    user.click(panel.stop)
    assert "Every label was learned" in panel.verdict.text.text()
    user.click(panel.verdict.use)
    assert user.pages.models.pickers[0].value == "skin-nmode-tuned-2"
    user.press("shift+b")
    assert user.pages.models.pickers[0].value == "skin-nmode"


def test_the_list_of_models_imports_renames_reveals_and_deletes(user, user_folder, monkeypatch):
    revealed = []
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("<b>", True))
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: revealed.append(Path(url.toLocalFile())))
    user.show(user.pages.models)
    user.click(user.pages.models.show_all)
    panel = user.pages.models.library.panel
    assert "Known failures" in panel.about.toPlainText()
    assert not panel.delete.enabled
    user.will_choose(load_model("skin-nmode").folder)
    user.click(panel.add)
    user.click(panel.rename)
    assert "cannot be a folder's" in panel.problem.text()
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("moles", True))
    user.click(panel.rename)
    user.click(panel.reveal)
    assert revealed == [user_folder / "models/moles"]
    assert "moles" in user.pages.models.pickers[0].values
    user.click(panel.delete)
    assert "moles" not in user.pages.models.pickers[0].values
    assert not revealed[0].exists()
