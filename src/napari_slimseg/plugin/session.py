"""A viewer's workbench. It lives as long as the window, so closing the dock loses nothing and holds nothing back."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import QEvent, QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QApplication, QMessageBox

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.guessing import is_mask, is_ours, is_study
from napari_slimseg.plugin.napari_adapter import canvas_widget, main_window, viewer_widget
from napari_slimseg.plugin.readers import read
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.plugin.views.stage import Stage
from napari_slimseg.workbench import Case, Workbench

_POLL_MS = 1500
# A canvas that is covered or minimised draws nothing.
_LONGEST_WAIT_FOR_A_FRAME_MS = 1000


class Session(QObject):
    _woken = Signal()

    def __init__(self, viewer: napari.Viewer) -> None:
        self._window = main_window(viewer)
        super().__init__(self._window)
        self.viewer = viewer
        self.bench = bench = Workbench()
        self.stage = Stage(viewer, bench)
        self._has_ended = False
        self._undrawn: Case | None = None
        self._woken.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        bench.tasks.wake = self._woken.emit
        bench.recovery.image_in_hand = lambda: self.stage.need_view().case
        bench.study_opened.connect(self._put_sample_away)
        self.stage.case_shown.connect(self._await_frame)
        canvas_widget(viewer).frameSwapped.connect(self._on_frame)
        self._frame_timer = QTimer(self, singleShot=True, interval=_LONGEST_WAIT_FOR_A_FRAME_MS, timeout=self._on_frame)
        self._poll_timer = QTimer(self, interval=_POLL_MS, timeout=self._poll)
        self._poll_timer.start()
        self._window.installEventFilter(self)
        viewer_widget(viewer).installEventFilter(self)
        QApplication.instance().aboutToQuit.connect(self._end)
        self._window.destroyed.connect(self._end)

    @classmethod
    def of(cls, viewer: napari.Viewer) -> "Session":
        return main_window(viewer).findChild(cls) or cls(viewer)

    def open_path(self, path: Path) -> None:
        """Open an image, a mask, or a folder of cases as a study."""
        if is_study(path):
            self.bench.open_study(path)
            return
        for data in read(str(path)):
            if data[0] is not None:
                self.viewer.add_layer(napari.layers.Layer.create(*data))

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event is None:
            return False
        if event.type() == QEvent.Type.Close and watched is not self._window:
            self._end()  # A script's `viewer.close()` starts here, and cannot be refused.
        elif event.type() == QEvent.Type.Close and not self._has_ended and not self._confirm_quitting():
            event.ignore()
            return True
        return event.type() == QEvent.Type.Drop and self._take_drop(event)

    def _take_drop(self, event: QEvent) -> bool:
        """napari picks readers by a file's ending, so it would offer us either every folder and PNG or none."""
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls()]
        if len(paths) != 1 or not is_ours(paths[0]):
            return False
        path = paths[0]
        has_photo = self.stage.image_layer is not None and self.bench.kind == "photo"
        with suppress(SlimSegError):
            if path.is_dir() or (has_photo and is_mask(path)):
                self.bench.tasks.post(partial(self.open_path, path))
                return True
        return False

    def _confirm_quitting(self) -> bool:
        unsaved = self.bench.save_all()
        if not unsaved:
            return True
        buttons = QMessageBox.StandardButton
        text = "\n\n".join([*unsaved, "Quit anyway?"])
        box = QMessageBox(QMessageBox.Icon.Warning, "SlimSeg", text, buttons.Yes | buttons.No, self._window)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setDefaultButton(buttons.No)
        return bool(box.exec() == buttons.Yes)

    def _end(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self.bench.tasks.wake = lambda: None
            self.stage.close()
            self.bench.close()

    def _deliver(self) -> None:
        if not self._has_ended:
            self.bench.tasks.deliver()

    def _poll(self) -> None:
        if not self._has_ended:
            self.bench.poll()

    def _await_frame(self, case: Case) -> None:
        case.note_undrawn()
        self._undrawn = case
        self._frame_timer.start()
        canvas_widget(self.viewer).update()

    def _on_frame(self) -> None:
        if self._undrawn is not None:
            self._undrawn.note_shown()
            self._undrawn = None

    def _put_sample_away(self) -> None:
        for view in list(self.stage.views.values()):
            if view.case.path == SAMPLE_CT and not view.case.work.is_a_persons:
                self.bench.close_case(view.case)
                self.stage.remove(view.layers)
