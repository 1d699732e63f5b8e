"""The Correct tab: tools that build on napari's brush, polygon and fill. Each use is one undo step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, FloatSlider, FloatSpinBox, SpinBox
from superqt.utils import qthrottled

from napari_slimseg.editing import operations
from napari_slimseg.editing.annotation import Maker
from napari_slimseg.editing.change import Change
from napari_slimseg.errors import SlimSegError
from napari_slimseg.plugin.panels.parts import Panel, form, row
from napari_slimseg.plugin.panels.review import ReviewTools
from napari_slimseg.plugin.workspace import Workspace


class CorrectPanel(Panel):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.smart = CheckBox(text="smart stroke")
        self.explain(self.smart, "Scribble with the brush or eraser, and the whole part snaps in or out", "S")
        self.brush_size = FloatSpinBox(value=8, min=0.5, max=999, step=0.5, tooltip="The brush's diameter ([ and ])")
        self.limited = CheckBox(text="only HU")
        self.explain(self.limited, "Paint and erase only within this Hounsfield range", "T")
        self.lowest, self.highest = (SpinBox(value=value, min=-9999, max=9999) for value in (0, 250))
        self.range_row = row(self.limited, self.lowest, self.highest)
        self.radius = FloatSpinBox(value=3, min=0.5, max=20, step=0.5, tooltip="How far to grow, shrink or smooth")
        self.threshold = FloatSlider(label="threshold", value=0.5, min=0.02, max=0.98, step=0.02)
        self.explain(self.threshold, "The probability from which the selected class counts (comma and full stop)", None)
        for key, step in ((",", -0.04), (".", 0.04)):
            self.bind(key, partial(self._nudge_threshold, step))
        actions: list[tuple[str, Callable[[], None], str, str]] = [
            ("Grow", partial(self._by_radius, operations.grow), "Grow the selected class into background", "G"),
            ("Shrink", partial(self._by_radius, operations.shrink), "Shrink the selected class", "Shift-G"),
            ("Smooth", partial(self._by_radius, operations.smooth), "Smooth the selected class", "O"),
            ("Keep largest", partial(self._apply, operations.keep_largest), "Keep only its largest piece", "K"),
            ("Fill holes", partial(self._apply, operations.fill_holes), "Fill what it encloses", "H"),
            (
                "Fill between",
                self._fill_between,
                "Fill between confirmed slices, or those that hold the class",
                "I",
            ),
            ("Remove island", partial(self._await_click, remove=True), "Remove the piece that you click next", "R"),
            ("Relabel island", partial(self._await_click, remove=False), "Give it the selected class", "Shift-R"),
        ]
        self.tools = {name: self.button(name, action, tip, key) for name, action, tip, key in actions}
        tools = list(self.tools.values())
        self.review = ReviewTools(workspace)
        self.stack(
            row(self.smart, self.brush_size),
            self.range_row,
            row(*tools[:3], self.radius),
            row(*tools[3:6]),
            row(*tools[6:]),
            form(self.threshold),
            self.review,
        )
        for control in (self.smart, self.limited, self.lowest, self.highest):
            control.changed.connect(self._set_brush)
        self.brush_size.changed.connect(self._set_brush_size)
        self._throttled = qthrottled(workspace.guarded(self._apply_threshold), timeout=80, leading=False, parent=self)
        self.threshold.changed.connect(lambda: self._throttled())
        self._removing = False
        workspace.switched.connect(self._on_switch)
        workspace.on_close(self._stop_awaiting)

    def _on_switch(self) -> None:
        is_scan = self.workspace.kind == "scan"
        self.range_row.setVisible(is_scan)
        self.tools["Fill between"].enabled = is_scan
        self.radius.max = 20 if is_scan else 60
        for box in (self.brush_size, self.radius):
            box.native.setSuffix(" mm" if is_scan else " px")
        if mask := self.workspace.mask:
            mask.layer.events.brush_size.connect(self._show_brush_size)
            self._show_brush_size()

    def _set_brush(self) -> None:
        brush = self.workspace.brush
        brush.smart = self.smart.value
        brush.hounsfield = (self.lowest.value, self.highest.value) if self.limited.value else None

    def _brush_unit(self) -> float:
        """napari measures its brush in the smallest voxel side on view."""
        return min(self.workspace.need_mask().annotation.spacing)

    def _set_brush_size(self, size: float) -> None:
        if mask := self.workspace.mask:
            with mask.layer.events.brush_size.blocker(self._show_brush_size):
                mask.layer.brush_size = max(1, round(size / self._brush_unit()))

    def _show_brush_size(self) -> None:
        if mask := self.workspace.mask:
            with self.brush_size.changed.blocked():
                self.brush_size.value = float(np.clip(mask.layer.brush_size * self._brush_unit(), 0.5, 999))

    def _apply(self, operation: Callable[..., Change], *arguments: object) -> None:
        mask = self.workspace.need_mask()
        if not mask.layer.selected_label:
            raise SlimSegError("Select a class in the list first.")
        self._make(operation(mask.annotation.labels, mask.layer.selected_label, *arguments))

    def _make(self, change: Change) -> None:
        made = self.workspace.need_mask().annotation.apply(change, Maker.TOOL)
        held = "Confirmed slices and locked classes were left as they are." if made < len(change) else ""
        self.workspace.say(held if len(change) else "That changes nothing.")

    def _by_radius(self, operation: Callable[..., Change]) -> None:
        self._apply(operation, self.radius.value, self.workspace.need_mask().annotation.spacing)

    def _fill_between(self) -> None:
        annotation, (axis, _) = self.workspace.need_mask().annotation, self.workspace.current_slice()
        self._apply(operations.fill_between, axis, annotation.confirmed.along(axis), annotation.spacing)

    def _await_click(self, *, remove: bool) -> None:
        self.workspace.need_mask().layer.mode = "pan_zoom"
        self._stop_awaiting()
        self._removing = remove
        self.workspace.viewer.mouse_drag_callbacks.append(self._on_click)
        self.workspace.say("Click the island.", {"Never mind": self._stop_awaiting})

    def _stop_awaiting(self) -> None:
        if self._on_click in (callbacks := self.workspace.viewer.mouse_drag_callbacks):
            callbacks.remove(self._on_click)

    def _on_click(self, _viewer: object, event: Any) -> None:
        self.workspace.runner.post(self._stop_awaiting)  # napari is still going through its callbacks.
        self.workspace.guarded(partial(self._change_island, event.position))()

    def _change_island(self, position: tuple[float, ...]) -> None:
        mask = self.workspace.need_mask()
        point = np.array(mask.upright(np.rint(mask.layer.world_to_data(position)).astype(int)))
        if (point < 0).any() or (point >= mask.annotation.labels.shape).any():
            raise SlimSegError("That click was outside the image.")
        self._make(
            operations.relabel_island(
                mask.annotation.labels, point.tolist(), 0 if self._removing else mask.layer.selected_label
            )
        )

    def _nudge_threshold(self, step: float) -> None:
        self.threshold.value = float(np.clip(self.threshold.value + step, self.threshold.min, self.threshold.max))

    def _apply_threshold(self) -> None:
        mask = self.workspace.need_mask()
        annotation, value = mask.annotation, mask.layer.selected_label
        name = annotation.name_of(value)
        output = mask.prediction.output_for(name) if mask.prediction else None
        if mask.prediction is None or output is None:
            raise SlimSegError("The threshold needs probabilities; select a class that the model knows, and segment.")
        region = mask.prediction.above(output, self.threshold.value).reshape(annotation.labels.shape)
        annotation.retract(f"threshold {value}")
        annotation.apply(
            operations.replace_region(annotation.labels, value, region), Maker.THRESHOLD, f"threshold {value}"
        )
