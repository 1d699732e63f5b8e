"""Asking how the patient lies in a volume that someone else made."""

from collections.abc import Callable

import numpy as np
from magicgui.widgets import ComboBox, FloatSpinBox
from napari import layers

from napari_slimseg.errors import SlimSegError
from napari_slimseg.plugin.layers import tag_of, to_world
from napari_slimseg.plugin.orientation import OPPOSITE, show_orientation, show_plane
from napari_slimseg.plugin.panels.parts import Panel, row, text_label
from napari_slimseg.plugin.workspace import Workspace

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

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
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
        workspace.switched.connect(self.hide)

    def ask(self, layer: layers.Image, then: Callable[[], object]) -> None:
        self._layer, self._then = layer, then
        self.question.setText(
            f"Where does each axis of {layer.name} point as it rises, and how large is a voxel along it?"
        )
        is_length = [unit.is_compatible_with("mm") for unit in layer.units]
        is_known = all(is_length) or not np.allclose(self._steps(), 1)
        for size, step, unit, length in zip(self.sizes, self._steps(), layer.units, is_length, strict=True):
            size.value = step * ((1 * unit).to("mm").magnitude if length else 1) if is_known else 0
        self.show()

    def _steps(self) -> np.ndarray:
        """A voxel's size along each of the world's axes, in its units."""
        linear = to_world(self._layer)[:3, :3]
        return np.asarray(np.linalg.norm(linear, axis=0)[np.abs(linear / np.linalg.norm(linear, axis=0)).argmax(1)])

    def _accept(self) -> None:
        axes = "".join(direction.value for direction in self.directions)
        if len({min(letter, OPPOSITE[letter]) for letter in axes}) < 3 or not all(size.value for size in self.sizes):
            raise SlimSegError(
                "Give each axis a size and a direction: one up or down, one front or back, one sideways."
            )
        tag = tag_of(self._layer)
        tag.axes, tag.mm_per_unit = axes, tuple([size.value for size in self.sizes] / self._steps())
        self.hide()
        show_orientation(self.workspace.viewer)
        show_plane(self.workspace.viewer, axes, "axial")
        self.workspace.follow_selection()
        self._then()
