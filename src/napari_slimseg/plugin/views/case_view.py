"""One case in one viewer: its image layer, its mask's layer, and what of it is on screen."""

from collections.abc import Callable

import napari
from napari import layers

from napari_slimseg.errors import SlimSegError
from napari_slimseg.plugin.napari_adapter import Labels
from napari_slimseg.plugin.views.layers import (
    TRANSFORMS,
    apply_settings,
    can_show,
    image_layer_data,
    mask_layer_data,
    refill,
    transform_of,
)
from napari_slimseg.plugin.views.layouts import Layout
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.mask_view import MaskView
from napari_slimseg.plugin.views.slicing import Slicer
from napari_slimseg.plugin.views.tags import retag, tag_of
from napari_slimseg.workbench import Case, Workbench


class CaseView:
    """The mask gets its layer once there is something to show or to paint, since napari is slow to add one.

    `on_image_replaced` is called if the image layer is given other data, on which the mask must not stay.
    """

    def __init__(
        self,
        viewer: napari.Viewer,
        bench: Workbench,
        case: Case,
        image_layer: layers.Image,
        layout: Layout,
        on_image_replaced: Callable[["CaseView"], object],
    ) -> None:
        self.case = case
        self.image_layer = image_layer
        self.layout = layout
        self.mask: MaskView | None = None
        self.slicer = Slicer(viewer, image_layer, layout, case.image.shape)
        self._viewer = viewer
        self._bench = bench
        self._image = case.image
        self._on_image_replaced = on_image_replaced
        case.find_obstacle = self._obstacle
        self._links = links = Links()
        links.connect(case.annotation.changed, self._follow_flip)
        links.connect(image_layer.events.data, self._on_new_image)
        for name in TRANSFORMS:
            links.connect(getattr(image_layer.events, name), self._keep_mask_on_image)

    @property
    def layers(self) -> list[layers.Layer]:
        return [self.image_layer, self.mask.layer] if self.mask else [self.image_layer]

    def release(self) -> None:
        self._links.close()
        self.case.find_obstacle = str
        if self.mask:
            self.mask.release()

    def add_mask_layer(self, reusing: Labels | None = None) -> MaskView:
        image = self.case.image
        data = mask_layer_data(self.case.annotation.mask(), f"{image.name}_seg", (self.image_layer, self.layout))
        if reusing is not None and can_show(reusing, data):
            layer = reusing
            refill(layer, data)
        else:
            layer = Labels(data[0], **data[1])
            self._viewer.add_layer(layer)
        self.mask = MaskView(self._bench, self.case, layer, self.slicer)
        return self.mask

    def check_layers(self) -> None:
        """For a click, which needs the image and its mask on view, though not every class."""
        if obstacle := self._obstacle_among_layers():
            raise SlimSegError(obstacle)

    def _obstacle(self) -> str:
        if not self._bench.viewing.hidden.isdisjoint(self.case.annotation.standing.looked_at):
            return "Some classes are hidden; show all first, so that you vouch only for what you see."
        if self.mask and self.mask.layer.show_selected_label:
            return "Only one class is on view; show them all first."
        return self._obstacle_among_layers()

    def _obstacle_among_layers(self) -> str:
        stack = list(self._viewer.layers)
        if not all(layer.visible and layer.opacity and layer in stack for layer in self.layers):
            return f"{self.case.name} or its mask is hidden; show both layers first."
        if self.mask and stack.index(self.mask.layer) < stack.index(self.image_layer):
            return "The mask's layer lies under its image; move it up first."
        for layer in stack:
            if not layer.visible or layer in self.layers or tag_of(layer).is_overlay:
                continue
            if isinstance(layer, layers.Labels) and stack.index(layer) > stack.index(self.image_layer):
                return f"The layer {layer.name} is not this case's mask. Hide it, or choose More > Use layer."
            is_opaque = isinstance(layer, layers.Image) and layer.opacity == 1 and layer.blending != "additive"
            if is_opaque and stack.index(layer) > stack.index(self.image_layer):
                return f"The layer {layer.name} covers {self.case.name}; hide it first."
        return ""

    def _follow_flip(self) -> None:
        image = self.case.image
        if image is not self._image:
            self._image = image
            with self.image_layer.events.data.blocker(self._on_new_image):
                self.image_layer.data = self.layout.as_stored(image_layer_data(image, None)[0])
            retag(self.image_layer, image=image)

    def _on_new_image(self) -> None:
        self._on_image_replaced(self)

    def _keep_mask_on_image(self) -> None:
        if self.mask:
            apply_settings(self.mask.layer, transform_of(self.image_layer))
