"""The list of lesions, with each one's diameter drawn on its slice."""

from magicgui.widgets import FloatSpinBox
from qtpy.QtWidgets import QLabel

from napari_slimseg.analysis.lesion_rule import SPECK_UNITS
from napari_slimseg.plugin.panels.parts import Context, Panel, number_box, row, text_label
from napari_slimseg.plugin.panels.results import ResultTable
from napari_slimseg.plugin.views.sketches import Line


class LesionPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        lesions, classes = self.bench.lesions, self.bench.classes
        self.summary = text_label()
        self.summary.setWordWrap(False)
        self.table = ResultTable()
        self.previous = self.button("Previous lesion", lesions.previous, "Go to the next larger one", "Shift-J")
        self.next = self.button("Next lesion", lesions.next, "Go to the next smaller one, where it is widest", "J")
        self.delete = self.button(
            "Delete lesion", lesions.delete, "Give the one that you went to back to the class around it", "Delete"
        )
        self.speck_size = number_box(
            FloatSpinBox(min=0, max=1e6, step=0.001), "Smaller pieces are neither listed nor counted", "1000.000"
        )
        self.unit = QLabel()
        self.remove_specks = self.button("Remove", lesions.remove_specks, "Take this case's specks out of its mask")
        self.is_lesion = self.switch(
            "Count as lesions", classes.toggle_lesions, "List the pieces of the selected class one by one"
        )
        self.held_inside = self.switch(
            "Hold inside",
            classes.toggle_held_inside,
            "Keep brushes and tools from taking the selected class out of its host",
        )
        self.stack(
            self.summary,
            self.table,
            row(self.previous, self.next, self.delete),
            row(QLabel("Specks are under"), self.speck_size, self.unit, self.remove_specks),
            row(self.is_lesion, self.held_inside),
            stretch=False,
        )
        self.table.clicked.connect(lambda cell: self._go_to(cell.row()))
        self.speck_size.changed.connect(self._set_speck_size)
        self.listen(lesions.changed, self._show_lesions)
        self.listen(self.bench.scaling.changed, self._show_lesions)
        for signal in (self.bench.switched, self.bench.edited, classes.selected):
            self.listen(signal, self._show_rules)
        self._show_rules()
        self._show_lesions()
        lesions.watch()

    def _go_to(self, line: int) -> None:
        self.run(lambda: self.bench.lesions.go_to(self.bench.lesions.findings.lesions[line]))

    def _set_speck_size(self, size: float) -> None:
        self.run(lambda: self.bench.classes.set_speck_size(size))
        self._show_rules()

    def _show_rules(self) -> None:
        bench, rule = self.bench, self.bench.lesions.rule
        with self.speck_size.changed.blocked():
            self.speck_size.native.setDecimals(3 if bench.kind == "scan" else 0)
            self.speck_size.value = rule.speck_size
        self.unit.setText(SPECK_UNITS[bench.kind])
        self.is_lesion.native.setChecked(bench.classes.value in rule.values)
        held = bench.case.annotation.schema.held_inside() if bench.case else {}
        self.held_inside.native.setChecked(bench.classes.value in held)

    def _show_lesions(self) -> None:
        lesions = self.bench.lesions
        found = lesions.findings.lesions
        self.summary.setText(lesions.summary())
        self.table.show_rows([{"lesion": f"{one.entry.name} {one.number}", **lesions.figures(one)} for one in found])
        if lesions.selected:
            self.table.selectRow(found.index(lesions.selected))
        shown = [lesions.selected] if lesions.selected else []
        lines = [Line(one.diameter.start, one.diameter.end, lesions.caption(one)) for one in shown]
        self.stage.sketches.show("diameter", lines)
