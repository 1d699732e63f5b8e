"""A layer's double in another viewer. Both hold the same array."""

from typing import Any

import numpy as np
from napari import layers
from napari.components import ViewerModel
from qtpy.QtCore import QTimer

from napari_slimseg.plugin.napari_adapter import Labels, Painter, refreshing_once
from napari_slimseg.plugin.views.layers import TRANSFORMS, apply_settings, transform_of
from napari_slimseg.plugin.views.links import Links

_IMAGE_LOOKS = ("contrast_limits", "colormap", "gamma", "interpolation2d", "opacity", "visible")
_LABELS_LOOKS = ("colormap", "opacity", "visible", "contour", "shading", "show_selected_label")
_PAINTING = ("mode", "selected_label", "preserve_labels", "contiguous", "n_edit_dimensions")


class Twin:
    """Keeps its layer for good, since napari is slow to add and remove them. It follows images only, or labels only.

    Its looks follow `lag_ms` later. New colours make napari compile a shader, and all panes at once would be a stall.
    """

    def __init__(self, viewer: ViewerModel, lag_ms: int) -> None:
        self.layer: Any = None
        self._viewer = viewer
        self._source: Any = None
        self._painter: Painter | None = None
        self._links = Links()
        self._timer = QTimer(singleShot=True, interval=lag_ms, timeout=self._copy_looks)

    def follow(self, source: layers.Layer, painter: Painter | None) -> bool:
        """Return whether there was anything to do."""
        if source is self._source and painter is self._painter:
            return False
        self.let_go()
        self._source = source
        self._painter = painter
        if self.layer is None:
            self.layer = self._new_layer()
        self.layer.metadata = dict(source.metadata)
        apply_settings(self.layer, {"visible": True})  # napari does not notice a hidden layer's new extent.
        self._copy_data()
        with refreshing_once(self.layer):
            self._copy_transform()
            self._copy_looks()
        if self.layer not in self._viewer.layers:
            self._viewer.add_layer(self.layer)
        self._links.connect(source.events.data, self._copy_data)
        for name in TRANSFORMS:
            self._links.connect(getattr(source.events, name), self._copy_transform)
        for name in self._looks:
            self._links.connect(getattr(source.events, name), self._copy_looks_soon)
        if painter:
            self._copy_painting()
            for name in _PAINTING:
                self._links.connect(getattr(source.events, name), self._copy_painting)
            self.layer.set_painter(painter)
            self._links.connect(self.layer.events.selected_label, self._on_label_picked)
        return True

    def let_go(self) -> None:
        self._links.close()
        self._timer.stop()
        if self._painter:
            self.layer.set_painter(None)
        self._source = self._painter = None

    def park(self) -> None:
        """Show nothing, and hold no memory."""
        self.let_go()
        if self.layer is not None and self.layer.data.size > 1:
            self.layer.data = np.zeros((1, 1, 1), self.layer.data.dtype)
            self.layer.visible = False
            self.layer.metadata = {}

    @property
    def _looks(self) -> tuple[str, ...]:
        return _IMAGE_LOOKS if isinstance(self._source, layers.Image) else _LABELS_LOOKS

    @property
    def _data(self) -> Any:
        return self._source.data[0] if self._source.multiscale else self._source.data

    def _new_layer(self) -> layers.Layer:
        if isinstance(self._source, layers.Image):
            return layers.Image(self._data, rgb=False, contrast_limits=self._source.contrast_limits)
        return Labels(self._data)

    def _copy_data(self) -> None:
        self.layer.data = self._data

    def _copy_transform(self) -> None:
        transform = transform_of(self._source)
        apply_settings(self.layer, {name: transform[name] for name in TRANSFORMS})

    def _copy_looks_soon(self) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def _copy_looks(self) -> None:
        apply_settings(self.layer, {name: getattr(self._source, name) for name in self._looks})

    def _copy_painting(self) -> None:
        apply_settings(self.layer, {name: getattr(self._source, name) for name in _PAINTING})

    def _on_label_picked(self) -> None:
        self._source.selected_label = self.layer.selected_label
