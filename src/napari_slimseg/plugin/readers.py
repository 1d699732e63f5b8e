"""napari's File > Open, and drag and drop."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import napari

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats import open_mask
from napari_slimseg.formats.guessing import is_mask, is_ours
from napari_slimseg.formats.names import stem
from napari_slimseg.formats.opening import list_images
from napari_slimseg.formats.sources import Source
from napari_slimseg.plugin.napari_adapter import unwrapped
from napari_slimseg.plugin.notices import notices_as_notifications
from napari_slimseg.plugin.views.layers import LayerData, image_layer_data, mask_layer_data
from napari_slimseg.plugin.views.layouts import image_of
from napari_slimseg.plugin.views.orientation import show_orientation
from napari_slimseg.plugin.views.tags import image_layers

Paths = str | Sequence[str]


def get_reader(path: Paths) -> Callable[[Paths], list[LayerData]] | None:
    return read if is_ours(_listed(path)[0]) else None


def _listed(paths: Paths) -> list[Path]:
    return [Path(path).absolute() for path in ([paths] if isinstance(paths, str) else paths)]


def read(paths: Paths) -> list[LayerData]:
    """Open images, or a mask on the image that it belongs to."""
    files, viewer = _listed(paths), unwrapped(napari.current_viewer())
    with notices_as_notifications():
        if len(files) == 1 and is_mask(files[0]):
            return [read_mask(files[0], viewer)]
        if viewer:
            show_orientation(viewer)
        sources = list_images(files)
        chosen = choose(sources) if len(sources) > 1 else sources
        return [image_layer_data(source.open(), source.path) for source in chosen] or [(None,)]  # type: ignore[list-item]


def read_mask(path: Path, viewer: napari.Viewer | None) -> LayerData:
    """Lay a mask on the selected image, or else the topmost that it fits. With no image open, it stands alone."""
    candidates = image_layers([*viewer.layers, *viewer.layers.selection]) if viewer else []
    if not candidates:
        return mask_layer_data(open_mask(path), stem(path), None, is_mask_file=True)
    for layer in candidates[:-1]:
        with suppress(SlimSegError):
            return _mask_over(path, layer)
    return _mask_over(path, candidates[-1])


def _mask_over(path: Path, layer: napari.layers.Image) -> LayerData:
    image, layout = image_of(layer)
    return mask_layer_data(open_mask(path, image), stem(path), (layer, layout), is_mask_file=True)


def choose(sources: Sequence[Source]) -> list[Source]:
    """Ask which of several series or images to open; none if the user cancels."""
    from qtpy.QtWidgets import QApplication, QInputDialog

    labels = [f"{number}. {source.name}  {source.description}" for number, source in enumerate(sources, 1)]
    if QApplication.instance() is None:
        raise FileError(sources[0].path, f"is one of {len(sources)} images there; open one with open_image")
    label, accepted = QInputDialog.getItem(QApplication.activeWindow(), "SlimSeg", "Which one?", labels, 0, False)
    return [sources[labels.index(label)]] if accepted else []
