"""The Teach tab: fine-tune on what the user has vouched for, and judge the result."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from magicgui.widgets import ComboBox, FloatSpinBox, LineEdit, SpinBox
from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QListWidget, QListWidgetItem
from superqt import QCollapsible

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.datasets import Dataset, read_dataset
from napari_slimseg.images import Image, Mask
from napari_slimseg.jobs import Job
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import installed_models
from napari_slimseg.networks.architectures import ARCHITECTURES, Architecture
from napari_slimseg.plugin.mask_layer import MaskLayer
from napari_slimseg.plugin.panels.curves import Curves
from napari_slimseg.plugin.panels.parts import Panel, form, row, text_label
from napari_slimseg.plugin.panels.verdict import VerdictView
from napari_slimseg.plugin.runner import as_job
from napari_slimseg.plugin.teaching import describe_lessons, warm_up, with_renamed_classes
from napari_slimseg.plugin.training_run import Start, TrainingRun
from napari_slimseg.plugin.workspace import Workspace
from napari_slimseg.training.examples import Case
from napari_slimseg.training.request import Request

_BUDGETS = (("20 seconds", 1 / 3), ("2 minutes", 2), ("as long as I say", 0))


class TeachPanel(Panel):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.run: TrainingRun | None = None
        self.dataset: Dataset | None = None
        self.warm: bool | None = None
        self._listed: list[MaskLayer] = []
        self._model_shown: Model | None = None
        self.pairs = QListWidget()
        self.pairs.setFixedHeight(46)
        self.pairs.setStyleSheet("QListWidget::item { padding: 0; margin: 0; border: none; }")
        self.pairs.setToolTip("The labels layers to learn from, each with its image")
        self.folder = self.button(
            "Use a folder", self._toggle_folder, "Learn from a folder of images and complete masks instead"
        )
        self.complete = self.button("This mask is complete", self._confirm_whole, "Confirm all of the selected layer")
        self.lessons = text_label()
        self.start_from = ComboBox(label="Start from", choices=lambda _: self._starting_points())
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
        self.train = self.button("Train", self._train, "Train a new model; the old one is not changed", "Shift-T")
        self.stop = self.button("Stop", self._stop, "End now, and keep the best weights so far")
        self.curves, self.verdict = Curves(), VerdictView(workspace)
        self._form = form(self.start_from, self.budget, self.minutes)
        self.setup = Panel(workspace)
        self.setup.stack(self.pairs, row(self.complete, self.folder), self.lessons, self._form, advanced, stretch=False)
        self.stack(self.setup, row(self.train, self.stop), self.curves, self.verdict)
        self.column.setStretchFactor(self.verdict, 100)
        self._show_running(running=False)
        self.budget.changed.connect(lambda minutes: setattr(self.minutes, "visible", not minutes))
        self.pairs.itemChanged.connect(self._describe)
        workspace.switched.connect(self._refresh)
        workspace.model_chosen.connect(self._refresh)
        workspace.edited.connect(self._on_edit)

    def showEvent(self, _event: QShowEvent | None) -> None:
        self._describe()
        self.warm_up()

    def warm_up(self) -> None:
        def load(model: Model) -> None:
            import_module("pyqtgraph")
            warm_up(model)

        if self.warm is None:
            self.warm = False
            self.workspace.runner.start(
                as_job(partial(load, self.workspace.model)), lambda _: setattr(self, "warm", True)
            )

    def _starting_points(self) -> list[tuple[str, Model | Architecture]]:
        models = dict.fromkeys([*installed_models(), self.workspace.model])
        return [(model.name, model) for model in models] + [
            (f"new {name}", network) for name, network in ARCHITECTURES.items()
        ]

    def _refresh(self) -> None:
        if self.workspace.model is not self._model_shown:
            self._model_shown = self.workspace.model
            self.start_from.reset_choices()
            self.start_from.value = self._model_shown
        masks = [mask for mask in self.workspace.masks() if mask.annotation.image.kind == self.workspace.kind]
        if masks != self._listed:
            left_out = set(self._listed) - set(self._ticked())
            self._listed = masks
            self.pairs.clear()
            for mask in masks:
                item = QListWidgetItem(mask.layer.name)
                item.setCheckState(Qt.CheckState.Unchecked if mask in left_out else Qt.CheckState.Checked)
                self.pairs.addItem(item)
            self._describe()

    def _ticked(self) -> list[MaskLayer]:
        items = (self.pairs.item(index) for index in range(self.pairs.count()))
        return [
            mask
            for mask, item in zip(self._listed, items, strict=False)
            if item and item.checkState() == Qt.CheckState.Checked
        ]

    def _on_edit(self) -> None:
        self._describe()
        if (mask := self.workspace.mask) and mask.annotation.confirmed.slices:
            self.warm_up()

    def _describe(self) -> None:
        self.pairs.setEnabled(self.dataset is None)
        self.folder.text = "Use the layers" if self.dataset else "Use a folder"
        if self.dataset:
            self.lessons.setText(
                f"Will learn from the {len(self.dataset.cases)} cases of the folder, taking their masks as right."
            )
        elif self.isVisible():
            self.lessons.setText(describe_lessons([mask.annotation for mask in self._ticked()]))

    def _confirm_whole(self) -> None:
        self.workspace.need_mask().annotation.confirm_whole()

    def _toggle_folder(self) -> None:
        def use(dataset: Dataset | None) -> None:
            self.dataset = dataset
            self._describe()

        if self.dataset:
            use(None)
        elif folder := self.ask_folder("Images with their masks"):
            self.workspace.runner.start(as_job(partial(read_dataset, folder), "Reading"), use)

    def _train(self) -> None:
        if dataset := self.dataset:
            self.train_on([partial(dataset.open, case) for case in dataset.cases], dataset.cases[0].image.kind)
            return
        annotations = [mask.annotation for mask in self._ticked()]
        self.train_on([partial(_lesson, annotation) for annotation in annotations], self.workspace.kind, annotations)

    def train_on(self, cases: Sequence[Case], kind: str, annotations: Sequence[Annotation] = ()) -> None:
        start, device = self.start_from.value, self.workspace.options.device
        is_model = isinstance(start, Model)
        settings = {
            "learning_rate": self.rate.value,
            "batch": self.batch.value,
            "minutes": self.budget.value or self.minutes.value,
        }
        start = with_renamed_classes(start, annotations) if is_model else start
        changes = {key: value for key, value in settings.items() if value}
        request = Request.of(start, kind, name=self.name.value, device=device, **changes)

        def begin(stop: threading.Event) -> Job[Model]:
            from napari_slimseg.training.job import training

            return training(replace(request, stop=stop), cases)

        self._launch(begin)

    def resume(self, folder: Path) -> None:
        def begin(stop: threading.Event) -> Job[Model]:
            from napari_slimseg.training.job import resuming

            return resuming(folder, self.workspace.options.device, stop)

        self._launch(begin)

    def _launch(self, start: Start) -> None:
        if self.run:
            raise SlimSegError("A model is training already; wait for it, or stop it.")
        self.workspace.say("")
        self.verdict.hide()
        self.run = TrainingRun(
            self.workspace, self.curves, start, self.verdict.judge, partial(self._show_running, running=False)
        )
        self._show_running(running=True)

    def _stop(self) -> None:
        if self.run:
            self.run.stop.set()

    def _show_running(self, *, running: bool) -> None:
        self.run = self.run if running else None
        self.train.enabled, self.stop.enabled = not running, running
        self.setup.setEnabled(not running)
        self.curves.setVisible(running)


def _lesson(annotation: Annotation) -> tuple[Image, Mask]:
    return annotation.image, annotation.lesson()
