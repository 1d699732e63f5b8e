"""From our images and masks to napari's layers, and back.

Our own scans are shown upright and axis-aligned, since napari cannot slice an oblique affine. Their true
geometry travels in the layer's metadata, as a `Tag`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from napari import layers
from napari.utils import DirectLabelColormap

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import ClassTable, Geometry, Image, Mask, Photo, Scan
from napari_slimseg.images.alignment import aligned
from napari_slimseg.images.classes import covering, default_colour
from napari_slimseg.images.geometry import UPRIGHT_TO_RAS, affine_from_axes
from napari_slimseg.images.image import WINDOWS
from napari_slimseg.images.mask import as_labels
from napari_slimseg.inference.suitability import looks_like_hounsfield

if TYPE_CHECKING:
    from napari_slimseg.plugin.mask_layer import MaskLayer

LayerData = tuple[Any, dict[str, Any], str]

UPRIGHT_AXES = "IPL"
_KEY = "slimseg"


class UnknownOrientationError(SlimSegError):
    """A volume that someone else made does not say how the patient lies in it."""


@dataclass
class Tag:
    """What we know about a layer.

    Attributes
    ----------
    geometry
        For a layer of ours, which is upright.
    axes, mm_per_unit
        For any other volume, the user's word on where the world's axes point and how long its unit is along each.
    is_overlay
        It only illustrates, and is neither an image to segment nor a mask to edit.
    """

    name: str = ""
    path: Path | None = None
    geometry: Geometry | None = None
    modality: str | None = None
    axes: str | None = None
    mm_per_unit: tuple[float, ...] = (1, 1, 1)
    classes: ClassTable = ()
    is_overlay: bool = False
    binding: "MaskLayer | None" = None

    def __deepcopy__(self, _memo: object) -> "Tag":
        """napari copies metadata when it duplicates a layer, and the duplicate has a history of its own."""
        return replace(self, binding=None)

    def as_metadata(self) -> dict[str, "Tag"]:
        return {_KEY: self}


def tag_of(layer: layers.Layer) -> Tag:
    return tag_in(layer.metadata)


def tag_in(metadata: dict[str, Any]) -> Tag:
    tag: Tag = metadata.setdefault(_KEY, Tag())
    return tag


def unwrapped(proxy: Any) -> Any:
    """napari hands plugins proxies of the viewer and its layers, which are never identical to anything."""
    return getattr(proxy, "__wrapped__", proxy)


def image_layer_data(image: Image, path: Path | None) -> LayerData:
    tag = Tag(image.name, path, image.geometry)
    settings = {"name": image.name, "metadata": tag.as_metadata(), **_placing(image.geometry)}
    if isinstance(image, Photo):
        return image.pixels, settings | {"rgb": True}, "image"
    tag.modality = image.modality
    window = {"contrast_limits": WINDOWS["soft tissue"]} if looks_like_hounsfield(image) else {}
    return image.voxels, settings | window | {"interpolation2d": "linear"}, "image"


def mask_layer_data(mask: Mask, name: str, over: layers.Image | None) -> LayerData:
    """A layer for a mask on the grid of the image layer `over`, or else on its own."""
    tag = Tag(geometry=mask.geometry, classes=mask.classes)
    settings = {"name": name, "metadata": tag.as_metadata(), "opacity": 0.5, "colormap": colormap(mask.classes)}
    if over is None:
        return mask.labels, settings | _placing(mask.geometry), "labels"
    tag.geometry = tag_of(over).geometry
    return in_order_of(over, mask.labels), settings | transform_of(over), "labels"


def _placing(geometry: Geometry | None) -> dict[str, Any]:
    if geometry is None:
        return {}
    origin = (UPRIGHT_TO_RAS.T @ geometry.affine)[:3, 3]
    return {"scale": geometry.spacing, "translate": origin, "units": ("mm",) * 3, "axis_labels": ("S-I", "A-P", "R-L")}


def transform_of(layer: layers.Layer) -> dict[str, Any]:
    """The settings that lay a new layer exactly over this one."""
    names = ("scale", "translate", "rotate", "shear", "units", "axis_labels")
    return {name: getattr(layer, name) for name in names} | {"affine": layer.affine.affine_matrix}


def colormap(classes: ClassTable) -> DirectLabelColormap:
    """The next few numbers have colours too, for whoever picks one with napari's own controls."""
    highest = max((entry.value for entry in classes), default=0)
    colours: dict[int | None, str] = {value: default_colour(value) for value in range(1, min(highest, 255) + 9)}
    colours |= {entry.value: entry.colour for entry in classes}
    return DirectLabelColormap(color_dict={None: "white", 0: "transparent", **colours})


def same_colours(first: object, second: object) -> bool:
    if not (isinstance(first, DirectLabelColormap) and isinstance(second, DirectLabelColormap)):
        return False
    ours, theirs = first.color_dict, second.color_dict
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[value], theirs[value]) for value in ours)


def to_world(layer: layers.Layer) -> np.ndarray:
    """The layer's whole transform as one matrix."""
    origin, *ends = (np.array(layer.data_to_world(point)) for point in (np.zeros(layer.ndim), *np.eye(layer.ndim)))
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1] = np.column_stack([*(end - origin for end in ends), origin])
    return matrix


def shape_of(layer: layers.Image | layers.Labels) -> tuple[int, ...]:
    return tuple(layer.data.shape[: layer.ndim])


def layout_of(layer: layers.Image) -> Geometry | None:
    """For a volume that is not ours: its geometry, whose stored order is the layer's. None means upright or 2D."""
    tag = tag_of(layer)
    if layer.ndim != 3 or _own_geometry(layer):
        return None
    if tag.axes is None:
        raise UnknownOrientationError(
            f"{layer.name} does not say how the patient lies in it; give its axes and voxel size."
        )
    return Geometry(shape_of(layer), affine_from_axes(tag.axes, tag.mm_per_unit) @ to_world(layer))


def _own_geometry(layer: layers.Image) -> Geometry | None:
    geometry = tag_of(layer).geometry
    return geometry if geometry and geometry.shape == shape_of(layer) else None


def world_axes(layer: layers.Image) -> str | None:
    """Where the viewer's axes point in the patient, as three letters."""
    return UPRIGHT_AXES if _own_geometry(layer) else tag_of(layer).axes


def in_order_of(layer: layers.Image, upright: np.ndarray) -> np.ndarray:
    layout = layout_of(layer)
    return layout.as_stored(upright) if layout else upright


def image_of(layer: layers.Image) -> Image:
    if layer.ndim not in (2, 3) or (layer.rgb and layer.ndim == 3):
        raise SlimSegError(f"{layer.name} is neither one volume nor one photo; split it into layers that are.")
    tag, layout = tag_of(layer), layout_of(layer)
    name, values = tag.name or layer.name, np.asarray(layer.data[0] if layer.multiscale else layer.data)
    if layer.ndim == 2:
        if values.dtype.kind != "u" and values.min() < 0:
            raise SlimSegError(f"{layer.name} has negative values, so it is no photo; add a CT slice as a 3D layer.")
        return Photo.from_array(name, values)
    geometry = layout or tag.geometry
    assert geometry is not None
    return Scan(name, layout.upright(values) if layout else values, geometry, tag.modality)


def image_layers(candidates: Iterable[layers.Layer]) -> list[layers.Image]:
    """Topmost first."""
    found = (unwrapped(layer) for layer in candidates)
    return [layer for layer in found if isinstance(layer, layers.Image) and not tag_of(layer).is_overlay][::-1]


def lies_on(labels: layers.Labels, image: layers.Image) -> bool:
    return shape_of(labels) == shape_of(image) and np.allclose(to_world(labels), to_world(image), atol=1e-3)


def mask_on(labels: layers.Labels, image: layers.Image) -> Mask:
    """Any labels layer as a mask of an image layer, placed as the viewer shows it."""
    target, layout = image_of(image), layout_of(image)
    values = as_labels(np.asarray(labels.data))
    classes = covering(tag_of(labels).classes, Mask(values).values())
    if lies_on(labels, image):
        return Mask(layout.upright(values) if layout else values, classes, target.geometry)
    if target.geometry is None or labels.ndim != 3:
        raise SlimSegError(f"{labels.name} is not on the grid of {image.name}; give it that layer's shape and scale.")
    to_patient = layout.stored_affine if layout else target.geometry.affine
    own = Geometry(values.shape, to_patient @ np.linalg.solve(to_world(image), to_world(labels)))
    return aligned(Mask(own.upright(values), classes, own), target, labels.name)
