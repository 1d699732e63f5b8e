"""Every private name of napari that we rely on. tests/plugin/test_napari_adapter.py fails when one of them changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import napari
import numpy as np
from app_model.backends.qt import qkeysequence2modelkeybinding
from napari._qt.qt_resources import QColoredSVGIcon
from napari.components import ViewerModel
from napari.qt import QtViewer
from napari.utils.events import Event
from numpy.typing import ArrayLike
from qtpy.QtCore import Qt
from qtpy.QtGui import QIcon, QKeySequence
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget

# The line of vispy's image shader that a layer's `shading` takes the place of.
PLAIN_SHADING = "gl_FragColor = $color_transform($get_data(texcoord));"


def unwrapped(proxy: Any) -> Any:
    """napari hands plugins proxies of the viewer and its layers, which are never identical to anything."""
    return getattr(proxy, "__wrapped__", proxy)


def main_window(viewer: napari.Viewer) -> QMainWindow:
    return viewer.window._qt_window


def viewer_widget(viewer: napari.Viewer) -> QtViewer:
    """The canvas with its sliders, which is what takes dropped files."""
    return viewer.window._qt_viewer


def canvas_widget(viewer: napari.Viewer) -> QWidget:
    return viewer.window._qt_viewer.canvas.native


def layer_docks(viewer: napari.Viewer) -> tuple[QDockWidget, QDockWidget]:
    """napari's layer controls, and the layer list below them."""
    return viewer.window._qt_viewer.dockLayerControls, viewer.window._qt_viewer.dockLayerList


def icon(name: str, colour: str) -> QIcon:
    return QColoredSVGIcon.from_resources(name).colored(colour)


def see_through(widget: QWidget, style: str = "") -> None:
    """For a widget over a canvas, which napari's style sheet would give a background."""
    widget.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
    widget.setStyleSheet(f"background: transparent; {style}")


def new_viewer_widget() -> QtViewer:
    return QtViewer(ViewerModel())


@contextmanager
def refreshing_once(layer: napari.layers.Layer) -> Iterator[None]:
    """napari slices a layer and draws its thumbnail anew for each setting."""
    with layer._block_refresh():
        yield
    layer.refresh()


def stop_slicing(viewer: ViewerModel) -> None:
    viewer._layer_slicer.shutdown()


def guard_removals(viewer: napari.Viewer) -> None:
    """napari frees a layer's buffers in whichever OpenGL context is current, and then the next frame may crash.

    Drawing another canvas, or adding a volume after a photo, is enough to leave another context current.
    """
    scene = viewer_widget(viewer).canvas._scene_canvas
    finish = scene.context.finish

    def finish_in_own_context() -> None:
        scene.set_current()
        finish()

    scene.context.finish = finish_in_own_context


def keep_shaded(widget: QtViewer) -> None:
    """Draw a viewer's `Labels` with their `shading`. napari makes a new node whenever the labels' type changes."""

    def shade(event: Event) -> None:
        if visual := widget.canvas.layer_to_visual.get(event.source):
            node = visual._layer_node.get_node(2)
            node.view_program.frag.replace(PLAIN_SHADING, event.source.shading)
            node.update()

    def watch(event: Event) -> None:
        if isinstance(layer := event.value, Labels):
            for emitter in (layer.events.shading, layer.events.set_data):
                emitter.connect(shade, position="last")
            layer.events.shading()

    widget.viewer.layers.events.inserted.connect(watch, position="last")


def binds_key(provider: Any, key: QKeySequence, *, by_class: bool) -> bool:
    """Whether a viewer or a layer has a binding of its own for a key, or with `by_class` one of its class's."""
    keymaps = [provider.keymap]
    if by_class:
        keymaps += [vars(kind).get("class_keymap", {}) for kind in type(provider).__mro__]
    return any(qkeysequence2modelkeybinding(key) in keymap for keymap in keymaps)


class Painter(Protocol):
    """Takes a layer's strokes, and keeps its history."""

    def cover(self, index: tuple[np.ndarray, ...], values: ArrayLike) -> None:
        """napari is about to write these values at these indices of the layer's data."""

    def take_literally(self) -> None:
        """The open stroke is a polygon or a fill."""

    def commit(self) -> None: ...

    def abort(self) -> None: ...

    def undo(self) -> None: ...

    def redo(self) -> None: ...


class Labels(napari.layers.Labels):
    """A labels layer that says when a stroke begins, what it covers, and how it ends.

    napari writes into the array during a drag, and tells only on release and only of the voxels that changed. Its
    undo knows nothing of confirmed slices or of who made a voxel. It takes a layer's type from its class's name.
    """

    _painter: Painter | None = None
    _gestures = 0
    _is_cut_off = False
    _shading = PLAIN_SHADING

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.events.add(shading=Event)

    @property
    def shading(self) -> str:
        """GLSL that draws it in 2D, in a viewer that is kept shaded."""
        return self._shading

    @shading.setter
    def shading(self, statements: str) -> None:
        self._shading = statements
        self.events.shading()

    def set_painter(self, painter: Painter | None) -> None:
        """A drag that is going on was meant for the old painter, so the rest of it paints nothing."""
        encircling = self._overlays["brush_stroke"]
        if encircling.active:
            encircling.abort(self)
        if self._overlays["polygon"].points:
            self._overlays["polygon"].points = []
        self._is_cut_off = self._gestures > 0
        self._painter = painter

    def undo(self) -> None:
        if self._painter:
            self._painter.undo()

    def redo(self) -> None:
        if self._painter:
            self._painter.redo()

    @contextmanager
    def block_history(self) -> Iterator[None]:
        with self._gesture(), super().block_history():
            yield

    def data_setitem(self, indices: Any, value: Any, refresh: bool = True) -> None:
        with self._gesture():
            if self._painter and not self._is_cut_off:
                self._painter.cover(tuple(np.ravel(along) for along in np.broadcast_arrays(*indices)), value)
                super().data_setitem(indices, value, refresh)

    def fill(self, *arguments: Any, **options: Any) -> None:
        with self._literal_gesture():
            super().fill(*arguments, **options)

    def paint_polygon(self, *arguments: Any, **options: Any) -> None:
        with self._literal_gesture():
            super().paint_polygon(*arguments, **options)

    def _paint_region_with_mask(self, *arguments: Any, **options: Any) -> None:
        with self._gesture():
            if self._painter and not self._is_cut_off:
                super()._paint_region_with_mask(*arguments, **options)

    def _apply_mask_to_data(
        self, data: np.ndarray, mask: np.ndarray, new_label: int, volume_slice: tuple[slice, ...]
    ) -> np.ndarray | None:
        assert self._painter is not None
        covered = zip(np.nonzero(mask), volume_slice, strict=True)
        self._painter.cover(tuple(along + side.start for along, side in covered), new_label)
        return super()._apply_mask_to_data(data, mask, new_label, volume_slice)

    def _begin_stroke(self) -> None:
        super()._begin_stroke()
        self._gestures += 1

    def _commit_stroke(self) -> None:
        super()._commit_stroke()
        self._end_gesture()

    def _abort_stroke(self) -> None:
        """napari would write back what it remembers, also over a part of the stroke that has become an edit."""
        self._staged_history: list[object] = []
        if self._painter:
            self._painter.abort()
        super()._abort_stroke()
        self._end_gesture()

    @contextmanager
    def _gesture(self) -> Iterator[None]:
        self._gestures += 1
        try:
            yield
        finally:
            self._end_gesture()

    @contextmanager
    def _literal_gesture(self) -> Iterator[None]:
        with self._gesture():
            yield
            if self._painter:
                self._painter.take_literally()

    def _end_gesture(self) -> None:
        self._gestures -= 1
        if not self._gestures:
            self._is_cut_off = False
            if self._painter:
                self._painter.commit()
