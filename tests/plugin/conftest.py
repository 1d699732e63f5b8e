import gc
import threading

import napari
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog, QWidget

from napari_slimseg.plugin.layers import unwrapped
from napari_slimseg.plugin.samples import SAMPLE_CT


class User:
    """Drives a real window as a person would."""

    def __init__(self, qtbot, monkeypatch):
        self.qtbot, self.monkeypatch = qtbot, monkeypatch
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1366, 740)
        self.open_dock()

    def open_dock(self):
        self.dock = unwrapped(self.viewer.window.add_plugin_dock_widget("napari-slimseg")[1])
        self.workspace = self.dock.workspace
        self.wait()

    @property
    def mask(self):
        return self.workspace.mask

    @property
    def message(self):
        return self.dock.status.message.text.text()

    @property
    def letters(self):
        """Top, bottom, left and right."""
        edges = ("top_center", "bottom_center", "middle_left", "middle_right")
        return "".join(self.viewer.canvas.overlays[f"slimseg_{edge}"].text for edge in edges)

    def wait(self, condition=lambda: True):
        self.qtbot.waitUntil(lambda: not self.workspace.runner.tasks and bool(condition()), timeout=120_000)

    def click(self, button, *, wait=True):
        assert button.enabled
        self.qtbot.mouseClick(button.native, Qt.MouseButton.LeftButton, pos=button.native.rect().center())
        if wait:
            self.wait()

    def press(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.qtbot.keyClick(self.canvas(), key, modifier)
        self.wait()

    def canvas(self):
        return next(
            child for child in self.dock.window().findChildren(QWidget) if "CanvasBackend" in type(child).__name__
        )

    def will_choose(self, path):
        """Answer the next file dialogs."""
        for dialog in ("getOpenFileName", "getSaveFileName"):
            self.monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), ""))
        self.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    def open_and_segment(self, path=SAMPLE_CT):
        self.will_choose(path)
        self.click(self.dock.segment.open_file)
        self.click(self.dock.segment.run)
        return self.mask

    def close(self):
        self.viewer.close()
        QApplication.processEvents()
        for thread in threading.enumerate():
            if thread.name == "slimseg" or isinstance(thread, threading.Timer):
                thread.join()


@pytest.fixture
def user(qtbot, monkeypatch, tmp_path):
    user = User(qtbot, monkeypatch)
    yield user
    if napari.current_viewer() is user.viewer:
        user.close()
    gc.collect()
