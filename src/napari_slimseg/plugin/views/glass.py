"""What is drawn over a pane: the crosshair, the prompts in force, panels' lines, and the captions in its corners."""

import numpy as np
from qtpy.QtCore import QEvent, QLineF, QObject, QPointF, QRect, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_slimseg.editing.prompts import Bounds, Marks, Prompt
from napari_slimseg.plugin.napari_adapter import see_through
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.orientation import PLANE_COLOURS, PLANES
from napari_slimseg.plugin.views.pane import Pane
from napari_slimseg.plugin.views.sketches import Line
from napari_slimseg.plugin.views.stage import Stage
from napari_slimseg.workbench.readout import describe_point

GREEN = "#3ddc84"
_RED = "#ff4040"
_TEXT = "#e8e8e8"
_CLICK_RADIUS = 5
# The crosshair leaves this many pixels around its point free.
_GAP = 14
_FOOT_LINES = 2
Align = Qt.AlignmentFlag


class Glass(QWidget):
    """A clear widget over a canvas. Unlike a layer it takes no selection and no keys, and napari need not redraw.

    Attributes
    ----------
    dragged
        The box or the line that the mouse is drawing.
    """

    def __init__(self, pane: Pane, stage: Stage, links: Links) -> None:
        super().__init__(pane.canvas)
        self.dragged: QRectF | QLineF | None = None
        self._pane = pane
        self._stage = stage
        self._cursor: QPointF | None = None
        see_through(self)
        self.resize(pane.canvas.size())
        self.lower()
        self.show()
        pane.canvas.installEventFilter(self)
        bench, camera = stage.bench, pane.viewer.scene.camera.events
        ours = stage.changed, stage.planes.changed, stage.sketches.changed, stage.windowing.changed, bench.edited
        for signal in (*ours, bench.prompting.changed, bench.classes.selected, camera.center, camera.zoom):
            links.connect(signal, self._refresh)

    def eventFilter(self, _canvas: QObject | None, event: QEvent | None) -> bool:
        kind = event and event.type()
        if kind == QEvent.Type.Resize:
            self.resize(self._pane.canvas.size())
        return False

    def point_out(self, cursor: QPointF | None) -> None:
        """The read-out is of the voxel at a position, or with None at the crosshair."""
        self._cursor = cursor
        height = _FOOT_LINES * self.fontMetrics().lineSpacing() + 4
        self.update(QRect(0, self.height() - height, self.width(), height))

    @property
    def title(self) -> str:
        case, shown = self._stage.bench.case, self._pane.slice
        if shown is None:
            return ""
        axis, index = shown
        is_confirmed = case is not None and shown in case.annotation.standing.slices
        return f"{list(PLANES)[axis]} {index}" + ("\n✓ confirmed" if is_confirmed else "")

    @property
    def readout(self) -> str:
        stage, pane = self._stage, self._pane
        if stage.image is None or pane is not stage.planes.active or not (self._cursor or pane.slice):
            return ""
        point = pane.point_at(self._cursor) if self._cursor else stage.planes.point
        return describe_point(stage.image, stage.bench.case, point)

    def _refresh(self) -> None:
        self.update()

    def paintEvent(self, _event: QPaintEvent | None) -> None:
        pane, stage = self._pane, self._stage
        with QPainter(self) as painter:
            if pane.slicer is None and pane is not stage.planes.main:
                painter.fillRect(self.rect(), QColor("black"))  # The last patient is still beneath.
            if not pane.is_flat:
                return
            if shown := pane.slice:
                self._draw_crosshair(painter, shown[0])
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for prompt in stage.bench.prompting.in_force:
                if shown is None or prompt.box[shown[0]] == slice(shown[1], shown[1] + 1):
                    self._draw_prompt(painter, prompt)
            for line in stage.sketches:
                if shown is None or (np.rint(np.array([line.start, line.end]))[:, shown[0]] == shown[1]).all():
                    self._draw_line(painter, line)
            self._draw_dragged(painter)
            self._draw_captions(painter)

    def _draw_crosshair(self, painter: QPainter, axis: int) -> None:
        """Each line has the colour of the plane that it stands for, as has the frame of that plane's pane."""
        planes = self._stage.planes
        if len(planes.panes) == 1:
            return
        if self._pane is planes.active:
            painter.setPen(QPen(QColor(PLANE_COLOURS[axis]), 2))
            painter.drawRect(self.rect().adjusted(1, 1, -1, -1))
        if not self._stage.shows_crosshair:
            return
        centre, reach = self._pane.position_of(planes.point), 1e4
        for other in {0, 1, 2} - {axis}:
            across = self._pane.position_of(planes.point + np.eye(3)[other]) - centre
            along = QPointF(0, 1) if abs(across.x()) > abs(across.y()) else QPointF(1, 0)
            colour = QColor(PLANE_COLOURS[other])
            colour.setAlphaF(0.6)
            painter.setPen(colour)
            for sign in (1, -1):
                painter.drawLine(centre + along * sign * _GAP, centre + along * sign * reach)

    def _draw_prompt(self, painter: QPainter, prompt: Prompt) -> None:
        """Scribbles and outlines need no marker, since they are painted."""
        if isinstance(prompt, Bounds):
            corners = np.array([(side.start, side.stop) for side in prompt.box]).T - 0.5
            painter.setPen(QPen(QColor(GREEN), 1, Qt.PenStyle.DashLine))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(QRectF(*map(self._pane.position_of, corners)))
        elif isinstance(prompt, Marks) and len(prompt.points) == 1:
            painter.setPen(QColor("white"))
            painter.setBrush(QColor(GREEN if prompt.include else _RED))
            painter.drawEllipse(self._pane.position_of(prompt.points[0]), _CLICK_RADIUS, _CLICK_RADIUS)

    def _draw_line(self, painter: QPainter, line: Line) -> None:
        start, end = (self._pane.position_of(np.asarray(point, float)) for point in (line.start, line.end))
        _stroke(painter, QLineF(start, end), line.colour)
        size, tip = self.fontMetrics().size(0, line.text), max(start, end, key=QPointF.x)
        left = min(tip.x() + 6, self.width() - size.width() - 4)
        top = tip.y() - size.height() / 2 if left > tip.x() else tip.y() + 4
        _write(painter, QRectF(left, top, size.width() + 2, size.height()), Align.AlignLeft, line.text, line.colour)

    def _draw_dragged(self, painter: QPainter) -> None:
        if isinstance(self.dragged, QLineF):
            _stroke(painter, self.dragged, "white")
        elif self.dragged is not None:
            painter.setPen(QColor(GREEN))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(self.dragged)

    def _draw_captions(self, painter: QPainter) -> None:
        area = QRectF(self.rect().adjusted(6, 3, -6, -3))
        _write(painter, area, Align.AlignBottom, self.readout, _TEXT)
        if shown := self._pane.slice:
            _write(painter, area, Align.AlignTop, self.title, PLANE_COLOURS[shown[0]])
            if self._pane is self._stage.planes.active:
                _write(painter, area, Align.AlignBottom | Align.AlignRight, self._stage.windowing.caption, _TEXT)


def _stroke(painter: QPainter, line: QLineF, colour: str) -> None:
    for pen in (QPen(QColor(0, 0, 0, 140), 2.5), QPen(QColor(colour), 1)):
        painter.setPen(pen)
        painter.drawLine(line)


def _write(painter: QPainter, area: QRectF, alignment: Qt.AlignmentFlag, text: str, colour: str) -> None:
    """On a dark ground, so that it can be read over bone and skin too."""
    if text:
        painter.fillRect(painter.boundingRect(area, alignment, text).adjusted(-2, 0, 2, 0), QColor(0, 0, 0, 150))
        painter.setPen(QColor(colour))
        painter.drawText(area, alignment, text)
