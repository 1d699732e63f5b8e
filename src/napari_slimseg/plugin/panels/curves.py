"""A run: its loss, its validation Dice and the time left."""

from typing import Any

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_slimseg.plugin.panels.parts import text_label
from napari_slimseg.workbench.teaching import Run

_LOSS = "#ff7043"
_DICE = "#3ddc84"


class Curves(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.caption = text_label()
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.addWidget(self.caption)
        self._lines: list[Any] = []

    def show_run(self, run: Run) -> None:
        if not self._lines:
            import pyqtgraph

            plot = pyqtgraph.PlotWidget(background=None, enableMenu=False)
            plot.setFixedHeight(120)
            plot.setMouseEnabled(False, False)
            plot.hideButtons()
            plot.hideAxis("bottom")
            plot.setRange(xRange=(0, 1), yRange=(0, 1))
            plot.setTitle(
                f'<span style="color: {_LOSS}">loss</span>, <span style="color: {_DICE}">held-back Dice</span>'
            )
            self._lines = [
                plot.plot(pen=_LOSS),
                plot.plot(pen=_DICE, symbol="o", symbolSize=4),
            ]
            self.column.insertWidget(0, plot)
        for line, points in zip(self._lines, (list(run.losses), list(run.scores)), strict=True):
            line.setData([x for x, _ in points], [min(y, 1) for _, y in points])
        self.caption.setText(run.status)
