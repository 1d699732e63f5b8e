"""Between the viewer's slider and a scan's upright slices, whatever the layer's own axis order."""

from dataclasses import dataclass

import numpy as np
from napari import layers
from napari.components import ViewerModel

from napari_slimseg.images import Geometry
from napari_slimseg.images.boxes import Box
from napari_slimseg.plugin.views.layouts import Layout

_FIT = 0.95


@dataclass(frozen=True, eq=False)
class Slicer:
    """For an image `layer` whose upright image has this `shape`."""

    viewer: ViewerModel
    layer: layers.Image
    layout: Layout
    shape: tuple[int, ...]

    def current(self) -> tuple[int, int] | None:
        """The upright axis that the slider moves along and the index on it; None unless one slice is on view."""
        dims = self.viewer.dims
        if self.layer.ndim != 3 or dims.ndim != 3 or dims.ndisplay != 2:
            return None
        here = self.upright_point(dims.point)
        further = self.upright_point(dims.point + np.eye(3)[dims.not_displayed[0]])
        axis = int(np.abs(further - here).argmax())
        return axis, int(np.clip(np.rint(here[axis]), 0, self.shape[axis] - 1))

    def shows(self, box: Box) -> bool:
        """Whether any of a box may be on view."""
        if (shown := self.current()) is None:
            return True
        axis, index = shown
        return bool(box[axis].start <= index + 1 and index - 1 < box[axis].stop)

    def go_to(self, axis: int, index: int) -> None:
        self.viewer.dims.point = self._world_point(axis, index)

    def position(self, axis: int, index: int) -> float:
        """Where a slice of the plane on view lies along the slider, from 0 to 1."""
        sliding = self.viewer.dims.not_displayed[0]
        start, stop, _ = self.viewer.dims.range[sliding]
        return (self._world_point(axis, index)[sliding] - start) / (stop - start or 1)

    def upright_point(self, world: np.ndarray) -> np.ndarray:
        return np.array(self.layout.upright_index(tuple(self.layer.world_to_data(world))))

    def on_canvas(self, upright: np.ndarray) -> tuple[float, float]:
        """Where an upright point is drawn in a 2D view, as pixels right of and below the canvas's middle."""
        dims, camera = self.viewer.dims, self.viewer.scene.camera
        here = self.upright_point(dims.point)
        steps = np.transpose([self.upright_point(dims.point + step) - here for step in np.eye(dims.ndim)])
        world = dims.point + np.linalg.lstsq(steps, upright - here)[0]
        down, right = (world[list(dims.displayed)] - camera.center[-2:]) * camera.zoom
        vertical, horizontal = camera.orientation2d
        return right if horizontal == "right" else -right, down if vertical == "down" else -down

    def _world_point(self, axis: int, index: int) -> tuple[float, ...]:
        point = self.upright_point(self.viewer.dims.point)
        point[axis] = index
        if isinstance(self.layout, Geometry):
            point = np.linalg.solve(self.layout.stored_affine, self.layout.affine @ [*point, 1])[:3]
        return self.layer.data_to_world(point)


def centre_on(viewer: ViewerModel, layer: layers.Image) -> None:
    """Go to the middle of a layer, and show all of it."""
    dims, (start, stop) = viewer.dims, layer.extent.world
    if layer.ndim == 2:
        dims.ndisplay = 2
        dims.order = tuple(range(dims.ndim))
    dims.point = (*dims.point[: -layer.ndim], *(start + stop) / 2)
    fit(viewer, layer)


def fit(viewer: ViewerModel, layer: layers.Image) -> None:
    """Fit one layer in the canvas. napari's own reset counts hidden layers too, or fails on a 2D one among 3D."""
    dims, (start, stop) = viewer.dims, layer.extent.world
    shown = [axis - dims.ndim for axis in dims.displayed]
    if dims.ndisplay == 2 and min(shown) >= -layer.ndim:
        viewer.scene.camera.center = (start + stop)[shown] / 2
        viewer.scene.camera.zoom = _FIT * min(np.maximum(viewer.canvas.size, 1) / np.maximum((stop - start)[shown], 1))
