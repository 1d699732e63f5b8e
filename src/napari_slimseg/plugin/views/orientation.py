"""The three planes as radiologists view them, and the letters at a canvas's edges that say which way is which."""

from collections.abc import Sequence

import napari
from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QLabel, QWidget

from napari_slimseg.plugin.napari_adapter import canvas_widget, see_through
from napari_slimseg.plugin.views.layouts import OPPOSITE, world_axes
from napari_slimseg.plugin.views.tags import image_layers

# Where the slider, the screen's rows and its columns point in the patient. A plane's place here is its upright axis.
PLANES = {"axial": "IPL", "coronal": "PIL", "sagittal": "LIP"}
PLANE_COLOURS = ("#ff6b6b", "#69db7c", "#ffd43b")
# Top, bottom, left and right, as shares of the canvas's width and height.
_EDGES = ((0.5, 0), (0.5, 1), (0, 0.5), (1, 0.5))
_LETTER_PIXELS = 18


def axis_towards(letter: str, axes: str) -> int:
    """The one of `axes` that runs with or against a direction."""
    return next(index for index, own in enumerate(axes) if own in (letter, OPPOSITE[letter]))


def show_plane(viewer: ViewerModel, axes: str, plane: str) -> None:
    down, right = PLANES[plane][1], PLANES[plane][2]
    viewer.dims.ndisplay = 2
    viewer.dims.order = (
        *range(viewer.dims.ndim - 3),
        *(axis_towards(letter, axes) + viewer.dims.ndim - 3 for letter in PLANES[plane]),
    )
    viewer.scene.camera.orientation2d = ("down" if down in axes else "up", "right" if right in axes else "left")


def show_orientation(viewer: napari.Viewer) -> None:
    """Add the letters and keep them true. Calling it again only refreshes them."""
    Letters.on(viewer, canvas_widget(viewer)).refresh()


class Letters(QObject):
    """Qt's labels, which unlike napari's text cost nothing when the canvas is drawn."""

    def __init__(self, viewer: ViewerModel, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._viewer = viewer
        self._canvas = canvas
        self._labels = [QLabel(canvas) for _ in _EDGES]
        for label in self._labels:
            see_through(label, "color: gold; font-weight: bold; qproperty-alignment: AlignCenter")
            label.resize(_LETTER_PIXELS, _LETTER_PIXELS)
        canvas.installEventFilter(self)
        layers, dims, camera = viewer.layers.events, viewer.dims.events, viewer.scene.camera.events
        for event in (layers.inserted, layers.removed, dims.order, dims.ndisplay, camera.orientation):
            event.connect(self.refresh)
        self._place()

    @classmethod
    def on(cls, viewer: ViewerModel, canvas: QWidget) -> "Letters":
        return canvas.findChild(cls) or cls(viewer, canvas)

    @property
    def text(self) -> str:
        """Top, bottom, left and right."""
        return "".join(label.text() for label in self._labels)

    def refresh(self) -> None:
        for label, letter in zip(self._labels, _letters(self._viewer), strict=True):
            label.setText(letter)
            label.setVisible(bool(letter))

    def eventFilter(self, _canvas: QObject | None, event: QEvent | None) -> bool:
        if event is not None and event.type() == QEvent.Type.Resize:
            self._place()
        return False

    def _place(self) -> None:
        width, height = self._canvas.width() - _LETTER_PIXELS, self._canvas.height() - _LETTER_PIXELS
        for label, (right, down) in zip(self._labels, _EDGES, strict=True):
            label.move(round(right * width), round(down * height))


def _letters(viewer: ViewerModel) -> Sequence[str]:
    known = {world_axes(layer) for layer in image_layers(viewer.layers) if layer.visible}
    if len(known) != 1 or (axes := known.pop()) is None or viewer.dims.ndisplay != 2 or viewer.dims.ndim != 3:
        return [""] * len(_EDGES)
    down, right = (axes[axis] for axis in viewer.dims.displayed)
    vertical, horizontal = viewer.scene.camera.orientation2d
    down, right = down if vertical == "down" else OPPOSITE[down], right if horizontal == "right" else OPPOSITE[right]
    return OPPOSITE[down], down, OPPOSITE[right], right
