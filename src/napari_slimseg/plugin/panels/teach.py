"""Fine-tuning on what the user has vouched for."""

from functools import partial
from importlib import import_module

from magicgui.widgets import CheckBox, FloatSpinBox, LineEdit, SpinBox
from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QListWidget, QListWidgetItem
from superqt import QCollapsible

from napari_slimseg.models.model import Model
from napari_slimseg.networks.architectures import ARCHITECTURES, Architecture
from napari_slimseg.plugin.panels.curves import Curves
from napari_slimseg.plugin.panels.parts import Context, Panel, fix_lines, form, labelled, row, text_label
from napari_slimseg.plugin.panels.verdict import VerdictView
from napari_slimseg.workbench import Case
from napari_slimseg.workbench.lessons import Source
from napari_slimseg.workbench.tasks import as_job

_AMOUNTS = {"usual": 1, "3 times as much": 3, "10 times as much": 10}
_SOURCES: dict[Source, str] = {"open": "the open cases", "reviewed": "the reviewed cases", "folder": "a folder…"}
_CHOSEN = "the chosen model"


class TeachPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.teaching = teaching = self.bench.teaching
        self._listed: list[Case] = []
        self._has_imported = False
        self.source = self.picker(self._set_source, "A folder holds images with their complete masks")
        self.start_from = self.picker(self._set_start)
        self.amount = self.picker(self._set_amount, "The same amount teaches as much on any computer")
        self.amount.offer(list(_AMOUNTS.items()))
        self.plan = text_label()
        self.plan.setAlignment(Qt.AlignmentFlag.AlignTop)
        fix_lines(self.plan, 3)  # So that the buttons under it stay where they are.
        self.train = self.button("Train", teaching.train, "Train a new model; the old one is not changed", "Shift-T")
        self.stop = self.button("Stop", teaching.stop, "End now, and keep what is learned")
        self.bind("Shift-F", teaching.train_on_reviewed, name="Train on the reviewed cases")
        self.curves = Curves()
        self.verdict = VerdictView(context)

        self.cases = QListWidget()
        self.cases.setFixedHeight(46)
        self.cases.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.cases.setStyleSheet("QListWidget::item { padding: 0; margin: 0; border: none; }")
        self.cases.setToolTip("The open cases to learn from")
        self.name = LineEdit(label="Name", tooltip="The new model's name. Default: its parent's, numbered")
        self.steps = SpinBox(label="Steps", min=0, max=10_000_000)
        self.rate = FloatSpinBox(label="Learning rate", min=0, max=1, step=1e-5)
        self.batch = SpinBox(label="Batch", min=0, max=256)
        for box in (self.steps, self.rate, self.batch):
            box.native.setSpecialValueText("default")
        self.learn_all = CheckBox(text="Learn every label")
        self.explain(self.learn_all, "Hold nothing back. That teaches a little more, and leaves no verdict", None)
        self._advanced_form = form(self.name, self.steps, self.rate, self.batch, self.learn_all)
        self.advanced = QCollapsible("Advanced")
        self.advanced.addWidget(self.cases)
        self.advanced.addWidget(self._advanced_form.native)
        self.advanced.layout().setContentsMargins(0, 0, 0, 0)

        self.setup = Panel(context)
        pickers = {"Data": self.source, "Start from": self.start_from, "Amount": self.amount}
        self.setup.stack(*map(labelled, pickers, pickers.values()), self.advanced, self.plan, stretch=False)
        self.stack(self.setup, row(self.train, self.stop), self.verdict, self.curves)
        for control in (self.name, self.steps, self.rate, self.batch, self.learn_all):
            control.changed.connect(self._set_settings)
        self.cases.itemChanged.connect(self._tick)
        for signal in (self.bench.switched, self.bench.edited, self.bench.saving_changed):
            self.listen(signal, self._show_plan)
        for signal in (self.bench.models_chosen, teaching.changed):
            self.listen(signal, self._refresh)
        self.listen(teaching.progressed, self._show_curves)
        self._refresh()

    def showEvent(self, _event: QShowEvent | None) -> None:
        self._show_plan()
        if not self._has_imported:
            self._has_imported = True
            self.bench.tasks.start(self, "import", as_job(partial(import_module, "pyqtgraph")), quiet=True)

    def _set_source(self, source: Source) -> None:
        lessons = self.teaching.lessons
        try:
            if source == "open":
                lessons.use_open_cases()
            elif source == "reviewed":
                lessons.use_reviewed()
            elif folder := self.ask_folder("Images with their masks"):
                lessons.use_folder(folder)
        finally:
            self._show_plan()

    def _set_start(self, start: Model | Architecture | None) -> None:
        self.teaching.start = start
        self._show_plan()

    def _set_amount(self, amount: float) -> None:
        self.teaching.amount = amount
        self.steps.value = 0
        self._show_plan()

    def _set_settings(self) -> None:
        settings = {"steps": self.steps.value, "learning_rate": self.rate.value, "batch": self.batch.value}
        self.teaching.settings = {key: value for key, value in settings.items() if value}
        self.teaching.name = self.name.value
        self.teaching.holds_back = not self.learn_all.value
        self._show_plan()

    def _refresh(self) -> None:
        teaching = self.teaching
        starts: list[tuple[str, Model | Architecture | None]] = [(_CHOSEN, None)]
        starts += [(model.name, model) for model in self.bench.available_models()]
        starts += [(f"new {name}", network) for name, network in ARCHITECTURES.items()]
        self.start_from.offer(starts, next((text for text, start in starts if start == teaching.start), _CHOSEN))
        self.name.value = teaching.name
        is_running = teaching.run is not None
        self.train.enabled = not is_running
        self.stop.enabled = is_running
        self.setup.setEnabled(not is_running)
        self._show_curves()
        self._show_plan()

    def _show_curves(self) -> None:
        """The last run's stay."""
        teaching = self.teaching
        run = teaching.run or (teaching.outcome.run if teaching.outcome else None)
        self.curves.setVisible(run is not None)
        if run:
            self.curves.show_run(run)

    def _show_plan(self) -> None:
        if not self.isVisible():
            return
        teaching, lessons = self.teaching, self.teaching.lessons
        self.source.offer([(text, source) for source, text in _SOURCES.items()], _SOURCES[lessons.source])
        self.cases.setEnabled(lessons.source == "open")
        if (candidates := lessons.candidates()) != self._listed:
            self._listed = candidates
            self.cases.clear()
            for case in candidates:
                item = QListWidgetItem(case.name)
                item.setCheckState(Qt.CheckState.Unchecked if case in lessons.left_out else Qt.CheckState.Checked)
                self.cases.addItem(item)
        self.plan.setText(teaching.describe_plan())
        teaching.warm_up()

    def _tick(self, item: QListWidgetItem) -> None:
        case, left_out = self._listed[self.cases.row(item)], self.teaching.lessons.left_out
        if item.checkState() == Qt.CheckState.Checked:
            left_out.discard(case)
        else:
            left_out.add(case)
        self._show_plan()
