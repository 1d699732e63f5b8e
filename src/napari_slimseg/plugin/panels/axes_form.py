"""Asking how the patient lies in a volume that someone else made."""

from collections.abc import Callable

from magicgui.widgets import ComboBox, FloatSpinBox
from napari import layers

from napari_slimseg.plugin.panels.parts import Context, Panel, row, text_label
from napari_slimseg.plugin.views.layouts import declare_axes, stated_voxel_mm
from napari_slimseg.plugin.views.orientation import show_orientation, show_plane

_DIRECTIONS = {
    "?": "",
    "head": "S",
    "feet": "I",
    "front": "A",
    "back": "P",
    "patient's left": "L",
    "patient's right": "R",
}


class AxesForm(Panel):
    """It offers no default for a direction, since a wrong guess would swap the kidneys."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.directions = [ComboBox(choices=list(_DIRECTIONS.items())) for _ in range(3)]
        self.sizes = [FloatSpinBox(min=0, max=1000, step=0.001) for _ in range(3)]
        for size in self.sizes:
            size.native.setSuffix(" mm")
            size.native.setSpecialValueText("? mm")
        self.done = self.button("Use these", self._accept, "Keep this for the layer, and go on")
        self.question = text_label()
        rows = (
            row(text_label(f"axis {axis}"), *pair)
            for axis, pair in enumerate(zip(self.directions, self.sizes, strict=True))
        )
        self.stack(self.question, *rows, self.done, stretch=False)
        self.hide()
        self.listen(self.bench.switched, lambda: self.hide())

    def ask(self, layer: layers.Image, then: Callable[[], object]) -> None:
        self._layer = layer
        self._then = then
        self.question.setText(
            f"Where does each axis of {layer.name} point as it rises, and how large is a voxel along it?"
        )
        for size, millimetres in zip(self.sizes, stated_voxel_mm(layer), strict=True):
            size.value = millimetres
        self.show()

    def _accept(self) -> None:
        axes = "".join(direction.value for direction in self.directions)
        declare_axes(self._layer, axes, [size.value for size in self.sizes])
        self.hide()
        show_orientation(self.stage.viewer)
        show_plane(self.stage.viewer, axes, "axial")
        self._then()
