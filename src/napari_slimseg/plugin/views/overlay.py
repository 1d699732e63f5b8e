"""Layers that only illustrate the case in hand: doubt, a second opinion, and a training run's preview."""

from typing import TYPE_CHECKING

import numpy as np
from napari.utils import DirectLabelColormap

from napari_slimseg.images import Mask
from napari_slimseg.plugin.napari_adapter import Labels
from napari_slimseg.plugin.views.layers import can_show, colormap, one_colour, refill, transform_of
from napari_slimseg.plugin.views.shading import HATCHED, OPACITY
from napari_slimseg.plugin.views.tags import Tag
from napari_slimseg.workbench import Case

if TYPE_CHECKING:
    from napari_slimseg.plugin.views.stage import Stage

_STRONGEST_DOUBT_OPACITY = 0.8


class Overlay:
    """It keeps its layer from one content to the next, since napari is slow to add and remove layers."""

    def __init__(self, stage: "Stage") -> None:
        self.layer: Labels | None = None
        self._stage = stage

    def show(self, upright: np.ndarray, name: str, colours: DirectLabelColormap, shading: str) -> None:
        stage, view = self._stage, self._stage.view
        if view is None:
            return
        settings = {
            "name": name,
            "colormap": colours,
            "opacity": OPACITY,
            "metadata": Tag(is_overlay=True).as_metadata(),
        }
        data = view.layout.as_stored(upright), settings | transform_of(view.image_layer), "labels"
        with stage.rearranging():
            if self.layer is not None and self.layer in stage.viewer.layers and can_show(self.layer, data):
                refill(self.layer, data)
                self.layer.visible = True
            else:
                selected = [layer for layer in stage.viewer.layers.selection if layer is not self.layer]
                self.remove()
                self.layer = Labels(data[0], **data[1])
                # Hatching lies under the mask, whose outlines it would break up.
                stack = stage.viewer.layers
                stack.insert(stack.index(view.image_layer) + 1 if shading == HATCHED else len(stack), self.layer)
                stage.viewer.layers.selection = selected
            self.layer.shading = shading
        stage.column.follow_stage()

    def hide(self) -> None:
        if self.layer is not None:
            self.layer.visible = False

    def remove(self) -> None:
        layer, self.layer = self.layer, None
        if layer is not None:
            self._stage.remove([layer])
            self._stage.column.follow_stage()


class Overlays:
    """`own_colour` is the one colour of the case's own mask, while it is being compared with another outline."""

    def __init__(self, stage: "Stage") -> None:
        self.own_colour: str | None = None
        self._stage = stage
        self._bench = bench = stage.bench
        self._all = self._doubt, self._disagreement, self._outline, self._preview = [Overlay(stage) for _ in range(4)]
        bench.tools.doubt_changed.connect(self._show_doubt)
        bench.tools.disagreement_changed.connect(self._show_disagreement)
        bench.teaching.previewed.connect(self._show_preview)
        bench.teaching.changed.connect(self._end_preview)

    @property
    def layers(self) -> list[Labels]:
        stack = self._stage.viewer.layers
        return [overlay.layer for overlay in self._all if overlay.layer is not None and overlay.layer in stack]

    def show_outline(self, labels: np.ndarray, colour: str, name: str, own_colour: str | None = None) -> None:
        """Lay the borders of other upright labels over the case in hand, until another case is."""
        self.own_colour = own_colour
        self._outline.show(labels, name, one_colour(colour), self._stage.shading(filled=False))
        self._stage.dress()

    def hide_outline(self) -> None:
        self.own_colour = None
        self._outline.hide()
        self._stage.dress()

    def leave_case(self) -> None:
        self.own_colour = None
        self._outline.hide()
        self._preview.hide()

    def remove_unless(self, ndim: int) -> None:
        """One of another dimension would give a photo a slider."""
        for overlay in self._all:
            if overlay.layer is not None and overlay.layer.ndim != ndim:
                overlay.remove()

    def _show_doubt(self, doubt: np.ndarray | None) -> None:
        if doubt is not None:
            whites = {level: (1, 1, 1, _STRONGEST_DOUBT_OPACITY * level / 255) for level in range(256)}
            self._doubt.show(doubt, "doubt", DirectLabelColormap(color_dict=whites | {None: (1, 1, 1, 1)}), HATCHED)
            return
        self._doubt.hide()
        self._bench.tasks.post(self._tidy_doubt)

    def _tidy_doubt(self) -> None:
        if not self._bench.tools.shows_doubt:
            self._doubt.remove()

    def _show_disagreement(self, where: np.ndarray | None, title: str) -> None:
        if where is not None:
            self._disagreement.show(where, title, one_colour("#ff2040"), HATCHED)
        elif self._disagreement.layer is not None:
            self._disagreement.hide()
            self._bench.tasks.post(self._disagreement.remove)  # napari may be in the middle of removing a layer.

    def _show_preview(self, case: Case, index: int, plane: Mask) -> None:
        if case is self._bench.case and self._bench.teaching.run:
            labels = np.zeros(case.image.shape, plane.labels.dtype)  # Untouched zeros take no memory.
            labels.reshape(-1, *plane.shape)[index] = plane.labels
            self._preview.show(labels, "preview", colormap(plane.classes), self._stage.shading(filled=False))

    def _end_preview(self) -> None:
        if self._bench.teaching.run is None:
            self._preview.remove()
