"""The one widget: five tabs over a legend and a status line."""

import napari
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from napari_slimseg.plugin.keys import Keys
from napari_slimseg.plugin.napari_adapter import unwrapped
from napari_slimseg.plugin.panels.banners import Offers, Unsaved
from napari_slimseg.plugin.panels.correct import CorrectPanel
from napari_slimseg.plugin.panels.legend import Legend
from napari_slimseg.plugin.panels.measure import MeasurePanel
from napari_slimseg.plugin.panels.parts import Context
from napari_slimseg.plugin.panels.segment import SegmentPanel
from napari_slimseg.plugin.panels.status import Status
from napari_slimseg.plugin.panels.strip import ConfirmedStrip
from napari_slimseg.plugin.panels.study import StudyPanel
from napari_slimseg.plugin.panels.teach import TeachPanel
from napari_slimseg.plugin.session import Session
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.orientation import show_orientation


class SlimSegDock(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.session = session = Session.of(unwrapped(napari_viewer))
        self._links = Links()
        context = Context(session.stage, Keys(self, session.stage), self._links)
        self.segment = SegmentPanel(context)
        self.correct = CorrectPanel(context)
        self.teach = TeachPanel(context)
        self.study = StudyPanel(context)
        self.measure = MeasurePanel(context)
        self.legend = Legend(context)
        self.status = Status(context)
        self.offers = Offers(context)
        self.unsaved = Unsaved(context)
        self.strip = ConfirmedStrip(context, self)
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
        for part in (self.unsaved, self.offers, self.tabs, self.legend, self.status):
            column.addWidget(part, stretch=part is self.tabs)
        self.setMinimumWidth(340)
        self._links.connect(session.bench.study_opened, self._show_study)
        self._links.connect(session.bench.teaching.started, self._show_teaching)
        self.destroyed.connect(self._links.close)
        show_orientation(session.viewer)
        session.stage.follow_selection()
        session.bench.recovery.look()

    def show_tab(self, panel: QWidget) -> None:
        self.tabs.setCurrentWidget(self._pages[panel])

    def _show_study(self) -> None:
        self.show_tab(self.study)

    def _show_teaching(self) -> None:
        self.show_tab(self.teach)

    def event(self, event: QEvent | None) -> bool:
        """napari's close button only takes the widget out of its dock; a closing window sends Close."""
        if event and (
            event.type() == QEvent.Type.Close or (event.type() == QEvent.Type.ParentChange and not self.parent())
        ):
            self._links.close()
        return super().event(event)


def _scrolling(panel: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(panel)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area
