"""A run as it goes: its loss, its validation Dice and the time left."""

from statistics import fmean
from typing import Any

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_slimseg.plugin.panels.parts import text_label

_LOSS, _DICE = "#ff7043", "#3ddc84"


class Curves(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.caption = text_label()
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.addWidget(self.caption)
        self.losses: list[tuple[float, float]] = []
        self.scores: list[tuple[float, float]] = []
        self._lines: list[Any] = []

    def reset(self) -> None:
        if not self._lines:
            import pyqtgraph

            plot = pyqtgraph.PlotWidget(background=None, enableMenu=False)
            plot.setFixedHeight(100)
            plot.setMouseEnabled(False, False)
            plot.hideButtons()
            plot.hideAxis("bottom")
            plot.setRange(xRange=(0, 1), yRange=(0, 1))
            plot.addLegend(offset=(-1, 0.1), verSpacing=-8)
            self._lines = [
                plot.plot(pen=_LOSS, name="loss"),
                plot.plot(pen=_DICE, symbol="o", symbolSize=4, name="held-back Dice"),
            ]
            self.column.insertWidget(0, plot)
        self.losses, self.scores = [], []
        self.caption.setText("Starting…")
        self._draw()

    def add(self, done: float, losses: list[float], scores: list[tuple[float, float]], seconds_left: float) -> None:
        self.losses.append((done, fmean(losses)))
        self.scores += scores
        left = f"{seconds_left:.0f} s" if seconds_left < 100 else f"{seconds_left / 60:.0f} min"
        self.caption.setText(f"{left} left, loss {self.losses[-1][1]:.3f}")
        self._draw()

    def _draw(self) -> None:
        for line, points in zip(self._lines, (self.losses, self.scores), strict=True):
            line.setData([x for x, _ in points], [min(y, 1) for _, y in points])
