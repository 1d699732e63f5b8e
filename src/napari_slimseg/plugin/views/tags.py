"""What we know about a layer. It travels in the metadata of our own layers, and of those that the user hands us."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari import layers

from napari_slimseg.images import ClassTable, Geometry, Image
from napari_slimseg.plugin.napari_adapter import unwrapped

_KEY = "slimseg"


@dataclass(frozen=True)
class Tag:
    """Only some of this applies to any one layer.

    Attributes
    ----------
    image, path
        For an image layer of ours, which is upright: the image as it was opened, and from where.
    axes, mm_per_unit
        For any other volume, the user's word on where the world's axes point and how long its unit is along each.
    geometry, classes
        For a labels layer of ours.
    is_mask_file
        Our reader made it from a mask's file.
    is_overlay
        It only illustrates, and is neither an image to segment nor a mask to edit.
    save
        For a case's mask: writes it to a path, and returns the files written.
    """

    image: Image | None = None
    path: Path | None = None
    axes: str | None = None
    mm_per_unit: tuple[float, ...] = (1, 1, 1)
    geometry: Geometry | None = None
    classes: ClassTable = ()
    is_mask_file: bool = False
    is_overlay: bool = False
    save: Callable[[Path], list[Path]] | None = None

    def __deepcopy__(self, _memo: object) -> "Tag":
        """napari copies metadata when it duplicates a layer, and the duplicate is no case's mask."""
        return replace(self, save=None, is_mask_file=False)

    def as_metadata(self) -> dict[str, "Tag"]:
        return {_KEY: self}


def tag_in(metadata: dict[str, Any]) -> Tag:
    tag: Tag = metadata.get(_KEY) or Tag()
    return tag


def tag_of(layer: layers.Layer) -> Tag:
    return tag_in(layer.metadata)


def retag(layer: layers.Layer, **changes: Any) -> None:
    layer.metadata.update(replace(tag_of(layer), **changes).as_metadata())


def path_of(layer: layers.Layer) -> Path | None:
    """The file that an image layer came from, by our reader or another."""
    return tag_of(layer).path or (Path(layer.source.path) if layer.source.path else None)


def image_layers(candidates: Iterable[layers.Layer]) -> list[layers.Image]:
    """Topmost first."""
    found = (unwrapped(layer) for layer in candidates)
    return [layer for layer in found if isinstance(layer, layers.Image) and not tag_of(layer).is_overlay][::-1]
