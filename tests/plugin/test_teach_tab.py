import numpy as np
from helpers import dice

from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.training import loop


def set_budget(user, seconds):
    panel = user.pages.teach
    user.show(panel)
    panel.budget.value, panel.minutes.value = 0, seconds / 60
    user.wait()
    return panel


def step_of(user):
    task = user.bench.tasks.find(user.bench.teaching, "train")
    return task and hasattr(task.progress, "number") and task.progress


def test_correct_five_slices_train_and_go_back(user):
    user.pick(user.pages.models.pickers[0], "ct-organs-d2mlp")
    case, panel = user.open_and_segment(), set_budget(user, 600)
    labels, first = user.layer.data, user.layer.data.copy()
    assert "Nothing to learn from" in panel.lessons.text()
    user.click(panel.train)
    assert "nothing to learn from" in user.message

    wanted = np.where(np.isin(first, (5, 8)), 7, first)  # This user calls the liver and the stomach spleen.
    slices = [3, 8, 13, 18, 23]
    for index in slices:
        rows, columns = np.nonzero(wanted[index] != first[index])
        user.layer.data_setitem((np.full_like(rows, index), rows, columns), 7)
        case.annotation.toggle_slice(0, index)
    assert "5 confirmed slices" in panel.lessons.text()
    corrected = labels.copy()
    user.click(panel.train, wait=False)
    user.qtbot.waitUntil(lambda: bool("preview" in user.viewer.layers and step_of(user).number > 50), timeout=240_000)
    losses = user.bench.teaching.run.losses
    assert losses[-1][1] < losses[0][1]
    assert "left" in panel.curves.caption.text()
    user.click(panel.stop)

    assert "is better" in panel.verdict.text.text()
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
    case, panel = user.open_and_segment(), set_budget(user, 600)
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
    assert step_of(user).seconds_left < 599.5
    user.click(user.pages.teach.stop)
    assert "no verdict" in user.pages.teach.verdict.text.text()
