"""One canvas that shows a photo, or one plane of a scan."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from napari import layers
from napari.qt import QtViewer
from qtpy.QtCore import QPointF

from napari_slimseg.plugin.napari_adapter import Labels, Painter, keep_shaded
from napari_slimseg.plugin.views.layouts import world_axes
from napari_slimseg.plugin.views.orientation import PLANES, Letters, show_plane
from napari_slimseg.plugin.views.slicing import Slicer, fit
from napari_slimseg.plugin.views.twins import Twin


class Pane:
    """Points are upright indices, and positions are the canvas's pixels.

    Attributes
    ----------
    slicer, mask_layer
        None unless it shows the image in hand, and its mask.
    """

    def __init__(self, widget: QtViewer) -> None:
        self.widget = widget
        self.viewer = widget.viewer
        self.canvas = widget.canvas.native
        self.letters = Letters.on(self.viewer, self.canvas)
        self.slicer: Slicer | None = None
        self.mask_layer: Labels | None = None
        keep_shaded(widget)

    @property
    def slice(self) -> tuple[int, int] | None:
        return self.slicer.current() if self.slicer else None

    @property
    def is_flat(self) -> bool:
        """It shows the image in hand, alone and in 2D, so that a position is a point."""
        if self.slicer is None or self.viewer.canvas.grid.enabled:
            return False
        return bool(self.viewer.dims.ndisplay == 2 and self.viewer.dims.ndim == len(self.slicer.shape))

    def point_at(self, position: QPointF) -> np.ndarray:
        """In a tilted scan the cursor's plane cuts through several slices, but only one of them is shown."""
        assert self.slicer
        point = self.slicer.upright_point(self.viewer.canvas_to_world((position.y(), position.x())))
        if shown := self.slice:
            axis, point[axis] = shown
        return point

    def position_of(self, point: np.ndarray) -> QPointF:
        assert self.slicer
        return QPointF(*self.slicer.on_canvas(point)) + QPointF(self.canvas.width(), self.canvas.height()) / 2

    def show_plane(self, axis: int) -> None:
        if self.slicer and (axes := world_axes(self.slicer.layer)):
            show_plane(self.viewer, axes, list(PLANES)[axis])

    def fit(self) -> None:
        if self.slicer:
            fit(self.viewer, self.slicer.layer)

    def pan(self, pixels: QPointF) -> None:
        """Move the image across the canvas."""
        camera = self.viewer.scene.camera
        vertical, horizontal = camera.orientation2d
        shift = np.array(
            [pixels.y() * (1 if vertical == "down" else -1), pixels.x() * (1 if horizontal == "right" else -1)]
        )
        camera.center = camera.center[-2:] - shift / camera.zoom

    def zoom(self, factor: float, about: QPointF) -> None:
        self.viewer.scene.camera.zoom *= factor
        self.pan((QPointF(self.canvas.rect().center()) - about) * (factor - 1))

    def bring_into_view(self, point: np.ndarray) -> None:
        if self.is_flat and not self.canvas.rect().contains((position := self.position_of(point)).toPoint()):
            self.pan(QPointF(self.canvas.rect().center()) - position)


class SidePane(Pane):
    """A viewer of napari's without a window. Its layers are twins of the window's."""

    def __init__(self, widget: QtViewer, lag_ms: int) -> None:
        super().__init__(widget)
        self._lag_ms = lag_ms
        self._twins: list[Twin] = []

    def following(self, slicer: Slicer, sources: Sequence[layers.Layer], painter: Painter | None) -> Iterator[None]:
        """Show an image and some labels layers, the first of which a `painter` may paint on. One layer at a time."""
        while len(self._twins) < len(sources):
            self._twins.append(Twin(self.viewer, self._lag_ms))
        self._park(keep=len(sources))
        for place, (twin, source) in enumerate(zip(self._twins, sources, strict=False)):
            if twin.follow(source, painter if place == 1 else None):
                yield
        twin_of = {source: twin.layer for source, twin in zip(sources, self._twins, strict=False)}
        stacked = [twin_of[source] for source in slicer.viewer.layers if source in twin_of]
        for place, layer in enumerate(stacked):
            self.viewer.layers.move(self.viewer.layers.index(layer), place)
        self.slicer = replace(slicer, viewer=self.viewer, layer=self._twins[0].layer)
        self.mask_layer = self._twins[1].layer if painter else None
        self.viewer.layers.selection.active = self.mask_layer
        self.letters.refresh()

    def let_go(self) -> None:
        """At once, so that no stroke goes on in what is no longer the case in hand."""
        self.slicer = self.mask_layer = None
        for twin in self._twins:
            twin.let_go()

    def empty(self) -> None:
        self.let_go()
        self._park(keep=0)

    def _park(self, keep: int) -> None:
        for twin in self._twins[keep:]:
            twin.park()
