"""The label schema: one table of classes, which every case of a study shares."""

import uuid
from collections.abc import Callable
from itertools import count
from typing import Self

from pydantic import Field, model_validator

from napari_slimseg.analysis.lesion_rule import LesionRule, names_a_lesion
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import ClassTable, LabelClass
from napari_slimseg.images.classes import distinct_colour, name_key
from napari_slimseg.images.image import Kind
from napari_slimseg.settings import Settings

_MOST_REMEMBERED_EDITS = 50


class SchemaClass(LabelClass):
    """A class with all that the user has decided about it.

    Attributes
    ----------
    locked
        No brush, tool or model changes it.
    held_inside
        Brushes and tools give it only voxels of the class that it lies inside.
    is_lesion
        Whether its pieces are counted and measured one by one. None leaves that to its name, or an earlier one.
    predicted
        A model brought it, so a case has been searched for it only if such a model ran there.
    aliases
        Its earlier names, by which models and masks from elsewhere still find it.
    becomes
        Set once it is merged or deleted: the value that its voxels show instead, 0 for background.
    """

    locked: bool = False
    held_inside: bool = False
    is_lesion: bool | None = None
    predicted: bool = False
    aliases: tuple[str, ...] = ()
    becomes: int | None = None


class Schema(Settings):
    """Every edit returns a new schema. A value is never given to a second class, so no mask can be misread.

    Attributes
    ----------
    id
        Tells masks that use these values from those that must be matched by class name.
    entries
        Every class that there has been, merged and deleted ones too.
    earlier
        The entries as they were before the user's last edits, latest last.
    speck_size
        As in `LesionRule`; None for the usual one.
    """

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    entries: tuple[SchemaClass, ...] = ()
    earlier: tuple[SchemaClass, ...] = ()
    speck_size: float | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _values_are_consistent(self) -> Self:
        if len({entry.value for entry in self.entries}) < len(self.entries):
            raise ValueError("two classes have the same value")
        self.shown_values()
        return self

    def __getitem__(self, value: int) -> SchemaClass:
        for entry in self.entries:
            if entry.value == value:
                return entry
        raise SlimSegError("Select a class in the list first.")

    def shown_values(self) -> dict[int, int]:
        """For each value, the one that its voxels show once merges and deletions are followed to their end."""
        becomes = {entry.value: entry.becomes for entry in self.entries}
        shown = {0: 0}
        for value in becomes:
            path = [value]
            while (successor := becomes.get(path[-1])) is not None:
                if successor in path:
                    raise ValueError(f"class {value} is merged into itself")
                path.append(successor)
            shown[value] = path[-1]
        return shown

    def classes(self) -> ClassTable:
        """The classes in use."""
        shown = self.shown_values()
        table = []
        for entry in self.entries:
            if entry.becomes is None:
                host = shown.get(entry.inside or 0, 0)
                inside = None if host in (0, entry.value) else host
                table.append(LabelClass(value=entry.value, name=entry.name, colour=entry.colour, inside=inside))
        return tuple(table)

    def locked(self) -> frozenset[int]:
        return frozenset(entry.value for entry in self.entries if entry.locked and entry.becomes is None)

    def held_inside(self) -> dict[int, int]:
        """The host of each class that may not leave it."""
        return {entry.value: entry.inside for entry in self.classes() if entry.inside and self[entry.value].held_inside}

    def lesion_rule(self, kind: Kind) -> LesionRule:
        usual = LesionRule.by_name(self.classes(), kind, self.speck_size)

        def is_lesion(entry: SchemaClass) -> bool:
            if entry.is_lesion is None:
                return entry.value in usual.values or any(map(names_a_lesion, entry.aliases))
            return entry.is_lesion

        values = frozenset(entry.value for entry in self.entries if entry.becomes is None and is_lesion(entry))
        return LesionRule(values, usual.speck_size)

    def keeps_the_meaning_of(self, earlier: "Schema") -> bool:
        """Whether masks and tables are as they were under an `earlier` version. New classes change neither."""

        def meanings(schema: Schema) -> set[object]:
            return {(one.value, one.name, one.inside, one.becomes, one.is_lesion) for one in schema.entries}

        return meanings(self) >= meanings(earlier) and self.speck_size == earlier.speck_size

    def values_for(self, classes: ClassTable) -> dict[int, int]:
        """Map the values of another table to ours by name, leaving out the classes that we lack."""
        named = self._by_name()
        return {entry.value: named[key].value for entry in classes if (key := name_key(entry.name)) in named}

    def as_renamed(self, classes: ClassTable) -> ClassTable:
        """A model's classes, with their own values, under the names and colours that they have here."""
        ours = {theirs: self[value] for theirs, value in self.values_for(classes).items()}
        return tuple(
            entry.changed(name=ours.get(entry.value, entry).name, colour=ours.get(entry.value, entry).colour)
            for entry in classes
        )

    def extended(self, classes: ClassTable, *, predicted: bool = False) -> "Schema":
        """Add the classes of a model or a mask that we lack. Each keeps its value where that is free."""
        entries = {entry.value: entry for entry in self.entries}
        values = self.values_for(classes)
        taken = {*entries, *(entry.value for entry in classes)}
        free = (value for value in count(1) if value not in taken)
        new = [entry for entry in classes if entry.value not in values]
        for entry in new:
            values[entry.value] = next(free) if entry.value in entries else entry.value
        for entry in new:
            value = values[entry.value]
            colours = [known.colour for known in entries.values()]
            colour = distinct_colour(colours) if entry.colour in colours else entry.colour
            entries[value] = SchemaClass(
                value=value, name=entry.name, colour=colour, inside=values.get(entry.inside or 0)
            )
        for entry in classes:
            known = entries[values[entry.value]]
            if predicted and not known.predicted:
                # Deleting a class that the user added says nothing against a model's class of that name.
                inside = known.inside or values.get(entry.inside or 0)
                entries[known.value] = known.changed(predicted=True, becomes=known.becomes or None, inside=inside)
        return self.changed(entries=tuple(entries.values()))

    def added(self, name: str) -> "Schema":
        """A class that was deleted or merged under this name comes back, with its voxels."""
        self._check_name(name)
        known = self._by_name().get(name_key(name))
        if known is not None and known.becomes is not None:
            return self._edited(known.value, name=name, becomes=None)
        value = max((entry.value for entry in self.entries), default=0) + 1
        colour = distinct_colour([entry.colour for entry in self.entries])
        absent = SchemaClass(value=value, name=name, colour=colour, becomes=0)
        return self.changed(entries=(*self.entries, absent))._edited(value, becomes=None)

    def renamed(self, value: int, name: str) -> "Schema":
        self._check_name(name, own=value)
        return self._edited(value, name=name)

    def recoloured(self, value: int, colour: str) -> "Schema":
        return self._edited(value, colour=colour)

    def nested(self, value: int, host: int | None) -> "Schema":
        """Make a class a part of `host`, or with None of nothing."""
        hosts = {entry.value: entry.inside for entry in self.classes()}
        if host is not None and (host == value or hosts.get(host) is not None or value in hosts.values()):
            raise SlimSegError("Classes nest one level deep; choose a host that lies inside no other class.")
        return self._edited(value, inside=host)

    def merged(self, value: int, into: int) -> "Schema":
        if into == value or self[into].becomes is not None:
            raise SlimSegError("Choose another class to merge into.")
        self._check_unlocked(value, into)
        return self._edited(value, becomes=into)

    def deleted(self, value: int) -> "Schema":
        """Its voxels go back to the class that it lies inside, or else to background."""
        self._check_unlocked(value)
        host = next((entry.inside for entry in self.classes() if entry.value == value), None)
        return self._edited(value, becomes=host or 0)

    def with_switch(self, value: int, **switches: bool) -> "Schema":
        """Set `locked`, `held_inside` or `is_lesion`. These change no voxel, so there is nothing to take back."""
        return self._with(value, **switches)

    def taken_back(self) -> "Schema":
        """Undo the user's last edit of a class."""
        if not self.earlier:
            raise SlimSegError("There is no change of a class to take back.")
        *rest, was = self.earlier
        restored = self._with(was.value, name=was.name, colour=was.colour, inside=was.inside, becomes=was.becomes)
        return restored.changed(earlier=tuple(rest))

    def _edited(self, value: int, **changes: object) -> "Schema":
        earlier = (*self.earlier, self[value])[-_MOST_REMEMBERED_EDITS:]
        return self._with(value, **changes).changed(earlier=earlier)

    def _with(self, value: int, **changes: object) -> "Schema":
        old = self[value]
        new = old.changed(**changes)
        aliases = dict.fromkeys(name for name in (*old.aliases, old.name) if name != new.name)
        new = new.changed(aliases=tuple(aliases))
        return self.changed(entries=tuple(new if entry is old else entry for entry in self.entries))

    def _by_name(self) -> dict[tuple[str, ...], SchemaClass]:
        """A class in use goes before a retired one, and a name before an alias."""
        retired = [entry for entry in self.entries if entry.becomes is not None]
        in_use = [entry for entry in self.entries if entry.becomes is None]
        named: dict[tuple[str, ...], SchemaClass] = {}
        for entries in (retired, in_use):
            named |= {name_key(alias): entry for entry in entries for alias in entry.aliases}
            named |= {name_key(entry.name): entry for entry in entries}
        return named

    def _check_name(self, name: str, own: int = 0) -> None:
        others = {name_key(entry.name) for entry in self.classes() if entry.value != own}
        if not name_key(name) or name_key(name) in others:
            raise SlimSegError(f"{name!r} is empty or names another class; give each class a name of its own.")

    def _check_unlocked(self, *values: int) -> None:
        for value in values:
            if self[value].locked:
                raise SlimSegError(f"{self[value].name} is locked; unlock it first.")


class SchemaKeeper:
    """Holds the schema that some annotations share. This one keeps it in memory, and a study's keeps it on disk."""

    def __init__(self, schema: Schema | None = None) -> None:
        self._schema = schema or Schema()

    @property
    def schema(self) -> Schema:
        return self._schema

    def edit(self, change: Callable[[Schema], Schema]) -> None:
        self._schema = change(self._schema)

    def adopt(self, classes: ClassTable, *, predicted: bool = False) -> dict[int, int]:
        """Take in the classes of a model or a mask, and return the value that each has here."""
        if self.schema.extended(classes, predicted=predicted) != self.schema:
            self.edit(lambda schema: schema.extended(classes, predicted=predicted))
        return self.schema.values_for(classes)
