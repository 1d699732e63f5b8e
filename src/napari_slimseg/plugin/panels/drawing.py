"""The tools that go in the hand, and the brush's settings."""

from functools import partial

from magicgui.widgets import FloatSpinBox, SpinBox

from napari_slimseg.plugin.panels.parts import Context, Panel, group, number_box, row
from napari_slimseg.plugin.views.hand import BRUSH, ERASER, FILL, MOVE, PICK, POLYGON
from napari_slimseg.workbench.viewing import BRUSH_WIDTHS

_USUAL_RANGE = (0, 250)


class DrawingPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        hand, viewing, brush = context.hand, self.bench.viewing, self.bench.tools.brush
        tools = (
            (hand.click_anything, "Click a structure, Shift-click what is not part of it, or drag a box", "A"),
            (BRUSH, "Paint the selected class", "2"),
            (ERASER, "Erase", "1"),
            (POLYGON, "Click corners; Enter fills them in", "3"),
            (FILL, "Give the selected class to the region that you click, in this slice", "4"),
            (PICK, "Select the class that you click", "5"),
            (MOVE, "Move a scan's crosshair, or a photo", "6"),
        )
        self.tools = {
            tool.name: self.switch(tool.name, partial(hand.take_up, tool), tip, key) for tool, tip, key in tools
        }
        self.smart = self.switch("Smart", self._toggle_smart, "A scribble takes the whole part under it along", "S")
        self.width_box = number_box(
            FloatSpinBox(min=BRUSH_WIDTHS[0], max=BRUSH_WIDTHS[1], step=0.5), "The brush's width"
        )
        self.limited = self.switch("HU", self._toggle_limit, "Paint and erase only within this Hounsfield range", "T")
        self.lowest, self.highest = (
            number_box(SpinBox(value=value, min=-9999, max=9999), "The brush's Hounsfield range", "-1000")
            for value in brush.hounsfield or _USUAL_RANGE
        )
        self.next_structure = self.button(
            "Next structure", self.bench.prompting.finish, "Let the next click start another", "Shift-A"
        )
        buttons = list(self.tools.values())
        self._range = row(self.limited, self.lowest, self.highest)
        self.stack(
            group("Draw", row(*buttons[:4]), row(*buttons[4:], self.next_structure)),
            group("Brush", row(self.width_box, self.smart, self._range)),
            stretch=False,
        )
        self.column.setContentsMargins(0, 0, 0, 0)
        for key, command, name in (("[", viewing.narrow_brush, "Narrower"), ("]", viewing.widen_brush, "Wider")):
            self.bind(key, command, name=f"{name} brush", on_repeat=command)
        self.width_box.changed.connect(viewing.set_brush_width)
        for box in (self.lowest, self.highest):
            box.changed.connect(self._set_range)
        for signal in (hand.changed, viewing.brush_changed):
            self.listen(signal, self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        brush, is_scan = self.bench.tools.brush, self.bench.kind == "scan"
        for name, button in self.tools.items():
            button.native.setChecked(name == self.context.hand.tool.name)
        self.smart.native.setChecked(brush.smart)
        self.limited.native.setChecked(brush.hounsfield is not None)
        self._range.setVisible(is_scan)
        self.width_box.native.setSuffix(" mm" if is_scan else " px")
        if abs(self.width_box.value - self.bench.viewing.brush_width) > 0.01:
            with self.width_box.changed.blocked():
                self.width_box.value = self.bench.viewing.brush_width

    def _toggle_smart(self) -> None:
        brush = self.bench.tools.brush
        brush.smart = not brush.smart
        if brush.smart:
            self.bench.prompting.warm_up()
        self._refresh()

    def _toggle_limit(self) -> None:
        brush = self.bench.tools.brush
        brush.hounsfield = None if brush.hounsfield else (self.lowest.value, self.highest.value)
        self._refresh()

    def _set_range(self) -> None:
        if self.bench.tools.brush.hounsfield:
            self.bench.tools.brush.hounsfield = self.lowest.value, self.highest.value
