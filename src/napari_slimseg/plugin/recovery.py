"""Offering back what a crash or a closed window left unfinished: edits, and training runs."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from napari import layers

from napari_slimseg.images import Image
from napari_slimseg.models.store import unfinished_runs
from napari_slimseg.plugin.layers import image_layer_data, image_layers, image_of, tag_of
from napari_slimseg.plugin.runner import as_job
from napari_slimseg.plugin.workspace import Actions, Workspace
from napari_slimseg.study.autosave import Autosave, Leftover, leftovers


class Recovery:
    """Asks about one thing at a time. What the user puts off is offered again at the next start."""

    def __init__(self, workspace: Workspace, resume: Callable[[Path], object]) -> None:
        self.workspace, self.resume = workspace, resume

    def offers(self) -> Iterator[tuple[str, Actions]]:
        for leftover in leftovers():
            text = f"Your edits to {leftover.name} were never saved."
            yield text, {"Restore": partial(self._restore, leftover), "Discard": leftover.slot.delete}
        for folder in unfinished_runs():
            text = f"The training of {folder.name} was cut short."
            yield text, {"Resume": partial(self.resume, folder), "Discard": partial(shutil.rmtree, folder)}

    def _restore(self, leftover: Leftover) -> None:
        """Put the work on its image: one that is open already, or else opened again from its file."""
        workspace = self.workspace
        same = (
            layer
            for layer in image_layers(workspace.viewer.layers)
            if (tag_of(layer).path, tag_of(layer).name or layer.name) == (leftover.image, leftover.name)
        )
        layer: layers.Image | None = next(same, None) if not leftover.slot.record().flipped else None
        image: Image | None = image_of(layer) if layer else None

        def show(autosave: Autosave) -> None:
            with workspace.paused():
                shown = layer or workspace.add_layer(image_layer_data(autosave.annotation.image, leftover.image))
                workspace.add_mask(shown, autosave)

        workspace.runner.start(as_job(lambda: leftover.restore(image or leftover.open_image()), "Restoring"), show)
