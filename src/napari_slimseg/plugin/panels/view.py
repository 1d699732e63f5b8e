"""How the image is shown: its window, the plane in the main pane, and how much room a view gets."""

from functools import partial

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.image import FLIP_AXES, WINDOWS
from napari_slimseg.plugin.panels.axes_form import AxesForm
from napari_slimseg.plugin.panels.parts import Context, Panel, group, row
from napari_slimseg.plugin.views.layouts import own_image, world_axes
from napari_slimseg.plugin.views.orientation import PLANES, show_plane

_PLANE_KEYS = ("7", "8", "9")
_WINDOW_KEYS = ("F5", "F6", "F7", "F8")


class ViewPanel(Panel):
    def __init__(self, context: Context, axes_form: AxesForm) -> None:
        super().__init__(context)
        stage, windowing = self.stage, self.stage.windowing
        self._axes_form = axes_form
        self.plane = self.picker(self._show_plane, "The plane in the large pane")
        self.preset = self.picker(windowing.show_preset, "The window. Drag with the right button for any other")
        self.preset.setPlaceholderText("own window")
        self.enlarge = self.switch("Enlarge", self._enlarge, "Give all the room to the view under the mouse", "Q")
        flips = {name: partial(self._flip, axis) for name, axis in FLIP_AXES.items()}
        self.flip = self.menu_button("Flip", flips, "If the letters are wrong. Saving undoes the flip")
        line = row(self.plane, self.preset, self.enlarge, self.flip)
        for index, share in enumerate((4, 5)):
            line.layout().setStretch(index, share)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.stack(group("View", line), stretch=False)
        for name, key in zip(PLANES, _PLANE_KEYS, strict=True):
            self.bind(key, partial(self._show_plane, name), name=name.title(), tip="Put this plane in the large pane")
        for name, key in zip(WINDOWS, _WINDOW_KEYS, strict=True):
            lowest, highest = WINDOWS[name]
            show = partial(windowing.show_preset, name)
            self.bind(key, show, name=f"{name.capitalize()} window", tip=f"From {lowest} to {highest} HU")
        self.bind("W", windowing.next_preset, name="Next window", tip="Go through those four")
        self.bind("0", self._fit, name="Fit", tip="Show the whole image in every pane")
        self.bind("Shift-X", stage.toggle_crosshair, name="Crosshair", tip="Hide or show its lines")
        self.plane.offer([(name, name) for name in PLANES])
        self.preset.offer([(name, name) for name in WINDOWS])
        for signal in (stage.changed, stage.planes.rearranged, windowing.changed):
            self.listen(signal, self._refresh)

    def _refresh(self) -> None:
        stage, shown = self.stage, self.stage.planes.main.slice
        self.setVisible(self.bench.kind == "scan")
        self.plane.setCurrentIndex(shown[0] if shown else -1)
        self.preset.setCurrentIndex(self.preset.findText(stage.windowing.preset or ""))
        self.enlarge.native.setChecked(stage.column.is_enlarged)

    def _show_plane(self, name: str) -> None:
        layer = self.stage.need_image()
        if self.stage.slicer:
            self.stage.planes.show_plane(list(PLANES).index(name))
        elif axes := world_axes(layer):
            show_plane(self.stage.viewer, axes, name)
        elif layer.ndim == 3:
            self._axes_form.ask(layer, then=partial(self._show_plane, name))

    def _enlarge(self) -> None:
        self.stage.column.toggle_enlarged()
        self._refresh()

    def _fit(self) -> None:
        for pane in self.stage.planes.panes:
            pane.fit()

    def _flip(self, axis: int) -> None:
        """Another's volume has no header to mend, only the user's own word on its axes."""
        layer = self.stage.need_image()
        if own_image(layer):
            self.stage.need_view()
            self.bench.segmenter.flip(axis)
        elif self.stage.view:
            raise SlimSegError("Its mask was made for the axes as they are; remove that layer first.")
        else:
            self._axes_form.ask(layer, then=lambda: None)
