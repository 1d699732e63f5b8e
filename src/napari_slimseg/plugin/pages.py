"""What is not needed on every case, on pages at the window's left. They share their place with napari's layer docks."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QFrame, QScrollArea, QTabWidget, QWidget

from napari_slimseg.plugin.napari_adapter import layer_docks, main_window
from napari_slimseg.plugin.panels.exports import ExportPanel
from napari_slimseg.plugin.panels.lesions import LesionPanel
from napari_slimseg.plugin.panels.measure import MeasurePanel
from napari_slimseg.plugin.panels.models import ModelList
from napari_slimseg.plugin.panels.opening import OpenPanel
from napari_slimseg.plugin.panels.parts import STYLE, Context, Panel
from napari_slimseg.plugin.panels.raters import RaterPanel
from napari_slimseg.plugin.panels.running import RunPanel
from napari_slimseg.plugin.panels.scale import ScalePanel
from napari_slimseg.plugin.panels.study import StudyPanel
from napari_slimseg.plugin.panels.teach import TeachPanel

_WIDTH = 300


class Pages(QDockWidget):
    def __init__(self, context: Context) -> None:
        super().__init__("Study")
        self.open = OpenPanel(context)
        self.study = StudyPanel(context)
        self.raters = RaterPanel(context)
        self.scale = ScalePanel(context)
        self.lesions = LesionPanel(context)
        self.measure = MeasurePanel(context)
        self.models = ModelList(context)
        self.running = RunPanel(context)
        self.teach = TeachPanel(context)
        self.export = ExportPanel(context)
        pages: dict[str, list[Panel]] = {
            "Cases": [self.open, self.study, self.raters],
            "Lesions": [self.scale, self.lesions, self.measure],
            "Models": [self.models, self.running, self.teach],
            "Export": [self.export],
        }
        self._context = context
        self._tabs = QTabWidget()
        self._page_of: dict[Panel, QWidget] = {}
        for name, panels in pages.items():
            page = _page(context, panels)
            self._tabs.addTab(page, name)
            self._page_of |= dict.fromkeys(panels, page)
        self._move_in()
        context.links.connect(context.stage.bench.study_opened, self._show_cases)
        context.links.connect(context.stage.bench.teaching.started, self._show_teaching)

    def turn_to(self, panel: Panel) -> None:
        self._tabs.setCurrentWidget(self._page_of[panel])
        self.raise_()

    def _show_cases(self) -> None:
        self.turn_to(self.study)

    def _show_teaching(self) -> None:
        self.turn_to(self.teach)

    def _move_in(self) -> None:
        self._tabs.setStyleSheet(STYLE)
        self._tabs.setMinimumWidth(_WIDTH)
        self._tabs.tabBar().setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setWidget(self._tabs)
        self.setObjectName("SlimSeg study")
        self.setTitleBarWidget(QWidget())
        self.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
        viewer, left = self._context.stage.viewer, Qt.DockWidgetArea.LeftDockWidgetArea
        window = main_window(viewer)
        self._neighbours = [
            dock for dock in layer_docks(viewer) if window.dockWidgetArea(dock) == left and not dock.isFloating()
        ]
        window.addDockWidget(left, self)
        for dock in self._neighbours:
            window.tabifyDockWidget(self, dock)
        self.show()
        self.raise_()

    def move_out(self) -> None:
        window = main_window(self._context.stage.viewer)
        window.removeDockWidget(self)
        for dock in self._neighbours:
            if not dock.isFloating():
                window.addDockWidget(window.dockWidgetArea(dock), dock)


def _page(context: Context, panels: list[Panel]) -> QScrollArea:
    """Spare height goes to the panels that can use it, such as a list."""
    content = Panel(context)
    content.stack(*panels, stretch=False)
    content.column.setContentsMargins(2, 0, 2, 2)
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area
