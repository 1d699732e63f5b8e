"""The one widget. All that the loop needs on every case is in sight together; the rest is on its `Pages`."""

import napari
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QSizePolicy, QStackedWidget, QVBoxLayout, QWidget

from napari_slimseg.plugin.keys import Keys
from napari_slimseg.plugin.napari_adapter import unwrapped
from napari_slimseg.plugin.pages import Pages
from napari_slimseg.plugin.panels.accept import AcceptBar
from napari_slimseg.plugin.panels.banners import Banners
from napari_slimseg.plugin.panels.correct import CorrectPanel
from napari_slimseg.plugin.panels.drawing import DrawingPanel
from napari_slimseg.plugin.panels.key_list import KeyList
from napari_slimseg.plugin.panels.legend import Legend
from napari_slimseg.plugin.panels.opening import Welcome
from napari_slimseg.plugin.panels.parts import STYLE, Context, Panel
from napari_slimseg.plugin.panels.review import ReviewTools
from napari_slimseg.plugin.panels.segment import SegmentPanel
from napari_slimseg.plugin.panels.status import Status
from napari_slimseg.plugin.panels.strip import ConfirmedStrip
from napari_slimseg.plugin.panels.view import ViewPanel
from napari_slimseg.plugin.session import Session
from napari_slimseg.plugin.views.hand import Hand
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.mouse import Mouse
from napari_slimseg.plugin.views.orientation import show_orientation
from napari_slimseg.plugin.views.pane import Pane

_WIDTH = 340


class SlimSegDock(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.session = session = Session.of(unwrapped(napari_viewer))
        stage = session.stage
        self._links = links = Links()
        self.context = context = Context(stage, Keys(self, stage), links, Hand(stage, links))
        self.banners = Banners(context)
        self.accept = AcceptBar(context)
        self.segment = SegmentPanel(context, self.banners.axes_form)
        self.view = ViewPanel(context, self.banners.axes_form)
        self.drawing = DrawingPanel(context)
        self.correct = CorrectPanel(context)
        self.review = ReviewTools(context)
        self.legend = Legend(context)
        self.pages = Pages(context)
        self.key_list = KeyList(context, self)
        self.welcome = Welcome(context)
        self.status = Status(context, self.key_list.button)
        self.strip = ConfirmedStrip(context, self)
        self._lay_out()
        self.mice: dict[Pane, Mouse] = {}
        for pane in (stage.planes.main, *stage.planes.sides):
            self._take_mouse(pane)
        links.connect(stage.column.pane_added, self._take_mouse)
        links.connect(stage.changed, self._show_work)
        stage.links.callback(links.close)
        context.keys.follow_keymap()
        session.bench.attempt(context.keys.keymap.load)
        show_orientation(session.viewer)
        stage.column.want(True)
        stage.follow_selection()
        session.bench.recovery.look()

    def _lay_out(self) -> None:
        self._work = Panel(self.context)
        tools = self.segment, self.view, self.drawing, self.correct, self.review
        self._work.stack(*tools, self.legend, self.accept, stretch=False)
        self._work.column.setStretchFactor(self.legend, 1)
        self._work.column.setSpacing(4)
        self._work.column.setContentsMargins(0, 0, 0, 0)
        self._faces = QStackedWidget()
        self._faces.addWidget(self.welcome)
        self._faces.addWidget(self._work)
        column = QVBoxLayout(self)
        column.setContentsMargins(4, 0, 4, 2)
        column.setSpacing(0)
        column.addWidget(self._faces, 1)
        column.addWidget(self.status)
        self.setMinimumWidth(_WIDTH)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)  # Or napari pads it.
        self.setStyleSheet(STYLE)

    def _show_work(self) -> None:
        has_work = self.session.stage.image_layer is not None or self.session.bench.review is not None
        self._faces.setCurrentWidget(self._work if has_work else self.welcome)

    def _take_mouse(self, pane: Pane) -> None:
        self.mice[pane] = Mouse(pane, self.session.stage, self.context.hand, self._links)

    def event(self, event: QEvent | None) -> bool:
        """napari's close button only takes the widget out of its dock."""
        if event and event.type() == QEvent.Type.ParentChange and not self.parent():
            self._leave_window()
        return super().event(event)

    def _leave_window(self) -> None:
        self._links.close()
        self.session.stage.column.want(False)
        self.pages.move_out()
        outside: list[QWidget] = [self.pages, self.banners, *(mouse.glass for mouse in self.mice.values())]
        for widget in outside:
            widget.hide()
            widget.deleteLater()
