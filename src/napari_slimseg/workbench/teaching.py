"""Fine-tuning on what the user has vouched for, adopting the new model, and going back."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np
from psygnal import Signal

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.editing.schema import Schema
from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.datasets import Dataset, read_dataset
from napari_slimseg.images import Image, Mask
from napari_slimseg.images.image import Kind
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import default_model
from napari_slimseg.networks.architectures import Architecture
from napari_slimseg.training.examples import Case as Lesson
from napari_slimseg.training.request import Request
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.models import ModelChoice
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench

_CURVE_SECONDS = 0.3
_PREVIEW_SECONDS = 3


@dataclass
class Run:
    """A training run as it goes. `losses` and `scores` are pairs of the share done and a value."""

    choice: ModelChoice
    case: Case | None
    stop: threading.Event = field(default_factory=threading.Event)
    losses: list[tuple[float, float]] = field(default_factory=list)
    scores: list[tuple[float, float]] = field(default_factory=list)
    seconds_left: float | None = None


@dataclass
class Outcome:
    """A new model, the `choice` that it may enter, and the models that were chosen `before` while it is in use."""

    model: Model
    choice: ModelChoice
    before: list[Model] | None = None

    @property
    def text(self) -> str:
        name, verdict = self.model.name, self.model.card.verdict
        if verdict is None:
            parent = self.model.card.parent
            reason = "too little could be held back to judge it by" if parent else "it has no parent to compare with"
            return f"{name} is saved. There is no verdict: {reason}."
        before, after = verdict.means
        finding = "is better" if verdict.is_better else "is NOT better, and was not chosen"
        return f"{name} {finding}: Dice {before:.3f} → {after:.3f} on {verdict.held_back}."


class Teaching:
    """What the next run will be like, the `run` that is going on, and the `outcome` of the last.

    Attributes
    ----------
    start
        What to start from. None means the first chosen model.
    name, settings
        The new model's name, and changes to its recipe.
    dataset
        A folder to learn from in place of the open cases.
    left_out
        Open cases not to learn from.
    previewed
        Gives the case in hand, the index of its axial slice (0 for a photo), and that slice's mask by the new weights.
    """

    started = Signal()
    changed = Signal()
    progressed = Signal()
    previewed = Signal(object, int, object)

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self.start: Model | Architecture | None = None
        self.name = ""
        self.settings: dict[str, object] = {"minutes": 1 / 3}
        self.dataset: Dataset | None = None
        self.left_out: WeakSet[Case] = WeakSet()
        self.run: Run | None = None
        self.outcome: Outcome | None = None
        self._is_warm = False
        bench.edited.connect(self._warm_up_if_confirming)

    def candidates(self) -> list[Case]:
        """The open cases of the kind in hand that have a mask."""
        bench = self._bench
        return [case for case in bench.cases if case.image.kind == bench.kind and case.annotation.classes]

    def describe_lessons(self) -> str:
        if self.dataset:
            return f"Will learn from the {len(self.dataset.cases)} cases of the folder, taking their masks as right."
        annotations = [case.annotation for case in self.candidates() if case not in self.left_out]
        partial_ones = [annotation for annotation in annotations if not annotation.standing.accepted]
        painted = sum(int(np.count_nonzero(one.provenance == Provenance.HAND.value)) for one in partial_ones)
        counts = {
            "confirmed mask": len(annotations) - len(partial_ones),
            "confirmed slice": sum(len(annotation.standing.slices) for annotation in partial_ones),
            "pixel": painted,
        }
        parts = [f"{count:,} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]
        if not parts:
            return "Nothing to learn from in the open cases yet. Correct a slice and confirm it (C), or the whole mask."
        return f"Will learn from {', '.join(parts)}{' painted or erased' if painted else ''}, and nothing else."

    def use_folder(self, folder: Path | None) -> None:
        """With None, go back to learning from the open cases."""

        def use(dataset: Dataset | None) -> None:
            self.dataset = dataset
            self.changed.emit()

        if folder is None:
            use(None)
        else:
            self._bench.tasks.start(self, "read", as_job(partial(read_dataset, folder), "Reading"), use)

    def train(self) -> None:
        """Learn from the folder if there is one, and else from the open cases as they are now."""
        if dataset := self.dataset:
            self._train([partial(dataset.open, case) for case in dataset.cases], dataset.cases[0].image.kind, [])
            return
        cases = [case for case in self.candidates() if case not in self.left_out]
        for case in cases:
            case.commit_stroke()
        lessons = [partial(_lesson, case.annotation) for case in cases]
        self._train(lessons, self._bench.kind, [case.annotation.schema for case in cases])

    def train_on_reviewed(self) -> None:
        review, kind = self._bench.need_review(), self._bench.kind
        study = review.study

        def reviewed() -> list[str]:
            study.relist()
            return [entry.name for entry in study.reviewed(kind)]

        def train(names: list[str]) -> None:
            if not names:
                raise SlimSegError("No case is reviewed yet; accept some first.")
            self._train([partial(study.lesson, name) for name in names], kind, [study.keeper(kind).schema], study)

        review.bulk.run("list reviewed", lambda: as_job(reviewed, "Listing the cases"), train)

    def resume(self, folder: Path) -> None:
        device = self._bench.options.device

        def job(stop: threading.Event) -> Job[Model]:
            from napari_slimseg.training.job import resuming

            return resuming(folder, device, stop)

        self._launch(job, self._bench.choice)

    def stop(self) -> None:
        """End now, and keep the best weights so far."""
        if self.run:
            self.run.stop.set()

    def adopt(self) -> None:
        """Put the new model in its parent's place, and re-predict what nobody vouched for in the case in hand."""
        self._adopt(self._need_outcome())
        self._repredict()

    def go_back(self) -> None:
        outcome = self._need_outcome()
        if outcome.before is not None:
            self._bench.choose_models(outcome.before, outcome.model.card.grid.kind, outcome.choice)
            outcome.before = None
            self.changed.emit()
            self._repredict()

    def warm_up(self) -> None:
        """Pay for torch's import and its first optimiser now, so that the first step follows the click at once."""
        if not self._is_warm:
            self._is_warm = True
            self._bench.tasks.start(self, "warm up", as_job(partial(_warm_up, self._bench.kind)), quiet=True)

    def _warm_up_if_confirming(self) -> None:
        if self._bench.case and self._bench.case.annotation.standing.slices:
            self.warm_up()

    def _train(
        self, lessons: Sequence[Lesson], kind: Kind, schemas: Sequence[Schema], choice: ModelChoice | None = None
    ) -> None:
        choice = choice or self._bench.choice
        start = self.start or next(iter(choice.models(kind)), None)
        if start is None:
            raise SlimSegError("No model is chosen; say what to start from.")
        if isinstance(start, Model):
            start = _with_renamed_classes(Model.read(start.folder), schemas)
        request = Request.of(start, kind, name=self.name, device=self._bench.options.device, **self.settings)  # type: ignore[arg-type]

        def job(stop: threading.Event) -> Job[Model]:
            from napari_slimseg.training.job import training

            return training(replace(request, stop=stop), lessons)

        self._launch(job, choice)

    def _launch(self, job: Callable[[threading.Event], Job[Model]], choice: ModelChoice) -> None:
        """`job` is called on its own thread, where torch may load."""
        if self.run:
            raise SlimSegError("A model is training already; wait for it, or stop it.")
        run = self.run = Run(choice, self._bench.case)
        self.outcome = None

        def training() -> Job[Model]:
            yield Progress("Starting", 0)
            return (yield from job(run.stop))

        def ended() -> None:
            self.run = None
            self.changed.emit()

        self._bench.say("")
        watch = _Watcher(self._bench, self, run)
        self._bench.tasks.start(self, "train", training(), partial(self._judge, run), ended=ended, watch=watch)
        self.started.emit()
        self.changed.emit()

    def _judge(self, run: Run, model: Model) -> None:
        """Only a model that was measured to be better than one in use is chosen without a click."""
        outcome = self.outcome = Outcome(model, run.choice)
        self._bench.models_chosen.emit()  # There is one more to choose from.
        self.changed.emit()
        card = model.card
        if card.verdict and card.verdict.is_better and card.parent in run.choice.model_names(card.grid.kind):
            self._adopt(outcome)
            if run.case is self._bench.case:
                self._repredict()

    def _need_outcome(self) -> Outcome:
        if self.outcome is None:
            raise SlimSegError("There is no new model; train one first.")
        return self.outcome

    def _adopt(self, outcome: Outcome) -> None:
        model, kind = outcome.model, outcome.model.card.grid.kind
        if outcome.before is None:
            before = outcome.choice.models(kind)
            after = [model if other.name == model.card.parent else other for other in before]
            self._bench.choose_models(after if model in after else [model], kind, outcome.choice)
            outcome.before = before
            self.start = None
            self.changed.emit()

    def _repredict(self) -> None:
        outcome, case = self._need_outcome(), self._bench.case
        if case is None or case.annotation.standing.accepted or self._bench.choice is not outcome.choice:
            return
        if case.image.kind == outcome.model.card.grid.kind:
            self._bench.segmenter.segment()


class _Watcher:
    """Follows a run on its thread, and posts its curves and a preview of the slice on view now and then."""

    def __init__(self, bench: "Workbench", teaching: Teaching, run: Run) -> None:
        self._bench = bench
        self._teaching = teaching
        self._run = run
        self._losses: list[float] = []
        self._drawn_at = self._previewed_at = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        from napari_slimseg.training.loop import Step

        if not isinstance(progress, Step):
            return
        run, post, now = self._run, self._bench.tasks.post, time.monotonic()
        self._losses.append(progress.loss)
        if progress.score is not None:
            run.scores.append((progress.done, progress.score))
        if now - self._drawn_at > _CURVE_SECONDS:
            run.losses.append((progress.done, fmean(self._losses)))
            run.seconds_left = progress.seconds_left
            self._losses = []
            self._drawn_at = now
            post(self._teaching.progressed.emit)
        case = self._bench.case
        if case and case.image.kind == progress.run.card.grid.kind and now - self._previewed_at > _PREVIEW_SECONDS:
            index = 0 if case.image.kind == "photo" else case.axial_slice
            if index is not None:
                plane = Mask(progress.run.preview(case.image, index), progress.run.card.classes)
                post(partial(self._teaching.previewed.emit, case, index, plane))
            self._previewed_at = now


def _lesson(annotation: Annotation) -> tuple[Image, Mask]:
    """Waits for the end of a stroke that has begun since the click."""
    while (snapshot := annotation.snapshot()) is None:
        time.sleep(_CURVE_SECONDS)
    return annotation.image, snapshot.lesson()


def _with_renamed_classes(model: Model, schemas: Sequence[Schema]) -> Model:
    """A class of the model that the user renamed or recoloured is still that class."""
    classes = model.card.classes
    for schema in schemas:
        classes = schema.as_renamed(classes)
    return replace(model, card=model.card.changed(classes=classes))


def _warm_up(kind: Kind) -> None:
    try:
        import torch
    except OSError as error:
        raise SlimSegError(
            f"torch could not be loaded ({error}). On Windows it must load before Qt; start napari with slimseg view."
        ) from error

    import_module("napari_slimseg.training.job")
    torch.optim.AdamW(default_model(kind).network().parameters(), fused=True).step()
