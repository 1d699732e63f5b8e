"""The foot of the dock: the latest message with what can be done about it, and progress with Cancel."""

from collections.abc import Mapping

from magicgui.widgets import PushButton
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QProgressBar, QScrollArea, QSizePolicy

from napari_slimseg.plugin.panels.parts import Command, Context, Panel, fix_lines, row, text_label

_MESSAGE_LINES = 3
_BAR_STEPS = 1000
_STAGE_LETTERS = 28


class Answers(Panel):
    """A row with a button for each answer."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.buttons: dict[str, PushButton] = {}
        self._row = row()
        self.column.setContentsMargins(0, 0, 0, 0)
        self.stack(self._row, stretch=False)

    def offer(self, answers: Mapping[str, Command]) -> None:
        for button in self.buttons.values():
            button.native.hide()
            button.native.deleteLater()
        self.buttons = {name: self.button(name, answer, "") for name, answer in answers.items()}
        for button in self.buttons.values():
            self._row.layout().addWidget(button.native)
        self.setVisible(bool(answers))


class Status(Panel):
    """Its size is fixed, so that no button moves from under the mouse when a message comes."""

    def __init__(self, context: Context, corner: PushButton) -> None:
        super().__init__(context)
        self.message = text_label()
        self.message.setAlignment(Qt.AlignmentFlag.AlignTop)
        area = QScrollArea()
        area.setWidget(self.message)
        area.setWidgetResizable(True)
        area.setFrameShape(QFrame.Shape.NoFrame)
        area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        fix_lines(area, _MESSAGE_LINES)
        self.answers = Answers(context)
        self.activity = text_label()
        self.activity.setWordWrap(False)
        self.bar = QProgressBar()
        self.bar.setRange(0, _BAR_STEPS)
        self.bar.setTextVisible(False)
        self.cancel = self.button("Cancel", self.bench.tasks.cancel_shown, "Stop what is running")
        self.progress = row(self.activity, self.bar, self.cancel)
        for index in (0, 1):
            self.progress.layout().setStretch(index, 1)
        changing = row(self.answers, self.progress)
        changing.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        foot = row(changing, corner)
        foot.layout().setStretch(0, 1)
        foot.setFixedHeight(self.cancel.native.sizeHint().height() + 2)
        self.stack(area, foot, stretch=False)
        self.listen(self.bench.tasks.changed, self._show_progress)
        self.listen(self.bench.said, self._show_message)
        self._show_progress()
        self._show_message()

    def _show_message(self) -> None:
        text = self.bench.message
        self.message.setText(text)
        self.message.setStyleSheet("border-left: 3px solid #e0a030; padding-left: 4px;" if text else "")
        self.answers.offer(self.bench.actions)

    def _show_progress(self) -> None:
        task = self.bench.tasks.shown()
        self.progress.setVisible(task is not None)
        if task and task.progress:
            self.activity.setText(task.progress.stage[:_STAGE_LETTERS])
            self.bar.setValue(round(_BAR_STEPS * task.progress.done))
