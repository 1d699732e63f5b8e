"""The mouse as a source of prompts: a click includes, a click with a modifier excludes, and a drag is a box."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from psygnal import Signal
from qtpy.QtCore import QEvent, QObject, QPoint, QRect, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QRubberBand, QWidget

from napari_slimseg.errors import SlimSegError
from napari_slimseg.plugin.napari_adapter import Labels, canvas_widget
from napari_slimseg.plugin.views.case_view import CaseView
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.stage import Stage

# A hand that moves fewer screen pixels than this, across or down, meant a click.
_SLIP = 6
_LEFT_BUTTON = 1


class Pointer(QObject):
    """While it is active, the left button prompts instead of panning, unless the space bar is held.

    Choosing one of napari's painting tools puts it down.
    """

    toggled = Signal()

    def __init__(self, stage: Stage, links: Links, dock: QWidget) -> None:
        super().__init__(dock)
        self.is_active = False
        self._stage = stage
        self._canvas = canvas_widget(stage.viewer)
        self._band: QRubberBand | None = None
        self._is_space_down = False
        self._layer: Labels | None = None
        self._layer_links = Links()
        links.connect(stage.changed, self._follow_layer)
        links.callback(self.put_down)

    def take_up(self) -> None:
        self._stage.need_mask_layer().mode = "pan_zoom"
        if not self.is_active:
            self.is_active = True
            self._stage.viewer.mouse_drag_callbacks.append(self._on_press)
            self._canvas.installEventFilter(self)
            self._follow_layer()
            self.toggled.emit()
        self._stage.bench.prompting.warm_up()
        self._stage.bench.say("Click a structure, or drag a box. Shift-click excludes. Hold the space bar to pan.")

    def put_down(self) -> None:
        if self.is_active:
            self.is_active = self._is_space_down = False
            self._stage.viewer.mouse_drag_callbacks.remove(self._on_press)
            self._follow_layer()
            self.toggled.emit()

    def eventFilter(self, _watched: QObject | None, event: QEvent | None) -> bool:
        if isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Space:
            self._is_space_down = event.type() != QEvent.Type.KeyRelease
        elif event is not None and event.type() == QEvent.Type.FocusOut:
            self._is_space_down = False
        return False

    def _follow_layer(self) -> None:
        layer = self._stage.mask_layer if self.is_active else None
        if layer is not self._layer:
            self._layer = layer
            self._layer_links.close()
            if layer is not None:
                self._layer_links.connect(layer.events.mode, self._on_mode)

    def _on_mode(self) -> None:
        if self._layer is not None and self._layer.mode != "pan_zoom":
            self.put_down()

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        view, active = self._stage.view, viewer.layers.selection.active
        is_anothers = active is not None and active.mode != "pan_zoom"
        if (
            view is None
            or event.button != _LEFT_BUTTON
            or self._is_space_down
            or is_anothers
            or viewer.dims.ndisplay != 2
        ):
            return
        corner, on_screen, include = self._index(view, event), QPoint(*map(round, event.pos)), not event.modifiers
        slice_on_view, camera = view.case.slice, viewer.scene.camera
        camera.mouse_pan = False
        band = self._band = self._band or QRubberBand(QRubberBand.Shape.Rectangle, self._canvas)
        try:
            yield
            while event.type == "mouse_move":
                band.setGeometry(QRect(on_screen, QPoint(*map(round, event.pos))).normalized())
                band.setVisible(include)
                yield
        finally:
            band.hide()
            camera.mouse_pan = True
        # What was begun on one case or slice must not end on another.
        if view is self._stage.view and view.case.slice == slice_on_view:
            moved = np.abs(np.subtract(event.pos, (on_screen.x(), on_screen.y()))) >= _SLIP
            self._stage.bench.attempt(partial(self._prompt, view, corner, self._index(view, event), moved, include))

    def _prompt(
        self, view: CaseView, corner: np.ndarray, opposite: np.ndarray, moved: np.ndarray, include: bool
    ) -> None:
        view.case.check_on_screen()
        prompting = self._stage.bench.prompting
        if not moved.all():
            prompting.click(corner, include=include)
        elif include:
            prompting.box(corner, opposite)
        else:
            raise SlimSegError("A box always includes. To exclude more than a click does, press S and use the eraser.")

    @staticmethod
    def _index(view: CaseView, event: Any) -> np.ndarray:
        """In a tilted scan the cursor's plane cuts through several slices, but only one of them is shown."""
        point = view.slicer.upright_point(event.position)
        if view.case.slice:
            axis, point[axis] = view.case.slice
        return point
