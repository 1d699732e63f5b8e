"""The Correct tab: tools that build on napari's brush, polygon and fill."""

from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, FloatSlider, FloatSpinBox, SpinBox
from superqt.utils import qthrottled

from napari_slimseg.plugin.keys import PAINT_MODES
from napari_slimseg.plugin.panels.parts import Command, Context, Panel, form, row
from napari_slimseg.plugin.panels.review import ReviewTools
from napari_slimseg.plugin.views.markers import Markers
from napari_slimseg.plugin.views.pointer import Pointer
from napari_slimseg.workbench.tools import THRESHOLDS

_BRUSH_SIZES = (0.5, 999)
_THRESHOLD_STEP = 0.04
_LARGEST_RADIUS = {"scan": 20, "photo": 60}


class CorrectPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        tools = self.bench.tools
        self.pointer = Pointer(self.stage, context.links, self)
        self.markers = Markers(self.stage, context.links, self)
        self.pointing = CheckBox(text="click anything")
        self.explain(self.pointing, "Click a structure, Shift-click what is not part of it, or drag a box", "A")
        self.pointing.changed.connect(lambda on: self.run(partial(self._point, on)))
        self.pointer.toggled.connect(self._show_pointing)
        finish = self.bench.prompting.finish
        self.next_structure = self.button("Next structure", finish, "Let the next click start another", "Shift-A")
        self.smart = CheckBox(text="smart stroke", value=tools.brush.smart)
        self.explain(self.smart, "Scribble with the brush or eraser, and the whole part snaps in or out", "S")
        self.brush_size = FloatSpinBox(
            value=8, min=_BRUSH_SIZES[0], max=_BRUSH_SIZES[1], step=0.5, tooltip="The brush's diameter ([ and ])"
        )
        self.limited = CheckBox(text="only HU", value=tools.brush.hounsfield is not None)
        self.explain(self.limited, "Paint and erase only within this Hounsfield range", "T")
        self.lowest, self.highest = (
            SpinBox(value=value, min=-9999, max=9999) for value in tools.brush.hounsfield or (0, 250)
        )
        self.range_row = row(self.limited, self.lowest, self.highest)
        self.radius = FloatSpinBox(
            value=tools.radius, min=0.5, max=60, step=0.5, tooltip="How far to grow, shrink or smooth"
        )
        self.threshold = FloatSlider(
            label="threshold", value=tools.threshold, min=THRESHOLDS[0], max=THRESHOLDS[1], step=0.02
        )
        self.explain(self.threshold, "The probability from which the selected class counts (comma and full stop)", None)
        commands: list[tuple[str, Command, str, str]] = [
            ("Grow", tools.grow, "Grow the selected class into background, or into the class it lies inside", "G"),
            ("Shrink", tools.shrink, "Shrink the selected class", "Shift-G"),
            ("Smooth", tools.smooth, "Smooth the selected class", "O"),
            ("Keep largest", tools.keep_largest, "Keep only its largest piece", "K"),
            ("Fill holes", tools.fill_holes, "Fill what it encloses", "H"),
            ("Fill between", tools.fill_between, "Fill between confirmed slices, or those that hold the class", "I"),
            ("Carry through", self.bench.prompting.carry_through, "Follow this slice's outline in 3D", "Shift-I"),
            ("Remove island", partial(self._await_click, remove=True), "Remove the piece that you click next", "R"),
            ("Relabel island", partial(self._await_click, remove=False), "Give it the selected class", "Shift-R"),
        ]
        self.tools = {name: self.button(name, command, tip, key) for name, command, tip, key in commands}
        buttons = list(self.tools.values())
        self.review = ReviewTools(context)
        self.stack(
            row(self.pointing, self.next_structure),
            row(self.smart, self.brush_size),
            self.range_row,
            row(*buttons[:3], self.radius),
            row(*buttons[3:6]),
            row(*buttons[6:]),
            form(self.threshold),
            self.review,
        )
        for key, step in ((",", -_THRESHOLD_STEP), (".", _THRESHOLD_STEP)):
            nudge = partial(self._nudge_threshold, step)
            self.bind(key, nudge, on_repeat=nudge)
        for key, mode in PAINT_MODES.items():
            self.bind(key, partial(self._set_mode, mode))
        self.bind("Control-Z", self.bench.undo, on_repeat=self.bench.undo_edit)
        self.bind("Control-Shift-Z", self.bench.redo, on_repeat=self.bench.redo)
        for control in (self.smart, self.limited, self.lowest, self.highest, self.radius):
            control.changed.connect(self._set_tools)
        self.brush_size.changed.connect(self._set_brush_size)
        self._wanted_threshold: float | None = None
        self._throttled = qthrottled(self._apply_threshold, timeout=80, leading=False, parent=self)
        self.threshold.changed.connect(self._on_threshold_moved)
        self._removing = False
        self.listen(self.stage.changed, self._refresh)
        self.listen(self.bench.switched, self._forget_pending)
        self.listen(tools.threshold_changed, self._show_threshold)
        self.listen(self.bench.classes.selected, self._show_threshold)
        context.links.callback(self._stop_awaiting)

    def _refresh(self) -> None:
        kind = self.bench.kind
        self.range_row.setVisible(kind == "scan")
        self.tools["Fill between"].enabled = self.tools["Carry through"].enabled = kind == "scan"
        self.radius.max = _LARGEST_RADIUS[kind]
        for box in (self.brush_size, self.radius):
            box.native.setSuffix(" mm" if kind == "scan" else " px")
        if layer := self.stage.mask_layer:
            layer.events.brush_size.connect(self._show_brush_size)
            self._show_brush_size()

    def _set_mode(self, mode: str) -> None:
        self.stage.need_mask_layer().mode = mode

    def _point(self, on: bool) -> None:
        try:
            if on:
                self.pointer.take_up()
            else:
                self.pointer.put_down()
        finally:
            self._show_pointing()

    def _show_pointing(self) -> None:
        with self.pointing.changed.blocked():
            self.pointing.value = self.pointer.is_active

    def _set_tools(self) -> None:
        tools = self.bench.tools
        tools.radius = self.radius.value
        tools.brush.smart = self.smart.value
        if tools.brush.smart:
            self.bench.prompting.warm_up()
        tools.brush.hounsfield = (self.lowest.value, self.highest.value) if self.limited.value else None

    def _brush_unit(self) -> float:
        """napari measures its brush in the smallest voxel side on view."""
        return min(self.bench.case.annotation.spacing) if self.bench.case else 1

    def _set_brush_size(self, size: float) -> None:
        if layer := self.stage.mask_layer:
            with layer.events.brush_size.blocker(self._show_brush_size):
                layer.brush_size = max(1, round(size / self._brush_unit()))

    def _show_brush_size(self) -> None:
        if layer := self.stage.mask_layer:
            with self.brush_size.changed.blocked():
                self.brush_size.value = float(np.clip(layer.brush_size * self._brush_unit(), *_BRUSH_SIZES))

    def _await_click(self, *, remove: bool) -> None:
        self._set_mode("pan_zoom")
        self.pointer.put_down()
        self._stop_awaiting()
        self._removing = remove
        self.stage.viewer.mouse_drag_callbacks.append(self._on_click)
        self.bench.say("Click the island.", {"Never mind": self._stop_awaiting})

    def _stop_awaiting(self) -> None:
        if self._on_click in (callbacks := self.stage.viewer.mouse_drag_callbacks):
            callbacks.remove(self._on_click)

    def _on_click(self, _viewer: object, event: Any) -> None:
        self.bench.tasks.post(self._stop_awaiting)  # napari is still going through its callbacks.
        if view := self.stage.view:
            point = np.rint(view.slicer.upright_point(event.position)).astype(int).tolist()
            self.bench.attempt(partial(self.bench.tools.change_island, point, remove=self._removing))

    def _forget_pending(self) -> None:
        """What was begun on one case must not end on the next."""
        self._wanted_threshold = None
        self.bench.tasks.post(self._stop_awaiting)

    def _nudge_threshold(self, step: float) -> None:
        self.threshold.value = float(np.clip(self.threshold.value + step, *THRESHOLDS))

    def _on_threshold_moved(self, threshold: float) -> None:
        self._wanted_threshold = threshold
        self._throttled()

    def _apply_threshold(self) -> None:
        if self._wanted_threshold is not None:
            self.bench.attempt(partial(self.bench.tools.set_threshold, self._wanted_threshold))
        self._wanted_threshold = None

    def _show_threshold(self) -> None:
        if self._wanted_threshold is None:
            with self.threshold.changed.blocked():
                self.threshold.value = self.bench.tools.threshold
