"""The one widget: five tabs over a legend and a status line."""

from collections.abc import Sequence
from pathlib import Path

import napari
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QApplication, QFrame, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from napari_slimseg.plugin.layers import unwrapped
from napari_slimseg.plugin.orientation import show_orientation
from napari_slimseg.plugin.panels.correct import CorrectPanel
from napari_slimseg.plugin.panels.legend import Legend
from napari_slimseg.plugin.panels.measure import MeasurePanel
from napari_slimseg.plugin.panels.offers import Offers
from napari_slimseg.plugin.panels.segment import SegmentPanel
from napari_slimseg.plugin.panels.status import Status
from napari_slimseg.plugin.panels.strip import ConfirmedStrip
from napari_slimseg.plugin.panels.study import StudyPanel
from napari_slimseg.plugin.panels.teach import TeachPanel
from napari_slimseg.plugin.recovery import Recovery
from napari_slimseg.plugin.workspace import Workspace
from napari_slimseg.training.examples import Case


class SlimSegDock(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.workspace = workspace = Workspace(unwrapped(napari_viewer), self)
        self.segment, self.correct = SegmentPanel(workspace), CorrectPanel(workspace)
        self.teach, self.measure = TeachPanel(workspace), MeasurePanel(workspace)
        self.study = StudyPanel(workspace, self._train_on, lambda: self.measure.pixel_mm)
        self.legend, self.status = Legend(workspace), Status(workspace)
        self.offers = Offers(workspace, Recovery(workspace, self._resume))
        self.tabs = QTabWidget()
        self._pages: dict[QWidget, QScrollArea] = {}
        panels = {
            "Segment": self.segment,
            "Correct": self.correct,
            "Teach": self.teach,
            "Study": self.study,
            "Measure": self.measure,
        }
        for name, panel in panels.items():
            self._pages[panel] = _scrolling(panel)
            self.tabs.addTab(self._pages[panel], name)
        column = QVBoxLayout(self)
        column.setContentsMargins(4, 0, 4, 4)
        column.setSpacing(2)
        for part in (self.offers, self.tabs, self.legend, self.status):
            column.addWidget(part, stretch=part is self.tabs)
        self.setMinimumWidth(340)
        self.strip = ConfirmedStrip(workspace, self)
        self.destroyed.connect(workspace.close)
        QApplication.instance().aboutToQuit.connect(workspace.close)
        show_orientation(workspace.viewer)
        workspace.follow_selection()

    def show_tab(self, panel: QWidget) -> None:
        self.tabs.setCurrentWidget(self._pages[panel])

    def _train_on(self, cases: Sequence[Case], kind: str) -> None:
        self.show_tab(self.teach)
        self.teach.train_on(cases, kind)

    def _resume(self, folder: Path) -> None:
        self.show_tab(self.teach)
        self.teach.resume(folder)

    def event(self, event: QEvent | None) -> bool:
        """napari's close button only takes the widget out of its dock; a closing window sends Close."""
        if event and (
            event.type() == QEvent.Type.Close or (event.type() == QEvent.Type.ParentChange and not self.parent())
        ):
            self.workspace.close()
        return super().event(event)


def _scrolling(panel: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(panel)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area
