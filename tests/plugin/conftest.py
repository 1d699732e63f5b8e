import gc
import shutil
import subprocess
import threading

import napari
import numpy as np
import pytest
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QApplication, QFileDialog

from napari_slimseg.plugin.napari_adapter import canvas_widget, main_window, unwrapped, viewer_widget
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.plugin.views.orientation import PLANES
from napari_slimseg.workbench.case import GLANCE_SECONDS


class User:
    """Drives a real window as a person would. Keys and the mouse on the canvas go through the X server."""

    def __init__(self, qtbot, monkeypatch):
        self.qtbot, self.monkeypatch = qtbot, monkeypatch
        self.viewer = napari.Viewer()
        self.window, self.canvas = main_window(self.viewer), canvas_widget(self.viewer)
        self.window.setGeometry(0, 0, 1366, 740)
        self.open_dock()
        self.window.activateWindow()
        qtbot.waitUntil(self.window.isActiveWindow)
        self.canvas.setFocus()

    def open_dock(self):
        self.dock = unwrapped(self.viewer.window.add_plugin_dock_widget("napari-slimseg")[1])
        self.bench, self.stage = self.dock.session.bench, self.dock.session.stage
        self.planes, self.pages = self.stage.planes, self.dock.pages
        self.wait()

    def close_dock(self):
        self.viewer.window.remove_dock_widget(self.dock)
        self.qtbot.wait(20)

    @property
    def case(self):
        return self.bench.case

    @property
    def layer(self):
        return self.stage.mask_layer

    @property
    def message(self):
        return self.dock.status.message.text()

    @property
    def letters(self):
        """Top, bottom, left and right."""
        return self.planes.main.letters.text

    @property
    def layer_names(self):
        return [layer.name for layer in self.viewer.layers]

    def wait(self, condition=lambda: True):
        self.qtbot.wait(10)
        self.qtbot.waitUntil(lambda: self.is_idle and bool(condition()), timeout=120_000)

    @property
    def is_idle(self):
        return not (self.bench.tasks.running or self.stage.column.is_filling)

    def show(self, panel):
        self.pages.turn_to(panel)
        self.wait()

    def pane(self, plane):
        axis = list(PLANES).index(plane)
        return next(pane for pane in self.planes.panes if pane.slice[0] == axis)

    def at(self, index, plane=None):
        """Where an upright index is in the main pane or that of a plane, as `move` takes it."""
        pane = self.pane(plane) if plane else self.planes.main
        on_screen = pane.canvas.mapToGlobal(pane.position_of(np.array(index, float)).toPoint())
        point = on_screen - self.canvas.mapToGlobal(self.canvas.rect().center())
        return point.x(), point.y()

    def look(self):
        self.wait(lambda: self.case._shown_at)
        self.qtbot.wait(round(1000 * GLANCE_SECONDS) + 30)

    def click(self, button, *, wait=True):
        assert button.enabled
        self.qtbot.mouseClick(button.native, Qt.MouseButton.LeftButton, pos=button.native.rect().center())
        if wait:
            self.wait()

    def choose(self, menu_button, text):
        menu_button.native.menu().aboutToShow.emit()
        next(action for action in menu_button.native.menu().actions() if action.text().startswith(text)).trigger()
        self.wait()

    def pick(self, picker, text):
        picker.setCurrentIndex(picker.findText(text, Qt.MatchFlag.MatchStartsWith))
        assert picker.currentIndex() >= 0
        picker.activated.emit(picker.currentIndex())
        self.wait()

    def xdotool(self, *words):
        if QApplication.platformName() != "xcb" or not shutil.which("xdotool"):
            pytest.skip("needs an X server and xdotool")
        with subprocess.Popen(["xdotool", *map(str, words)]) as process:
            self.qtbot.waitUntil(lambda: process.poll() is not None, timeout=30_000)
        self.qtbot.wait(30)

    def press(self, *keys, wait=True):
        """Keys as xdotool writes them, such as "shift+s"."""
        self.xdotool("key", *keys)
        if wait:
            self.wait()

    def click_on(self, widget, point=None):
        where = widget.mapToGlobal(point or widget.rect().center())
        self.xdotool("mousemove", where.x(), where.y(), "click", 1)
        self.wait()

    def pick_class(self, name):
        legend = self.dock.legend.list
        (item,) = legend.findItems(name, Qt.MatchFlag.MatchExactly)
        legend.scrollToItem(item)
        self.click_on(legend.viewport(), legend.visualItemRect(item).center())

    def click_case(self, name):
        table = self.pages.study.table
        cell = table.cases.index(table.cases.names.index(name), 0)
        table.scrollTo(cell)
        self.click_on(table.viewport(), table.visualRect(cell).center())

    def move(self, *points):
        """Through some points, as (right, down) from the middle of the canvas."""
        for point in points:
            where = self.canvas.mapToGlobal(self.canvas.rect().center() + QPoint(*point))
            self.xdotool("mousemove", where.x(), where.y())

    def button_down(self, point, button=1):
        self.move(point)
        self.xdotool("mousedown", button)

    def button_up(self, button=1):
        self.xdotool("mouseup", button)

    def drag(self, first, *others):
        self.button_down(first)
        self.move(*others)
        self.button_up()
        self.wait()

    def drop(self, path):
        files = QMimeData()
        files.setUrls([QUrl.fromLocalFile(str(path))])
        how = Qt.DropAction.CopyAction, files, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        for event in (QDragEnterEvent(QPoint(9, 9), *how), QDropEvent(QPointF(9, 9), *how)):
            QApplication.sendEvent(viewer_widget(self.viewer), event)
        self.wait()

    def will_choose(self, path):
        """Answer the next file dialogs."""
        for dialog in ("getOpenFileName", "getSaveFileName"):
            self.monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), ""))
        self.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    def open_file(self, path=SAMPLE_CT):
        self.will_choose(path)
        self.click(self.pages.open.file)

    def open_and_segment(self, path=SAMPLE_CT):
        self.open_file(path)
        self.click(self.dock.segment.segment)
        return self.case

    def open_study(self, folder):
        self.will_choose(folder)
        self.click(self.pages.open.folder)
        self.look()
        return self.bench.review

    def statuses(self):
        assert self.bench.save_all() == []
        return [entry.status for entry in self.bench.review.study.entries.values()]

    def centre_on_screen(self, colour):
        """Of the pixels of a class's colour, as fractions of the canvas from its top left."""
        pixels = self.viewer.screenshot(flash=False)[..., :3]
        return np.argwhere((np.abs(pixels.astype(int) - colour) < 4).all(2)).mean(0) / pixels.shape[:2]

    def close(self):
        self.viewer.close()
        QApplication.processEvents()
        for thread in threading.enumerate():
            if thread.name == "slimseg":
                thread.join()

    def restart(self):
        self.close()
        self.__init__(self.qtbot, self.monkeypatch)


@pytest.fixture
def user(qtbot, monkeypatch, tmp_path):
    user = User(qtbot, monkeypatch)
    yield user
    if shutil.which("xdotool") and QApplication.platformName() == "xcb":
        subprocess.run(["xdotool", "mouseup", "1", "mouseup", "3", "keyup", "n"], check=True)
    if napari.current_viewer() is user.viewer:
        user.bench.close()
        user.close()
    gc.collect()
