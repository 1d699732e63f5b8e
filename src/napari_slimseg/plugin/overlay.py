"""A layer that only illustrates the image in hand."""

import numpy as np
from napari import layers

from napari_slimseg.plugin.layers import Tag, in_order_of, transform_of
from napari_slimseg.plugin.workspace import Workspace


class Overlay:
    """It keeps its layer from one content to the next, since napari is slow to add and remove layers."""

    def __init__(self, workspace: Workspace, kind: str, **settings: object) -> None:
        self.workspace, self.kind, self.settings = workspace, kind, settings
        self.layer: layers.Layer | None = None

    def show(self, upright: np.ndarray, **settings: object) -> layers.Layer:
        workspace, image_layer = self.workspace, self.workspace.need_image()
        settings |= self.settings | transform_of(image_layer)
        data = (
            in_order_of(image_layer, upright),
            settings | {"metadata": Tag(is_overlay=True).as_metadata()},
            self.kind,
        )
        selected = list(workspace.viewer.layers.selection)
        with workspace.paused():
            self.layer = workspace.add_layer(data, reusing=self.layer)
            self.layer.visible, workspace.viewer.layers.selection = True, selected
        return self.layer

    def hide(self) -> None:
        if self.layer is not None:
            self.layer.visible = False

    def remove(self) -> None:
        layer, self.layer = self.layer, None
        self.workspace.remove(layer)
