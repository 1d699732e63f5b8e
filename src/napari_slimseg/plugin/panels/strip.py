"""Marks for the confirmed slices, along napari's slice slider."""

from qtpy.QtCore import QEvent, QObject, QRectF, Qt, QTimer
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QScrollBar, QStyle, QStyleOptionSlider, QWidget

from napari_slimseg.plugin.napari_adapter import viewer_widget
from napari_slimseg.plugin.panels.parts import Context


class ConfirmedStrip(QObject):
    """napari has no way to decorate its slider, so this finds it through Qt and lays a clear widget over it."""

    def __init__(self, context: Context, dock: QWidget) -> None:
        super().__init__(dock)
        self._stage = stage = context.stage
        self._sliders = viewer_widget(stage.viewer)
        self._timer = QTimer(self, singleShot=True, timeout=self._redraw)
        self._sliders.destroyed.connect(self._timer.stop)
        dims = stage.viewer.dims.events
        for signal in (stage.bench.switched, stage.bench.edited, dims.order, dims.ndisplay):
            context.links.connect(signal, self._schedule)

    def _schedule(self) -> None:
        """napari shows the right slider only after these events."""
        self._timer.start(0)

    def positions(self) -> list[float]:
        """Where the confirmed slices of the plane on view lie along the slider, from 0 to 1."""
        view = self._stage.view
        if view is None or (current := view.slicer.current()) is None:
            return []
        axis, standing = current[0], view.case.annotation.standing
        last = view.case.image.shape[axis] - 1
        first_at, last_at = (view.slicer.position(axis, index) for index in (0, last))
        indices = range(last + 1) if standing.accepted else standing.confirmed_along(axis)
        return [first_at + (last_at - first_at) * index / max(last, 1) for index in indices]

    def _redraw(self) -> None:
        for slider in self._sliders.findChildren(QScrollBar):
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

    def _handle_at(self, value: int) -> float:
        """Where the handle's middle would be."""
        option = QStyleOptionSlider()
        self.slider.initStyleOption(option)
        option.sliderPosition = option.sliderValue = value
        control, handle = QStyle.ComplexControl.CC_ScrollBar, QStyle.SubControl.SC_ScrollBarSlider
        return QRectF(self.slider.style().subControlRect(control, option, handle, self.slider)).center().x()

    def paintEvent(self, _event: QPaintEvent) -> None:
        start, end = (self._handle_at(value) for value in (self.slider.minimum(), self.slider.maximum()))
        with QPainter(self) as painter:
            for position in self.positions:
                painter.fillRect(
                    QRectF(start + position * (end - start) - 2, self.height() / 2, 4, self.height()), QColor("#3ddc84")
                )
