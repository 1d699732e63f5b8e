"""A scan's window and level, which are the contrast limits of its layer."""

from typing import TYPE_CHECKING

import numpy as np
from napari import layers
from psygnal import Signal

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.image import WINDOWS
from napari_slimseg.plugin.views.links import Links

if TYPE_CHECKING:
    from napari_slimseg.plugin.views.stage import Stage

# A drag this long doubles the window's width, or moves the level by one width.
_PIXELS_TO_DOUBLE = 150
_PIXELS_A_WIDTH = 400
_NARROWEST = 1e-3


class Windowing:
    changed = Signal()

    def __init__(self, stage: "Stage") -> None:
        self._stage = stage
        self._layer: layers.Image | None = None
        self._links = Links()
        stage.links.connect(stage.changed, self._follow_layer)
        stage.links.callback(self._links.close)

    @property
    def limits(self) -> tuple[float, float]:
        lowest, highest = self._stage.need_image().contrast_limits
        return lowest, highest

    @property
    def preset(self) -> str | None:
        return next((name for name, limits in WINDOWS.items() if self._layer and limits == self.limits), None)

    @property
    def caption(self) -> str:
        lowest, highest = self.limits
        decimals = 0 if highest - lowest >= 10 else 3
        return f"W {highest - lowest:.{decimals}f}\nL {(lowest + highest) / 2:.{decimals}f}"

    def show_preset(self, name: str) -> None:
        layer = self._stage.need_image()
        if layer.ndim != 3:
            raise SlimSegError("Windows are for scans.")
        layer.contrast_limits = WINDOWS[name]

    def next_preset(self) -> None:
        names = list(WINDOWS)
        self.show_preset(names[(names.index(self.preset) + 1) % len(names)] if self.preset else names[0])

    def drag(self, start: tuple[float, float], right: float, down: float) -> None:
        """From the `start` limits, a drag to the right widens the window, and one down darkens the image."""
        width = start[1] - start[0]
        level = np.mean(start) + down * width / _PIXELS_A_WIDTH
        width = max(width * 2 ** (right / _PIXELS_TO_DOUBLE), _NARROWEST)
        self._stage.need_image().contrast_limits = level - width / 2, level + width / 2

    def _follow_layer(self) -> None:
        if self._stage.image_layer is not self._layer:
            self._layer = self._stage.image_layer
            self._links.close()
            if self._layer is not None:
                self._links.connect(self._layer.events.contrast_limits, self._announce)
            self._announce()

    def _announce(self) -> None:
        self.changed.emit()
