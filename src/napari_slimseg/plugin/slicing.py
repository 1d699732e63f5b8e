"""Between the viewer's slider and a scan's upright slices, whatever the layer's own axis order."""

import napari
import numpy as np
from napari import layers

from napari_slimseg.errors import SlimSegError
from napari_slimseg.plugin.layers import layout_of


def current_slice(viewer: napari.Viewer, layer: layers.Image) -> tuple[int, int]:
    """The upright axis that the slider moves along, and the index on it."""
    dims = viewer.dims
    if layer.ndim != 3 or dims.ndim != 3 or dims.ndisplay != 2:
        raise SlimSegError("That needs one slice of a scan on view.")
    here, further = (_upright_point(layer, dims.point + step * np.eye(3)[dims.not_displayed[0]]) for step in (0, 1))
    axis, layout = int(np.abs(further - here).argmax()), layout_of(layer)
    return axis, int(np.clip(np.rint(here[axis]), 0, (layout.shape if layout else layer.data.shape)[axis] - 1))


def axial_slice(viewer: napari.Viewer, layer: layers.Image) -> int | None:
    """The index of the axial slice on view; None in any other view."""
    try:
        axis, index = current_slice(viewer, layer)
    except SlimSegError:
        return None
    return index if axis == 0 else None


def go_to_slice(viewer: napari.Viewer, layer: layers.Image, axis: int, index: int) -> None:
    viewer.dims.point = _world_point(viewer, layer, axis, index)


def centre_on(viewer: napari.Viewer, layer: layers.Image) -> None:
    """Fit one layer in the canvas. napari's own reset counts hidden layers too, or fails on a 2D one among 3D."""
    dims, (start, stop) = viewer.dims, layer.extent.world
    dims.point = (*dims.point[: -layer.ndim], *(start + stop) / 2)
    shown = [axis - dims.ndim for axis in dims.displayed]
    if dims.ndisplay == 2 and min(shown) >= -layer.ndim:
        viewer.scene.camera.center = (start + stop)[shown] / 2
        viewer.scene.camera.zoom = 0.95 * min(viewer.canvas.size / np.maximum((stop - start)[shown], 1))


def show_labelled_slice(viewer: napari.Viewer, layer: layers.Image, labels: np.ndarray) -> None:
    """If the axial slice on view shows little of the mask, go to the one with the most labels."""
    if (index := axial_slice(viewer, layer)) is not None:
        counts = np.count_nonzero(labels[:, ::8, ::8], (1, 2))
        if counts[index] < counts.max() / 4:
            go_to_slice(viewer, layer, 0, int(counts.argmax()))


def slider_position(viewer: napari.Viewer, layer: layers.Image, axis: int, index: int) -> float:
    """Where a slice of the plane on view lies along the slider, from 0 to 1."""
    sliding = viewer.dims.not_displayed[0]
    start, stop, _ = viewer.dims.range[sliding]
    return (_world_point(viewer, layer, axis, index)[sliding] - start) / (stop - start or 1)


def _upright_point(layer: layers.Image, world: np.ndarray) -> np.ndarray:
    layout, point = layout_of(layer), np.array(layer.world_to_data(world))
    return np.array(layout.upright_index(point)) if layout else point


def _world_point(viewer: napari.Viewer, layer: layers.Image, axis: int, index: int) -> tuple[float, ...]:
    layout, point = layout_of(layer), _upright_point(layer, viewer.dims.point)
    point[axis] = index
    return layer.data_to_world(
        np.linalg.solve(layout.stored_affine, layout.affine @ [*point, 1])[:3] if layout else point
    )
