"""The classes of the mask in hand: pick one to paint, and add, rename, recolour or lock it."""

import html

from magicgui.widgets import CheckBox
from qtpy.QtCore import QSize
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog, QInputDialog, QListView, QListWidget, QListWidgetItem

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import LabelClass
from napari_slimseg.plugin.layers import image_of
from napari_slimseg.plugin.panels.parts import Panel, row
from napari_slimseg.plugin.workspace import Workspace

_CELL = QSize(104, 20)
_MOST_ROWS = 4


class Legend(Panel):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.list = QListWidget()
        self.list.setFlow(QListView.Flow.LeftToRight)
        self.list.setWrapping(True)
        self.list.setGridSize(_CELL)
        self.list.setResizeMode(QListView.ResizeMode.Adjust)
        self.list.setIconSize(QSize(11, 11))
        self.list.setStyleSheet("QListWidget::item { padding: 0; margin: 0; border: none; }")
        self.list.currentRowChanged.connect(self._pick)
        self.outline = CheckBox(text="outline")
        self.outline.changed.connect(self._show_outline)
        self.explain(self.outline, "Show outlines in place of filled regions", "Shift-O")
        self.add = self.button("Add", self._add, "Add a class")
        self.rename = self.button("Rename", self._rename, "Rename the selected class")
        self.recolour = self.button("Colour", self._recolour, "Recolour the selected class")
        self.lock = self.button("Lock", self._lock, "Lock or unlock the class against every tool and model", "Shift-L")
        self.stack(self.list, row(self.add, self.rename, self.recolour, self.lock, self.outline), stretch=False)
        self._shown: object = None
        workspace.switched.connect(self._on_switch)
        workspace.edited.connect(self._refresh)

    def _on_switch(self) -> None:
        if mask := self.workspace.mask:
            mask.layer.events.selected_label.connect(self._refresh)
            if self.outline.value:
                self._show_outline()
        self._refresh()

    def _refresh(self) -> None:
        mask = self.workspace.mask
        classes, locked = (mask.annotation.classes, frozenset(mask.annotation.locked)) if mask else ((), frozenset())
        self.list.blockSignals(True)
        if (classes, locked) != self._shown:
            self._shown = classes, locked
            self.list.clear()
            for entry in classes:
                self.list.addItem(_item(entry, locked=entry.value in locked))
            self.list.setFixedHeight(_CELL.height() * min(-(-len(classes) // 3), _MOST_ROWS) + 6)
            self.list.setVisible(bool(classes))
        values = [entry.value for entry in classes]
        selected = mask.layer.selected_label if mask else 0
        self.list.setCurrentRow(values.index(selected) if selected in values else -1)
        self.list.blockSignals(False)

    def _pick(self, index: int) -> None:
        if (mask := self.workspace.mask) and index >= 0:
            mask.layer.selected_label = mask.annotation.classes[index].value
            self.workspace.viewer.layers.selection.active = mask.layer

    def _show_outline(self) -> None:
        if mask := self.workspace.mask:
            # A photo is shown shrunk, where an outline of one pixel would vanish.
            thickness = 1 + max(mask.annotation.image.shape[-2:]) // 800
            contour = thickness if self.outline.value else 0
            if contour != mask.layer.contour:
                mask.layer.contour, mask.layer.opacity = contour, 1 if contour else 0.5

    def _selected(self) -> LabelClass:
        mask = self.workspace.need_mask()
        for entry in mask.annotation.classes:
            if entry.value == mask.layer.selected_label:
                return entry
        raise SlimSegError("Select a class in the list first.")

    def _add(self) -> None:
        workspace, image_layer = self.workspace, self.workspace.need_image()
        name, accepted = QInputDialog.getText(self, "New class", "Name")
        if accepted:
            mask = workspace.mask or workspace.add_mask(image_layer, Annotation.blank(image_of(image_layer)))
            mask.layer.selected_label = mask.annotation.add_class(name).value

    def _rename(self) -> None:
        entry = self._selected()
        name, accepted = QInputDialog.getText(self, "Rename class", "Name", text=entry.name)
        if accepted:
            self.workspace.need_mask().annotation.change_class(entry.changed(name=name))

    def _recolour(self) -> None:
        entry = self._selected()
        colour = QColorDialog.getColor(QColor(entry.colour), self)
        if colour.isValid():
            self.workspace.need_mask().annotation.change_class(entry.changed(colour=colour.name()))

    def _lock(self) -> None:
        self.workspace.need_mask().annotation.locked ^= {self._selected().value}
        self._refresh()


def _item(entry: LabelClass, *, locked: bool) -> QListWidgetItem:
    swatch = QPixmap(11, 11)
    swatch.fill(QColor(entry.colour))
    icon = QIcon(swatch)
    icon.addPixmap(swatch, QIcon.Mode.Selected)
    item = QListWidgetItem(icon, f"[{entry.name}]" if locked else entry.name)
    item.setSizeHint(_CELL)
    item.setToolTip(f"<p>{entry.value}: {html.escape(entry.name)}{', locked' if locked else ''}</p>")
    return item
