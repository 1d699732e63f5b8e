"""The classes of the case in hand: pick one to paint, and change them."""

from qtpy.QtGui import QColor, QCursor
from qtpy.QtWidgets import QColorDialog, QInputDialog

from napari_slimseg.images.classes import name_words
from napari_slimseg.plugin.panels.class_list import ClassList, Entry
from napari_slimseg.plugin.panels.parts import Command, Context, Panel, row

_NOTHING = "no other class"


class Legend(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        classes, viewing = self.bench.classes, self.bench.viewing
        self.list = ClassList()
        self.list.asked.connect(self._on_asked)
        self.search = self.text_field("Find a class", lambda _: self._refresh())
        self.search.returnPressed.connect(lambda: self.run(self._select_found))
        self.show_all = self.button("Show all", viewing.show_all, "Show every class", "Shift-Y")
        self.fill = self.switch("Tint", viewing.toggle_fill, "Tint each class within its outline", "Shift-O")
        self.add = self.button("Add", self._add, "Add a class")
        edits: dict[str, Command] = {
            "Hide or show": self._toggle_hidden,
            "Solo": viewing.toggle_solo,
            "Lock or unlock": classes.toggle_lock,
            "Rename": self._rename,
            "Colour": self._recolour,
            "Lies inside": self._nest,
            "Merge into": self._merge,
            "Delete": self._delete,
            "Take back the last change": classes.take_back,
        }
        self.edit = self.menu_button("Edit", edits, "Change the selected class, in a study for every case")
        head = row(self.search, self.show_all, self.fill, self.add, self.edit)
        head.layout().setStretch(0, 1)
        self.stack(head, self.list, stretch=False)
        self.bind("Shift-H", self._toggle_hidden, name="Hide class", tip="Hide or show the selected class")
        self.bind("Y", viewing.toggle_solo, name="Solo", tip="Show only the selected class, or all again")
        self.bind("Shift-L", classes.toggle_lock, name="Lock class", tip="Against every tool and model, or unlock it")
        self.bind("Control-F", self.search.setFocus, name="Find a class", tip="Enter selects the first that is found")
        for signal in (self.bench.switched, self.bench.edited, classes.selected, viewing.changed):
            self.listen(signal, self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        case, viewing = self.bench.case, self.bench.viewing
        entries, hidden = [], viewing.hidden
        if case:
            annotation, words = case.annotation, name_words(self.search.text())
            locked = annotation.schema.locked()
            for label in annotation.classes:
                if all(word in " ".join(name_words(label.name)) for word in words):
                    host = annotation.name_of(label.inside) if label.inside else ""
                    entries.append(Entry(label, host, label.value in locked, label.value in hidden, viewing.is_solo))
        self.list.show_entries(entries, self.bench.classes.value)
        self.show_all.enabled = bool(hidden) or viewing.is_solo
        self.fill.native.setChecked(viewing.fills)

    def _on_asked(self, value: int, what: str) -> None:
        commands: dict[str, Command] = {
            "hide": lambda: self.bench.viewing.toggle_hidden(value),
            "solo": self.bench.viewing.toggle_solo,
            "delete": self._delete,
        }
        self.run(commands.get(what, lambda: self._select(value)))
        if what == "menu":
            self.edit.native.menu().popup(QCursor.pos())

    def _select(self, value: int) -> None:
        self.bench.classes.select(value)
        self.stage.need_mask_layer()

    def _select_found(self) -> None:
        found = self.list.entries
        if found and self.search.text():
            self.search.clear()
            self._select(found[0].label.value)

    def _toggle_hidden(self) -> None:
        self.bench.viewing.toggle_hidden(self.bench.classes.need_selected().value)

    def _delete(self) -> None:
        self.bench.classes.delete(self.bench.classes.need_selected().value)

    def _add(self) -> None:
        self.stage.need_view()
        name, accepted = QInputDialog.getText(self, "New class", "Name")
        if accepted:
            self.bench.classes.add(name)
            self.stage.need_mask_layer()

    def _rename(self) -> None:
        entry = self.bench.classes.need_selected()
        name, accepted = QInputDialog.getText(self, "Rename class", "Name", text=entry.name)
        if accepted:
            self.bench.classes.rename(entry.value, name)

    def _recolour(self) -> None:
        entry = self.bench.classes.need_selected()
        colour = QColorDialog.getColor(QColor(entry.colour), self)
        if colour.isValid():
            self.bench.classes.recolour(entry.value, colour.name())

    def _nest(self) -> None:
        value = self.bench.classes.need_selected().value
        if (host := self._ask_other(value, "It lies inside", {_NOTHING: 0})) is not None:
            self.bench.classes.nest(value, host or None)

    def _merge(self) -> None:
        value = self.bench.classes.need_selected().value
        if into := self._ask_other(value, "Merge it into", {}):
            self.bench.classes.merge(value, into)

    def _ask_other(self, value: int, question: str, extra: dict[str, int]) -> int | None:
        classes = self.bench.need_case().annotation.classes
        choices = extra | {entry.name: entry.value for entry in classes if entry.value != value}
        name, accepted = QInputDialog.getItem(self, "Change class", question, list(choices), 0, False)
        return choices.get(name) if accepted else None
