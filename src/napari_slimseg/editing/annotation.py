"""A mask that someone is working on, and the rules of who may change what."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from psygnal import Signal

from napari_slimseg.editing.change import Change, differences
from napari_slimseg.editing.history import History, Step
from napari_slimseg.editing.label_map import LabelMap
from napari_slimseg.editing.patch import Patch
from napari_slimseg.editing.provenance import Provenance, Standing
from napari_slimseg.editing.schema import SchemaKeeper
from napari_slimseg.editing.snapshot import Lesson, Snapshot
from napari_slimseg.editing.stroke import Stroke
from napari_slimseg.images import Image, Mask, Scan
from napari_slimseg.images.boxes import Box
from napari_slimseg.images.classes import covering

_ACCEPTANCE = "acceptance"


class Annotation:
    """Changes `labels` in place, so that what is shown, saved and accepted is one array.

    Parameters
    ----------
    image
        What the mask lies on.
    mask
        The labels to start from. Their classes are matched to the schema's by name.
    keeper
        Of the schema that this mask shares with others. By default it gets its own.

    Attributes
    ----------
    provenance
        A `Provenance` for each voxel.
    revision
        Rises with every edit.
    changed
        Says which box of the labels has changed; None if only the standing or the classes have.
    """

    changed = Signal(object)

    def __init__(self, image: Image, mask: Mask, keeper: SchemaKeeper | None = None) -> None:
        self.image = image
        self.keeper = keeper or SchemaKeeper()
        values = self.keeper.adopt(mask.classes)
        self.schema = self.keeper.schema
        self.classes = self.schema.classes()
        self.map = LabelMap(mask.renumbered(values, ()).labels)
        self.map.follow(self.schema.shown_values())
        self.provenance = np.zeros(image.shape, np.uint8)
        self.standing = Standing(looked_at=frozenset(values.values()))
        self.history = History()
        self.stroke: Stroke | None = None
        self.revision = 0
        self._writes = 0

    @classmethod
    def blank(cls, image: Image, keeper: SchemaKeeper | None = None) -> "Annotation":
        return cls(image, Mask(np.zeros(image.shape, np.uint8)), keeper)

    @classmethod
    def imported(cls, image: Image, mask: Mask, keeper: SchemaKeeper | None = None) -> "Annotation":
        """Somebody's labels: no model may erase them, and none learns from them until they are confirmed."""
        labels = np.ascontiguousarray(mask.labels)
        provenance = (labels != 0).view(np.uint8)
        if mask.vouched is not None:
            provenance[~mask.vouched] = Provenance.IGNORED
        annotation = cls(image, Mask(labels, covering(mask.classes, Mask(labels).values())), keeper)
        annotation.provenance = provenance
        return annotation

    @property
    def labels(self) -> np.ndarray:
        return self.map.shown

    @property
    def is_blank(self) -> bool:
        """Nobody and no model has put anything in it."""
        return not (self.history.past or self.standing.looked_at or self.standing.models)

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.image.geometry.spacing if self.image.geometry else (1, 1)

    def name_of(self, value: int) -> str:
        return next((entry.name for entry in self.classes if entry.value == value), "")

    def mask(self) -> Mask:
        """The labels themselves, not a copy."""
        return Mask(self.labels, self.classes, self.image.geometry)

    def copy(self) -> Snapshot:
        """For the thread that edits, and while no stroke is open."""
        mask = replace(self.mask(), labels=self.labels.copy())
        provenance = Patch.around(self.provenance)
        return Snapshot(self.revision, mask, provenance, self.map.retired(), self.standing, self.schema)

    def snapshot(self) -> Snapshot | None:
        """A consistent copy, though another thread may be editing. None while a stroke is open."""
        while self.stroke is None:
            writes = self._writes
            copy = self.copy()
            if writes == self._writes and writes % 2 == 0:
                return copy
        return None

    def lesson(self) -> Lesson:
        """See `Snapshot.lesson`."""
        return self.copy().lesson()

    def begin_stroke(self) -> Stroke:
        """Until `lift_stroke`, the labels hold paint that is no edit yet, and nothing else may change them."""
        if self.stroke is None:
            self._writes += 1
            self.stroke = Stroke(self.labels)
        return self.stroke

    def lift_stroke(self) -> Change:
        """Take the open stroke's paint off again, and return it for `apply_stroke` or to be dropped."""
        if self.stroke is None:
            return Change.nothing()
        painted = self.stroke.lift()
        self.stroke = None
        self._writes += 1
        return painted

    def apply(self, change: Change, by: Provenance) -> int:
        """Make as much of a change as is permitted, as one undo step, and return how many voxels that was."""
        change = self._permitted(change, by)
        if len(change):
            self._edit(change, np.full(len(change), by, np.uint8))
        return len(change)

    def overwrite(self, change: Change) -> None:
        """Make a change whatever is locked or confirmed, as one undo step."""
        if len(change):
            self._edit(change, np.full(len(change), Provenance.TOOL, np.uint8))

    def revise(self, name: str, make_change: Callable[[], Change]) -> Change:
        """Set a threshold, in place of the last step if that has this name, so that a slider's moves are one step.

        Returns what the voxels had before.
        """
        self.retract(name)
        change = self._permitted(make_change(), Provenance.THRESHOLD)
        before = change.beneath(self.labels)
        self._edit(change, np.full(len(change), Provenance.THRESHOLD, np.uint8), name)
        return before

    def apply_stroke(self, stroke: Change, name: str = "") -> Change:
        """Make a stroke by hand as one undo step, and return the part of it that was permitted."""
        stroke = self._permitted(stroke, Provenance.HAND)
        if len(stroke):
            self._edit(stroke, np.full(len(stroke), Provenance.HAND, np.uint8), name)
        return stroke

    def apply_prompted(self, change: Change, name: str) -> Change:
        """Make what a prompt led to, except where something is painted, and return the part that was permitted.

        It joins the undo step of this name if there is one, as for a scribble. Otherwise it is a step, even if empty.
        """
        change = self._permitted(change, Provenance.TOOL)
        change = change.only(self.provenance.take(change.indices) != Provenance.HAND.value)
        past = self.history.past
        at = next((index for index, step in enumerate(past) if step.name == name), None)
        if at is None:
            self._edit(change, np.full(len(change), Provenance.TOOL, np.uint8), name)
            return change
        # Steps that share no voxel can be undone in any order.
        for later in past[at + 1 :]:
            change = change.only(~np.isin(change.indices, later.change.indices))
        step = Step(change, np.full(len(change), Provenance.TOOL, np.uint8), self.standing)
        back = self._restore(step)
        provenance = np.concatenate([past[at].provenance, back.provenance])
        past[at] = replace(past[at], change=past[at].change + back.change, provenance=provenance)
        self.history.future.clear()
        self._announce(step)
        return change

    def take_result(self, result: Mask, models: Sequence[str], only_slice: int | None = None, name: str = "") -> int:
        """Take in the labels of some `models` as one undo step, and return in how many voxels they are overruled.

        Classes match by name. Those that the model does not know stay, which is how two models' results merge.
        With `only_slice`, the result is that one axial slice.
        """
        values = self.keeper.adopt(result.classes, predicted=True)
        self.follow_schema()
        theirs = result.renumbered(values, ()).labels.ravel()
        start = (only_slice or 0) * self.labels[0].size
        differing = differences(self.map.own().ravel()[start : start + theirs.size], theirs)
        wanted = Change(differing + start, theirs.take(differing))
        if {entry.value for entry in self.schema.entries} - set(values.values()):
            wanted = wanted.only(np.isin(self.map.own_at(wanted.indices), [0, *values.values()], kind="table"))
        if self.standing.accepted:
            return len(wanted)
        change = self._permitted(wanted, Provenance.MODEL)
        makers = (*(other for other in self.standing.models if other not in models), *models)
        looked_at = self.standing.looked_at.union(values.values() if only_slice is None else ())
        standing = replace(self.standing, models=makers, looked_at=looked_at)
        if len(change) or standing != self.standing:
            self._do(Step(change, np.zeros(len(change), np.uint8), standing, name))
        return len(wanted) - len(change)

    def replace_with(self, other: "Annotation", *, keep_locked: bool = False) -> None:
        """Become another mask of the same image and schema, whatever is confirmed or painted, as one undo step."""
        self.follow_schema()
        theirs = other.map.own()
        indices = np.flatnonzero((self.map.own() != theirs) | (self.provenance != other.provenance))
        change = Change(indices, theirs.take(indices))
        standing = other.standing
        if keep_locked:
            locked = self.schema.locked() & self.standing.looked_at
            change = change.only(self._is_unlocked(change, locked))
            standing = replace(standing, looked_at=standing.looked_at | locked)
        if len(change) or standing != self.standing:
            self._do(Step(change, other.provenance.take(change.indices), standing))

    def note_direct_write(self) -> None:
        """Something has written into `labels` itself. That cannot be undone, but it is saved, and not as reviewed."""
        self.keeper.adopt(covering((), set(self.mask().values()) - self.map.shown_values.keys()))
        self.follow_schema()
        with self._writing():
            self.provenance[(self.labels != 0) & (self.provenance == Provenance.MODEL.value)] = Provenance.TOOL
            self.standing = replace(self.standing, accepted=False)
            self.revision += 1
        self.changed.emit(self._whole)

    def toggle_slice(self, axis: int, index: int) -> None:
        self._restate(replace(self.standing, slices=self.standing.slices ^ {(axis, index)}))

    def accept(self) -> None:
        """Say that all of it is right. That covers the user's own classes, but not those of a model that never ran."""
        own = {entry.value for entry in self.schema.entries if entry.becomes is None and not entry.predicted}
        self._restate(replace(self.standing, accepted=True, looked_at=self.standing.looked_at | own), _ACCEPTANCE)

    def withdraw_acceptance(self) -> None:
        self._restate(replace(self.standing, accepted=False))

    def take_back_acceptance(self) -> None:
        """As if it had never been given, where that was the last step."""
        self.retract(_ACCEPTANCE)
        self.withdraw_acceptance()

    def follow_schema(self) -> None:
        """Show the classes as the keeper has them now. An open stroke must end first."""
        schema = self.keeper.schema
        if schema is self.schema or self.stroke is not None:
            return
        array = self.labels
        with self._writing():
            self.schema = schema
            self.classes = schema.classes()
            relabelled = self.map.follow(schema.shown_values())
            self.revision += relabelled
        self.changed.emit(self._whole if relabelled or self.labels is not array else None)

    def flip(self, axis: int) -> None:
        """Follow `Scan.flip`, keeping every label on its anatomy. The history ends here."""
        assert isinstance(self.image, Scan)
        last = self.labels.shape[axis] - 1
        slices = frozenset((own, last - index if own == axis else index) for own, index in self.standing.slices)
        with self._writing():
            self.image = self.image.flip(axis)
            self.map.flip(axis)
            self.provenance = np.flip(self.provenance, axis).copy()
            self.standing = replace(self.standing, slices=slices)
            self.history = History()
            self.revision += 1
        self.changed.emit(self._whole)

    def flip_like(self, image: Image) -> None:
        """Lie as another flip of the same image does."""
        if self.image.geometry and image.geometry:
            for axis in self.image.geometry.flipped ^ image.geometry.flipped:
                self.flip(axis)

    def undo(self) -> None:
        if self.history.past:
            back = self._restore(self.history.past.pop())
            self.history.future.append(back)
            self._announce(back)

    def redo(self) -> None:
        if self.history.future:
            back = self._restore(self.history.future.pop())
            self.history.past.append(back)
            self._announce(back)

    def retract(self, name: str) -> None:
        """Undo the last step for good if it has this name."""
        if self.history.past and self.history.past[-1].name == name:
            self._announce(self._restore(self.history.past.pop()))

    def _permitted(self, change: Change, by: Provenance) -> Change:
        provenance = self.provenance.take(change.indices)
        allowed = self.map.own_at(change.indices) != change.values
        locked = self.schema.locked()
        if by == Provenance.HAND:
            # Painting over what is right already vouches for it.
            allowed |= provenance != Provenance.HAND.value
        if by == Provenance.MODEL:
            # A lock keeps what a case has. It does not keep the class from a case that lacks it.
            locked &= self.standing.looked_at
        allowed &= self._is_unlocked(change, locked)
        if by != Provenance.MODEL:
            for value, host in self.schema.held_inside().items():
                allowed &= (change.values != value) | np.isin(self.labels.take(change.indices), [value, host])
        if by in (Provenance.MODEL, Provenance.THRESHOLD):
            is_nobodys = (provenance == Provenance.MODEL.value) | (provenance == Provenance.IGNORED.value)
            allowed &= is_nobodys | (provenance == by.value)
        if by != Provenance.HAND:
            allowed &= ~self._is_confirmed(change.indices)
        return change.only(allowed)

    def _is_unlocked(self, change: Change, locked: frozenset[int]) -> np.ndarray:
        unlocked = np.ones(len(change), bool)
        for value in locked:
            gives_it = [own for own, shown in self.map.shown_values.items() if shown == value]
            unlocked &= (self.labels.take(change.indices) != value) & ~np.isin(change.values, gives_it)
        return unlocked

    def _is_confirmed(self, indices: np.ndarray) -> np.ndarray:
        confirmed = np.zeros(len(indices), bool)
        for axis in {axis for axis, _ in self.standing.slices}:
            planes = np.isin(range(self.labels.shape[axis]), self.standing.confirmed_along(axis))
            along = indices // (self.labels.strides[axis] // self.labels.itemsize)
            confirmed |= planes.take(along % len(planes) if axis else along)
        return confirmed

    def _edit(self, change: Change, provenance: np.ndarray, name: str = "") -> None:
        """A person's change. A mask that it alters is no longer the one that was accepted."""
        values = Mask(change.values[None]).values() if len(change) else []
        if unlisted := set(values) - self.map.shown_values.keys():
            self.keeper.adopt(covering((), unlisted))
            self.follow_schema()
        accepted = self.standing.accepted and np.array_equal(self.labels.take(change.indices), change.values)
        standing = replace(self.standing, accepted=accepted, looked_at=self.standing.looked_at.union(values))
        self._do(Step(change, provenance, standing, name))

    def _restate(self, standing: Standing, name: str = "") -> None:
        if standing != self.standing:
            self._do(Step(Change.nothing(), np.empty(0, np.uint8), standing, name))

    def _do(self, step: Step) -> None:
        self.history.record(self._restore(step))
        self._announce(step)

    def _restore(self, step: Step) -> Step:
        indices = step.change.indices
        back = Step(Change(indices, self.map.own_at(indices)), self.provenance.take(indices), self.standing, step.name)
        with self._writing():
            self.map.write(step.change)
            if not np.array_equal(back.provenance, step.provenance):  # Leaves untouched pages untouched.
                self.provenance.ravel()[indices] = step.provenance
            self.standing = step.standing
            self.revision += 1
        return back

    def _announce(self, step: Step) -> None:
        self.changed.emit(step.change.box(self.labels.shape))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """The count is odd meanwhile, which tells a thread that is copying the arrays that its copy may be torn."""
        assert self.stroke is None, "the open stroke must end first"
        self._writes += 1
        try:
            yield
        finally:
            self._writes += 1

    @property
    def _whole(self) -> Box:
        return tuple(slice(0, length) for length in self.labels.shape)
