from pathlib import Path
from typing import Annotated

from typer import Argument


def view(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH]...", help="Images, masks or a folder. Default: the sample CT.")
    ] = None,
) -> None:
    """Open napari with SlimSeg docked."""
    from napari_slimseg.plugin.launch import launch

    launch(paths or [])
