"""Layers that only illustrate the case in hand: doubt, where two models disagree, and a training run's preview."""

from typing import TYPE_CHECKING

import numpy as np
from napari import layers

from napari_slimseg.images import LabelClass, Mask
from napari_slimseg.plugin.views.layers import apply_settings, can_show, colormap, refill, transform_of
from napari_slimseg.plugin.views.tags import Tag
from napari_slimseg.workbench import Case

if TYPE_CHECKING:
    from napari_slimseg.plugin.views.stage import Stage

_PIXELS_PER_OUTLINE_PIXEL = 800


def outline_width(shape: tuple[int, ...]) -> int:
    """A photo is shown shrunk, where an outline of one pixel would vanish."""
    return 1 + max(shape[-2:]) // _PIXELS_PER_OUTLINE_PIXEL


class Overlay:
    """It keeps its layer from one content to the next, since napari is slow to add and remove layers."""

    def __init__(self, stage: "Stage", kind: str, **settings: object) -> None:
        self.layer: layers.Layer | None = None
        self._stage = stage
        self._kind = kind
        self._settings = settings

    def show(self, upright: np.ndarray, **settings: object) -> None:
        stage, view = self._stage, self._stage.view
        if view is None:
            return
        settings |= self._settings | transform_of(view.image_layer) | {"metadata": Tag(is_overlay=True).as_metadata()}
        data = view.layout.as_stored(upright), settings, self._kind
        with stage.rearranging():
            if self.layer is not None and self.layer in stage.viewer.layers and can_show(self.layer, data):
                refill(self.layer, data)
                self.layer.visible = True
            else:
                selected = [layer for layer in stage.viewer.layers.selection if layer is not self.layer]
                self.remove()
                self.layer = stage.viewer.add_layer(layers.Layer.create(*data))
                stage.viewer.layers.selection = selected

    def hide(self) -> None:
        if self.layer is not None:
            self.layer.visible = False

    def remove(self) -> None:
        layer, self.layer = self.layer, None
        self._stage.remove([layer] if layer else [])


class Overlays:
    def __init__(self, stage: "Stage") -> None:
        self._bench = bench = stage.bench
        self._doubt = Overlay(
            stage, "image", name="doubt", colormap="magenta", blending="additive", contrast_limits=(0, 255)
        )
        red = colormap((LabelClass(value=1, name="disagreement", colour="#ff2040"),))
        self._disagreement = Overlay(stage, "labels", colormap=red)
        self._preview = Overlay(stage, "labels", name="preview", opacity=1)
        bench.tools.doubt_changed.connect(self._show_doubt)
        bench.tools.disagreement_changed.connect(self._show_disagreement)
        bench.teaching.previewed.connect(self._show_preview)
        bench.teaching.changed.connect(self._end_preview)
        bench.switched.connect(self._preview.hide)

    def remove_unless(self, ndim: int) -> None:
        """One of another dimension would give a photo a slider."""
        for overlay in (self._doubt, self._disagreement, self._preview):
            if overlay.layer is not None and overlay.layer.ndim != ndim:
                overlay.remove()

    def _show_doubt(self, doubt: np.ndarray | None) -> None:
        if doubt is not None:
            self._doubt.show(doubt)
            return
        self._doubt.hide()
        self._bench.tasks.post(self._tidy_doubt)

    def _tidy_doubt(self) -> None:
        if not self._bench.tools.shows_doubt:
            self._doubt.remove()

    def _show_disagreement(self, where: np.ndarray | None, title: str) -> None:
        if where is not None:
            self._disagreement.show(where, name=title)
        elif self._disagreement.layer is not None:
            self._disagreement.hide()
            self._bench.tasks.post(self._disagreement.remove)  # napari may be in the middle of removing a layer.

    def _show_preview(self, case: Case, index: int, plane: Mask) -> None:
        if case is self._bench.case and self._bench.teaching.run:
            labels = np.zeros(case.image.shape, plane.labels.dtype)  # Untouched zeros take no memory.
            labels.reshape(-1, *plane.shape)[index] = plane.labels
            self._preview.show(labels, colormap=colormap(plane.classes))
            if self._preview.layer is not None:
                apply_settings(self._preview.layer, {"contour": outline_width(plane.shape)})

    def _end_preview(self) -> None:
        if self._bench.teaching.run is None:
            self._preview.remove()
