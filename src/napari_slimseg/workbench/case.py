"""An open case: its image, its one mask, what models think of it, and how it is being looked at."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from psygnal import Signal

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.change import Change, differences
from napari_slimseg.editing.stroke import Stroke
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Image
from napari_slimseg.images.mask import as_labels
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.study.autosaves import LoneWork
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.workbench.autosave import Autosave
from napari_slimseg.workbench.tasks import Tasks

# Longer than the gap in a double press, and shorter than anybody needs to judge a mask.
GLANCE_SECONDS = 0.3


class Case:
    """Views tell it what is on screen, through `slice`, `find_obstacle` and `note_shown`.

    Attributes
    ----------
    predictions
        The probabilities of the models that last ran on it, in their order.
    objection
        Why no model ran when it was opened.
    slice
        The upright axis and index of the slice in hand; None for a photo or a 3D view.
    slices_on_view
        The index for each axis that has a slice on view, of which `slice` is the one that commands speak of.
    find_obstacle
        Says why the screen does not show just this mask on this image; empty if it does.
    stroke_ended
        Says which box must be redrawn, whatever became of the stroke.
    look_at
        Asks the views to show an axial slice.
    look_at_point
        Asks the views to show an upright index, in every plane.
    save_attempted
        Its autosave has succeeded or failed.
    """

    stroke_ended = Signal(object)
    look_at = Signal(int)
    look_at_point = Signal(object)
    save_attempted = Signal()

    def __init__(
        self, work: StudyWork | LoneWork, apply_stroke: Callable[["Case", Change, bool], object], tasks: Tasks
    ) -> None:
        self.work = work
        self.predictions: Sequence[Prediction] = ()
        self.objection = ""
        self.slice: tuple[int, int] | None = None
        self.slices_on_view: dict[int, int] = {}
        self.find_obstacle: Callable[[], str] = str
        self._apply_stroke = apply_stroke
        self._tasks = tasks
        self._shown_at: float | None = None
        self.autosave = Autosave(work, tasks.threads, partial(tasks.post, self.save_attempted.emit))
        self.annotation.changed.connect(self._save_soon)

    @property
    def annotation(self) -> Annotation:
        return self.work.annotation

    @property
    def image(self) -> Image:
        return self.annotation.image

    @property
    def path(self) -> Path | None:
        return self.work.path

    @property
    def name(self) -> str:
        return self.work.name if isinstance(self.work, StudyWork) else self.image.name

    @property
    def axial_slice(self) -> int | None:
        return self.slice[1] if self.slice and self.slice[0] == 0 else self.slices_on_view.get(0)

    def need_slice(self) -> tuple[int, int]:
        if self.slice is None:
            raise SlimSegError("That needs one slice of a scan on view.")
        return self.slice

    def note(self, **changes: object) -> None:
        """Change its `Notes`, such as the comment or a photo's scale."""
        self.work.note(**changes)
        self._save_soon()

    def replace_mask(self, other: Annotation) -> None:
        """Become another mask of this image, however that was flipped, as one undo step."""
        self.commit_stroke()
        other.flip_like(self.image)
        self.annotation.replace_with(other)
        self.note_shown()

    def overwrite(self, labels: np.ndarray) -> None:
        """Take a script's labels, in this mask's own values, whatever is locked or confirmed, as one undo step."""
        if labels.shape != self.image.shape:
            raise SlimSegError(
                f"Labels of shape {labels.shape} do not fit {self.name}; add them as a layer of their own."
            )
        self.commit_stroke()
        values = as_labels(labels).ravel()
        indices = differences(self.annotation.labels.ravel(), values)
        self.annotation.overwrite(Change(indices, values[indices]))

    def note_direct_write(self) -> None:
        self.commit_stroke()
        self.annotation.note_direct_write()

    def begin_stroke(self) -> Stroke:
        """Until it is committed or aborted, results wait and the paint is not saved."""
        return self.annotation.begin_stroke()

    def commit_stroke(self) -> None:
        self._end_stroke(keep=True)

    def abort_stroke(self) -> None:
        self._end_stroke(keep=False)

    def _end_stroke(self, *, keep: bool) -> None:
        stroke = self.annotation.stroke
        if stroke is None:
            return
        painted = self.annotation.lift_stroke()
        revision = self.annotation.revision
        try:
            self.annotation.follow_schema()
            if keep:
                self._apply_stroke(self, painted, stroke.is_scribble)
        finally:
            if revision == self.annotation.revision:
                self.stroke_ended.emit(painted.box(self.image.shape))
            self._save_soon()
            self._tasks.wake()

    def note_shown(self) -> None:
        """What it holds now has just been drawn for the first time."""
        self._shown_at = self._tasks.threads.now()

    def note_undrawn(self) -> None:
        self._shown_at = None

    def check_on_screen(self) -> None:
        if obstacle := self.find_obstacle():
            raise SlimSegError(obstacle)

    def check_seen(self) -> None:
        """Refuse to speak for a mask that the user cannot have seen as it is."""
        if self.annotation.stroke is not None:
            self.commit_stroke()
            raise SlimSegError("The stroke was still open. It is finished now; look at it, and press again.")
        self.check_on_screen()
        if self._tasks.find(self, "segment") or self._tasks.find(self, "prompt"):
            raise SlimSegError("A model is still running on this case; wait for its result, or cancel it.")
        if self._shown_at is None or self._tasks.threads.now() - self._shown_at < GLANCE_SECONDS:
            raise SlimSegError(f"{self.name} has only just appeared; look at it, and press again.")

    def accept(self) -> None:
        self.check_seen()
        if self.objection and not self.annotation.labels.any():
            raise SlimSegError(
                f"No model has looked at {self.name}, so its empty mask says nothing; "
                "segment it, draw, or mark it unusable."
            )
        self.work.notice_direct_writes()
        if self.work.expected_status != "reviewed":
            self.work.note(signature=self.work.signature())
        self.annotation.accept()
        self.note(unusable=False)

    def output_for(self, value: int) -> tuple[Prediction, int] | None:
        """The latest prediction that knows a class, and its output there, whatever the user calls it now."""
        for prediction in reversed(self.predictions):
            values = self.annotation.schema.values_for(prediction.classes)
            for output, entry in enumerate(prediction.classes, 1):
                if values.get(entry.value) == value:
                    return prediction, output
        return None

    def probability(self, value: int, indices: Sequence[np.ndarray]) -> np.ndarray | None:
        """A class's probability on the grid that `indices` span; None if no model that ran knows it."""
        if found := self.output_for(value):
            prediction, output = found
            return prediction.probability(prediction.classes[output - 1].name, indices)
        return None

    def _save_soon(self) -> None:
        if not self.work.is_saved:
            self.autosave.schedule()
