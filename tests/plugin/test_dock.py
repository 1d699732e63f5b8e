"""The dock as one tool: what is in reach, what stays put, the legend and the keys."""

import numpy as np
import PIL.Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QAbstractButton

from napari_slimseg.images import Mask
from napari_slimseg.images.classes import class_table
from napari_slimseg.jobs import Progress
from napari_slimseg.plugin.napari_adapter import layer_docks
from napari_slimseg.workbench.tasks import Task


def buttons(user):
    """Where each button on view is. Those that answer a message come and go."""
    return {
        button: (button.mapToGlobal(QPoint()), button.size())
        for part in (user.dock, user.pages)
        for button in part.findChildren(QAbstractButton)
        if button.isVisible() and not user.dock.status.isAncestorOf(button)
    }


def test_all_is_in_reach_and_nothing_moves_when_something_is_said(user, scans, monkeypatch):
    assert user.dock.welcome.folder.native.isVisible()
    user.open_study(scans)
    before = buttons(user)
    assert (user.window.width(), user.window.height()) == (1366, 740)
    assert {user.dock.accept.accept.native, user.dock.drawing.tools["Eraser"].native} <= before.keys()
    for button in before:
        assert button.visibleRegion().boundingRect() == button.rect(), button.text()
        assert button.width() > button.fontMetrics().horizontalAdvance(button.text()), button.text()
    legend = user.dock.legend.list
    assert legend.viewport().rect().contains(legend.visualItemRect(legend.item(legend.count() - 1)))

    user.bench.say("A long message. " * 40, {"An answer with a very long name " * 3: str})
    user.bench.unsaved = lambda: ["Your edits are NOT saved. " * 9]
    user.bench.saving_changed.emit()
    task = Task(user, "wait", progress=Progress("A stage with a very long name indeed", 0.5))
    monkeypatch.setattr(user.bench.tasks, "shown", lambda: task)
    user.bench.tasks.changed.emit()
    user.wait(user.dock.banners.unsaved.isVisible)
    assert buttons(user) == before
    user.press("6", "2")
    assert user.message == ""
    assert [name for name, tool in user.dock.drawing.tools.items() if tool.native.isChecked()] == ["Brush"]
    del user.bench.unsaved

    user.close_dock()
    assert [dock.visibleRegion().isEmpty() for dock in layer_docks(user.viewer)] == [False, False]
    assert len(user.planes.panes) == 1


def test_a_legend_of_117_classes(user, ct):
    names = {value: f"rib_left_{value}" for value in range(1, 117)} | {117: "<b>vertebra L5"}
    user.open_file()
    labels = np.zeros(ct.shape, np.uint8)
    labels[55:57, 20:80, :117] = np.arange(1, 118)
    user.bench.files.use_mask(user.case, Mask(labels, class_table(names), ct.geometry))
    legend, viewing = user.dock.legend, user.bench.viewing

    def click(zone, line, *how):
        legend.list.scrollToItem(legend.list.item(line))
        where = legend.list.viewport().mapToGlobal(legend.list.zone(line, zone).center())
        user.xdotool("mousemove", where.x(), where.y(), "click", *how, 1)

    def is_drawn(value):
        user.qtbot.wait(200)
        return [bool(pane.mask_layer.get_color(value)[3]) for pane in user.planes.panes]

    user.press("ctrl+f")
    user.xdotool("type", "left 11")
    assert [entry.label.value for entry in legend.list.entries] == [11, *range(110, 117)]
    user.press("ctrl+a", "v", "e", "Return")
    assert (user.bench.classes.value, legend.list.count(), legend.list.currentItem().text()) == (117, 117, names[117])

    click("hide", 114)
    assert (viewing.hidden, user.bench.classes.value, is_drawn(115)) == ({115}, 117, [False] * 3)
    click("solo", 116)
    assert (len(viewing.hidden), is_drawn(3), is_drawn(117)) == (116, [False] * 3, [True] * 3)
    user.look()
    for key in "nc":
        user.press(key)
        assert "Some classes are hidden" in user.message
    user.press("shift+y", "n")
    assert user.case.annotation.standing.accepted

    click("delete", 112, "--repeat", 2, "--delay", 50)
    assert (user.bench.classes.value, legend.list.count()) == (113, 117)
    user.qtbot.wait(500)
    click("delete", 112)
    assert (legend.list.count(), (user.layer.data == 113).any()) == (116, False)
    user.click(user.dock.status.answers.buttons["Take back"])
    assert np.array_equal(user.layer.data, labels)


def test_keys_are_listed_and_rebound_for_good(user, photos):
    user.open_study(photos)
    keys = user.dock.key_list

    def rebind(name, key):
        (item,) = keys.table.findItems(name, Qt.MatchFlag.MatchExactly)
        keys.table.scrollToItem(item)
        user.click_on(keys.table.viewport(), keys.table.visualItemRect(item).center())
        user.press(key)
        return keys.table.item(keys.table.findItems(name, Qt.MatchFlag.MatchExactly)[0].row(), 1).text()

    user.press("F1")
    keys.activateWindow()
    user.wait(keys.isActiveWindow)
    assert (rebind("Accept", "g"), keys.message.text()) == ("N", 'G is the key for "Grow"; change or clear that first.')
    assert (rebind("Accept", "ctrl+o"), "napari's" in keys.message.text()) == ("N", True)
    assert (rebind("Grow", "BackSpace"), rebind("Accept", "g")) == ("", "G")
    user.press("F1")
    assert not keys.isVisible()
    user.close_dock()
    user.open_dock()
    user.window.activateWindow()
    user.wait(user.window.isActiveWindow)
    assert user.dock.accept.accept.tooltip.endswith("(G)")
    user.press("n")
    assert user.statuses()[0] == "predicted"
    user.press("g")
    assert user.statuses()[0] == "reviewed"


def test_the_brush_looks_the_same_on_a_photo_of_another_size(user, photos):
    PIL.Image.open(photos / "case0.png").resize((1600, 1200)).save(photos / "case0.png")
    user.open_study(photos)
    user.press("bracketright", "bracketright")
    assert user.layer.brush_size == 50
    user.press("Next")
    assert user.layer.brush_size == round(50 * max(user.case.image.shape) / 1600)
