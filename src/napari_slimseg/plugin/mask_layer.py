"""A labels layer tied to an `Annotation`: both hold one array, and the annotation keeps the history."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari import layers
from napari.utils.events import Event

from napari_slimseg.editing.brush import Brush
from napari_slimseg.editing.change import Change
from napari_slimseg.formats import save_mask
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.plugin.layers import colormap, in_order_of, layout_of, same_colours, tag_of
from napari_slimseg.study.autosave import Autosave

_PAINTING_METHODS = ("paint", "fill", "paint_polygon", "data_setitem")


class MaskLayer:
    """Strokes of napari's own tools pass through `brush` into the annotation.

    napari's undo knows nothing of confirmed slices or of who made a voxel, and tells no one that it ran. So the
    layer's `undo` and `redo`, which its shortcuts call, become the annotation's.

    Attributes
    ----------
    takes_results
        Whether segmenting the image writes into this layer. A mask from elsewhere is left alone.
    prediction
        The latest model's probabilities, if one has run since the image was opened.
    """

    def __init__(
        self, layer: layers.Labels, image_layer: layers.Image, autosave: Autosave, *, takes_results: bool
    ) -> None:
        self.layer, self.image_layer, self.autosave, self.takes_results = layer, image_layer, autosave, takes_results
        self.annotation = autosave.annotation
        self.layout = layout_of(image_layer)
        self.brush = Brush()
        self.prediction: Prediction | None = None
        self._shown_classes: object = None
        shown = in_order_of(image_layer, self.annotation.labels)
        if layer.data.dtype != shown.dtype or not np.may_share_memory(layer.data, shown):
            layer.data = shown
        self._array = layer.data
        layer.undo, layer.redo = self.annotation.undo, self.annotation.redo
        self._painted: list[Any] = []
        self._painting = False
        for name in _PAINTING_METHODS:
            setattr(layer, name, partial(self._paint_then_absorb, getattr(layer, name)))
        layer.events.paint.connect(self._on_paint)
        layer.events.data.connect(self._on_new_array)
        self.annotation.watchers.append(self._redraw)
        tag_of(layer).binding = self
        self._show_classes()

    def release(self) -> None:
        for name in ("undo", "redo", *_PAINTING_METHODS):
            delattr(self.layer, name)
        self.layer.events.paint.disconnect(self._on_paint)
        self.layer.events.data.disconnect(self._on_new_array)
        self.annotation.watchers.remove(self._redraw)
        tag_of(self.layer).binding = None
        self.autosave.close()

    def save(self, path: Path) -> list[Path]:
        revision = self.annotation.revision
        # A dialog asks only about the file that it names, so an STL's other files are never replaced.
        written = save_mask(self.annotation.mask(), path, overwrite=path.exists())
        if path.suffix.lower() != ".stl":
            self.autosave.superseded(revision)
        return written

    def upright(self, index: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        return self.layout.upright_index(index) if self.layout else tuple(index)

    def _redraw(self) -> None:
        self._show_classes()
        self.layer.refresh(extent=False)

    def _show_classes(self) -> None:
        classes = self.annotation.classes
        if classes != self._shown_classes:
            self._shown_classes = tag_of(self.layer).classes = classes
            if not same_colours(self.layer.colormap, colours := colormap(classes)):
                self.layer.colormap = colours
            names = {0: "background"} | {entry.value: entry.name for entry in classes}
            self.layer.features = {"index": list(names), "class": list(names.values())}

    def _paint_then_absorb(self, method: Callable[..., None], *arguments: object, **options: object) -> None:
        """Outside a mouse stroke napari announces a change before it makes it, so wait until it has."""
        nested, self._painting = self._painting, True
        try:
            method(*arguments, **options)
        finally:
            self._painting = nested
        self._absorb()

    def _on_paint(self, event: Event) -> None:
        self._painted += event.value
        self._absorb()

    def _absorb(self) -> None:
        """Take napari's change to the array back, and make it again under the annotation's rules."""
        if self._painting or not self._painted:
            return
        touched, old = zip(*map(_touched, self._painted), strict=True)
        self._painted = []
        places = self.upright([np.concatenate(axis) for axis in zip(*touched, strict=True)])
        indices, first = np.unique(
            np.ravel_multi_index(places, self.annotation.labels.shape, "wrap"), return_index=True
        )
        labels = self.annotation.labels.ravel()
        stroke = Change(indices, labels[indices])
        labels[indices] = np.concatenate(old)[first]
        try:
            self.brush.apply(stroke, self.annotation, self.prediction)
        finally:
            self.layer.refresh(extent=False)

    def _on_new_array(self) -> None:
        """Someone assigned to `layer.data`. If it fits, that is one more undoable edit."""
        new = self.layer.data
        if new is self._array:
            return
        if new.shape != self._array.shape or new.min() < 0 or new.max() > np.iinfo(self._array.dtype).max:
            self.release()
            return
        upright = (self.layout.upright(np.asarray(new)) if self.layout else np.asarray(new)).ravel()
        self.layer.data = self._array
        changed = np.flatnonzero(upright != self.annotation.labels.ravel())
        self.annotation.overwrite(Change(changed, upright[changed].astype(self._array.dtype)))


def _touched(atom: Any) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The indices and old values in one item of a paint event, which is a box with a mask or a list of indices."""
    if not hasattr(atom, "slice_key"):
        indices, old, _ = atom
        return tuple(np.ravel(axis) for axis in indices), np.ravel(old)
    inside = np.nonzero(np.ones(atom.old_values.shape, bool) if atom.mask is None else atom.mask)
    return tuple(axis + side.start for axis, side in zip(inside, atom.slice_key, strict=True)), atom.old_values.ravel()
