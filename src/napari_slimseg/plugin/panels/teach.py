"""The Teach tab: fine-tune on what the user has vouched for, and judge the result."""

from functools import partial
from importlib import import_module

from magicgui.widgets import ComboBox, FloatSpinBox, LineEdit, SpinBox
from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QListWidget, QListWidgetItem
from superqt import QCollapsible

from napari_slimseg.models.model import Model
from napari_slimseg.networks.architectures import ARCHITECTURES, Architecture
from napari_slimseg.plugin.panels.curves import Curves
from napari_slimseg.plugin.panels.parts import Context, Panel, form, labelled, row, text_label
from napari_slimseg.plugin.panels.verdict import VerdictView
from napari_slimseg.workbench import Case
from napari_slimseg.workbench.tasks import as_job

_BUDGETS = (("20 seconds", 1 / 3), ("2 minutes", 2), ("as long as I say", 0))
_CHOSEN = "the chosen model"


class TeachPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.teaching = teaching = self.bench.teaching
        self._listed: list[Case] = []
        self._has_warmed_up = False
        self.cases = QListWidget()
        self.cases.setFixedHeight(46)
        self.cases.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.cases.setStyleSheet("QListWidget::item { padding: 0; margin: 0; border: none; }")
        self.cases.setToolTip("The open cases to learn from")
        self.folder = self.button(
            "Use a folder", self._toggle_folder, "Learn from a folder of images and complete masks instead"
        )
        self.complete = self.button(
            "This mask is complete", self.bench.tools.confirm_whole, "Accept all of the mask in hand"
        )
        self.lessons = text_label()
        self.start_from = self.picker(self._set_start)
        self.budget = ComboBox(label="Time", choices=_BUDGETS)
        self.minutes = FloatSpinBox(label="Minutes", value=10, min=0.01, max=100_000, visible=False)
        self.name = LineEdit(label="Name", tooltip="The new model's name. Default: its parent's, numbered")
        self.rate = FloatSpinBox(label="Learning rate", min=0, max=1, step=1e-5)
        self.batch = SpinBox(label="Batch", min=0, max=256)
        for box in (self.rate, self.batch):
            box.native.setSpecialValueText("default")
        self._advanced_form = form(self.name, self.rate, self.batch)
        advanced = QCollapsible("Advanced")
        advanced.addWidget(self._advanced_form.native)
        advanced.layout().setContentsMargins(0, 0, 0, 0)
        self.train = self.button("Train", teaching.train, "Train a new model; the old one is not changed", "Shift-T")
        self.stop = self.button("Stop", teaching.stop, "End now, and keep the best weights so far")
        self.curves = Curves()
        self.verdict = VerdictView(context)
        self._form = form(self.budget, self.minutes)
        self.setup = Panel(context)
        start = labelled("Start from", self.start_from)
        self.setup.stack(
            self.cases, row(self.complete, self.folder), self.lessons, start, self._form, advanced, stretch=False
        )
        self.stack(self.setup, row(self.train, self.stop), self.curves, self.verdict)
        self.column.setStretchFactor(self.verdict, 100)
        for control in (self.budget, self.minutes, self.name, self.rate, self.batch):
            control.changed.connect(self._set_settings)
        self.cases.itemChanged.connect(self._tick)
        for signal in (self.bench.switched, self.bench.edited):
            self.listen(signal, self._list_cases)
        for signal in (self.bench.models_chosen, teaching.changed):
            self.listen(signal, self._refresh)
        self.listen(teaching.progressed, self._show_curves)
        self._set_settings()
        self._refresh()

    def showEvent(self, _event: QShowEvent | None) -> None:
        self._list_cases()
        self.teaching.warm_up()
        if not self._has_warmed_up:
            self._has_warmed_up = True
            self.bench.tasks.start(self, "import", as_job(partial(import_module, "pyqtgraph")), quiet=True)

    def _set_start(self, start: Model | Architecture | None) -> None:
        self.teaching.start = start

    def _set_settings(self) -> None:
        self.minutes.visible = not self.budget.value
        settings = {
            "learning_rate": self.rate.value,
            "batch": self.batch.value,
            "minutes": self.budget.value or self.minutes.value,
        }
        self.teaching.settings = {key: value for key, value in settings.items() if value}
        self.teaching.name = self.name.value

    def _refresh(self) -> None:
        teaching = self.teaching
        starts: list[tuple[str, Model | Architecture | None]] = [(_CHOSEN, None)]
        starts += [(model.name, model) for model in self.bench.available_models()]
        starts += [(f"new {name}", network) for name, network in ARCHITECTURES.items()]
        self.start_from.offer(starts, next((text for text, start in starts if start == teaching.start), _CHOSEN))
        self.cases.setEnabled(teaching.dataset is None)
        self.folder.text = "Use the open cases" if teaching.dataset else "Use a folder"
        is_running = teaching.run is not None
        self.train.enabled = not is_running
        self.stop.enabled = is_running
        self.setup.setEnabled(not is_running)
        self.curves.setVisible(is_running)
        self._show_curves()
        self._list_cases()

    def _show_curves(self) -> None:
        if run := self.teaching.run:
            self.curves.show_run(run)

    def _list_cases(self) -> None:
        candidates = self.teaching.candidates()
        if candidates != self._listed:
            self._listed = candidates
            self.cases.clear()
            for case in candidates:
                item = QListWidgetItem(case.name)
                item.setCheckState(Qt.CheckState.Unchecked if case in self.teaching.left_out else Qt.CheckState.Checked)
                self.cases.addItem(item)
        if self.isVisible():
            self.lessons.setText(self.teaching.describe_lessons())

    def _tick(self, item: QListWidgetItem) -> None:
        case = self._listed[self.cases.row(item)]
        if item.checkState() == Qt.CheckState.Checked:
            self.teaching.left_out.discard(case)
        else:
            self.teaching.left_out.add(case)
        self._list_cases()

    def _toggle_folder(self) -> None:
        if self.teaching.dataset:
            self.teaching.use_folder(None)
        elif folder := self.ask_folder("Images with their masks"):
            self.teaching.use_folder(folder)
