"""Running the chosen models on the case in hand, when the user asks."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.errors import SlimSegError, UnsuitableImageError
from napari_slimseg.images import Image, Mask
from napari_slimseg.inference.batch import Result, merged, segmenting_in_turn
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.runtimes import Runtime, runtime_for
from napari_slimseg.inference.segmenting import Options, segmenting_slice
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.model import Model
from napari_slimseg.notices import holding_notices
from napari_slimseg.study.work import Work
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench

_PREVIEW = "preview"
_LONGEST_PREVIEW_WAIT_SECONDS = 0.5
_THINNING = 8
_LITTLE_OF_THE_MASK = 0.25


@dataclass(frozen=True, eq=False)
class Proposal:
    """What some models in turn made of an image."""

    mask: Mask
    models: tuple[str, ...]
    predictions: tuple[Prediction, ...]

    @classmethod
    def of(cls, image: Image, results: Sequence[Result]) -> "Proposal":
        names = tuple(result.model.name for result in results)
        return cls(merged(image, results), names, tuple(result.prediction for result in results))

    def give_to(self, work: Work) -> int:
        """Return in how many voxels a person overrules it."""
        overruled = work.annotation.take_result(self.mask, self.models)
        work.note(doubt=max(prediction.doubt_of_case() for prediction in self.predictions))
        return overruled


def proposing(
    image: Image,
    models: Sequence[Model],
    options: Options,
    preview: Callable[[Prediction, Runtime], object] | None = None,
) -> Job[Proposal]:
    if not models:
        raise SlimSegError("No model is chosen; choose one under Models.")
    yield Progress("Loading the model", 0)
    return Proposal.of(image, (yield from segmenting_in_turn(image, models, options, preview)))


def finding_probabilities(image: Image, models: Sequence[Model], options: Options) -> Job[tuple[Prediction, ...]]:
    """Run the models only for their probabilities. What they would say of the mask is not news."""
    if not models:
        raise SlimSegError("That needs a model's probabilities; choose a model under Models.")
    with holding_notices():
        results = yield from segmenting_in_turn(image, models, options)
    return tuple(result.prediction for result in results)


def look_at_the_labels(case: Case) -> None:
    """If the axial slice on view shows little of the mask, go to the one with the most labels."""
    if (index := case.axial_slice) is not None:
        counts = np.count_nonzero(case.annotation.labels[:, ::_THINNING, ::_THINNING], (1, 2))
        if counts[index] < _LITTLE_OF_THE_MASK * counts.max():
            case.look_at.emit(int(counts.argmax()))


class Segmenter:
    """Each run lands as one undo step, and takes the place of an earlier one that is still running on the case."""

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self._warm: set[tuple[Model, str]] = set()

    def segment(self, *, force: bool = False) -> None:
        """Edits and confirmed slices stay. On a scan without a mask, the slice on view shows first."""
        case = self._bench.need_case()
        is_first = case.annotation.is_blank
        index = case.axial_slice
        preview = partial(self._show_slice_first, case, index) if is_first and index is not None else None

        def land(proposal: Proposal) -> None:
            overruled = proposal.give_to(case.work)
            self._landed(case, proposal)
            if is_first and index == case.axial_slice:
                look_at_the_labels(case)
            self._say_what_stayed(case, overruled)

        self._start(case, proposing(case.image, self._models(case), self._options(force), preview), land, self.segment)

    def segment_slice(self, *, force: bool = False) -> None:
        case = self._bench.need_case()
        image, index, models, options = case.image, case.axial_slice, self._models(case), self._options(force)
        if index is None:
            raise SlimSegError("Models see axial slices; switch to the axial view, or segment the whole scan.")

        def predicting() -> Job[list[Mask]]:
            planes = []
            for model in models:
                planes.append((yield from segmenting_slice(image, model, options, index)))
            return planes

        def land(planes: list[Mask]) -> None:
            for plane, model in zip(planes, models, strict=True):
                case.annotation.take_result(plane, [model.name], index)
            case.note_shown()

        self._start(case, predicting(), land, self.segment_slice)

    def reset(self, *, force: bool = False) -> None:
        """Drop every edit and confirmation for a fresh prediction. Only locked classes stay."""
        case = self._bench.need_case()

        def land(proposal: Proposal) -> None:
            fresh = Annotation.blank(case.image, case.annotation.keeper)
            fresh.take_result(proposal.mask, proposal.models)
            case.annotation.replace_with(fresh, keep_locked=True)
            self._landed(case, proposal)
            self._bench.say("The mask is the prediction again. Undo brings your edits back.")

        self._start(case, proposing(case.image, self._models(case), self._options(force)), land, self.reset)

    def flip(self, axis: int) -> None:
        """Mend a scan whose header is wrong about one upright axis."""
        case = self._bench.need_case()
        if case.image.kind != "scan":
            raise SlimSegError("Only a scan can be flipped.")
        self._bench.tasks.cancel(case)
        case.predictions = ()
        case.annotation.flip(axis)
        self._bench.tools.forget_overlays()
        self._bench.say("Flipped. Segment again to get a result for the scan as it now lies.")

    def with_probabilities(self, case: Case, then: Callable[[], object], *, quiet: bool = False) -> None:
        """Do something that needs the models' probabilities, running them first if need be. No label changes."""
        if case.predictions:
            then()
            return

        def land(predictions: tuple[Prediction, ...]) -> None:
            case.predictions = predictions
            self._bench.tools.refresh_doubt()
            if case is self._bench.case:
                then()

        job = finding_probabilities(
            case.image, self._models(case), self._options(force=bool(case.annotation.standing.models))
        )
        failed = (lambda _: None) if quiet else None
        self._bench.tasks.start(case, "probabilities", job, land, quiet=quiet, failed=failed)

    def warm_up(self, then: Callable[[], object] = lambda: None) -> None:
        """Load the chosen models now, so that the first click does not wait for that."""
        device = self._bench.options.device
        with suppress(SlimSegError):
            for model in self._bench.choice.models(self._bench.kind):
                if model.graph.exists() and (model, device) not in self._warm:
                    self._warm.add((model, device))
                    job = as_job(partial(runtime_for, model, device))
                    self._bench.tasks.start(model, "warm up", job, quiet=True, ended=then, failed=lambda _: None)

    def _models(self, case: Case) -> list[Model]:
        return self._bench.choice_for(case).models(case.image.kind)

    def _options(self, force: bool) -> Options:
        return replace(self._bench.options, force=force)

    def _start[T](self, case: Case, job: Job[T], land: Callable[[T], object], again: Callable[..., None]) -> None:
        def failed(error: Exception) -> None:
            if isinstance(error, UnsuitableImageError):
                case.objection = str(error)
                self._bench.say(str(error), {"Run anyway": partial(again, force=True)})
            else:
                self._bench.report(error)

        self._bench.say("")
        self._bench.tasks.cancel(case, "probabilities")
        self._bench.tasks.start(case, "segment", job, land, failed=failed, ended=partial(self._end_preview, case))

    def _show_slice_first(self, case: Case, index: int, prediction: Prediction, runtime: Runtime) -> None:
        """The rest waits for the window to draw it, which takes twice as long when they share the cores."""
        plane = Mask(prediction.one_slice(runtime, index), prediction.classes)
        drawn = threading.Event()

        def show() -> None:
            if self._bench.tasks.find(case, "segment"):
                case.annotation.take_result(plane, (), index, _PREVIEW)
            self._bench.tasks.post(drawn.set)

        self._bench.tasks.post(show)
        drawn.wait(_LONGEST_PREVIEW_WAIT_SECONDS)

    def _end_preview(self, case: Case) -> None:
        if case in self._bench.cases:
            case.annotation.retract(_PREVIEW)

    def _landed(self, case: Case, proposal: Proposal) -> None:
        case.predictions = proposal.predictions
        case.objection = ""
        case.note_shown()
        self._bench.tools.refresh_doubt()

    def _say_what_stayed(self, case: Case, overruled: int) -> None:
        if not overruled:
            return
        if case.annotation.standing.accepted:
            text = "This mask is accepted as a whole, so the model changed nothing in it."
        else:
            unit = "voxels" if case.image.kind == "scan" else "pixels"
            text = f"The model differs in {overruled:,} {unit} that are edited, confirmed or locked. They stay."
        self._bench.say(text, {"Reset to prediction": self.reset})
