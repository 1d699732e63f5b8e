"""napari's File > Save Selected Layers."""

from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari import layers

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats import save_mask
from napari_slimseg.images import Mask
from napari_slimseg.plugin.napari_adapter import unwrapped
from napari_slimseg.plugin.notices import notices_as_notifications
from napari_slimseg.plugin.views.layers import TRANSFORMS
from napari_slimseg.plugin.views.layouts import lies_on, mask_on
from napari_slimseg.plugin.views.tags import image_layers, path_of, tag_in
from napari_slimseg.workbench.files import refuse_input


def write_labels(path: str, data: Any, settings: dict[str, Any]) -> list[str]:
    """napari's dialog has asked about overwriting already."""
    viewer = unwrapped(napari.current_viewer())
    images = image_layers(viewer.layers) if viewer else []
    tag = tag_in(settings.get("metadata", {}))
    refuse_input(Path(path), map(path_of, images))
    with notices_as_notifications():
        if tag.save:
            written = tag.save(Path(path))
        else:
            written = save_mask(_mask_of(np.asarray(data), settings, images), path, overwrite=Path(path).exists())
    return [str(file) for file in written]


def _mask_of(labels: np.ndarray, settings: dict[str, Any], images: list[layers.Image]) -> Mask:
    """A writer is given only the labels, so a hand-made layer's image is found by where the two lie."""
    tag = tag_in(settings.get("metadata", {}))
    transform = {key: settings[key] for key in TRANSFORMS if key in settings}
    layer = layers.Labels(labels, name=settings.get("name"), metadata=tag.as_metadata(), **transform)
    if beneath := [image for image in images if lies_on(layer, image)]:
        return mask_on(layer, next((image for image in beneath if image.visible), beneath[0]))
    if labels.ndim == 2 or (tag.geometry and tag.geometry.shape == labels.shape):
        return Mask(labels, tag.classes, tag.geometry)
    scans = [image for image in images if image.ndim == 3]
    if len(scans) != 1:
        raise SlimSegError(f"It is not clear which scan {layer.name} belongs to; open that scan, and only it.")
    return mask_on(layer, scans[0])
