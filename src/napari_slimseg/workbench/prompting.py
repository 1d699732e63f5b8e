"""Clicks, boxes, scribbles and outlined slices. They are answered in turn, in the background, one undo step each."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from psygnal import Signal

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.brush import around_its_parts, nested_erasure
from napari_slimseg.editing.change import Change
from napari_slimseg.editing.operations import Structure
from napari_slimseg.editing.patch import Patch
from napari_slimseg.editing.placing import Placed
from napari_slimseg.editing.prompts import Bounds, Marks, Outline, Prompt, excludes, takes_back
from napari_slimseg.editing.snapping import snap, stroke_network
from napari_slimseg.editing.summary import spared, summary
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Image
from napari_slimseg.images.boxes import along, box_holding, enclosing, intersection, whole
from napari_slimseg.inference.prompting.drawing import Drawing
from napari_slimseg.inference.prompting.filling import filling_between
from napari_slimseg.inference.prompting.prompter import Prompter, graph_for
from napari_slimseg.jobs import Job
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench

# Undoing more prompts than this leaves a mask that is corrected like any other.
_SESSIONS_KEPT = 20
# As a share of the model's reach.
_TOUCHING = 0.15


@dataclass(frozen=True, eq=False)
class Session:
    """What an unbroken run of prompts for one class has done: a `drawing` from nothing, or some `corrections`.

    `sources` are the classes that it may take voxels from. One that `stands_alone` is no part of what the class has.
    """

    structure: Structure
    drawing: Drawing
    placed: Placed
    sources: frozenset[int]
    corrections: tuple[Marks, ...] = ()
    stands_alone: bool = False

    @classmethod
    def new(cls, image: Image, structure: Structure) -> "Session":
        return cls(
            structure, Drawing(Prompter(image)), Placed.nothing(len(image.shape)), frozenset({0, structure.host})
        )


# The session after a prompt, and the change that leads there, for the labels as they are when it is called.
Answer = Callable[[np.ndarray], tuple[Session | None, Change]]


@dataclass(eq=False)
class Request:
    """A prompt that waits for its answer. `step` names its undo step, which for a stroke exists already."""

    case: Case
    structure: Structure
    answering: Callable[[Session], Job[Answer]]
    step: str
    prompt: Prompt | None = None
    is_stroke: bool = False
    image: Image = field(init=False)

    def __post_init__(self) -> None:
        self.image = self.case.image


class Prompting:
    """Prompts refine one structure until another edit is made, another class is chosen, or `finish` is called.

    Points are upright indices.

    Attributes
    ----------
    changed
        `in_force` may have changed without an edit.
    """

    changed = Signal()

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self._waiting: deque[Request] = deque()
        self._running: Request | None = None
        self._sessions: dict[str, Session] = {}
        self._steps = (f"prompt {number}" for number in count())
        self._finished: str | None = None
        bench.switched.connect(self._forget)

    @property
    def in_force(self) -> list[Prompt]:
        """The prompts for the structure that the next one would refine, with those that wait for their answer."""
        case = self._bench.case
        if case is None:
            return []
        session = self._session(case, Structure.of(self._bench.classes.value, case.annotation.classes))
        waiting = [one.prompt for one in (self._running, *self._waiting) if one and one.case is case and one.prompt]
        return [*session.drawing.prompts, *session.corrections, *waiting] if session else waiting

    def warm_up(self) -> None:
        """Load the networks, so that the first prompt need not."""
        kind = self._bench.kind
        job = as_job(lambda: (graph_for(kind), stroke_network(kind)))
        self._bench.tasks.start(self, "warm up", job, quiet=True)

    def click(self, point: ArrayLike, *, include: bool = True) -> None:
        """Say that a point is, or is not, part of a structure of the class in hand."""
        case = self._bench.need_case()
        marks = Marks.click(point, case.image.shape, include=include)
        self._prompt(case, self._structure(case), marks, int(case.annotation.labels[*marks.points[0]]))

    def box(self, corner: ArrayLike, opposite: ArrayLike) -> None:
        """Draw the structure in a box, which for a scan may lie in one slice."""
        case = self._bench.need_case()
        bounds = Bounds.between(corner, opposite, case.image.shape)
        self._prompt(case, self._structure(case), bounds, int(case.annotation.labels[*bounds.centre]))

    def apply_stroke(self, case: Case, stroke: Change, is_scribble: bool) -> None:
        """Make a stroke an edit at once. With the smart stroke on, the part under a scribble follows."""
        annotation, brush = case.annotation, self._bench.tools.brush
        if not len(stroke):
            return
        painted, in_hand = int(stroke.values[0]), self._bench.classes.value
        stroke = nested_erasure(brush.limited(stroke, case.image), annotation.labels, annotation.classes, in_hand)
        if not is_scribble:
            stroke = around_its_parts(stroke, annotation.labels, annotation.classes)
        beneath = stroke.beneath(annotation.labels)
        step = next(self._steps)
        made = annotation.apply_stroke(stroke, step)
        self._bench.say(summary(annotation, beneath, in_hand) + spared(annotation, stroke, "Locked classes"))
        if not (brush.smart and is_scribble and len(made)):
            return
        changed = beneath.only(beneath.values != annotation.labels.take(beneath.indices))
        if len(changed):
            # An eraser's stroke is about the class that it mostly took away.
            covered = int(np.bincount(changed.values.astype(int)).argmax())
            about = changed if painted else changed.only(changed.values == covered)
            marks = Marks(np.column_stack(np.unravel_index(about.indices, case.image.shape)), include=bool(painted))
            self._prompt(case, Structure.of(painted or covered, annotation.classes), marks, covered, step)

    def carry_through(self) -> None:
        """Follow what the class in hand has on the slice on view through the whole structure."""
        axis, index = self._bench.need_case().need_slice()
        self.follow_outlines(axis, [index])

    def follow_outlines(self, axis: int, keys: Sequence[int]) -> None:
        """Fill the class in hand in between some sorted slices, or carry it on from a single one."""
        case = self._bench.need_case()
        structure, labels = self._structure(case), case.annotation.labels
        box = box_holding(labels, structure.value, margin=1)
        if box and keys:
            box = along(box, axis, keys[0], keys[-1] + 1)
        if not (box and keys and (known := Patch(box, structure.region(labels[box]))).values.any()):
            raise SlimSegError("Outline the class on a slice first.")
        if len(keys) == 1:
            self._prompt(case, structure, Outline.of(known, axis, keys[0]), covered=0)
        else:
            filling = partial(_filling_between, known, axis, keys)
            self._ask(Request(case, structure, filling, next(self._steps)))

    def finish(self) -> None:
        """Let the next prompt start another structure."""
        requests = [request for request in (self._running, *self._waiting) if request]
        self._finished = requests[-1].step if requests else self._last_step(self._bench.need_case().annotation)
        self.changed.emit()
        self._bench.say("The next prompt starts another structure.")

    def take_back(self, case: Case) -> bool:
        """Drop the latest click or box if it has no answer yet, and say whether there was one."""
        latest = self._waiting[-1] if self._waiting else self._running
        if latest is None or latest.case is not case or latest.is_stroke:
            return False
        if self._waiting:
            self._waiting.pop()
        elif self._bench.tasks.find(case, "prompt"):
            self._bench.tasks.cancel(case, "prompt")
        else:
            return False
        return True

    def _forget(self) -> None:
        self._sessions.clear()
        self._finished = None

    def _structure(self, case: Case) -> Structure:
        if not (value := self._bench.classes.value):
            raise SlimSegError("Select a class in the list first.")
        return Structure.of(value, case.annotation.classes)

    def _prompt(self, case: Case, structure: Structure, prompt: Prompt, covered: int, stroke: str = "") -> None:
        def answering(session: Session) -> Job[Answer]:
            return as_job(partial(_answer, case, session, prompt, covered), "Looking")

        self._ask(Request(case, structure, answering, stroke or next(self._steps), prompt, is_stroke=bool(stroke)))

    def _ask(self, request: Request) -> None:
        self._waiting.append(request)
        if self._running is None:
            self._start_next()
        self.changed.emit()

    def _start_next(self) -> None:
        self._running = None
        while self._waiting and not self._is_wanted(self._waiting[0]):
            self._waiting.popleft()
        self.changed.emit()
        if not self._waiting:
            return
        request, tasks = self._waiting[0], self._bench.tasks
        session = self._session(request.case, request.structure)
        if session is None:
            stands_alone = self._last_step(request.case.annotation) == self._finished
            session = replace(Session.new(request.image, request.structure), stands_alone=stands_alone)
        self._running = self._waiting.popleft()
        job, take = request.answering(session), partial(self._take, request)
        tasks.start(request.case, "prompt", job, take, quiet=True, ended=partial(tasks.post, self._start_next))

    def _session(self, case: Case, structure: Structure) -> Session | None:
        last = self._last_step(case.annotation)
        session = self._sessions.get(last)
        return session if session and session.structure == structure and last != self._finished else None

    def _last_step(self, annotation: Annotation) -> str:
        """The name of the last undo step, not counting strokes that wait for their answer."""
        unanswered = {request.step for request in self._waiting}
        return next((step.name for step in reversed(annotation.history.past) if step.name not in unanswered), "")

    def _is_wanted(self, request: Request) -> bool:
        case = request.case
        is_undone = request.is_stroke and all(step.name != request.step for step in case.annotation.history.past)
        return case in self._bench.cases and case.image is request.image and not is_undone

    def _take(self, request: Request, answer: Answer) -> None:
        if not self._is_wanted(request):
            return
        case, annotation = request.case, request.case.annotation
        session, change = answer(annotation.labels)
        if request.is_stroke:
            change = self._bench.tools.brush.limited(change, case.image)
        before = change.beneath(annotation.labels)
        annotation.apply_prompted(change, request.step)
        if session:
            self._sessions[request.step] = session
            if len(self._sessions) > _SESSIONS_KEPT:
                del self._sessions[next(iter(self._sessions))]
        if case is self._bench.case:
            news = summary(annotation, before, request.structure.value)
            self._bench.say(news + spared(annotation, change, "Painted voxels, confirmed slices and locked classes"))


def _answer(case: Case, session: Session, prompt: Prompt, covered: int) -> Answer:
    """Correct the class where marks are at what it had before this session, and otherwise draw."""
    labels, structure = case.annotation.labels, session.structure
    if excludes(prompt):
        assert isinstance(prompt, Marks)
        if covered == structure.value and not session.drawing.region.at(prompt.points).any():
            return _correction(case, session, prompt, covered)
        if not session.drawing.instances:
            raise SlimSegError("The selected class is not there, so there is nothing to exclude.")
    drawing = session.drawing.with_prompts([prompt])
    is_new = len(drawing.instances) > len(session.drawing.instances) and covered != structure.value
    if is_new and isinstance(prompt, Marks) and _meets_the_class(labels, session, prompt, drawing.instances[-1].seed):
        return _correction(case, session, prompt, covered)

    # A prompt in another class may take the rest of that part too.
    taken_from = set() if excludes(prompt) else {covered} - {structure.value, *structure.parts}
    drawn, region = replace(session, drawing=drawing, sources=session.sources | taken_from), drawing.region

    def place(now: np.ndarray) -> tuple[Session, Change]:
        placed, change = drawn.placed.replaced(now, region, structure.value, drawn.sources)
        return replace(drawn, placed=placed), change

    return place


def _meets_the_class(labels: np.ndarray, session: Session, marks: Marks, seed: Patch) -> bool:
    """Whether what some marks have drawn is a missed part of what the class has, and no structure of its own."""
    if session.stands_alone:
        return False
    prompter = session.drawing.prompter
    reach = np.ceil(_TOUCHING * prompter.zoom.reach / prompter.spacing).astype(int).tolist()
    around = tuple(slice(side.start - extra, side.stop + extra) for side, extra in zip(seed.box, reach, strict=True))
    box = intersection(around, whole(labels.shape))
    present = (labels[box] == session.structure.value) & ~session.drawing.region.within(box)
    present[*(marks.points - [side.start for side in box]).T] = False  # A stroke is painted already.
    return bool(present.any())


def _correction(case: Case, session: Session, marks: Marks, covered: int) -> Answer:
    """Add or remove the part under some marks, and leave the rest of the class's border where it is."""
    structure, before = session.structure, case.annotation.labels.copy()
    stroke = Change(
        np.ravel_multi_index(tuple(marks.points.T), before.shape),
        np.full(len(marks.points), structure.value * marks.include),
    )
    before.put(stroke.indices, covered)
    part = snap(case.image, before, stroke, structure.value, partial(case.probability, structure.value))
    indices = np.union1d(part.indices, stroke.indices)
    for earlier in session.corrections:
        if earlier.include != marks.include and not takes_back(marks, earlier):
            indices = np.setdiff1d(
                indices, np.ravel_multi_index(tuple(earlier.points.T), before.shape), assume_unique=True
            )
    if marks.include:
        indices = indices[~np.isin(before.take(indices), [structure.value, *structure.parts])]
        change = Change(indices, np.full(len(indices), structure.value, before.dtype))
    else:
        indices = indices[before.take(indices) == structure.value]
        change = structure.released(before, indices)
    beneath = before.take(indices)
    after = replace(Session.new(case.image, structure), corrections=(*session.corrections, marks))
    return lambda now: (after, change.only(now.take(indices) == beneath))


def _filling_between(known: Patch, axis: int, keys: Sequence[int], session: Session) -> Job[Answer]:
    region = yield from filling_between(session.drawing.prompter, known, axis, keys)
    box = enclosing([known.box, region.box]) or known.box
    return lambda now: (None, session.structure.reshaped(now, box, region.within(box)))
