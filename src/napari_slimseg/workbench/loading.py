"""Reading a study's cases ahead of the user. A case that nobody and no model has worked on is segmented."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from napari_slimseg.editing.history import History
from napari_slimseg.errors import SlimSegError
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.segmenting import Options
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.notices import holding_notices
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.workbench.segmenter import finding_probabilities, proposing
from napari_slimseg.workbench.tasks import Task, Tasks

_CASES_AHEAD = 2
_TRIES = 3


@dataclass(frozen=True, eq=False)
class Loaded:
    """A case in memory, neither claimed nor saved.

    Attributes
    ----------
    method
        The models' names and the options with which it was loaded.
    objection
        Why a new case got no prediction.
    notices
        What there is to say about it, once it is on view.
    """

    work: StudyWork
    method: object
    predictions: Sequence[Prediction] = ()
    objection: SlimSegError | None = None
    notices: tuple[str, ...] = ()


def _method(study: Study, options: Options) -> object:
    return [protocol.models for protocol in study.index.content.protocols.values()], options


def loading(study: Study, name: str, options: Options, *, with_probabilities: bool = False) -> Job[Loaded]:
    yield Progress(f"Opening {name}", 0)
    with holding_notices() as notices:
        loaded = Loaded(study.open_work(name), _method(study, options))
        work, image = loaded.work, loaded.work.annotation.image
        if work.is_untouched and study.model_names(image.kind):
            try:
                proposal = yield from proposing(image, study.models(image.kind), options)
            except SlimSegError as error:
                loaded = replace(loaded, objection=error)
            else:
                proposal.give_to(work)
                work.annotation.history = History()  # The first prediction is where the case starts.
                loaded = replace(loaded, predictions=proposal.predictions)
        elif with_probabilities and work.annotation.standing.models:
            with suppress(SlimSegError):
                predictions = yield from finding_probabilities(image, study.models(image.kind), options)
                loaded = replace(loaded, predictions=predictions)
    return replace(loaded, notices=tuple(notices))


def claiming(study: Study, name: str, options: Options, prepared: Loaded | None) -> Job[Loaded]:
    """Load a case and claim it. What was `prepared` counts only if nothing that it came from has changed since."""
    if prepared and prepared.method == _method(study, options) and prepared.work.claim_unless_changed():
        return prepared
    for _ in range(_TRIES):
        loaded = yield from loading(study, name, options)
        if loaded.work.claim_unless_changed():
            return loaded
    raise SlimSegError(f"{name} keeps changing on disk; open it when the other program has finished.")


class Prefetcher:
    """Loads the next few cases one after the other, and forgets all others, so that memory stays flat."""

    def __init__(self, study: Study, tasks: Tasks) -> None:
        self._study = study
        self._tasks = tasks
        self._wanted: list[str] = []
        self._options = Options()
        self._ready: dict[str, Loaded | None] = {}
        self._busy_with: str | None = None
        self._taker: Callable[[Loaded | None], object] | None = None
        self._on_cancel: Callable[[], object] = lambda: None

    def prepare(self, names: Iterable[str], options: Options) -> None:
        self._wanted = list(islice(names, _CASES_AHEAD))
        self._options = options
        method = _method(self._study, options)
        self._ready = {
            name: loaded
            for name, loaded in self._ready.items()
            if name in self._wanted and (loaded is None or loaded.method == method)
        }
        if self._busy_with not in self._wanted:
            self._tasks.cancel(self)
        self._load_next()

    def take(self, name: str, then: Callable[[Loaded | None], object], cancelled: Callable[[], object]) -> None:
        """Hand over what there is of a case, waiting if it is being loaded. Until `prepare`, nothing else is loaded."""
        self._wanted = []
        self._taker = None
        task = self._tasks.find(self, "load")
        if task and self._busy_with == name:
            task.quiet = False
            self._taker = then
            self._on_cancel = cancelled
        else:
            self._tasks.cancel(self)
            then(self._ready.pop(name, None))

    @property
    def has_taker(self) -> bool:
        return self._taker is not None

    def forget_taker(self) -> None:
        self._taker = None
        if task := self._tasks.find(self, "load"):
            task.quiet = True

    def stop(self) -> None:
        self.prepare((), self._options)

    def _load_next(self) -> None:
        name = next((name for name in self._wanted if name not in self._ready), None)
        if name is None or self._tasks.find(self, "load"):
            return
        self._busy_with = name
        job = loading(self._study, name, self._options, with_probabilities=True)
        task = self._tasks.start(
            self,
            "load",
            job,
            partial(self._keep, name),
            quiet=True,
            failed=lambda _: self._keep(name, None),  # Opening it will tell the user.
            ended=lambda: self._on_end(task),
        )

    def _on_end(self, task: Task) -> None:
        if task.cancelled.is_set() and not task.quiet and self._taker:
            self._taker = None
            self._on_cancel()

    def _keep(self, name: str, loaded: Loaded | None) -> None:
        taker, self._taker = self._taker, None
        if taker:
            taker(loaded)
        else:
            self._ready[name] = loaded
            self._load_next()
