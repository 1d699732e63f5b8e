"""The column beside napari's canvas, with a scan's two other planes and its surfaces."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from psygnal import Signal
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QSizePolicy, QVBoxLayout, QWidget

from napari_slimseg.plugin.napari_adapter import main_window, new_viewer_widget, stop_slicing
from napari_slimseg.plugin.views.layouts import world_axes
from napari_slimseg.plugin.views.pane import SidePane
from napari_slimseg.plugin.views.surface_view import SurfaceView

if TYPE_CHECKING:
    from napari_slimseg.plugin.views.stage import Stage

_WIDTH_SHARES = (2, 1)
# Lets the window draw and answer between two steps.
_STEP_MS = 15
_LAGS_MS = (40, 120)


class Column(QWidget):
    """It is built and filled a step at a time, after the main pane is drawn, since each takes napari some 50 ms.

    Attributes
    ----------
    is_wanted
        Whether a dock is open.
    pane_added
        Gives a new side pane.
    """

    pane_added = Signal(object)

    def __init__(self, stage: "Stage") -> None:
        super().__init__()
        self.is_wanted = False
        self.sides: list[SidePane] = []
        self.surfaces: SurfaceView | None = None
        self._stage = stage
        self._planes = stage.planes
        self._enlarged: QWidget | None = None
        self._axis_before: int | None = None
        self._steps: Iterator[None] = iter(())
        self._timer = QTimer(self, singleShot=True, interval=_STEP_MS, timeout=self._step)
        self._places = [QWidget() for _ in range(3)]
        rows = QVBoxLayout(self)
        rows.setContentsMargins(0, 2, 0, 2)
        rows.setSpacing(2)
        for place in self._places:
            place.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            QVBoxLayout(place).setContentsMargins(0, 0, 0, 0)
            rows.addWidget(place, 1)
        self.hide()
        middle = main_window(stage.viewer).centralWidget().layout()
        middle.addWidget(self)
        for index, share in enumerate(_WIDTH_SHARES):
            middle.setStretch(index, share)

    @property
    def is_filling(self) -> bool:
        return bool(self._timer.isActive())

    @property
    def is_enlarged(self) -> bool:
        return self._enlarged is not None

    def want(self, wanted: bool) -> None:
        self.is_wanted = wanted
        self.follow_stage()

    def follow_stage(self) -> None:
        for side in self.sides:
            if side.slicer is None:
                side.let_go()
        if not self._has_scan():
            self._enlarged = None
        self._lay_out()
        self._steps = self._filling()
        self._timer.start()

    def toggle_enlarged(self) -> None:
        """Give all the room to the view under the mouse or the active pane, or put it back."""
        planes = self._planes
        if self.is_enlarged:
            self._enlarged = None
            if self._axis_before is not None:
                planes.show_plane(self._axis_before)
        elif self.surfaces and self.surfaces.widget.underMouse():
            self._enlarged, self._axis_before = self._places[-1], None
        else:
            pane = next((pane for pane in planes.panes if pane.canvas.underMouse()), planes.active)
            active, main = pane.slice, planes.main.slice
            self._enlarged, self._axis_before = planes.main.widget, None
            if active and main and active != main:
                self._axis_before = main[0]
                planes.show_plane(active[0])
        self.follow_stage()
        planes.arrange()

    def leave_case(self) -> None:
        """Before the window's layers are refilled, lest their twins follow each step of that."""
        for side in self.sides:
            side.let_go()
        if self._enlarged is self._places[-1]:  # The next case must be seen in a slice.
            self._enlarged = None

    def shut_down(self) -> None:
        self._timer.stop()
        for side in self.sides:
            side.let_go()
            stop_slicing(side.viewer)

    def _has_scan(self) -> bool:
        slicer = self._planes.main.slicer
        return bool(self.is_wanted and slicer and world_axes(slicer.layer) and self._stage.viewer.dims.ndim == 3)

    def _lay_out(self) -> None:
        main, width = self._planes.main, self._planes.main.widget.width()
        main.widget.setVisible(self._enlarged in (None, main.widget))
        for place in self._places:
            place.setVisible(self._enlarged in (None, place))
        self.setVisible(self._has_scan() and self._enlarged is not main.widget)
        self.parentWidget().layout().activate()
        if main.widget.width() != width:
            main.fit()

    def _step(self) -> None:
        for _ in self._steps:
            self._timer.start()
            return

    def _filling(self) -> Iterator[None]:
        stage, slicer = self._stage, self._planes.main.slicer
        if slicer is None or not self.isVisible():
            for side in self.sides:
                side.empty()
                yield
        else:
            mask = stage.view.mask if stage.view else None
            sources = [slicer.layer, *([mask.layer] if mask else []), *stage.overlays.layers]
            for index in range(2):
                if index == len(self.sides):
                    self._add_side()
                    yield
                side = self.sides[index]
                is_new = side.slicer is None
                yield from side.following(slicer, sources, mask)
                self._planes.arrange()
                if is_new:
                    side.fit()
                    yield
            if self.surfaces is None:
                self.surfaces = SurfaceView(stage)
                self._places[-1].layout().addWidget(self.surfaces.widget)
        if self.surfaces:
            self.surfaces.follow_case()

    def _add_side(self) -> None:
        side = SidePane(new_viewer_widget(), _LAGS_MS[len(self.sides)])
        side.widget.dims.hide()
        side.widget.setAcceptDrops(False)
        # napari's keys would roll its axes or delete its layers.
        side.canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._places[len(self.sides)].layout().addWidget(side.widget)
        self.sides.append(side)
        self._planes.sides.append(side)
        self.pane_added.emit(side)
