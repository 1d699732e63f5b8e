"""The tools that change the selected class at one press."""

from functools import partial

import numpy as np
from magicgui.widgets import FloatSlider, FloatSpinBox
from superqt.utils import qthrottled

from napari_slimseg.plugin.panels.parts import Command, Context, Panel, group, number_box, row
from napari_slimseg.workbench.tools import LARGEST_RADII, THRESHOLDS

_THRESHOLD_STEP = 0.04
_ISLAND_TOOLS = ("Remove island", "Relabel island")


class CorrectPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        tools = self.bench.tools
        self.radius = number_box(
            FloatSpinBox(value=tools.radius, min=0.5, max=60, step=0.5), "How far to grow, shrink or smooth"
        )
        self.threshold = FloatSlider(value=tools.threshold, min=THRESHOLDS[0], max=THRESHOLDS[1], step=0.02)
        self.threshold.tooltip = "The probability from which the selected class counts"
        commands: list[tuple[str, Command, str, str]] = [
            ("Grow", tools.grow, "Grow the selected class into background, or into the class it lies inside", "G"),
            ("Shrink", tools.shrink, "Shrink the selected class", "Shift-G"),
            ("Smooth", tools.smooth, "Smooth the selected class", "O"),
            ("Keep largest", tools.keep_largest, "Keep only its largest piece", "K"),
            ("Fill holes", tools.fill_holes, "Fill what it encloses", "H"),
            ("Fill between", tools.fill_between, "Fill between confirmed slices, or those that hold the class", "I"),
            ("Carry through", self.bench.prompting.carry_through, "Follow this slice's outline in 3D", "Shift-I"),
        ]
        self.tools = {name: self.button(name, command, tip, key) for name, command, tip, key in commands}
        tips = "Remove the piece that you click next", "Give the selected class to the piece that you click next"
        for name, tip, key in zip(_ISLAND_TOOLS, tips, ("R", "Shift-R"), strict=True):
            self.tools[name] = self.switch(name, partial(self._ask_for_island, name), tip, key)
        buttons = list(self.tools.values())
        self._slices = group("Slices", row(*buttons[5:7]))
        self.column.setContentsMargins(0, 0, 0, 0)
        self.stack(
            group("Shape", row(*buttons[:3], self.radius)),
            group("Pieces", row(*buttons[3:5]), row(*buttons[7:])),
            self._slices,
            group("Cut at", row(self.threshold)),
            stretch=False,
        )
        for key, step, name in ((",", -_THRESHOLD_STEP, "Lower"), (".", _THRESHOLD_STEP, "Higher")):
            nudge = partial(self._nudge_threshold, step)
            self.bind(key, nudge, name=f"{name} threshold", tip=self.threshold.tooltip, on_repeat=nudge)
        self.radius.changed.connect(self._set_radius)
        self._wanted_threshold: float | None = None
        self._throttled = qthrottled(self._apply_threshold, timeout=80, leading=False, parent=self)
        self.threshold.changed.connect(self._on_threshold_moved)
        self.listen(context.hand.changed, self._refresh)
        self.listen(self.bench.switched, self._forget_threshold)
        self.listen(tools.threshold_changed, self._show_threshold)
        self.listen(self.bench.classes.selected, self._show_threshold)

    def _refresh(self) -> None:
        kind = self.bench.kind
        self._slices.setVisible(kind == "scan")
        with self.radius.changed.blocked():
            self.radius.max = LARGEST_RADII[kind]
            self.radius.value = self.bench.tools.radius
        self.radius.native.setSuffix(" mm" if kind == "scan" else " px")
        for name in _ISLAND_TOOLS:
            self.tools[name].native.setChecked(name == self.context.hand.tool.name)

    def _set_radius(self, radius: float) -> None:
        self.bench.tools.radius = radius

    def _ask_for_island(self, name: str) -> None:
        def change(point: np.ndarray) -> None:
            self.bench.tools.change_island(np.rint(point).astype(int).tolist(), remove=name == _ISLAND_TOOLS[0])

        self.context.hand.ask_point("Click the island.", change, name)

    def _forget_threshold(self) -> None:
        """What was begun on one case must not end on the next."""
        self._wanted_threshold = None

    def _nudge_threshold(self, step: float) -> None:
        self.threshold.value = float(np.clip(self.threshold.value + step, *THRESHOLDS))

    def _on_threshold_moved(self, threshold: float) -> None:
        self._wanted_threshold = threshold
        self._throttled()

    def _apply_threshold(self) -> None:
        if self._wanted_threshold is not None:
            self.bench.command(partial(self.bench.tools.set_threshold, self._wanted_threshold))
        self._wanted_threshold = None

    def _show_threshold(self) -> None:
        if self._wanted_threshold is None:
            with self.threshold.changed.blocked():
                self.threshold.value = self.bench.tools.threshold
