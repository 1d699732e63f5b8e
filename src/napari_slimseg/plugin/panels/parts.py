"""Small building blocks, so that every panel looks and fails alike."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from magicgui.widgets import Container, PushButton, Widget
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QFileDialog, QHBoxLayout, QLabel, QMenu, QSizePolicy, QVBoxLayout, QWidget

from napari_slimseg.plugin.workspace import Actions, Workspace

Part: TypeAlias = QWidget | Widget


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


def row(*parts: Part) -> QWidget:
    widget = QWidget()
    layout = QHBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        layout.addWidget(native(part))
    return widget


def form(*fields: Widget) -> Container[Widget]:
    container: Container[Widget] = Container(widgets=fields)
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(3)
    for field in fields:
        native(field).setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    for label in container.native.findChildren(QLabel):
        if label.text() in {field.label for field in fields}:
            label.setMinimumWidth(max(label.minimumWidth(), 66))
    return container


class Panel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 4, 0, 0)
        self.column.setSpacing(4)

    def stack(self, *parts: Part, stretch: bool = True) -> None:
        for part in parts:
            self.column.addWidget(native(part))
        if stretch:
            self.column.addStretch()

    def button(self, text: str, action: Callable[[], object], tip: str, key: str | None = None) -> PushButton:
        button = PushButton(text=text)
        button.clicked.connect(self.workspace.guarded(action))
        self.explain(button, tip, key)
        return button

    def menu_button(self, text: str, actions: Actions, tip: str) -> PushButton:
        button, menu = PushButton(text=text), QMenu(self)
        for name, action in actions.items():
            menu.addAction(name, self.workspace.guarded(action))
        button.native.setMenu(menu)
        self.explain(button, tip, None)
        return button

    def explain(self, control: Widget, tip: str, key: str | None, action: Callable[[], object] | None = None) -> None:
        """Give a control its tooltip and its key, which clicks it unless there is another `action`."""
        control.tooltip = f"{tip} ({key})" if key else tip
        if isinstance(control.native, QAbstractButton):
            # Keys and the space bar belong to the canvas.
            control.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        if key:
            self.bind(key, action or control.native.click)

    def bind(self, key: str, action: Callable[[], object]) -> None:
        viewer = self.workspace.viewer
        viewer.bind_key(key, lambda _: self.workspace.guarded(action)(), overwrite=True)
        self.workspace.on_close(lambda: viewer.bind_key(key, None, overwrite=True))

    def ask_file(self, title: str) -> Path | None:
        return _chosen(QFileDialog.getOpenFileName(self, title)[0])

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
