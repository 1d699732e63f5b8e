"""What the panels of one dock share: the image and mask in hand, the chosen model, and the running jobs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import napari
import numpy as np
from napari import layers
from napari.utils.events import Event
from qtpy.QtCore import QObject, Signal

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.brush import Brush
from napari_slimseg.errors import SlimSegError
from napari_slimseg.inference.segmenting import Options
from napari_slimseg.jobs import usable_cores
from napari_slimseg.models.card import MOST_CLASSES
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import default_model
from napari_slimseg.notices import showing_notices
from napari_slimseg.plugin.layers import (
    LayerData,
    image_layers,
    image_of,
    layout_of,
    lies_on,
    mask_layer_data,
    mask_on,
    same_colours,
    tag_of,
)
from napari_slimseg.plugin.mask_layer import MaskLayer
from napari_slimseg.plugin.runner import Runner
from napari_slimseg.plugin.slicing import current_slice
from napari_slimseg.study.autosave import Autosave, lone_autosave

Actions = Mapping[str, Callable[[], object]]

# The user's window and opacity hold from case to case.
_KEPT_ON_REUSE = ("rgb", "contrast_limits", "opacity", "units", "axis_labels")


def _is_set(layer: layers.Layer, name: str, value: Any) -> bool:
    current = getattr(layer, name)
    if name == "colormap":
        return same_colours(current, value)
    return name != "metadata" and np.array_equal(current.affine_matrix if name == "affine" else current, value)


class Workspace(QObject):
    """Follows napari's selection: a selected image is the one in hand, and so is a selected mask with its image."""

    switched = Signal()
    edited = Signal()
    model_chosen = Signal()
    working = Signal()
    message = Signal(str, object)

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.image_layer: layers.Image | None = None
        self.mask: MaskLayer | None = None
        self.models: dict[str, Model] = {}
        self.options = Options(threads=max(2, usable_cores() - 1))
        self.brush = Brush()
        self.runner = Runner(self, self.report, self.working.emit)
        self._closers = ExitStack()
        self._paused = False
        self._closers.enter_context(showing_notices(lambda notice: self.runner.post(lambda: self.say(notice))))
        self.on_close(self.runner.cancel_all)
        self.listen(viewer.layers.events.removed, self._on_removed)
        self.listen(viewer.layers.selection.events.active, self.follow_selection)

    def listen(self, emitter: Event, callback: Callable[..., object]) -> None:
        """Connect to one of the viewer's events until the dock closes."""
        emitter.connect(callback)
        self.on_close(lambda: emitter.disconnect(callback))

    def on_close(self, call: Callable[[], object]) -> None:
        self._closers.callback(call)

    def close(self) -> None:
        """Masks stay tied to their layers, and go on being autosaved."""
        self._watch(None)
        self._closers.close()

    def say(self, text: str, actions: Actions | None = None) -> None:
        self.message.emit(text, actions or {})

    def report(self, error: Exception) -> None:
        if isinstance(error, MemoryError):
            self.say("The computer ran out of memory; close some layers or other programs.")
        elif isinstance(error, SlimSegError):
            self.say(str(error))
        else:
            self.say(f"That failed ({type(error).__name__}: {error}). Your labels are unchanged.")
            raise error

    def guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        """An action for a button or a key, whose complaints go to the message line."""

        def run(*_: object) -> None:
            try:
                action()
            except (SlimSegError, MemoryError) as error:
                self.report(error)

        return run

    @property
    def kind(self) -> str:
        return "photo" if self.image_layer and self.image_layer.ndim == 2 else "scan"

    @property
    def model(self) -> Model:
        return self.model_for(self.kind)

    def model_for(self, kind: str) -> Model:
        """Each kind of image remembers its own choice."""
        if kind not in self.models:
            self.models[kind] = default_model(kind)
        return self.models[kind]

    def choose_model(self, model: Model, kind: str | None = None) -> None:
        self.models[kind or model.card.grid.kind] = model
        self.model_chosen.emit()

    def change_options(self, **changes: object) -> None:
        self.options = replace(self.options, **changes)  # type: ignore[arg-type]

    def need_image(self) -> layers.Image:
        if self.image_layer is None:
            raise SlimSegError("Open a CT or a photo first.")
        return self.image_layer

    def need_mask(self) -> MaskLayer:
        if self.mask is None:
            raise SlimSegError("Segment the image, or select a labels layer that lies on it, first.")
        return self.mask

    def masks(self) -> list[MaskLayer]:
        return [binding for layer in self.viewer.layers if (binding := tag_of(layer).binding)]

    def result_mask(self, image_layer: layers.Image) -> MaskLayer | None:
        own = [mask for mask in self.masks() if mask.image_layer is image_layer and mask.takes_results]
        return self.mask if self.mask in own else own[-1] if own else None

    def add_layer(self, data: LayerData, reusing: layers.Layer | None = None) -> layers.Layer:
        """Show new content. Giving it to an old layer is many times faster than removing one and adding another."""
        array, settings, _ = data
        if (
            reusing is None
            or reusing not in self.viewer.layers
            or reusing.data.ndim != array.ndim
            or reusing.ndim != array.ndim - bool(settings.get("rgb"))
        ):
            self.remove(reusing)
            return self.viewer.add_layer(layers.Layer.create(*data))
        if binding := tag_of(reusing).binding:
            binding.release()
        reusing.data = array
        for name, value in settings.items():
            # napari redraws for every setting, changed or not.
            if name not in _KEPT_ON_REUSE and not _is_set(reusing, name, value):
                setattr(reusing, name, value)
        return reusing

    def add_mask(
        self, image_layer: layers.Image, work: Annotation | Autosave, reusing: layers.Labels | None = None
    ) -> MaskLayer:
        autosave = work if isinstance(work, Autosave) else lone_autosave(work, tag_of(image_layer).path)
        annotation = autosave.annotation
        with self.paused():
            layer = self.add_layer(
                mask_layer_data(annotation.mask(), f"{annotation.image.name}_seg", image_layer), reusing
            )
            if layer is not reusing:
                layer.brush_size = max(3, max(annotation.image.shape[-2:]) // 50)
            self.viewer.layers.selection.active = layer
            return MaskLayer(layer, image_layer, autosave, takes_results=True)

    def remove(self, layer: layers.Layer | None) -> None:
        if layer is not None and layer in self.viewer.layers:
            self.viewer.layers.remove(layer)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Change several layers, and follow the selection only afterwards."""
        was_paused, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = was_paused
            self.follow_selection()

    def current_slice(self) -> tuple[int, int]:
        return current_slice(self.viewer, self.need_image())

    def follow_selection(self) -> None:
        if self._paused:
            return
        images, active = image_layers(self.viewer.layers), self.viewer.layers.selection.active
        mask = self._binding(active, images) if isinstance(active, layers.Labels) else None
        candidates = (mask and mask.image_layer, active, self.image_layer, *images)
        self.image_layer = next((layer for layer in candidates if layer in images), None)
        own = [other for other in self.masks() if other.image_layer is self.image_layer]
        self._watch(mask or (self.mask if self.mask in own else own[-1] if own else None))
        self.switched.emit()

    def _watch(self, mask: MaskLayer | None) -> None:
        if self.mask is not None:
            with suppress(ValueError):
                self.mask.annotation.watchers.remove(self._on_edit)
        self.mask = mask
        if mask is not None:
            mask.brush = self.brush
            mask.annotation.watchers.append(self._on_edit)

    def _on_edit(self) -> None:
        self.edited.emit()

    def _binding(self, layer: layers.Labels, images: list[layers.Image]) -> MaskLayer | None:
        """Adopt a layer that napari, another plugin or the console made, if it lies on an image."""
        tag = tag_of(layer)
        # Edits to a zarr or other stored array must keep going to its store, so only plain arrays are adopted.
        if tag.binding or tag.is_overlay or not isinstance(layer.data, np.ndarray):
            return tag.binding
        beneath = [image for image in (self.image_layer, *images) if image in images and lies_on(layer, image)]
        for image_layer in beneath:
            with suppress(SlimSegError):
                mask, layout = mask_on(layer, image_layer), layout_of(image_layer)
                if len(mask.classes) <= MOST_CLASSES:
                    mask = replace(mask, labels=layout.upright(layer.data) if layout else layer.data)
                    autosave = lone_autosave(Annotation.imported(image_of(image_layer), mask), tag_of(image_layer).path)
                    return MaskLayer(layer, image_layer, autosave, takes_results=False)
        return None

    def _on_removed(self, event: Event) -> None:
        if binding := tag_of(event.value).binding:
            binding.release()
        self.follow_selection()
