"""The panes that show the image in hand, linked by one crosshair."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from psygnal import Signal

from napari_slimseg.images.boxes import Box
from napari_slimseg.plugin.napari_adapter import viewer_widget
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.pane import Pane

if TYPE_CHECKING:
    from napari_slimseg.plugin.views.stage import Stage

AXIAL = 0


class Planes:
    """napari's own canvas is the `main` pane and may show any plane. Two `sides`, where there are any, show the others.

    Each pane's viewer hears only of its own slice, since napari slices anew for a move along any axis.

    Attributes
    ----------
    point
        The crosshair, as an upright index.
    changed
        The crosshair, a pane's plane or the active pane has changed.
    rearranged
        A pane has another plane or other layers.
    """

    changed = Signal()
    rearranged = Signal()

    def __init__(self, stage: "Stage", links: Links) -> None:
        self.main = Pane(viewer_widget(stage.viewer))
        self.sides: list[Pane] = []
        self.point = np.zeros(0, int)
        self._stage = stage
        self._subject: tuple[object, ...] = (None, None)
        self._used = self.main
        self._hovered: Pane | None = None
        self._is_moving = False
        self._case_links = Links()
        links.callback(self._case_links.close)
        dims = stage.viewer.dims.events
        links.connect(dims.point, self._follow_slider)
        links.connect(dims.order, self.arrange)
        links.connect(dims.ndisplay, self.arrange)

    @property
    def panes(self) -> list[Pane]:
        """Those that are on view and show the image in hand."""
        main = [] if self.main.widget.isHidden() else [self.main]
        return [pane for pane in (*main, *(side for side in self.sides if side.widget.isVisible())) if pane.slicer]

    @property
    def active(self) -> Pane:
        """The one that keys and buttons speak of: under the mouse, or else the last that was clicked or scrolled."""
        panes = self.panes
        return next((pane for pane in (self._hovered, self._used) if pane in panes), self.main)

    def hover(self, pane: Pane | None) -> None:
        if pane is not self._hovered:
            self._hovered = pane
            self._report()

    def use(self, pane: Pane) -> None:
        if pane is not self._used:
            self._used = pane
            self._report()

    def follow_stage(self) -> None:
        """Start from the middle of another image, or go on with the same."""
        stage, main = self._stage, self.main
        main.slicer, main.mask_layer = stage.slicer, stage.mask_layer
        case, (last_layer, last_case) = stage.bench.case, self._subject
        layer = main.slicer.layer if main.slicer else None
        self._subject = layer, case
        if layer is last_layer and case is last_case:
            return
        if main.slicer and (layer is not last_layer or last_case is not None):
            self.point = self._clipped(main.slicer.upright_point(stage.viewer.dims.point))
            self._used = main
        self._case_links.close()
        if case:
            self._case_links.connect(case.look_at, self._look_at_slice)
            self._case_links.connect(case.look_at_point, self.look_at)
            self._case_links.connect(case.annotation.changed, self.redraw_sides)
            self._case_links.connect(case.stroke_ended, self.redraw_sides)
        for side in self.sides:
            side.slicer = None
        self._report()

    def move_to(self, point: ArrayLike) -> None:
        self.point = self._clipped(point)
        self._is_moving = True
        try:
            for pane in self.panes:
                if pane.slicer and (shown := pane.slice) and shown[1] != self.point[shown[0]]:
                    pane.slicer.go_to(shown[0], self.point[shown[0]])
        finally:
            self._is_moving = False
        self._report()

    def scroll(self, pane: Pane, slices: int) -> None:
        if shown := pane.slice:
            self.move_to(self.point + slices * (np.arange(3) == shown[0]))

    def look_at(self, point: ArrayLike) -> None:
        """Move the crosshair, also into the part that each pane is zoomed in on."""
        self.move_to(point)
        for pane in self.panes:
            pane.bring_into_view(self.point)

    def show_plane(self, axis: int) -> None:
        """Put a plane in the main pane."""
        self.main.show_plane(axis)
        self.main.fit()
        self._used, self._hovered = self.main, None
        self._report()

    def arrange(self) -> None:
        """Give the sides the planes that the main pane lacks, and take all to the crosshair."""
        if self._stage.is_rearranging or self.main.slicer is None:
            return
        in_main = self.main.slice or (AXIAL,)
        for usual, side in enumerate(self.sides, 1):
            side.show_plane(AXIAL if usual == in_main[0] else usual)
        self.move_to(self.point)
        self.rearranged.emit()

    def follow_brush(self, painting: Pane, point: np.ndarray) -> None:
        """Take the other panes to where one is being painted, and show them the paint that is no edit yet."""
        before = {pane: pane.slice for pane in self.panes if pane is not painting}
        self.move_to(point)
        for pane, shown in before.items():
            if pane.mask_layer and pane.slice == shown:
                pane.mask_layer.refresh(extent=False, thumbnail=False)

    def redraw_sides(self, box: Box | None) -> None:
        for side in self.sides:
            if box and side.slicer and side.mask_layer and side.slicer.shows(box):
                side.mask_layer.refresh(extent=False, thumbnail=False)

    def _look_at_slice(self, index: int) -> None:
        axial = next((pane for pane in self.panes if (shown := pane.slice) and shown[0] == AXIAL), None)
        if axial is None:
            self.show_plane(AXIAL)
        self._used, self._hovered = axial or self.main, None
        self.move_to([index, *self.point[1:]])

    def _follow_slider(self) -> None:
        if not (self._is_moving or self._stage.is_rearranging) and (shown := self.main.slice):
            axis, self.point[axis] = shown
            self._used = self.main
            self._report()

    def _clipped(self, point: ArrayLike) -> np.ndarray:
        assert self.main.slicer
        return np.clip(np.rint(np.asarray(point)), 0, np.subtract(self.main.slicer.shape, 1)).astype(int)

    def _report(self) -> None:
        if case := self._stage.bench.case:
            case.slice = self.active.slice if self.panes else None
            case.slices_on_view = dict(shown for pane in self.panes if (shown := pane.slice))
        self.changed.emit()
