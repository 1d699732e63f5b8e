"""Marks for the confirmed slices, along napari's slice slider."""

from qtpy.QtCore import QEvent, QObject, QRectF, Qt, QTimer
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QMainWindow, QScrollBar, QStyle, QStyleOptionSlider, QWidget

from napari_slimseg.errors import SlimSegError
from napari_slimseg.plugin.slicing import current_slice, slider_position
from napari_slimseg.plugin.workspace import Workspace


class ConfirmedStrip(QObject):
    """napari has no way to decorate its slider, so this finds it through Qt and lays a clear widget over it."""

    def __init__(self, workspace: Workspace, dock: QWidget) -> None:
        super().__init__(dock)
        self.workspace, self.dock = workspace, dock
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._redraw)
        for signal in (workspace.switched, workspace.edited):
            signal.connect(self._schedule)
        for event in (workspace.viewer.dims.events.order, workspace.viewer.dims.events.ndisplay):
            workspace.listen(event, self._schedule)

    def _schedule(self) -> None:
        """napari shows the right slider only after these events."""
        self._timer.start(0)

    def positions(self) -> list[float]:
        """Where the confirmed slices of the plane on view lie along the slider, from 0 to 1."""
        viewer = self.workspace.viewer
        try:
            mask = self.workspace.need_mask()
            axis, _ = current_slice(viewer, mask.image_layer)
        except SlimSegError:
            return []
        confirmed = mask.annotation.confirmed
        last = mask.annotation.labels.shape[axis] - 1
        first_at, last_at = (slider_position(viewer, mask.image_layer, axis, index) for index in (0, last))
        indices = range(last + 1) if confirmed.whole else confirmed.along(axis)
        return [first_at + (last_at - first_at) * index / max(last, 1) for index in indices]

    def _redraw(self) -> None:
        window = self.dock.parentWidget()
        while window and not isinstance(window, QMainWindow):
            window = window.parentWidget()
        for slider in window.centralWidget().findChildren(QScrollBar) if window else ():
            if slider.isVisible() and slider.orientation() == Qt.Orientation.Horizontal:
                marks = slider.findChild(Marks) or Marks(slider)
                marks.positions = self.positions()
                marks.update()


class Marks(QWidget):
    def __init__(self, slider: QScrollBar) -> None:
        super().__init__(slider)
        self.slider = slider
        self.positions: list[float] = []
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        slider.installEventFilter(self)
        self.resize(slider.size())
        self.show()

    def eventFilter(self, slider: QScrollBar, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.resize(slider.size())
        return False

    def paintEvent(self, _event: QPaintEvent) -> None:
        option = QStyleOptionSlider()
        option.initFrom(self.slider)
        option.maximum, option.pageStep = self.slider.maximum(), self.slider.pageStep()
        groove, handle = (
            self.slider.style().subControlRect(QStyle.ComplexControl.CC_ScrollBar, option, part, self.slider)
            for part in (QStyle.SubControl.SC_ScrollBarGroove, QStyle.SubControl.SC_ScrollBarSlider)
        )
        start, travel = groove.left() + handle.width() / 2, groove.width() - handle.width()
        with QPainter(self) as painter:
            for position in self.positions:
                painter.fillRect(
                    QRectF(start + position * travel - 2, self.height() / 2, 4, self.height()), QColor("#3ddc84")
                )
