"""The correction tools, on the case and class in hand. Each use is one undo step."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from napari_slimseg.editing import operations
from napari_slimseg.editing.brush import Brush
from napari_slimseg.editing.change import Change
from napari_slimseg.editing.doubt import most_doubtful
from napari_slimseg.editing.operations import Structure
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.editing.summary import spared, summary
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.boxes import box_holding
from napari_slimseg.images.image import Kind
from napari_slimseg.inference.comparison import comparing
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.models.model import Model
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench

THRESHOLDS = (0.02, 0.98)
LARGEST_RADII: dict[Kind, float] = {"scan": 20, "photo": 60}
_USUAL_THRESHOLD = 0.5
_USUAL_RADIUS = 3.0
_USUAL_RADIUS_OF_A_LARGE_PHOTO = 0.004


class Tools:
    """Each says how much it changed.

    Attributes
    ----------
    doubt_changed, disagreement_changed
        Give an array on the grid of the case in hand, or None when there is nothing to show.
    """

    threshold_changed = Signal()
    doubt_changed = Signal(object)
    disagreement_changed = Signal(object, str)

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self.brush = Brush()
        self._radii: dict[Kind, float] = {}
        self.shows_doubt = False
        self._thresholds: dict[str, float] = {}
        self._doubt_of: Sequence[Prediction] = ()
        self._visited: list[int] = []
        self._visited_for: Sequence[Prediction] = ()
        bench.switched.connect(self._on_switch)
        bench.edited.connect(self._on_edit)

    @property
    def radius(self) -> float:
        """How far to grow, shrink or smooth, in mm or pixels. A photo's follows its size from one photo to the next."""
        usual = max(_USUAL_RADIUS / self._radius_unit, _USUAL_RADIUS_OF_A_LARGE_PHOTO)
        radius = self._radii.get(self._bench.kind, usual) * self._radius_unit
        return radius if self._bench.kind == "scan" else min(max(round(radius, 1), 1), LARGEST_RADII["photo"])

    @radius.setter
    def radius(self, radius: float) -> None:
        self._radii[self._bench.kind] = radius / self._radius_unit

    @property
    def _radius_unit(self) -> int:
        case = self._bench.case
        return max(case.image.shape) if case and case.image.kind == "photo" else 1

    def grow(self) -> None:
        self._by_radius(operations.grow)

    def shrink(self) -> None:
        self._by_radius(operations.shrink)

    def smooth(self) -> None:
        self._by_radius(operations.smooth)

    def keep_largest(self) -> None:
        self._apply(operations.keep_largest)

    def fill_holes(self) -> None:
        self._apply(operations.fill_holes)

    def fill_between(self) -> None:
        """Fill in the class between the slices of the plane on view that `operations.key_slices` takes as given.

        A single such slice is carried through the whole structure.
        """
        case = self._bench.need_case()
        annotation, (axis, _) = case.annotation, case.need_slice()
        value = self._bench.classes.need_selected().value
        keys = []
        if box := box_holding(annotation.labels, value):
            holding = annotation.labels[box] == value
            painted = holding & (annotation.provenance[box] == Provenance.HAND.value)
            across = tuple(other for other in range(holding.ndim) if other != axis)

            def slices(region: np.ndarray) -> list[int]:
                return (np.flatnonzero(region.any(across)) + box[axis].start).tolist()

            keys = operations.key_slices(slices(holding), slices(painted), annotation.standing.confirmed_along(axis))
        self._bench.prompting.follow_outlines(axis, keys)

    def change_island(self, point: Sequence[int], *, remove: bool) -> None:
        """Remove the connected piece at an upright index, or give it the class in hand."""
        annotation = self._bench.need_case().annotation
        if not all(0 <= index < length for index, length in zip(point, annotation.labels.shape, strict=True)):
            raise SlimSegError("That click was outside the image.")
        if remove:
            clicked = int(annotation.labels[tuple(point)])
            self.make(operations.remove_island(annotation.labels, point, annotation.classes), clicked)
        else:
            value = self._structure().value
            self.make(operations.relabel_island(annotation.labels, point, value), value)

    def make(self, change: Change, value: int) -> None:
        """Make a tool's change to a class, and say how much of it was made."""
        annotation = self._bench.need_case().annotation
        before = change.beneath(annotation.labels)
        annotation.apply(change, Provenance.TOOL)
        left = spared(annotation, change, "Confirmed slices and locked classes")
        self._bench.say(summary(annotation, before, value) + left)

    def confirm(self) -> None:
        """Confirm the slice on view or the whole photo, or take that back."""
        case = self._bench.need_case()
        if case.image.kind == "photo":
            self.confirm_whole(not case.annotation.standing.accepted)
        else:
            case.check_on_screen()
            case.annotation.toggle_slice(*case.need_slice())

    def confirm_whole(self, whole: bool = True) -> None:
        if whole and self._bench.case:
            self._bench.case.accept()
        else:
            self._bench.need_case().annotation.withdraw_acceptance()

    @property
    def threshold(self) -> float:
        """That of the class in hand, for as long as setting it was the last edit."""
        case = self._bench.case
        last = case.annotation.history.past[-1].name if case and case.annotation.history.past else ""
        return self._thresholds.get(last, _USUAL_THRESHOLD) if last == self._threshold_step else _USUAL_THRESHOLD

    @property
    def _threshold_step(self) -> str:
        return f"threshold {self._bench.classes.value}"

    def set_threshold(self, threshold: float) -> None:
        """Give the class in hand what is likelier than this. Moves in a row are one undo step."""
        case = self._bench.need_case()
        threshold = float(np.clip(threshold, *THRESHOLDS))
        self._bench.segmenter.with_probabilities(case, partial(self._cut_at, case, self._structure(), threshold))

    def _cut_at(self, case: Case, structure: Structure, threshold: float) -> None:
        annotation, step = case.annotation, f"threshold {structure.value}"
        if (found := case.output_for(structure.value)) is None:
            raise SlimSegError("The threshold needs probabilities; select a class that the model knows.")
        prediction, output = found
        region = prediction.above(output, threshold).reshape(annotation.labels.shape)
        self._thresholds[step] = threshold
        before = annotation.revise(step, lambda: operations.replace_region(annotation.labels, structure, region))
        self._bench.say(summary(annotation, before, structure.value))

    def go_to_doubt(self) -> None:
        case = self._bench.need_case()
        if case.image.kind != "scan":
            raise SlimSegError("That needs a scan; for a photo, show the doubt.")
        self._bench.segmenter.with_probabilities(case, partial(self._go_to_doubt, case))

    def _go_to_doubt(self, case: Case) -> None:
        if case.predictions is not self._visited_for:
            self._visited = []
            self._visited_for = case.predictions
        doubt = np.sum([prediction.doubt_by_slice() for prediction in case.predictions], axis=0)
        seen = [*case.annotation.standing.confirmed_along(0), *self._visited]
        index = most_doubtful(doubt, seen, case.annotation.spacing[0])
        if index is None:
            self._visited = []
            raise SlimSegError("You have seen every doubtful slice; press again to start over.")
        self._visited.append(index)
        case.slice = 0, index
        case.look_at.emit(index)

    def show_doubt(self, show: bool) -> None:
        self.shows_doubt = show
        if show and self._bench.case:
            self._bench.segmenter.with_probabilities(self._bench.case, self.refresh_doubt)
        self.refresh_doubt()

    def refresh_doubt(self) -> None:
        case = self._bench.case
        wanted = case.predictions if case and self.shows_doubt else ()
        if wanted is self._doubt_of or not (wanted or self._doubt_of):
            return
        self._doubt_of = wanted
        self._bench.tasks.cancel(self, "doubt")
        self.doubt_changed.emit(None)
        if case and wanted:
            job = as_job(partial(_doubt_on_image, wanted, case.image.shape))
            self._bench.tasks.start(self, "doubt", job, self.doubt_changed.emit, quiet=True)

    def compare(self, rival: Model | None) -> None:
        """Show where the first chosen model and another disagree."""
        case = self._bench.need_case()
        chosen = self._bench.choice.models(case.image.kind)
        if rival is None or not chosen:
            raise SlimSegError("That needs two models for this kind of image.")
        title = f"{chosen[0].name} ≠ {rival.name}"
        job = comparing(case.image, chosen[0], Model.read(rival.folder), self._bench.options)
        self._bench.tasks.start(self, "compare", job, lambda where: self.disagreement_changed.emit(where, title))

    def forget_overlays(self) -> None:
        self._bench.tasks.cancel(self, "compare")
        self.disagreement_changed.emit(None, "")
        self.refresh_doubt()

    def _on_switch(self) -> None:
        self.forget_overlays()
        self.threshold_changed.emit()

    def _on_edit(self) -> None:
        self.threshold_changed.emit()

    def _structure(self) -> Structure:
        return Structure.of(self._bench.classes.need_selected().value, self._bench.need_case().annotation.classes)

    def _by_radius(self, operation: Callable[..., Change]) -> None:
        self._apply(operation, self.radius, self._bench.need_case().annotation.spacing)

    def _apply(self, operation: Callable[..., Change], *arguments: object) -> None:
        structure = self._structure()
        self.make(operation(self._bench.need_case().annotation.labels, structure, *arguments), structure.value)


def _doubt_on_image(predictions: Sequence[Prediction], shape: tuple[int, ...]) -> np.ndarray:
    everywhere = [np.arange(length) for length in shape]
    return reduce(np.maximum, (prediction.at(prediction.doubt, everywhere) for prediction in predictions))
