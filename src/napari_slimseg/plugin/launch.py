"""`slimseg view`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from napari_slimseg.errors import FileError
from napari_slimseg.training.memory import keep_freed_memory

if TYPE_CHECKING:
    import napari

    from napari_slimseg.plugin.dock import SlimSegDock


def launch(paths: Sequence[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise FileError(path, "does not exist; check the path")
    if sys.platform == "win32":
        # There its libraries may fail to load once Qt's have. If they fail anyway, segmenting needs none of them.
        with suppress(ImportError, OSError):
            import_module("torch")
    keep_freed_memory()  # This process is ours.
    import napari

    open_paths(napari.Viewer(), paths)
    napari.run()


def open_paths(viewer: "napari.Viewer", paths: Sequence[Path]) -> "SlimSegDock":
    """Dock the plugin and open images, masks, or a folder of cases as a study. With no path, segment the sample."""
    from napari_slimseg.plugin.napari_adapter import unwrapped
    from napari_slimseg.plugin.samples import SAMPLE_CT

    dock: SlimSegDock = unwrapped(viewer.window.add_plugin_dock_widget("napari-slimseg")[1])
    bench = dock.session.bench
    for path in paths:
        bench.attempt(partial(dock.session.open_path, path))
    if not paths:
        bench.files.open_image(SAMPLE_CT, then=bench.segmenter.segment)
    return dock
