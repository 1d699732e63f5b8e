"""Segment abdominal CT and skin photos with small networks. Each name loads what it needs on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_slimseg.errors import SlimSegError
    from napari_slimseg.formats import open_image, open_mask, save_mask
    from napari_slimseg.images import Mask
    from napari_slimseg.inference.segmenting import segment
    from napari_slimseg.models.store import load_model
    from napari_slimseg.training.fine_tuning import fine_tune

__all__ = ["Mask", "SlimSegError", "fine_tune", "load_model", "open_image", "open_mask", "save_mask", "segment"]

_HOMES = {
    "Mask": "images",
    "SlimSegError": "errors",
    "fine_tune": "training.fine_tuning",
    "load_model": "models.store",
    "open_image": "formats",
    "open_mask": "formats",
    "save_mask": "formats",
    "segment": "inference.segmenting",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
