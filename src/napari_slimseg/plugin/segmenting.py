"""Running the chosen model on the image in hand, and putting its result in the viewer."""

import threading
from dataclasses import replace
from functools import partial

from napari import layers

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.errors import SlimSegError, UnsuitableImageError
from napari_slimseg.images import Mask
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.runtimes import Runtime
from napari_slimseg.inference.segmenting import checked_runtime, segmenting
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.plugin.layers import image_of, tag_of
from napari_slimseg.plugin.mask_layer import MaskLayer
from napari_slimseg.plugin.runner import Task
from napari_slimseg.plugin.slicing import axial_slice, show_labelled_slice
from napari_slimseg.plugin.workspace import Workspace

_PREVIEW = "preview"
_LONGEST_WAIT_SECONDS = 0.5


class Segmentation:
    """One run, which lands as one undo step. On a scan without a mask, the slice on view shows first."""

    def __init__(self, workspace: Workspace, *, one_slice: bool = False, into: MaskLayer | None = None) -> None:
        self.workspace, self.one_slice = workspace, one_slice and workspace.kind == "scan"
        self.layer: layers.Image = workspace.need_image()
        self.image, self.model, self.tag = image_of(self.layer), workspace.model, tag_of(self.layer)
        self.mask = into or workspace.result_mask(self.layer)
        self.is_first = self.mask is None
        self.annotation = self.mask.annotation if self.mask else Annotation.blank(self.image)
        self.index = axial_slice(workspace.viewer, self.layer)
        if self.one_slice and self.index is None:
            raise SlimSegError("Models see axial slices; switch to the axial view, or segment the whole scan.")

    def start(self, *, force: bool = False) -> Task:
        job = self._running(force=force)
        self.task = self.workspace.runner.start(job, self._land, failed=self._failed, ended=self._retract_preview)
        return self.task

    def _running(self, *, force: bool) -> Job[tuple[Mask, Prediction | None]]:
        image, model, options = self.image, self.model, replace(self.workspace.options, force=force)
        yield Progress("Loading the model", 0)
        if self.one_slice and self.index is not None:
            runtime = checked_runtime(image, model, options)
            plane = Prediction.empty(image, model.card).one_slice(runtime, self.index)
            return Mask(plane[None], model.card.classes), None
        return (yield from segmenting(image, model, options, self._show_slice_first if self.is_first else None))

    def _show_slice_first(self, prediction: Prediction, runtime: Runtime) -> None:
        """The rest waits for the window to draw it, which takes twice as long when they share the cores."""
        if self.index is not None:
            plane, drawn = Mask(prediction.one_slice(runtime, self.index)[None], prediction.classes), threading.Event()
            self.workspace.runner.post(partial(self._preview, plane))
            self.workspace.runner.post(drawn.set)
            drawn.wait(_LONGEST_WAIT_SECONDS)

    def _target(self) -> MaskLayer | None:
        """None if the image or the mask has been removed, replaced or flipped meanwhile."""
        if self.layer not in self.workspace.viewer.layers or tag_of(self.layer) is not self.tag:
            return None
        self.mask = self.mask or self.workspace.add_mask(self.layer, self.annotation)
        return self.mask if tag_of(self.mask.layer).binding is self.mask else None

    def _preview(self, plane: Mask) -> None:
        if not self.task.cancelled.is_set() and self._target():
            self.annotation.take_result(plane, self.model.name, self.index or 0, step_name=_PREVIEW)

    def _retract_preview(self) -> None:
        if self.is_first:
            self.annotation.retract(_PREVIEW)

    def _land(self, result: tuple[Mask, Prediction | None]) -> None:
        (labels, prediction), viewer = result, self.workspace.viewer
        if (mask := self._target()) is None:
            return
        mask.prediction = prediction or mask.prediction
        self.annotation.take_result(labels, self.model.name, (self.index or 0) if self.one_slice else 0)
        if self.is_first and not self.one_slice and self.index == axial_slice(viewer, self.layer):
            show_labelled_slice(viewer, self.layer, self.annotation.labels)
        if self.annotation.confirmed.whole:
            self.workspace.say("This mask is confirmed as a whole, so the model changed nothing in it.")

    def _failed(self, error: Exception) -> None:
        if isinstance(error, UnsuitableImageError):
            self.workspace.say(str(error), {"Run anyway": partial(self.start, force=True)})
        else:
            self.workspace.report(error)
