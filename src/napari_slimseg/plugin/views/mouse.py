"""The mouse in one pane. What is not dealt with here, such as painting, goes on to napari."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from qtpy.QtCore import QEvent, QLineF, QObject, QPointF, QRectF, Qt, QTimer
from qtpy.QtGui import QKeyEvent, QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QApplication

from napari_slimseg.plugin.views.glass import Glass
from napari_slimseg.plugin.views.hand import BRUSH, ERASER, MOVE, POLYGON, Hand, Tool
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.pane import Pane
from napari_slimseg.plugin.views.stage import Stage

# A hand that moves fewer screen pixels than this, across or down, meant a click.
_SLIP = 6
_WHEEL_NOTCH = 120
_ZOOM_A_NOTCH = 1.15
# Each time costs two more frames, so the other planes follow a stroke only this often.
_FOLLOW_MS = 300
Button = Qt.MouseButton
Type = QEvent.Type


def _ignore(_position: QPointF) -> None:
    pass


@dataclass(frozen=True)
class _Drag:
    button: Qt.MouseButton
    move: Callable[[QPointF], object] = _ignore
    end: Callable[[QPointF], object] = _ignore


class Mouse(QObject):
    """In a scan the wheel scrolls and the right button sets window and level, whatever the tool."""

    def __init__(self, pane: Pane, stage: Stage, hand: Hand, links: Links) -> None:
        self.glass = Glass(pane, stage, links)
        super().__init__(self.glass)
        self._pane = pane
        self._stage = stage
        self._planes = stage.planes
        self._hand = hand
        self._drag: _Drag | None = None
        self._took_last_press = False
        self._is_space_down = False
        self._notches = 0.0
        self._position = QPointF()
        self._follow_timer = QTimer(self, singleShot=True, interval=_FOLLOW_MS, timeout=self._follow_stroke)
        # Only napari's own canvas takes the focus.
        for canvas in {pane.canvas, stage.planes.main.canvas}:
            canvas.installEventFilter(self)
        links.connect(stage.case_shown, self._drop_drag)

    def eventFilter(self, canvas: QObject | None, event: QEvent | None) -> bool:
        if event is None:
            return False
        if isinstance(event, QKeyEvent):
            return self._on_key(event)
        if event.type() == Type.FocusOut:
            self._is_space_down = False
        if canvas is not self._pane.canvas:
            return False
        if event.type() == Type.Leave:
            self._planes.hover(None)
            self.glass.point_out(None)
        if not isinstance(event, QMouseEvent | QWheelEvent):
            return False
        if not self._pane.is_flat:
            # A side pane that is not ready still holds the last patient.
            return self._pane is not self._planes.main and event.type() != Type.MouseButtonRelease
        if isinstance(event, QWheelEvent):
            return self._on_wheel(event)
        if event.type() == Type.MouseMove:
            return self._on_move(event)
        return self._on_release(event) if event.type() == Type.MouseButtonRelease else self._on_press(event)

    def _on_key(self, event: QKeyEvent) -> bool:
        if event.key() == Qt.Key.Key_Space:
            self._is_space_down = event.type() != Type.KeyRelease
        if event.type() != Type.KeyPress or self._pane is not self._planes.active:
            return False
        if event.key() == Qt.Key.Key_Escape:
            self._drop_drag()
            self._hand.stop_asking()
        ends_a_polygon = event.key() in (Qt.Key.Key_Escape, Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if ends_a_polygon and self._pane is not self._planes.main:
            self._pane.widget.keyPressEvent(event)
            return True
        return False

    def _on_wheel(self, event: QWheelEvent) -> bool:
        modifiers, notches = event.modifiers(), event.angleDelta().y() / _WHEEL_NOTCH
        if self._pane.slice is None or modifiers & Qt.KeyboardModifier.AltModifier:
            return False
        if modifiers & Qt.KeyboardModifier.ControlModifier:
            self._pane.zoom(_ZOOM_A_NOTCH**notches, event.position())
        elif event.buttons() == Button.NoButton:
            # A touch pad sends parts of a notch.
            self._notches += notches
            slices = int(self._notches)
            self._notches -= slices
            self._planes.use(self._pane)
            self._planes.scroll(self._pane, -slices)
        return True

    def _on_move(self, event: QMouseEvent) -> bool:
        self._position = event.position()
        self._planes.hover(self._pane)
        self.glass.point_out(self._position)
        if self._drag and not event.buttons() & self._drag.button:  # Its release went to another window.
            self._drop_drag()
        if self._drag:
            self._drag.move(self._position)
        elif self._is_painting() and not self._follow_timer.isActive():
            self._follow_timer.start()
        return self._drag is not None

    def _on_press(self, event: QMouseEvent) -> bool:
        self._position = event.position()
        self._planes.main.canvas.setFocus()
        self._planes.hover(self._pane)
        self._planes.use(self._pane)
        if self._drag:
            return True
        if event.type() == Type.MouseButtonDblClick and event.button() == Button.LeftButton and self._took_last_press:
            self._drag = _Drag(event.button())
            return True
        if event.buttons() == event.button():
            self._drag = self._drag_for(event)
        self._took_last_press = self._drag is not None
        if self._drag is None and event.button() == Button.LeftButton and self._hand.tool in (BRUSH, ERASER):
            self._follow_timer.start()
        return self._took_last_press

    def _on_release(self, event: QMouseEvent) -> bool:
        drag = self._drag
        if drag and event.button() == drag.button:
            self._drag = None
            drag.end(event.position())
        elif drag is None and self._follow_timer.isActive():
            self._follow_timer.stop()
            QTimer.singleShot(0, self._follow_stroke)
        return drag is not None

    def _drag_for(self, event: QMouseEvent) -> _Drag | None:
        button, start, tool = event.button(), event.position(), self._hand.tool
        is_plain = event.modifiers() == Qt.KeyboardModifier.NoModifier
        if button == Button.MiddleButton:
            return _Drag(button, self._panning(start))
        if self._is_space_down or self._is_anothers():
            return None
        if button == Button.RightButton:
            # napari's polygon takes a corner back with it, and with a modifier its brush encircles.
            if self._pane.slice is None or not is_plain or tool is POLYGON:
                return None
            limits, windowing = self._stage.windowing.limits, self._stage.windowing
            return _Drag(button, lambda at: windowing.drag(limits, at.x() - start.x(), at.y() - start.y()))
        if button != Button.LeftButton or tool.paints:
            return None
        if tool is not MOVE:
            end = partial(self._end_pointing, tool, start, self._pane.slice, is_plain)
            return _Drag(button, partial(self._show_dragged, tool, start), end)
        if self._pane.slice is None:
            return None
        if not is_plain:
            return _Drag(button, self._panning(start))
        self._move_crosshair(start)
        return _Drag(button, self._move_crosshair)

    def _is_anothers(self) -> bool:
        """The user is drawing in a layer that is none of ours."""
        active = self._stage.viewer.layers.selection.active
        is_in_use = active is not None and active is not self._stage.mask_layer and active.mode != "pan_zoom"
        return is_in_use and self._pane is self._planes.main

    def _panning(self, last: QPointF) -> Callable[[QPointF], None]:
        def pan(position: QPointF) -> None:
            nonlocal last
            self._pane.pan(position - last)
            last = position

        return pan

    def _move_crosshair(self, position: QPointF) -> None:
        self._planes.move_to(self._pane.point_at(position))

    def _show_dragged(self, tool: Tool, start: QPointF, end: QPointF) -> None:
        if tool.on_line or tool.on_box:
            self.glass.dragged = QLineF(start, end) if tool.on_line else QRectF(start, end).normalized()
            self.glass.update()

    def _end_pointing(
        self, tool: Tool, start: QPointF, shown: tuple[int, int] | None, is_plain: bool, end: QPointF
    ) -> None:
        self._drop_drag()
        if tool is not self._hand.tool or shown != self._pane.slice:
            return
        first, last = self._pane.point_at(start), self._pane.point_at(end)
        moved = abs(end.x() - start.x()), abs(end.y() - start.y())
        if tool.on_line and max(moved) >= _SLIP:
            self._hand.act(partial(tool.on_line, first, last))
        elif tool.on_box and min(moved) >= _SLIP:
            self._hand.act(partial(tool.on_box, first, last, is_plain))
            self._planes.move_to((first + last) / 2)
        elif tool.on_click:
            self._hand.act(partial(tool.on_click, first, is_plain))
            self._planes.move_to(first)

    def _drop_drag(self) -> None:
        """The rest of the drag does nothing, here or in napari."""
        is_held = self._drag and QApplication.mouseButtons() & self._drag.button
        self._drag = _Drag(self._drag.button) if self._drag and is_held else None
        self.glass.dragged = None
        self.glass.update()

    def _is_painting(self) -> bool:
        case = self._stage.bench.case
        return case is not None and case.annotation.stroke is not None

    def _follow_stroke(self) -> None:
        """Take the other planes to the brush, and show them the wet paint."""
        if self._pane.is_flat and self._pane.slice and self._hand.tool in (BRUSH, ERASER):
            self._planes.follow_brush(self._pane, self._pane.point_at(self._position))
