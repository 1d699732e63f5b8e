"""From any image layer to our upright image, and between the two orders of their axes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Protocol

import numpy as np
from napari import layers

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats import open_image
from napari_slimseg.formats.table import format_by_name
from napari_slimseg.images import Geometry, Image, Mask, Photo, Scan
from napari_slimseg.images.alignment import aligned
from napari_slimseg.images.classes import covering
from napari_slimseg.images.geometry import affine_from_axes
from napari_slimseg.images.mask import as_labels
from napari_slimseg.plugin.views.tags import path_of, retag, tag_of

UPRIGHT_AXES = "IPL"
OPPOSITE = dict(zip("RLAPSI", "LRPAIS", strict=True))

_PIXELS_A_SIDE_TO_COMPARE = 100
# Two readers' decoding and colour management differ by less than this many grey levels on average.
_SAME_PICTURE_LEVELS = 16


class UnknownOrientationError(SlimSegError):
    """A volume that someone else made does not say how the patient lies in it."""


class Layout(Protocol):
    """How a layer's own, stored, order of axes relates to the upright one. A `Geometry` is one."""

    def upright(self, stored: np.ndarray) -> np.ndarray: ...

    def as_stored(self, upright: np.ndarray) -> np.ndarray: ...

    def upright_index(self, stored: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]: ...


@dataclass(frozen=True)
class Turn:
    """Flips some axes of a layer of `stored_shape`, and then perhaps swaps the two of a photo. By default, nothing."""

    stored_shape: tuple[int, ...]
    flipped: tuple[int, ...] = ()
    transposed: bool = False

    def upright(self, stored: np.ndarray) -> np.ndarray:
        flipped = np.flip(stored, self.flipped)
        return flipped.swapaxes(0, 1) if self.transposed else flipped

    def as_stored(self, upright: np.ndarray) -> np.ndarray:
        return np.flip(upright.swapaxes(0, 1) if self.transposed else upright, self.flipped)

    def upright_index(self, stored: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        index = [self.stored_shape[axis] - 1 - at if axis in self.flipped else at for axis, at in enumerate(stored)]
        return tuple(index[::-1] if self.transposed else index)


def to_world(layer: layers.Layer) -> np.ndarray:
    """The layer's whole transform as one matrix."""
    origin, *ends = (np.array(layer.data_to_world(point)) for point in (np.zeros(layer.ndim), *np.eye(layer.ndim)))
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1] = np.column_stack([*(end - origin for end in ends), origin])
    return matrix


def shape_of(layer: layers.Image | layers.Labels) -> tuple[int, ...]:
    return tuple(layer.data.shape[: layer.ndim])


def own_image(layer: layers.Image) -> Image | None:
    """The image of a layer that we made, unless it has been given data of another shape since."""
    image = tag_of(layer).image
    return image if image and image.shape == shape_of(layer) else None


def world_axes(layer: layers.Image) -> str | None:
    """Where the viewer's axes point in the patient, as three letters."""
    return UPRIGHT_AXES if isinstance(own_image(layer), Scan) else tag_of(layer).axes


def stated_voxel_mm(layer: layers.Image) -> list[float]:
    """A voxel's size along each of the world's axes, as far as the layer says; zeros where it has no scale."""
    steps = _world_steps(layer)
    is_length = [unit.is_compatible_with("mm") for unit in layer.units]
    if np.allclose(steps, 1) and not all(is_length):
        return [0] * len(steps)
    units = zip(layer.units, is_length, strict=True)
    return (steps * [(1 * unit).to("mm").magnitude if length else 1 for unit, length in units]).tolist()


def declare_axes(layer: layers.Image, axes: str, voxel_mm: Sequence[float]) -> None:
    """Keep the user's word on where the world's axes point, as three letters, and on a voxel's size along each."""
    if len({min(letter, OPPOSITE[letter]) for letter in axes}) < 3 or not all(voxel_mm):
        raise SlimSegError("Give each axis a size and a direction: one up or down, one front or back, one sideways.")
    retag(layer, axes=axes, mm_per_unit=tuple(voxel_mm / _world_steps(layer)))


def _world_steps(layer: layers.Image) -> np.ndarray:
    linear = to_world(layer)[:3, :3]
    lengths = np.linalg.norm(linear, axis=0)
    return np.asarray(lengths[np.abs(linear / lengths).argmax(1)])


def image_of(layer: layers.Image) -> tuple[Image, Layout]:
    if layer.ndim not in (2, 3) or (layer.rgb and layer.ndim == 3):
        raise SlimSegError(f"{layer.name} is neither one volume nor one photo; split it into layers that are.")
    own, tag = own_image(layer), tag_of(layer)
    values = np.asarray(layer.data[0] if layer.multiscale else layer.data)
    if isinstance(own, Scan):
        return replace(own, voxels=values), Turn(own.shape)
    if layer.ndim == 3:
        if tag.axes is None:
            raise UnknownOrientationError(
                f"{layer.name} does not say how the patient lies in it; give its axes and voxel size."
            )
        geometry = Geometry(values.shape, affine_from_axes(tag.axes, tag.mm_per_unit) @ to_world(layer))
        return Scan(layer.name, geometry.upright(values), geometry), geometry
    if values.dtype.kind != "u" and values.min() < 0:
        raise SlimSegError(f"{layer.name} has negative values, so it is no photo; add a CT slice as a 3D layer.")
    photo = Photo.from_array(layer.name, values)
    if own is not None:
        return replace(own, pixels=photo.pixels), Turn(photo.shape)
    return _as_its_file_has_it(photo, layer)


def _as_its_file_has_it(shown: Photo, layer: layers.Image) -> tuple[Photo, Turn]:
    """Other readers may or may not heed a photo's EXIF orientation, but its mask must fit the upright one."""
    path, in_file = path_of(layer), None
    if path and (known := format_by_name(path)) and known.kind == "photo":
        with suppress(SlimSegError):
            in_file = open_image(path)
    if not isinstance(in_file, Photo):
        return shown, Turn(shown.shape)
    turns = [Turn(shown.shape, *way) for way in product([(), (0,), (1,), (0, 1)], [False, True])]
    differences = {turn: _difference(turn.upright(shown.pixels), in_file.pixels) for turn in turns}
    turn = min(turns, key=differences.__getitem__)
    if differences[turn] < _SAME_PICTURE_LEVELS:
        return in_file, turn
    return replace(shown, pixels=turn.upright(shown.pixels)), turn


def _difference(first: np.ndarray, second: np.ndarray) -> float:
    if first.shape != second.shape:
        return np.inf
    step = 1 + max(first.shape) // _PIXELS_A_SIDE_TO_COMPARE
    return float(np.abs(first[::step, ::step].astype(int) - second[::step, ::step]).mean())


def lies_on(labels: layers.Labels, image: layers.Image) -> bool:
    return shape_of(labels) == shape_of(image) and np.allclose(to_world(labels), to_world(image), atol=1e-3)


def mask_on(labels: layers.Labels, image_layer: layers.Image) -> Mask:
    """A copy of any labels layer as a mask of an image layer, placed as the viewer shows it."""
    image, layout = image_of(image_layer)
    values = as_labels(np.array(labels.data[0] if labels.multiscale else labels.data))
    if lies_on(labels, image_layer):
        mask = Mask(layout.upright(values), (), image.geometry)
    elif image.geometry is None or labels.ndim != 3:
        raise SlimSegError(
            f"{labels.name} is not on the grid of {image_layer.name}; give it that layer's shape and scale."
        )
    else:
        to_patient = layout.stored_affine if isinstance(layout, Geometry) else image.geometry.affine
        own = Geometry(values.shape, to_patient @ np.linalg.solve(to_world(image_layer), to_world(labels)))
        mask = aligned(Mask(own.upright(values), (), own), image, labels.name)
    return replace(mask, classes=covering(tag_of(labels).classes, mask.values()))
