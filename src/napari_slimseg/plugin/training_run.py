"""One training run in the viewer: its thread, and the preview that follows the slice on view."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import ClassTable, Image
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.model import Model
from napari_slimseg.plugin.layers import colormap, image_of
from napari_slimseg.plugin.overlay import Overlay
from napari_slimseg.plugin.panels.curves import Curves
from napari_slimseg.plugin.slicing import axial_slice
from napari_slimseg.plugin.workspace import Workspace

_CURVE_SECONDS, _PREVIEW_SECONDS = 0.3, 3

Start = Callable[[threading.Event], Job[Model]]


class TrainingRun:
    """`start` makes the job from the event that stops it. It is called on the job's thread, where torch may load."""

    def __init__(
        self,
        workspace: Workspace,
        curves: Curves,
        start: Start,
        done: Callable[[Model], object],
        ended: Callable[[], object],
    ) -> None:
        self.workspace, self.curves = workspace, curves
        self.stop = threading.Event()
        self.preview = Overlay(workspace, "labels", name="preview", opacity=1)
        self._on_view: tuple[Image, int | None] | None = None
        self._losses: list[float] = []
        self._scores: list[tuple[float, float]] = []
        self._drawn_at = self._previewed_at = time.monotonic()
        curves.reset()

        def end() -> None:
            self._on_view = None
            self.preview.remove()
            ended()

        self.task = workspace.runner.start(self._training(start), done, ended=end, watch=self._watch)

    def _training(self, start: Start) -> Job[Model]:
        yield Progress("Starting", 0)
        return (yield from start(self.stop))

    def _watch(self, progress: Progress) -> None:
        from napari_slimseg.training.loop import Step

        if not isinstance(progress, Step):
            return
        post, now = self.workspace.runner.post, time.monotonic()
        self._losses.append(progress.loss)
        self._scores += [] if progress.score is None else [(progress.done, progress.score)]
        if now - self._drawn_at > _CURVE_SECONDS:
            post(partial(self.curves.add, progress.done, self._losses, self._scores, progress.seconds_left))
            post(self._note_view)
            self._losses, self._scores, self._drawn_at = [], [], now
        if (on_view := self._on_view) and now - self._previewed_at > _PREVIEW_SECONDS:
            image, index = on_view
            post(partial(self._show_preview, progress.run.preview(image, index or 0), index, progress.run.card.classes))
            self._previewed_at = now

    def _note_view(self) -> None:
        self._on_view = None
        if (layer := self.workspace.image_layer) is not None:
            index = axial_slice(self.workspace.viewer, layer)
            with suppress(SlimSegError):
                self._on_view = (image_of(layer), index) if layer.ndim == 2 or index is not None else None

    def _show_preview(self, plane: np.ndarray, index: int | None, classes: ClassTable) -> None:
        self._note_view()
        if self._on_view and self._on_view[0].shape[-2:] == plane.shape and self._on_view[1] == index:
            labels = np.zeros(self._on_view[0].shape, plane.dtype)  # Untouched zeros take no memory.
            labels[... if index is None else index] = plane
            layer, width = self.preview.show(labels, colormap=colormap(classes)), 1 + max(plane.shape) // 800
            if layer.contour != width:
                layer.contour = width
