"""The class in hand, and changes to the classes. In a study each holds for every case, and can be taken back."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_slimseg.editing.operations import Structure
from napari_slimseg.editing.schema import Schema, SchemaClass
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.classes import name_key
from napari_slimseg.study.study_work import StudyWork

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench


class Classes:
    """`value` is what the brush paints and the tools act on."""

    selected = Signal()

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self.value = 1
        bench.switched.connect(self._keep_selection_valid)
        bench.edited.connect(self._avoid_retired)

    def select(self, value: int) -> None:
        """A value that no class has yet becomes one when it is painted. That of a retired class is passed over."""
        if case := self._bench.case:
            shown = case.annotation.schema.shown_values()
            if shown.get(value, value) != value:
                value = shown[value] or max(shown) + 1
        self.value = value
        self.selected.emit()

    def need_selected(self) -> SchemaClass:
        return self._bench.need_case().annotation.schema[self.value]

    def add(self, name: str) -> None:
        self._edit(lambda schema: schema.added(name))
        classes = self._bench.need_case().annotation.classes
        self.select(next(entry.value for entry in classes if name_key(entry.name) == name_key(name)))

    def rename(self, value: int, name: str) -> None:
        self._edit(lambda schema: schema.renamed(value, name))

    def recolour(self, value: int, colour: str) -> None:
        self._edit(lambda schema: schema.recoloured(value, colour))

    def nest(self, value: int, host: int | None) -> None:
        self._edit(lambda schema: schema.nested(value, host))

    def merge(self, value: int, into: int) -> None:
        schema = self._edit(lambda schema: schema.merged(value, into))
        self._bench.say(f"{schema[value].name} is now part of {schema[into].name}.", {"Take back": self.take_back})

    def delete(self, value: int) -> None:
        schema = self._edit(lambda schema: schema.deleted(value))
        self._keep_selection_valid()
        self._bench.say(f"{schema[value].name} is deleted.", {"Take back": self.take_back})

    def toggle_lock(self) -> None:
        entry = self.need_selected()
        self._edit(lambda schema: schema.with_switch(entry.value, locked=not entry.locked))

    def toggle_held_inside(self) -> None:
        """Keep brushes and tools from taking the class in hand beyond the one that it lies inside."""
        annotation = self._bench.need_case().annotation
        entry = self.need_selected()
        if not Structure.of(entry.value, annotation.classes).host:
            raise SlimSegError(f"{entry.name} lies inside no other class; choose its host in the legend first.")
        self._edit(lambda schema: schema.with_switch(entry.value, held_inside=not entry.held_inside))

    def toggle_lesions(self) -> None:
        """Whether the pieces of the class in hand are counted and measured one by one."""
        value = self.need_selected().value
        is_lesion = value in self._bench.lesions.rule.values
        self._edit(lambda schema: schema.with_switch(value, is_lesion=not is_lesion))

    def set_speck_size(self, size: float) -> None:
        """Pieces under this size, in mL or a photo's pixels, are no lesions. Their voxels stay."""
        self._edit(lambda schema: schema.changed(speck_size=size))

    def take_back(self) -> None:
        self._edit(Schema.taken_back)
        self._keep_selection_valid()
        self._bench.say("The last change of a class is taken back.")

    def _edit(self, change: Callable[[Schema], Schema]) -> Schema:
        case = self._bench.need_case()
        annotation, schema = case.annotation, case.annotation.keeper.schema
        if isinstance(case.work, StudyWork) and not change(schema).keeps_the_meaning_of(schema):
            case.work.study.need_first_rater()
        annotation.keeper.edit(change)
        annotation.follow_schema()
        self._bench.note_protocol_edit()
        return annotation.schema

    def _keep_selection_valid(self) -> None:
        values = [entry.value for entry in self._bench.case.annotation.classes] if self._bench.case else []
        if values and self.value not in values:
            self.select(values[0])

    def _avoid_retired(self) -> None:
        case = self._bench.case
        if case and case.annotation.map.shown_values.get(self.value, self.value) != self.value:
            self.select(self.value)
