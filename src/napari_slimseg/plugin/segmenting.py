"""Running the chosen model on the image in hand, and putting its result in the viewer."""

from dataclasses import replace
from functools import partial

import numpy as np
from napari import layers

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.change import Change
from napari_slimseg.errors import SlimSegError, UnsuitableImageError
from napari_slimseg.images import ClassTable, Mask
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.segmenting import checked_runtime, segment_slice, segmenting
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.plugin.layers import image_of, tag_of
from napari_slimseg.plugin.mask_layer import MaskLayer
from napari_slimseg.plugin.runner import Task
from napari_slimseg.plugin.slicing import axial_slice, show_labelled_slice
from napari_slimseg.plugin.workspace import Workspace


class Segmentation:
    """One run. The slice on view shows first, as a passing overlay; the result then lands as one undo step."""

    def __init__(self, workspace: Workspace, *, one_slice: bool = False, into: MaskLayer | None = None) -> None:
        self.workspace, self.one_slice = workspace, one_slice and workspace.kind == "scan"
        self.layer: layers.Image = workspace.need_image()
        self.image, self.model = image_of(self.layer), workspace.model
        self.into = into or workspace.result_mask(self.layer)
        self.index = axial_slice(workspace.viewer, self.layer)
        if self.one_slice and self.index is None:
            raise SlimSegError("Models see axial slices; switch to the axial view, or segment the whole scan.")
        self.preview: layers.Layer | None = None

    def start(self, *, force: bool = False) -> Task:
        self.task = self.workspace.runner.start(
            self._running(force=force), self._land, failed=self._failed, ended=self._hide_preview
        )
        return self.task

    def _running(self, *, force: bool) -> Job[tuple[Annotation, Change, ClassTable, Prediction | None]]:
        image, model, options = self.image, self.model, replace(self.workspace.options, force=force)
        yield Progress("Loading the model", 0)
        runtime = checked_runtime(image, model, options)
        annotation = self.into.annotation if self.into else Annotation.blank(image)
        if self.index is not None and (self.one_slice or self.into is None):
            plane = segment_slice(image, model.card, runtime, self.index)
            if self.one_slice:
                return annotation, *annotation.difference_to(Mask(plane[None], model.card.classes), self.index), None
            self.workspace.runner.post(partial(self._show_preview, plane))
        mask, prediction = yield from segmenting(image, model, options)
        if self.into is None:
            return Annotation(image, mask), Change.nothing(), mask.classes, prediction
        while True:
            revision = annotation.revision
            difference = annotation.difference_to(mask)
            if revision == annotation.revision:
                return annotation, *difference, prediction

    def _show_preview(self, plane: np.ndarray) -> None:
        if self.workspace.image_layer is self.layer and not self.task.cancelled.is_set():
            self.preview = self.workspace.show_slice(plane, self.index, self.model.card.classes, "segmenting…")

    def _hide_preview(self) -> None:
        self.workspace.remove(self.preview)

    def _land(self, result: tuple[Annotation, Change, ClassTable, Prediction | None]) -> None:
        annotation, change, classes, prediction = result
        workspace = self.workspace
        if self.layer not in workspace.viewer.layers or (
            self.into and tag_of(self.into.layer).binding is not self.into
        ):
            return
        mask = self.into or workspace.add_mask(self.layer, annotation)
        mask.prediction = prediction or mask.prediction
        annotation.take_result(change, classes, self.model.name)
        if self.into is None and self.index == axial_slice(workspace.viewer, self.layer):
            show_labelled_slice(workspace.viewer, self.layer, annotation.labels)
        if annotation.confirmed.whole:
            workspace.say("This mask is confirmed as a whole, so the model changed nothing in it.")

    def _failed(self, error: Exception) -> None:
        if isinstance(error, UnsuitableImageError):
            self.workspace.say(str(error), {"Run anyway": partial(self.start, force=True)})
        else:
            self.workspace.report(error)
