"""`slimseg view`."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from napari_slimseg.errors import FileError

if TYPE_CHECKING:
    import napari

    from napari_slimseg.plugin.dock import SlimSegDock


def launch(paths: Sequence[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise FileError(path, "does not exist; check the path")
    if sys.platform == "win32":
        import_module("torch")  # There its libraries may fail to load once Qt's have.
    import napari

    open_paths(napari.Viewer(), paths)
    napari.run()


def open_paths(viewer: "napari.Viewer", paths: Sequence[Path]) -> "SlimSegDock":
    """Dock the plugin and open images, masks, or a folder of cases as a study. With no path, segment the sample."""
    from napari_slimseg.formats.guessing import is_study
    from napari_slimseg.plugin.layers import unwrapped
    from napari_slimseg.plugin.readers import read
    from napari_slimseg.plugin.samples import SAMPLE_CT

    dock: SlimSegDock = unwrapped(viewer.window.add_plugin_dock_widget("napari-slimseg")[1])
    workspace = dock.workspace

    def open_path(path: Path) -> None:
        if is_study(path):
            dock.show_tab(dock.study)
            dock.study.open(path)
            return
        for data in read(str(path)):
            if data[0] is not None:
                workspace.add_layer(data)

    for path in paths:
        workspace.guarded(partial(open_path, path))()
    if not paths:
        dock.segment.open(SAMPLE_CT, then_segment=True)
    return dock
