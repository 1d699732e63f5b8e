"""The tool in hand, which says what the left button does in every pane."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from psygnal import Signal

from napari_slimseg.errors import SlimSegError
from napari_slimseg.plugin.napari_adapter import Labels
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.pane import Pane
from napari_slimseg.plugin.views.stage import Stage

_NO_PAINTING = "pan_zoom"


@dataclass(frozen=True, eq=False)
class Tool:
    """One of napari's painting modes, or else what to do with a click or a drag, at upright indices.

    `on_click` and `on_box` also hear whether no modifier key was held. A tool that acts `once` is then put down.
    """

    name: str
    mode: str = _NO_PAINTING
    on_click: Callable[[np.ndarray, bool], object] | None = None
    on_box: Callable[[np.ndarray, np.ndarray, bool], object] | None = None
    on_line: Callable[[np.ndarray, np.ndarray], object] | None = None
    once: bool = False

    @property
    def paints(self) -> bool:
        return self.mode != _NO_PAINTING


MOVE = Tool("Move")
ERASER, BRUSH, POLYGON, FILL, PICK = PAINTING = (
    Tool("Eraser", "erase"),
    Tool("Brush", "paint"),
    Tool("Polygon", "polygon"),
    Tool("Fill", "fill"),
    Tool("Pick", "pick"),
)


class Hand:
    """A painting mode is kept by the mask's layer, so napari's own buttons and keys choose the same tools."""

    changed = Signal()

    def __init__(self, stage: Stage, links: Links) -> None:
        self.click_anything = Tool("Click", on_click=self._click, on_box=self._box)
        self._stage = stage
        self._bench = bench = stage.bench
        self._pointing = MOVE
        self._earlier = MOVE
        self._layer: Labels | None = None
        self._layer_links = Links()
        links.connect(stage.changed, self._follow_layer)
        links.connect(stage.case_shown, self._forget_question)
        links.connect(stage.planes.rearranged, self._size_brushes)
        links.connect(bench.viewing.brush_changed, self._size_brushes)
        for signal in (self.changed, stage.planes.rearranged):
            links.connect(signal, self._shape_cursors)
        links.callback(self._layer_links.close)
        self._follow_layer()

    @property
    def tool(self) -> Tool:
        layer = self._layer
        if layer is None or layer is not self._stage.viewer.layers.selection.active:
            return self._pointing
        return next((tool for tool in PAINTING if tool.mode == layer.mode), self._pointing)

    def take_up(self, tool: Tool) -> None:
        earlier = self._earlier if self.tool.once else self.tool
        if tool is not MOVE or self._layer is not None:
            self._stage.need_mask_layer().mode = tool.mode
        self._earlier = earlier
        self._pointing = MOVE if tool.paints else tool
        self.changed.emit()
        if tool is self.click_anything:
            self._bench.prompting.warm_up()
            self._bench.say("Click a structure, or drag a box. Shift-click excludes. Hold the space bar to pan.")

    def ask_point(self, hint: str, on_point: Callable[[np.ndarray], object], name: str = "") -> None:
        self._ask(hint, Tool(name, on_click=lambda point, _: on_point(point), once=True))

    def ask_line(self, hint: str, on_line: Callable[[np.ndarray, np.ndarray], object]) -> None:
        self._ask(hint, Tool("", on_line=on_line, once=True))

    def stop_asking(self) -> None:
        """Put down a tool that acts once, for the one before it."""
        if self.tool.once:
            self._bench.say("")
            self._go_back()

    def act(self, command: Callable[[], object]) -> None:
        """Do what a click or a drag has asked for."""
        self.stop_asking()
        self._bench.command(partial(self._act_on_screen, command))

    def _act_on_screen(self, command: Callable[[], object]) -> None:
        self._stage.need_view().check_layers()
        command()

    def _ask(self, hint: str, tool: Tool) -> None:
        self.take_up(tool)
        self._bench.say(hint, {"Never mind": self.stop_asking})

    def _go_back(self) -> None:
        self._pointing = MOVE if self._earlier.paints else self._earlier
        if self._layer is not None:
            self._layer.mode = self._earlier.mode
        self.changed.emit()

    def _forget_question(self) -> None:
        """What was begun on one case must not end on the next."""
        if self.tool.once:
            self._go_back()

    def _click(self, point: np.ndarray, include: bool) -> None:
        self._bench.prompting.click(point, include=include)

    def _box(self, corner: np.ndarray, opposite: np.ndarray, include: bool) -> None:
        if not include:
            raise SlimSegError("A box always includes. To exclude more than a click does, erase with Smart on.")
        self._bench.prompting.box(corner, opposite)

    def _follow_layer(self) -> None:
        layer = self._stage.mask_layer
        if layer is not self._layer:
            self._layer = layer
            self._layer_links.close()
            if layer is not None:
                self._layer_links.connect(layer.events.mode, self._on_mode)
                self._layer_links.connect(layer.events.brush_size, self._on_brush_size)
        self._size_brushes()
        self.changed.emit()

    def _on_mode(self) -> None:
        if self.tool.paints and self._pointing is not MOVE:
            self._pointing = MOVE
            self._bench.say("")
        self.changed.emit()

    def _shape_cursors(self) -> None:
        for pane in self._stage.planes.panes:
            if pane.mask_layer and not self.tool.paints and pane.mask_layer.mode == _NO_PAINTING:
                pane.mask_layer.cursor = "standard" if self.tool is MOVE else "cross"

    def _size_brushes(self) -> None:
        for pane in self._stage.planes.panes:
            if pane.mask_layer and pane.mask_layer.brush_size != self._brush_size(pane):
                pane.mask_layer.brush_size = self._brush_size(pane)

    def _on_brush_size(self) -> None:
        main = self._stage.planes.main
        if self._layer is not None and self._layer.brush_size != self._brush_size(main):
            self._bench.viewing.set_brush_width(self._layer.brush_size * self._voxel_side(main))

    def _brush_size(self, pane: Pane) -> int:
        return max(1, round(self._bench.viewing.brush_width / self._voxel_side(pane)))

    def _voxel_side(self, pane: Pane) -> float:
        """napari measures its brush in the smallest on view."""
        case, shown = self._bench.case, pane.slice
        sides = case.annotation.spacing if case else (1,)
        return min(np.delete(sides, shown[0]) if case and shown else sides)
