"""The foot of the dock: progress with Cancel, and the latest message with what can be done about it."""

from collections.abc import Callable
from functools import partial

from magicgui.widgets import PushButton
from qtpy.QtWidgets import QProgressBar

from napari_slimseg.plugin.panels.parts import Panel, row, text_label
from napari_slimseg.plugin.workspace import Actions, Workspace


class Question(Panel):
    """A text with a button for each answer. It is hidden while it has no text."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.text = text_label()
        self.setStyleSheet("QLabel { border-left: 3px solid #e0a030; padding-left: 4px; }")
        self.buttons: dict[str, PushButton] = {}
        self._answers = row()
        self.stack(self.text, self._answers, stretch=False)
        self.hide()

    def ask(self, text: str, actions: Actions) -> None:
        self.text.setText(text)
        for button in self.buttons.values():
            button.native.hide()
            button.native.deleteLater()
        self.buttons = {
            name: self.button(name, partial(self._answer, action), name) for name, action in actions.items()
        }
        for button in self.buttons.values():
            self._answers.layout().addWidget(button.native)
        self.setVisible(bool(text))

    def _answer(self, action: Callable[[], object]) -> None:
        self.ask("", {})
        action()


class Status(Panel):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.message = Question(workspace)
        self.stage, self.bar = text_label(), QProgressBar()
        self.bar.setRange(0, 1000)
        self.bar.setTextVisible(False)
        self.cancel = self.button("Cancel", workspace.runner.cancel_shown, "Stop what is running")
        self.progress = row(self.stage, self.bar, self.cancel)
        for index in (0, 1):
            self.progress.layout().setStretch(index, 1)
        self.stack(self.message, self.progress, stretch=False)
        workspace.working.connect(self._show_progress)
        workspace.message.connect(self.message.ask)
        self._show_progress()

    def _show_progress(self) -> None:
        shown = [task.progress for task in self.workspace.runner.tasks if task.progress and not task.cancelled.is_set()]
        self.progress.setVisible(bool(shown))
        if shown:
            self.stage.setText(shown[-1].stage[:40])
            self.bar.setValue(round(1000 * shown[-1].done))
