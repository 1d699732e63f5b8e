"""From our images and masks to napari's layers.

Our own scans are shown upright and axis-aligned, since napari cannot slice an oblique affine. Their true
geometry travels in the layer's `Tag`.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from napari import layers
from napari.utils import DirectLabelColormap

from napari_slimseg.images import ClassTable, Geometry, Image, Mask, Photo
from napari_slimseg.images.classes import default_colour
from napari_slimseg.images.geometry import UPRIGHT_TO_RAS
from napari_slimseg.images.image import WINDOWS
from napari_slimseg.inference.suitability import looks_like_hounsfield
from napari_slimseg.plugin.napari_adapter import refreshing_once
from napari_slimseg.plugin.views.layouts import Layout
from napari_slimseg.plugin.views.shading import OPACITY
from napari_slimseg.plugin.views.tags import Tag

LayerData = tuple[Any, dict[str, Any], str]

TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine")

# The user's window and opacity hold from case to case.
_KEPT_ON_REUSE = ("rgb", "contrast_limits", "opacity", "units", "axis_labels")
_SPARE_COLOURS = 8


def image_layer_data(image: Image, path: Path | None) -> LayerData:
    settings = {"name": image.name, "metadata": Tag(image, path).as_metadata(), **_placing(image.geometry)}
    if isinstance(image, Photo):
        return image.pixels, settings | {"rgb": True}, "image"
    window = {"contrast_limits": WINDOWS["soft tissue"]} if looks_like_hounsfield(image) else {}
    return image.voxels, settings | window | {"interpolation2d": "linear"}, "image"


def mask_layer_data(mask: Mask, name: str, over: tuple[layers.Image, Layout] | None, **tags: Any) -> LayerData:
    """A layer for a mask on the grid of an image layer with its layout, or else on its own."""
    tag = Tag(geometry=mask.geometry, classes=mask.classes, **tags)
    settings = {
        "name": name,
        "metadata": tag.as_metadata(),
        "opacity": OPACITY,
        "colormap": colormap(mask.classes),
    }
    if over is None:
        return mask.labels, settings | _placing(mask.geometry), "labels"
    image_layer, layout = over
    return layout.as_stored(mask.labels), settings | transform_of(image_layer), "labels"


def _placing(geometry: Geometry | None) -> dict[str, Any]:
    if geometry is None:
        return {}
    origin = (UPRIGHT_TO_RAS.T @ geometry.affine)[:3, 3]
    return {"scale": geometry.spacing, "translate": origin, "units": ("mm",) * 3, "axis_labels": ("S-I", "A-P", "R-L")}


def transform_of(layer: layers.Layer) -> dict[str, Any]:
    """The settings that lay a new layer exactly over this one."""
    names = (*TRANSFORMS, "units", "axis_labels")
    return {name: getattr(layer, name) for name in names} | {"affine": layer.affine.affine_matrix}


def colormap(classes: ClassTable, hidden: Collection[int] = (), colour: str | None = None) -> DirectLabelColormap:
    """Each class's own colour, or one `colour` for all.

    The next few numbers have colours too, for whoever picks one with napari's own controls.
    """
    highest = min(max((entry.value for entry in classes), default=0), np.iinfo(np.uint8).max)
    colours: dict[int | None, str] = {value: default_colour(value) for value in range(1, highest + _SPARE_COLOURS + 1)}
    colours |= {entry.value: colour or entry.colour for entry in classes}
    colours |= dict.fromkeys([0, *hidden], "transparent")
    colours[None] = "white"
    return DirectLabelColormap(color_dict=colours)


def one_colour(colour: str) -> DirectLabelColormap:
    return DirectLabelColormap(color_dict={None: colour, 0: "transparent"})


def can_show(layer: layers.Layer, data: LayerData) -> bool:
    array, settings, _ = data
    return bool(layer.data.ndim == array.ndim and layer.ndim == array.ndim - bool(settings.get("rgb")))


def refill(layer: layers.Layer, data: LayerData) -> None:
    """Give new content to an old layer, which is many times faster than removing it and adding another."""
    array, settings, _ = data
    layer.data = array
    with refreshing_once(layer):
        apply_settings(layer, {name: value for name, value in settings.items() if name not in _KEPT_ON_REUSE})


def apply_settings(layer: layers.Layer, settings: dict[str, Any]) -> None:
    """napari redraws for every setting, changed or not."""
    for name, value in settings.items():
        if not _is_set(layer, name, value):
            setattr(layer, name, value)


def _is_set(layer: layers.Layer, name: str, value: Any) -> bool:
    current = getattr(layer, name)
    if name == "colormap":
        return current is value or _same_colours(current, value)
    return name != "metadata" and np.array_equal(current.affine_matrix if name == "affine" else current, value)


def _same_colours(first: object, second: object) -> bool:
    if not (isinstance(first, DirectLabelColormap) and isinstance(second, DirectLabelColormap)):
        return False
    ours, theirs = first.color_dict, second.color_dict
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[value], theirs[value]) for value in ours)
