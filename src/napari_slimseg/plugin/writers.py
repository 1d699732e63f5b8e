"""napari's File > Save Selected Layers."""

from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari import layers

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats import save_mask
from napari_slimseg.images import Mask
from napari_slimseg.plugin.layers import image_layers, lies_on, mask_on, tag_in, tag_of, unwrapped
from napari_slimseg.plugin.notices import notices_as_notifications


def write_labels(path: str, data: Any, settings: dict[str, Any]) -> list[str]:
    """napari's dialog has asked about overwriting already."""
    viewer = unwrapped(napari.current_viewer())
    images = image_layers(viewer.layers) if viewer else []
    tag = tag_in(settings.get("metadata", {}))
    refuse_input(Path(path), images)
    with notices_as_notifications():
        if tag.binding:
            written = tag.binding.save(Path(path))
        else:
            written = save_mask(_mask_of(np.asarray(data), settings, images), path, overwrite=Path(path).exists())
    return [str(file) for file in written]


def refuse_input(path: Path, images: list[layers.Image]) -> None:
    sources = (tag_of(layer).path or layer.source.path for layer in images)
    if any(source and Path(source).resolve() == path.resolve() for source in sources):
        raise FileError(path, "is an open image, which is never overwritten; choose another name")


def _mask_of(labels: np.ndarray, settings: dict[str, Any], images: list[layers.Image]) -> Mask:
    """A writer is given only the labels, so a hand-made layer's image is found by where the two lie."""
    tag = tag_in(settings.get("metadata", {}))
    if labels.ndim == 2 or (tag.geometry and tag.geometry.shape == labels.shape):
        return Mask(labels, tag.classes, tag.geometry)
    transform = {key: settings[key] for key in ("scale", "translate", "rotate", "shear", "affine") if key in settings}
    layer = layers.Labels(labels, name=settings.get("name"), metadata=tag.as_metadata(), **transform)
    scans = [image for image in images if lies_on(layer, image)] or [image for image in images if image.ndim == 3]
    if not scans or (len(scans) > 1 and not lies_on(layer, scans[0])):
        raise SlimSegError(f"It is not clear which scan {layer.name} belongs to; open that scan, and only it.")
    return mask_on(layer, scans[0])
