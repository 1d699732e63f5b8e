"""The three planes as radiologists view them, and the letters at the canvas's edges that say which way is which."""

from collections.abc import Sequence

import napari
from napari.components.overlays import TextOverlay

from napari_slimseg.plugin.views.layouts import OPPOSITE, world_axes
from napari_slimseg.plugin.views.tags import image_layers

# Where the slider, the screen's rows and its columns point in the patient.
PLANES = {"axial": "IPL", "coronal": "PIL", "sagittal": "LIP"}
_EDGES = ("top_center", "bottom_center", "middle_left", "middle_right")


def axis_towards(letter: str, axes: str) -> int:
    """The one of `axes` that runs with or against a direction."""
    return next(index for index, own in enumerate(axes) if own in (letter, OPPOSITE[letter]))


def show_plane(viewer: napari.Viewer, axes: str, plane: str) -> None:
    down, right = PLANES[plane][1], PLANES[plane][2]
    viewer.dims.ndisplay = 2
    viewer.dims.order = (
        *range(viewer.dims.ndim - 3),
        *(axis_towards(letter, axes) + viewer.dims.ndim - 3 for letter in PLANES[plane]),
    )
    viewer.scene.camera.orientation2d = ("down" if down in axes else "up", "right" if right in axes else "left")
    viewer.reset_view()


def show_orientation(viewer: napari.Viewer) -> None:
    """Add the letters and keep them true. Calling it again only refreshes them."""
    overlays = viewer.canvas.overlays

    def refresh() -> None:
        for edge, letter in zip(_EDGES, _letters(viewer), strict=True):
            overlay = overlays[f"slimseg_{edge}"]
            if (overlay.text, overlay.visible) != (letter, bool(letter)):  # napari takes milliseconds to find that out.
                overlay.text = letter
                overlay.visible = bool(letter)

    if f"slimseg_{_EDGES[0]}" not in overlays:
        for edge in _EDGES:
            overlays[f"slimseg_{edge}"] = TextOverlay(position=edge, color="gold", font_size=13)
        layers, dims = viewer.layers.events, viewer.dims.events
        for event in (
            layers.inserted,
            layers.removed,
            dims.order,
            dims.ndisplay,
            viewer.scene.camera.events.orientation,
        ):
            event.connect(lambda _=None: refresh())
    refresh()


def _letters(viewer: napari.Viewer) -> Sequence[str]:
    known = {world_axes(layer) for layer in image_layers(viewer.layers) if layer.visible}
    if len(known) != 1 or (axes := known.pop()) is None or viewer.dims.ndisplay != 2 or viewer.dims.ndim != 3:
        return [""] * len(_EDGES)
    down, right = (axes[axis] for axis in viewer.dims.displayed)
    vertical, horizontal = viewer.scene.camera.orientation2d
    down, right = down if vertical == "down" else OPPOSITE[down], right if horizontal == "right" else OPPOSITE[right]
    return OPPOSITE[down], down, OPPOSITE[right], right
