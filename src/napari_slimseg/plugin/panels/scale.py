"""A photo's scale."""

from magicgui.widgets import FloatSpinBox
from qtpy.QtWidgets import QLabel

from napari_slimseg.plugin.panels.parts import Command, Context, Panel, number_box, row
from napari_slimseg.plugin.views.sketches import Line

_RULER_COLOUR = "#7dff7d"


class ScalePanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        scaling = self.bench.scaling
        self.ruler = self.button("Ruler", self._ask_for_line, "Drag along a known length in the photo", "M")
        self.length = number_box(FloatSpinBox(min=0.01, max=10_000, step=0.01), "How long that line is", "1000.00")
        self.pixel_mm = number_box(
            FloatSpinBox(min=0, max=100, step=0.00001), "Or type this photo's scale; 0 takes it away", "10.00000"
        )
        self.pixel_mm.native.setSpecialValueText("unknown")
        self.source = QLabel()
        self.copy = self.menu_button(
            "Copy",
            {
                "To photos of this size and camera": scaling.copy_to_alike,
                "Take it from them again": scaling.stop_copying,
            },
            "Right only if they were taken from the same distance, as with a contact dermatoscope",
        )
        self.bind("Shift-M", scaling.copy_to_alike, name="Copy the scale", control=self.copy)
        self.stack(
            row(self.ruler, self.length, QLabel("mm"), self.copy),
            row(self.pixel_mm, self.source),
            stretch=False,
        )
        self.keep_low()
        self.length.changed.connect(lambda mm: self._edit(lambda: scaling.set_length(mm)))
        self.pixel_mm.changed.connect(lambda mm: self._edit(lambda: scaling.set_pixel_mm(mm or None)))
        self.listen(scaling.changed, self._refresh)
        self.listen(self.stage.case_shown, self._refresh)
        self._refresh()

    def _edit(self, command: Command) -> None:
        self.run(command)
        self._refresh()

    def _ask_for_line(self) -> None:
        scaling = self.bench.scaling
        scaling.need_photo()
        hint = f"Drag along {scaling.length_mm:g} mm of the ruler."
        self.context.hand.ask_line(hint, lambda start, end: scaling.draw_ruler(start.tolist(), end.tolist()))

    def _refresh(self) -> None:
        scaling = self.bench.scaling
        scale, ruler = scaling.scale, scaling.ruler
        self.setHidden(self.bench.kind != "photo")
        with self.length.changed.blocked(), self.pixel_mm.changed.blocked():
            self.length.value = scaling.length_mm
            self.pixel_mm.value = min(scale.pixel_mm, self.pixel_mm.max) if scale else 0
        self.source.setText(f"mm a pixel ({scale.source})" if scale else "mm a pixel")
        lines = [Line(ruler.start, ruler.end, f"{ruler.mm:g} mm", _RULER_COLOUR)] if ruler else []
        self.stage.sketches.show("ruler", lines)
