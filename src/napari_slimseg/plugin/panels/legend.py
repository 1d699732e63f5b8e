"""The classes of the case in hand: pick one to paint, and change them."""

import html

from magicgui.widgets import CheckBox
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog, QInputDialog, QListView, QListWidget, QListWidgetItem

from napari_slimseg.images import ClassTable, LabelClass
from napari_slimseg.plugin.panels.parts import Context, Panel, row

_CELL = QSize(104, 18)
_SWATCH = 11
_COLUMNS = 3
_MOST_ROWS = 5
_NOTHING = "no other class"


class Legend(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        classes = self.bench.classes
        self._classes: ClassTable = ()
        self._shown: object = None
        self.list = QListWidget()
        self.list.setFlow(QListView.Flow.LeftToRight)
        self.list.setWrapping(True)
        self.list.setGridSize(_CELL)
        self.list.setResizeMode(QListView.ResizeMode.Adjust)
        self.list.setIconSize(QSize(_SWATCH, _SWATCH))
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setStyleSheet("QListWidget::item { padding: 0; margin: 0; border: none; }")
        self.list.itemPressed.connect(lambda item: self.run(lambda: self._pick(item)))
        self.outline = CheckBox(text="outline", value=self.stage.outlines)
        self.outline.changed.connect(self.stage.show_outlines)
        self.explain(self.outline, "Show outlines in place of filled regions", "Shift-O")
        self.add = self.button("Add", self._add, "Add a class")
        edits = {
            "Rename": self._rename,
            "Colour": self._recolour,
            "Lies inside": self._nest,
            "Merge into": self._merge,
            "Delete": lambda: classes.delete(classes.need_selected().value),
            "Take back the last change": classes.take_back,
        }
        self.edit = self.menu_button("Change", edits, "Change the selected class, in a study for every case")
        self.lock = self.button(
            "Lock", classes.toggle_lock, "Lock or unlock the class against every tool and model", "Shift-L"
        )
        self.stack(self.list, row(self.add, self.edit, self.lock, self.outline), stretch=False)
        for signal in (self.bench.switched, self.bench.edited, classes.selected):
            self.listen(signal, self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        annotation = self.bench.case.annotation if self.bench.case else None
        self._classes = annotation.classes if annotation else ()
        locked = annotation.schema.locked() if annotation else frozenset()
        if (self._classes, locked) != self._shown:
            self._shown = self._classes, locked
            self.list.clear()
            for entry in self._classes:
                host = annotation.name_of(entry.inside) if annotation and entry.inside else ""
                self.list.addItem(_item(entry, host, locked=entry.value in locked))
            rows = min(max(-(-len(self._classes) // _COLUMNS), 1), _MOST_ROWS)
            self.list.setFixedHeight(_CELL.height() * rows + 6)
        values = [entry.value for entry in self._classes]
        selected = self.bench.classes.value
        self.list.setCurrentRow(values.index(selected) if selected in values else -1)

    def _pick(self, item: QListWidgetItem) -> None:
        self.bench.classes.select(self._classes[self.list.row(item)].value)
        self.stage.need_mask_layer()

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
        choices = extra | {entry.name: entry.value for entry in self._classes if entry.value != value}
        name, accepted = QInputDialog.getItem(self, "Change class", question, list(choices), 0, False)
        return choices.get(name) if accepted else None


def _item(entry: LabelClass, host: str, *, locked: bool) -> QListWidgetItem:
    swatch = QPixmap(_SWATCH, _SWATCH)
    swatch.fill(QColor(entry.colour))
    icon = QIcon(swatch)
    icon.addPixmap(swatch, QIcon.Mode.Selected)
    item = QListWidgetItem(icon, f"[{entry.name}]" if locked else entry.name)
    item.setSizeHint(_CELL)
    facts = [f"{entry.value}: {entry.name}", *([f"inside {host}"] if host else []), *(["locked"] if locked else [])]
    item.setToolTip(f"<p>{html.escape(', '.join(facts))}</p>")
    return item
