"""Fine-tuning on what the user has vouched for, and what becomes of the new model."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Mask
from napari_slimseg.images.image import Kind
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.lineage import successor_place
from napari_slimseg.models.model import Model
from napari_slimseg.networks.architectures import Architecture
from napari_slimseg.training.budget import duration_text, expected_seconds
from napari_slimseg.training.examples import Case as Lesson
from napari_slimseg.training.recipes import BUDGETS, default_recipe
from napari_slimseg.training.request import Request
from napari_slimseg.workbench.adoption import Adoption
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.lessons import Lessons
from napari_slimseg.workbench.models import ModelChoice

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench

_CURVE_SECONDS = 0.3
_PREVIEW_SECONDS = 3
_STEPS_TO_TIME = 20


@dataclass
class Run:
    """A training run as it goes. `losses` and `scores` are pairs of the share done and a value."""

    choice: ModelChoice
    case: Case | None
    has_new_class: bool = False
    stop: threading.Event = field(default_factory=threading.Event)
    losses: list[tuple[float, float]] = field(default_factory=list)
    scores: list[tuple[float, float]] = field(default_factory=list)
    steps: int = 0
    seconds_a_step: float | None = None
    status: str = "Starting…"


@dataclass
class Outcome:
    """A new model, the run that made it, and its `adoption` while it is in use."""

    model: Model
    run: Run
    adoption: Adoption | None = None

    @property
    def text(self) -> str:
        verdict = self.model.card.verdict or "There is no verdict, since it has no parent to compare with."
        return f"{verdict} {self.model.name} is {'in use' if self.adoption else 'saved, and not in use'}."


class Teaching:
    """What the next run will be like, the `run` that is going on, and the `outcome` of the last.

    Attributes
    ----------
    start
        What to start from. None means the first chosen model.
    amount
        How many times the recipe's usual steps to train, unless the `settings` have a budget.
    holds_back
        Whether some labels are kept out of training, to judge by.
    name, settings
        The new model's name, and changes to its recipe.
    previewed
        Gives the case in hand, the index of its axial slice (0 for a photo), and that slice's mask by the new weights.
    """

    started = Signal()
    changed = Signal()
    progressed = Signal()
    previewed = Signal(object, int, object)

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self.lessons = Lessons(bench, self.changed.emit)
        self.start: Model | Architecture | None = None
        self.amount = 1.0
        self.holds_back = True
        self.name = ""
        self.settings: dict[str, object] = {}
        self.run: Run | None = None
        self.outcome: Outcome | None = None
        self._seconds_a_step: dict[Hashable, float | None] = {}
        bench.edited.connect(self._warm_up_if_confirming)

    def describe_plan(self) -> str:
        """What the next run will learn from, its steps, and what they take here once `warm_up` has found that out."""
        try:
            request = self._next_request()
        except SlimSegError as error:
            return str(error)
        recipe, text = request.recipe, self.lessons.describe()
        if not (recipe.steps and self.lessons.are_there):
            return text
        pace = self._seconds_a_step.get(_pace_key(request))
        taking = f", about {duration_text(expected_seconds(recipe, self.lessons.count(), pace))} here" if pace else ""
        return f"{text} {recipe.steps:,} steps{taking}."

    def train(self) -> None:
        """Learn from the `lessons` as they are now."""
        request = self._next_request(self.name)
        self._train(request, has_new_class=self.lessons.have_new_class(request.parent))

    def train_on_reviewed(self) -> None:
        self.lessons.use_reviewed()
        self.train()

    def go_on(self) -> None:
        """Train the new model further, by at least the usual amount. What was held back stays fit to judge it."""
        outcome = self._need_outcome()
        has_new_class = outcome.run.has_new_class
        settings = {key: value for key, value in self.settings.items() if key not in BUDGETS}
        request = self._request(outcome.model, max(self.amount, 1), settings, has_new_class=has_new_class)
        self._train(request, has_new_class=has_new_class)

    def resume(self, folder: Path) -> None:
        device = self._bench.options.device

        def job(stop: threading.Event) -> Job[Model]:
            from napari_slimseg.training.job import resuming

            return resuming(folder, device, stop)

        self._launch(job, Run(self._bench.choice, self._bench.case))

    def stop(self) -> None:
        """End now, and keep what is learned."""
        if self.run:
            self.run.stop.set()

    def adopt(self) -> None:
        """Put the new model in its parent's place, and re-predict what nobody vouched for in the case in hand."""
        outcome = self._need_outcome()
        if outcome.adoption is None:
            self._adopt(outcome).repredict()

    def go_back(self) -> None:
        """Choose the earlier models again, and give every mask that is not accepted back to them."""
        outcome = self._need_outcome()
        if outcome.adoption:
            outcome.adoption.revert()
            outcome.adoption = None
            self.changed.emit()

    def follow(self, old: Model, new: Model | None) -> None:
        """A model was renamed or, with None, deleted."""
        if self.start == old:
            self.start = new
        outcome = self.outcome
        if outcome and outcome.adoption:
            before = (new if model.folder == old.folder else model for model in outcome.adoption.before)
            outcome.adoption.before = list(filter(None, before))
        if outcome and outcome.model.folder == old.folder:
            self.outcome = replace(outcome, model=new) if new else None
            if new and outcome.adoption:
                outcome.adoption.names.add(new.name)
        self.changed.emit()

    def warm_up(self) -> None:
        """Time a step, once there is something to learn. That also pays for torch's import before the click."""
        try:
            request = self._next_request()
        except SlimSegError:
            return
        key = _pace_key(request)
        if key in self._seconds_a_step or self.run or not self.lessons.are_there:
            return
        self._seconds_a_step[key] = None

        def note(seconds: float) -> None:
            self._seconds_a_step[key] = seconds
            self.changed.emit()

        self._bench.tasks.start(key, "warm up", _timing(request), note, quiet=True)

    def _warm_up_if_confirming(self) -> None:
        if not self._seconds_a_step and self._bench.case and self._bench.case.annotation.standing.slices:
            self.warm_up()

    def _next_request(self, name: str = "") -> Request:
        kind, start = self.lessons.kind, self.start
        if start is None or (isinstance(start, Model) and start.card.grid.kind != kind):
            start = next(iter(self.lessons.choice.models(kind)), None)
        if start is None:
            raise SlimSegError("No model is chosen; say what to start from.")
        has_new_class = isinstance(start, Model) and self.lessons.have_new_class(start)
        return self._request(start, self.amount, self.settings, name, has_new_class=has_new_class)

    def _request(
        self,
        start: Model | Architecture,
        amount: float,
        settings: dict[str, object],
        name: str = "",
        *,
        has_new_class: bool,
    ) -> Request:
        kind: Kind = self.lessons.kind
        usual = default_recipe(kind, fine_tuning=isinstance(start, Model), new_class=has_new_class)
        assert usual.steps
        recipe = usual.adjusted(steps=round(amount * usual.steps)).adjusted(**settings)
        return Request.of(start, kind, name=name, device=self._bench.options.device, recipe=recipe)

    def _train(self, request: Request, *, has_new_class: bool) -> None:
        self._check_idle()
        choice = self.lessons.choice
        if request.parent:
            in_use = choice.models(request.recipe.kind)
            request = replace(request, start=Model.read(request.parent.folder), in_use=in_use)
        if not self.holds_back:
            request = replace(request, validate=())

        def launch(lessons: Sequence[Lesson]) -> None:
            def job(stop: threading.Event) -> Job[Model]:
                from napari_slimseg.training.job import training

                return training(replace(request, stop=stop), lessons)

            self._launch(job, Run(choice, self._bench.case, has_new_class), _pace_key(request))

        self.lessons.gather(launch)

    def _check_idle(self) -> None:
        if self.run:
            raise SlimSegError("A model is training already; wait for it, or stop it.")

    def _launch(self, job: Callable[[threading.Event], Job[Model]], run: Run, pace_key: Hashable = None) -> None:
        """`job` is called on its own thread, where torch may load."""
        self._check_idle()
        self.run = run

        def training() -> Job[Model]:
            yield Progress("Starting", 0)
            return (yield from job(run.stop))

        def ended() -> None:
            self.run = None
            if run.seconds_a_step:
                self._seconds_a_step[pace_key] = run.seconds_a_step
            self.changed.emit()

        self._bench.say("")
        watch = _Watcher(self._bench, self, run)
        self._bench.tasks.start(self, "train", training(), partial(self._judge, run), ended=ended, watch=watch)
        self.started.emit()
        self.changed.emit()

    def _judge(self, run: Run, model: Model) -> None:
        """Only a model that was measured to be better, and that descends from one in use, is chosen without a click."""
        run.status = f"{run.steps:,} steps. The record of the run is in the model's folder."
        outcome = self.outcome = Outcome(model, run)
        self.name = ""
        self._bench.models_chosen.emit()  # There is one more to choose from.
        self.changed.emit()
        card = model.card
        if card.verdict and card.verdict.is_better:
            in_use = run.choice.models(card.grid.kind)
            if successor_place(in_use, card) < len(in_use):
                adoption = self._adopt(outcome)
                if run.case is self._bench.case:
                    adoption.repredict()

    def _need_outcome(self) -> Outcome:
        self._check_idle()
        if self.outcome is None:
            raise SlimSegError("There is no new model; train one first.")
        return self.outcome

    def _adopt(self, outcome: Outcome) -> Adoption:
        adoption = outcome.adoption = Adoption(self._bench, outcome.model, outcome.run.choice)
        self.start = None
        self.changed.emit()
        return adoption


def _pace_key(request: Request) -> Hashable:
    network = request.start.card.architecture if isinstance(request.start, Model) else request.start
    return network, request.recipe.adjusted(steps=1, parent_share=0, learning_rate=1), request.device


def _timing(request: Request) -> Job[float]:
    yield Progress("Starting", 0)
    try:
        from napari_slimseg.training.pace import timing_a_step
    except OSError as error:
        raise SlimSegError(
            f"torch could not be loaded ({error}). On Windows it must load before Qt; start napari with slimseg view."
        ) from error
    return (yield from timing_a_step(request))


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

        run, post, now = self._run, self._bench.tasks.post, time.monotonic()
        if not isinstance(progress, Step):
            if run.status != (status := f"{progress.stage}…"):
                run.status = status
                post(self._teaching.progressed.emit)
            return
        tally = progress.run.tally
        self._losses.append(progress.loss)
        run.steps = progress.number
        if progress.number >= _STEPS_TO_TIME:
            run.seconds_a_step = tally.seconds / tally.step
        run.scores = [(progress.done * step / tally.step, score) for step, score in tally.scores]
        if now - self._drawn_at > _CURVE_SECONDS or progress.done == 1:
            run.losses.append((progress.done, fmean(self._losses)))
            run.status = f"{duration_text(progress.seconds_left)} left, loss {run.losses[-1][1]:.3f}"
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
