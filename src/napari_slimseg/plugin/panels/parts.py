"""Small building blocks, so that every panel looks and fails alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import Container, PushButton, Widget
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QComboBox,
    QFileDialog,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QMenu,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_slimseg.plugin.keys import Keys
from napari_slimseg.plugin.napari_adapter import canvas_widget
from napari_slimseg.plugin.views.hand import Hand
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.stage import Stage

type Part = QWidget | Widget
Command = Callable[[], object]

ACCENT = "#1769c2"
STYLE = f"""
    QPushButton {{ padding: 3px 4px; }}
    QPushButton:checked {{ background: {ACCENT}; color: white; }}
    QPushButton[primary="true"] {{ background: #23854a; color: white; font-weight: bold; padding: 5px; }}
    QPushButton[primary="true"]:hover {{ background: #2a9c57; }}
    QPushButton[menu="true"] {{ padding-right: 12px; }}
    QComboBox {{ padding: 2px 2px 2px 5px; }}
    QTabBar::tab {{ padding: 4px 8px; }}
    QLabel[heading="true"] {{ color: #8f98a5; padding: 0; margin: 0; }}
"""

_LABEL_WIDTH = 74
_HEADING_WIDTH = 46


@dataclass(frozen=True)
class Context:
    """What the panels of one dock share. `links` end when the dock closes."""

    stage: Stage
    keys: Keys
    links: Links
    hand: Hand


def native(part: Part) -> QWidget:
    widget: QWidget = part.native if isinstance(part, Widget) else part
    return widget


def text_label(text: str = "") -> QLabel:
    """A wrapping label that never reads users' text as HTML."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def fix_lines(widget: QWidget, lines: int) -> None:
    """Give it the height of some lines of text, in whichever font napari sets later."""
    widget.setStyleSheet(f".{type(widget).__name__} {{ min-height: {lines + 0.2}em; max-height: {lines + 0.2}em; }}")


def literal(text: str) -> str:
    """For a button or a menu, where an ampersand would mark a key."""
    return text.replace("&", "&&")


def row(*parts: Part) -> QWidget:
    widget = QWidget()
    layout = QHBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        layout.addWidget(native(part))
    return widget


def labelled(text: str, *parts: Part) -> QWidget:
    label = QLabel(text)
    label.setFixedWidth(_LABEL_WIDTH)
    return row(label, *parts)


def heading(text: str) -> QLabel:
    label = QLabel(text)
    label.setProperty("heading", True)
    return label


def group(title: str, *rows: QWidget) -> QWidget:
    """Rows of controls, with their name at the left."""
    widget = QWidget()
    grid = QGridLayout(widget)
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setSpacing(2)
    grid.addWidget(heading(title), 0, 0)
    grid.setColumnMinimumWidth(0, _HEADING_WIDTH)
    grid.setColumnStretch(1, 1)
    for line, controls in enumerate(rows):
        controls.layout().setSpacing(2)
        grid.addWidget(controls, line, 1)
    return widget


def number_box[Box: Widget](box: Box, tip: str, widest: str = "20.00 mm") -> Box:
    """Without napari's two large buttons, it fits in a row of tools."""
    box.tooltip = tip
    box.native.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
    box.native.setKeyboardTracking(False)
    box.native.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
    width = f"{len(widest) / 2}em"  # Unlike the font's metrics now, this holds once napari has set its font.
    box.native.setStyleSheet(f"min-width: {width}; max-width: {width}; min-height: 16px; padding: 1px")
    return box


def form(*fields: Widget) -> Container[Widget]:
    container: Container[Widget] = Container(widgets=fields)
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(3)
    for field in fields:
        native(field).setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    for label in container.native.findChildren(QLabel):
        if label.text() in {field.label for field in fields}:
            label.setMinimumWidth(max(label.minimumWidth(), _LABEL_WIDTH))
    return container


class Picker(QComboBox):
    """A drop-down that only shows what it is told, and calls `on_pick` only for what the user picks."""

    def __init__(self, on_pick: Callable[[Any], object] = lambda _: None, tip: str = "") -> None:
        super().__init__()
        self.values: list[Any] = []
        self.setToolTip(tip)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.activated.connect(lambda index: on_pick(self.values[index]))

    @property
    def value(self) -> Any:
        return self.values[self.currentIndex()] if self.currentIndex() >= 0 else None

    def offer(self, choices: Sequence[tuple[str, Any]], current: str | None = None) -> None:
        """Without the text of a `current` choice, the one on show stays if it is still offered."""
        texts, shown = [text for text, _ in choices], self.currentText() if current is None else current
        self.values = [value for _, value in choices]
        if texts != [self.itemText(index) for index in range(self.count())]:
            self.clear()
            self.addItems(texts)
        self.setCurrentIndex(texts.index(shown) if shown in texts else min(0, len(texts) - 1))


class Panel(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.stage = context.stage
        self.bench = context.stage.bench
        self.listen = context.links.connect
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 4, 0, 0)
        self.column.setSpacing(4)

    def stack(self, *parts: Part, stretch: bool = True) -> None:
        for part in parts:
            self.column.addWidget(native(part))
        if stretch:
            self.column.addStretch()

    def keep_low(self) -> None:
        """Leave a page's spare height to others."""
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)

    def run(self, command: Command) -> None:
        """Whatever was being typed is done with, so the keys are the canvas's again."""
        self.focus_canvas()
        self.bench.command(command)

    def focus_canvas(self) -> None:
        canvas_widget(self.stage.viewer).setFocus()

    def button(self, text: str, command: Command, tip: str, key: str | None = None) -> PushButton:
        button = PushButton(text=literal(text))
        button.clicked.connect(lambda: self.run(command))
        self.explain(button, tip, key)
        return button

    def switch(self, text: str, command: Command, tip: str, key: str | None = None) -> PushButton:
        """A button that is lit only by `setChecked`, so that it shows what is so, whatever became of a click."""
        button = PushButton(text=literal(text))
        button.native.setCheckable(True)

        def press(is_checked: bool) -> None:
            button.native.setChecked(not is_checked)
            self.run(command)

        button.native.clicked.connect(press)
        self.explain(button, tip, key)
        return button

    def menu_button(self, text: str, commands: Mapping[str, Command], tip: str) -> PushButton:
        button = PushButton(text=text)
        button.native.setMenu(QMenu(self))
        button.native.setProperty("menu", True)
        self.fill_menu(button, commands)
        self.explain(button, tip, None)
        return button

    def fill_menu(self, button: PushButton, commands: Mapping[str, Command]) -> None:
        menu = button.native.menu()
        menu.clear()
        for name, command in commands.items():
            menu.addAction(literal(name), lambda command=command: self.run(command))

    def picker(self, on_pick: Callable[[Any], object], tip: str = "") -> Picker:
        return Picker(lambda value: self.run(lambda: on_pick(value)), tip)

    def text_field(self, hint: str, on_edit: Callable[[str], object]) -> QLineEdit:
        field = QLineEdit()
        field.setPlaceholderText(hint)
        field.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        field.textEdited.connect(lambda text: self.bench.attempt(lambda: on_edit(text)))
        field.returnPressed.connect(self.focus_canvas)
        return field

    def explain(self, control: Widget, tip: str, key: str | None) -> None:
        """Give a control its tooltip, and the key that clicks it."""
        control.tooltip = tip
        if isinstance(control.native, QAbstractButton):
            # The space bar belongs to the canvas.
            control.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        if key:
            binding = self.context.keys.bind(control.native.text(), key, control.native.click, tip=tip)
            binding.controls.append(control.native)

    def bind(
        self,
        key: str,
        command: Command,
        *,
        name: str,
        tip: str = "",
        on_repeat: Command | None = None,
        control: Widget | None = None,
    ) -> None:
        """Give a command a key, under a `name` in the list of keys. The tooltip of a `control` tells of it."""
        again = partial(self.run, on_repeat) if on_repeat else None
        binding = self.context.keys.bind(name, key, partial(self.run, command), tip=tip, on_repeat=again)
        if control is not None:
            binding.controls.append(control.native)

    def ask_file(self, title: str, endings: Sequence[str]) -> Path | None:
        patterns = " ".join(f"*{ending}" for ending in endings)
        return _chosen(QFileDialog.getOpenFileName(self, title, "", f"All files (*);;{title} ({patterns})")[0])

    def ask_folder(self, title: str) -> Path | None:
        return _chosen(QFileDialog.getExistingDirectory(self, title))

    def ask_where(self, title: str, suggestion: Path, formats: dict[str, str]) -> Path | None:
        """Ask for a file to write. `formats` maps descriptions to endings, and the chosen one is added if missing."""
        filters = {f"{name} (*{ending})": ending for name, ending in formats.items()}
        name, chosen = QFileDialog.getSaveFileName(self, title, str(suggestion), ";;".join(filters))
        if not name or "." in Path(name).name:
            return _chosen(name)
        completed = Path(name + filters.get(chosen, next(iter(formats.values()))))
        return self.ask_where(title, completed, formats) if completed.exists() else completed


def _chosen(name: str) -> Path | None:
    return Path(name) if name else None
