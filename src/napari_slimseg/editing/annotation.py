"""A mask that someone is working on: its labels, who made each of them, and the way back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from napari_slimseg.editing.change import Change
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import ClassTable, Image, LabelClass, Mask, Scan
from napari_slimseg.images.classes import covering, default_colour, merge_by_name, name_key

_PART = 1 << 18
_MOST_STEPS = 100
_MOST_REMEMBERED_VOXELS = 50_000_000


class Maker(IntEnum):
    """Models replace only their own work, and learn only from the hand's. A threshold spares other edits."""

    MODEL = 0
    TOOL = 1
    HAND = 2
    THRESHOLD = 3


@dataclass(frozen=True)
class Confirmed:
    """What a person has looked at and found right: `slices` as (upright axis, index), or the `whole` case."""

    slices: frozenset[tuple[int, int]] = frozenset()
    whole: bool = False

    def along(self, axis: int) -> list[int]:
        return sorted(index for own, index in self.slices if own == axis)


@dataclass(frozen=True, eq=False)
class _Step:
    """A state of some voxels. Restoring it gives the step that leads back."""

    change: Change
    makers: np.ndarray
    confirmed: Confirmed
    name: str = ""


def _differences(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """In parts that stay in the cache, which is several times faster for a whole scan."""
    starts = range(0, len(ours), _PART)
    return np.concatenate([np.flatnonzero(ours[at : at + _PART] != theirs[at : at + _PART]) + at for at in starts])


class Annotation:
    """Changes `labels` in place, so that a viewer can show that very array.

    Attributes
    ----------
    makers
        A `Maker` for each voxel.
    models
        The names of the models whose results it took, latest last.
    former_names
        What models call the classes that the user has renamed or recoloured, with their values here.
    revision
        Rises with every change, and `watchers` are called.
    """

    def __init__(
        self,
        image: Image,
        mask: Mask,
        makers: np.ndarray | None = None,
        confirmed: Confirmed | None = None,
        models: tuple[str, ...] = (),
    ) -> None:
        self.image = image
        self.labels = np.require(mask.labels, requirements=["C", "W"])
        self.classes = mask.classes
        self.makers = np.zeros(image.shape, np.uint8) if makers is None else makers
        self.confirmed = confirmed or Confirmed()
        self.models = models
        self.former_names: dict[str, int] = {}
        self.locked: set[int] = set()
        self.revision = 0
        self.watchers: list[Callable[[], object]] = []
        self._undo: list[_Step] = []
        self._redo: list[_Step] = []

    @classmethod
    def imported(cls, image: Image, mask: Mask) -> "Annotation":
        """Somebody's labels: no model may erase them, and none learns from them until they are confirmed."""
        labels = np.ascontiguousarray(mask.labels)
        mask = replace(mask, labels=labels, classes=covering(mask.classes, Mask(labels).values()))
        return cls(image, mask, (labels != 0).view(np.uint8))

    @classmethod
    def blank(cls, image: Image) -> "Annotation":
        return cls(image, Mask(np.zeros(image.shape, np.uint8)))

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.image.geometry.spacing if self.image.geometry else (1, 1)

    def name_of(self, value: int) -> str:
        return next((entry.name for entry in self.classes if entry.value == value), "")

    def mask(self) -> Mask:
        return Mask(self.labels, self.classes, self.image.geometry)

    def lesson(self) -> Mask:
        """A copy for training, which vouches only for strokes and what is confirmed."""
        mask = replace(self.mask(), labels=self.labels.copy())
        if self.confirmed.whole:
            return mask
        vouched = self.makers == Maker.HAND.value
        for axis, index in self.confirmed.slices:
            np.moveaxis(vouched, axis, 0)[index] = True
        return replace(mask, vouched=vouched)

    def apply(self, change: Change, maker: Maker, name: str = "") -> int:
        """Make as much of a change as `maker` may, as one undo step; return how many voxels that was."""
        change = self._permitted(change, maker)
        if len(change):
            self._do(_Step(change, np.full(len(change), maker, np.uint8), self.confirmed, name))
        return len(change)

    def overwrite(self, change: Change) -> None:
        """Make a change whatever is locked or confirmed, as one undo step."""
        self.classes = covering(self.classes, np.unique(change.values).tolist())
        self._do(_Step(change, np.full(len(change), Maker.TOOL, np.uint8), self.confirmed))

    def apply_stroke(self, stroke: Change, snapped: Change) -> None:
        """A stroke by hand and what a tool made of it, as one undo step. Earlier strokes hold against the tool."""
        stroke = self._permitted(stroke, Maker.HAND)
        free = (self.makers.take(snapped.indices) != Maker.HAND) & ~np.isin(snapped.indices, stroke.indices)
        snapped = self._permitted(snapped.only(free), Maker.TOOL)
        if len(stroke):
            self.classes = covering(self.classes, np.unique(stroke.values).tolist())
            makers = np.repeat(np.array([Maker.HAND, Maker.TOOL], np.uint8), [len(stroke), len(snapped)])
            self._do(_Step(stroke + snapped, makers, self.confirmed))

    def take_result(self, result: Mask, model: str, first_slice: int = 0, step_name: str = "") -> None:
        """Take in a model's labels for the slices from `first_slice` on, matching classes by name, as one undo step."""
        theirs = self.as_renamed(result.classes)
        classes, mapping = merge_by_name(self.classes, theirs)
        self._check_room(max(mapping.values()))
        self.classes, self.models = classes, (*(name for name in self.models if name != model), model)
        values, start = result.renumbered(mapping, classes).labels.ravel(), first_slice * self.labels[0].size
        indices = _differences(self.labels.ravel()[start : start + values.size], values)
        change = Change(
            indices + start if start else indices, values.take(indices).astype(self.labels.dtype, copy=False)
        )
        # Classes that this model does not know stay, which is how two models' results merge.
        if others := {entry.value for entry in classes} - set(mapping.values()):
            change = change.only(~np.isin(self.labels.take(change.indices), list(others), kind="table"))
        if not self.apply(change, Maker.MODEL, step_name):
            self.touch()

    def toggle_slice(self, axis: int, index: int) -> None:
        self._confirm(replace(self.confirmed, slices=self.confirmed.slices ^ {(axis, index)}))

    def confirm_whole(self, whole: bool = True) -> None:
        self._confirm(replace(self.confirmed, whole=whole))

    def add_class(self, name: str) -> LabelClass:
        self._check_name(name)
        value = max((entry.value for entry in self.classes), default=0) + 1
        self._check_room(value)
        self.classes += (LabelClass(value=value, name=name, colour=default_colour(value)),)
        self.touch()
        return self.classes[-1]

    def change_class(self, changed: LabelClass) -> None:
        self._check_name(changed.name, changed.value)
        self.former_names |= {entry.name: entry.value for entry in self.classes if entry.value == changed.value}
        self.classes = tuple(changed if entry.value == changed.value else entry for entry in self.classes)
        self.touch()

    def as_renamed(self, classes: ClassTable) -> ClassTable:
        """A model's classes under the names and colours that the user gave them here."""
        by_value = {entry.value: entry for entry in self.classes}
        current = {name: by_value[value] for name, value in self.former_names.items()}
        current |= {entry.name: entry for entry in self.classes if entry.name in current}
        return tuple(current.get(entry.name, entry).changed(value=entry.value) for entry in classes)

    def flip(self, axis: int) -> None:
        """Follow `Scan.flip`, keeping every label on its anatomy. The history ends here."""
        assert isinstance(self.image, Scan)
        self.revision += 1
        self.image = self.image.flip(axis)
        for array in (self.labels, self.makers):
            array[...] = np.flip(array, axis)
        last = self.labels.shape[axis] - 1
        slices = frozenset((own, last - index if own == axis else index) for own, index in self.confirmed.slices)
        self.confirmed = replace(self.confirmed, slices=slices)
        self._undo, self._redo = [], []
        self.touch()

    def undo(self) -> None:
        if self._undo:
            self._redo.append(self._restore(self._undo.pop()))

    def redo(self) -> None:
        if self._redo:
            self._undo.append(self._restore(self._redo.pop()))

    def retract(self, name: str) -> None:
        """Undo the last step if it has this name, so that a slider's many moves are one step."""
        if self._undo and self._undo[-1].name == name:
            self._restore(self._undo.pop())

    def touch(self) -> None:
        self.revision += 1
        for watcher in self.watchers:
            watcher()

    def _confirm(self, confirmed: Confirmed) -> None:
        if confirmed != self.confirmed:
            self._do(_Step(Change.nothing(), np.empty(0, np.uint8), confirmed))

    def _permitted(self, change: Change, maker: Maker) -> Change:
        if maker == Maker.MODEL and self.confirmed.whole:
            return Change.nothing()
        old = self.labels.take(change.indices)
        allowed = old != change.values
        for value in self.locked:
            allowed &= (old != value) & (change.values != value)
        if maker in (Maker.MODEL, Maker.THRESHOLD):
            makers = self.makers.take(change.indices)
            allowed &= (makers == Maker.MODEL.value) | (makers == maker.value)
        for axis in {axis for axis, _ in self.confirmed.slices} if maker != Maker.HAND else ():
            is_open = np.isin(range(self.labels.shape[axis]), self.confirmed.along(axis), invert=True)
            along = change.indices // (self.labels.strides[axis] // self.labels.itemsize)
            allowed &= is_open.take(along % len(is_open) if axis else along)
        return change.only(allowed)

    def _do(self, step: _Step) -> None:
        self._redo.clear()
        self._undo.append(self._restore(step))
        while (
            len(self._undo) > _MOST_STEPS or sum(len(old.change) for old in self._undo[:-1]) > _MOST_REMEMBERED_VOXELS
        ):
            del self._undo[0]

    def _restore(self, step: _Step) -> _Step:
        indices = step.change.indices
        back = _Step(Change(indices, self.labels.take(indices)), self.makers.take(indices), self.confirmed, step.name)
        self.revision += 1  # Tells a thread that is copying the arrays that its copy may be torn.
        self.labels.ravel()[indices] = step.change.values
        if not np.array_equal(back.makers, step.makers):  # Zeros that are never written take no memory.
            self.makers.ravel()[indices] = step.makers
        self.confirmed = step.confirmed
        self.touch()
        return back

    def _check_name(self, name: str, own_value: int = 0) -> None:
        if not name_key(name) or any(
            name_key(entry.name) == name_key(name) for entry in self.classes if entry.value != own_value
        ):
            raise SlimSegError(f"{name!r} is empty or names another class; give each class a name of its own.")

    def _check_room(self, value: int) -> None:
        if value > np.iinfo(self.labels.dtype).max:
            raise SlimSegError(
                f"This layer's {self.labels.dtype} values have no room for class {value}; use a new layer."
            )
