"""A labels layer tied to a case: both hold one array, and the case keeps the history."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from napari_slimseg.images.boxes import Box
from napari_slimseg.plugin.napari_adapter import Labels
from napari_slimseg.plugin.views.layers import apply_settings, colormap
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.slicing import Slicer
from napari_slimseg.plugin.views.tags import retag
from napari_slimseg.workbench import Case, Workbench


class MaskView:
    """`layer` holds the case's labels already, in the order of the `slicer`'s layout. Its twins paint here too."""

    def __init__(self, bench: Workbench, case: Case, layer: Labels, slicer: Slicer) -> None:
        self.layer = layer
        self._bench = bench
        self._case = case
        self._slicer = slicer
        self._layout = slicer.layout
        self._labels = case.annotation.labels
        self._data = layer.data
        self._named: object = None
        self._coloured: object = None
        self._colour: str | None = None
        self._links = links = Links()
        layer.set_painter(self)
        retag(layer, save=self._save)
        links.connect(case.annotation.changed, self._redraw)
        links.connect(case.stroke_ended, self._redraw)
        links.connect(bench.classes.selected, self._show_selected)
        links.connect(layer.events.selected_label, self._on_label_picked)
        links.connect(layer.events.data, self._on_new_array)
        links.connect(layer.events.mode, self._stay_on_the_image)
        self._show_classes()
        self._show_selected()

    def release(self) -> None:
        self._links.close()
        self.layer.set_painter(None)
        retag(self.layer, save=None)

    def dress(self, shading: str, colour: str | None) -> None:
        """With a `colour`, all classes have that."""
        self._colour = colour
        apply_settings(self.layer, {"shading": shading})
        self._show_classes()

    def cover(self, index: tuple[np.ndarray, ...], values: ArrayLike) -> None:
        indices = np.ravel_multi_index(self._layout.upright_index(index), self._labels.shape, "wrap")
        self._case.begin_stroke().cover(indices, values)

    def take_literally(self) -> None:
        if stroke := self._case.annotation.stroke:
            stroke.is_scribble = False

    def commit(self) -> None:
        self._bench.attempt(self._case.commit_stroke)

    def abort(self) -> None:
        self._case.abort_stroke()

    def undo(self) -> None:
        self._in_hand(self._bench.undo)

    def redo(self) -> None:
        self._in_hand(self._bench.redo)

    def _in_hand(self, command: Callable[[], object]) -> None:
        if self._case is not self._bench.case:
            self._bench.show(self._case)
        self._bench.attempt(command)

    def _save(self, path: Path) -> list[Path]:
        return self._bench.files.mask_writer(self._case, path)()

    def _redraw(self, box: Box | None) -> None:
        self._show_classes()
        if self._labels is not self._case.annotation.labels:  # A class needed a wider type.
            self._labels = self._case.annotation.labels
            self._put_array_back(self._layout.as_stored(self._labels))
        elif box is not None and self._slicer.shows(box):
            self.layer.refresh(extent=False)

    def _show_classes(self) -> None:
        classes, viewing = self._case.annotation.classes, self._bench.viewing
        retag(self.layer, geometry=self._case.image.geometry, classes=classes)
        look = classes, viewing.hidden if self._case is self._bench.case else frozenset(), self._colour
        if look != self._coloured:
            self._coloured = look
            apply_settings(self.layer, {"colormap": colormap(*look)})
        if classes != self._named:
            self._named = classes
            names = {0: "background"} | {entry.value: entry.name for entry in classes}
            self.layer.features = {"index": list(names), "class": list(names.values())}

    def _show_selected(self) -> None:
        value = self._bench.classes.value
        if (
            self._case is self._bench.case
            and value != self.layer.selected_label
            and value <= np.iinfo(self._labels.dtype).max
        ):
            self.layer.selected_label = value

    def _on_label_picked(self) -> None:
        if self._case is self._bench.case and self.layer.selected_label != self._bench.classes.value:
            self._bench.classes.select(int(self.layer.selected_label))

    def _stay_on_the_image(self) -> None:
        if self.layer.mode == "transform":
            self.layer.mode = "pan_zoom"

    def _on_new_array(self) -> None:
        """A script has assigned to `layer.data`."""
        assigned = self.layer.data
        if assigned is self._data:
            self._bench.attempt(self._case.note_direct_write)
            return
        self._put_array_back(self._data)
        self._bench.attempt(partial(self._case.overwrite, self._layout.upright(np.asarray(assigned))))

    def _put_array_back(self, data: np.ndarray) -> None:
        with self.layer.events.data.blocker(self._on_new_array):
            self.layer.data = data
        self._data = self.layer.data
