"""The clicks and the box of the structure in hand, drawn over the slice on view."""

import numpy as np
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_slimseg.editing.prompts import Bounds, Marks, Prompt
from napari_slimseg.plugin.napari_adapter import canvas_widget
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.slicing import Slicer
from napari_slimseg.plugin.views.stage import Stage

_INCLUDED, _EXCLUDED = "#3ddc84", "#ff4040"
_RADIUS = 5


class Markers(QWidget):
    """A clear widget over the canvas. A points layer is slow to add, and would take the selection and the keys."""

    def __init__(self, stage: Stage, links: Links, dock: QWidget) -> None:
        canvas, bench = canvas_widget(stage.viewer), stage.bench
        super().__init__(canvas)
        self._stage = stage
        self._prompts: list[Prompt] = []
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        self.resize(canvas.size())
        canvas.installEventFilter(self)
        dims, camera = stage.viewer.dims.events, stage.viewer.scene.camera.events
        ours = bench.prompting.changed, bench.edited, bench.switched, bench.classes.selected
        for signal in (*ours, dims.point, dims.order, dims.ndisplay, camera.center, camera.zoom):
            links.connect(signal, self._refresh)
        dock.destroyed.connect(self.deleteLater)

    def eventFilter(self, canvas: QObject | None, event: QEvent | None) -> bool:
        if isinstance(canvas, QWidget) and event is not None and event.type() == QEvent.Type.Resize:
            self.resize(canvas.size())
        return False

    def _refresh(self) -> None:
        self._prompts = self._stage.bench.prompting.in_force if self._stage.viewer.dims.ndisplay == 2 else []
        self.setVisible(bool(self._prompts))
        self.update()

    def paintEvent(self, _event: QPaintEvent | None) -> None:
        view = self._stage.view
        if view is None:
            return
        shown = view.case.slice
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.translate(self.width() / 2, self.height() / 2)
            for prompt in self._prompts:
                if shown is None or prompt.box[shown[0]] == slice(shown[1], shown[1] + 1):
                    _draw(painter, view.slicer, prompt)


def _draw(painter: QPainter, slicer: Slicer, prompt: Prompt) -> None:
    """Scribbles and outlines need no marker, since they are painted."""
    if isinstance(prompt, Bounds):
        corners = np.array([(side.start, side.stop) for side in prompt.box]).T - 0.5
        painter.setPen(QPen(QColor(_INCLUDED), 1, Qt.PenStyle.DashLine))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRect(QRectF(*(QPointF(*slicer.on_canvas(corner)) for corner in corners)))
    elif isinstance(prompt, Marks) and len(prompt.points) == 1:
        painter.setPen(QColor("white"))
        painter.setBrush(QColor(_INCLUDED if prompt.include else _EXCLUDED))
        painter.drawEllipse(QPointF(*slicer.on_canvas(prompt.points[0])), _RADIUS, _RADIUS)
