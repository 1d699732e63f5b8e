"""Our keys. They work wherever the focus is, except in a text field, and yield to those of the user and of others."""

from collections.abc import Callable
from dataclasses import dataclass, field

from qtpy.QtCore import QEvent, QObject
from qtpy.QtGui import QKeyEvent, QKeySequence, QShortcut
from qtpy.QtWidgets import QAbstractSpinBox, QApplication, QMenu, QWidget

from napari_slimseg.errors import SlimSegError
from napari_slimseg.plugin.napari_adapter import binds_key, canvas_widget, main_window
from napari_slimseg.plugin.views.stage import Stage
from napari_slimseg.plugin.views.tags import tag_of
from napari_slimseg.workbench.keymap import Keymap

# napari's own keys for its painting tools, which last only while they are held, if that is long.
_NAPARIS = {"1": "Eraser", "2": "Brush", "3": "Polygon", "4": "Fill", "5": "Pick"}
_RESERVED = ("Space", "Return", "Enter", "Esc", "Tab")


@dataclass(frozen=True)
class Binding:
    """`controls` show the `tip` with the key."""

    shortcut: QShortcut
    tip: str
    controls: list[QWidget] = field(default_factory=list)


class Keys(QObject):
    """Qt's shortcuts, since napari's bindings need the focus on the canvas, lose to a layer's, and repeat."""

    def __init__(self, dock: QWidget, stage: Stage) -> None:
        super().__init__(dock)
        self.keymap = Keymap()
        self.bindings: dict[str, Binding] = {}
        self._dock = dock
        self._stage = stage
        self._window = main_window(stage.viewer)
        self._released_at: dict[int, int] = {}
        self._is_repeat = False
        self._window.installEventFilter(self)
        self.keymap.changed.connect(self.follow_keymap)
        QApplication.instance().focusChanged.connect(self._follow_focus)
        self._follow_focus(None, QApplication.focusWidget())

    def bind(
        self,
        name: str,
        key: str,
        action: Callable[[], object],
        *,
        tip: str = "",
        on_repeat: Callable[[], object] | None = None,
    ) -> Binding:
        """`key` is the default, as napari writes it, such as "Shift-N". A held key acts once, then does `on_repeat`."""

        def act() -> None:
            if not self._is_repeat:
                action()
            elif on_repeat:
                on_repeat()

        default = QKeySequence(key.replace("Control", "Ctrl").replace("Page", "Pg").replace("-", "+"))
        self.keymap.declare(name, default.toString())
        self.bindings[name] = Binding(QShortcut(default, self._dock), tip)
        self.bindings[name].shortcut.activated.connect(act)
        return self.bindings[name]

    def label(self, name: str) -> str:
        """A command's key as this system writes it."""
        return QKeySequence(self.keymap.key_of(name)).toString(QKeySequence.SequenceFormat.NativeText)

    def rebind(self, name: str, key: QKeySequence) -> None:
        """Qt would give a key that a menu has too to neither."""
        actions = (action for menu in self._window.findChildren(QMenu) for action in menu.actions())
        in_menus = any(key in action.shortcuts() for action in actions)
        if not key.isEmpty() and (in_menus or key.toString() in _RESERVED):
            raise SlimSegError(f"{key.toString()} is napari's; choose another key.")
        self.keymap.rebind(name, key.toString())

    def follow_keymap(self) -> None:
        for name, binding in self.bindings.items():
            binding.shortcut.setKey(QKeySequence(self.keymap.key_of(name)))
            for control in binding.controls:
                control.setToolTip(f"{binding.tip} ({key})" if (key := self.label(name)) else binding.tip)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        """Qt offers each key to the focused widget and its parents first. If one accepts, no shortcut gets it."""
        if not isinstance(event, QKeyEvent):
            return False
        if event.type() == QEvent.Type.KeyRelease:
            self._released_at[event.key()] = event.timestamp()
        if event.type() != QEvent.Type.ShortcutOverride:
            return False
        # X11 repeats a key as a release and a press at the same instant, and Qt often fails to flag those.
        since_release = event.timestamp() - self._released_at.get(event.key(), 0)
        self._is_repeat = event.isAutoRepeat() or (event.timestamp() > 0 and 0 <= since_release <= 1)
        key = QKeySequence(event.keyCombination())
        name = self.keymap.command_of(key.toString())
        # A box for a number would swallow letters too.
        is_letter_in_a_number = isinstance(watched, QAbstractSpinBox) and event.text().isalpha()
        if name is None or not (watched is self._window or is_letter_in_a_number):
            return False
        event.setAccepted(self._is_anothers(name, key))
        return True

    def _is_anothers(self, name: str, key: QKeySequence) -> bool:
        stage = self._stage
        active, view = stage.viewer.layers.selection.active, stage.view
        if binds_key(stage.viewer, key, by_class=False):
            return True
        if active is None:
            return False
        if _NAPARIS.get(key.toString()) == name and active is stage.mask_layer:
            return canvas_widget(stage.viewer).hasFocus()
        tag = tag_of(active)
        is_ours = tag.is_overlay or tag.image is not None or (view is not None and active in view.layers)
        return binds_key(active, key, by_class=not is_ours)

    def _follow_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if old is not None and old is not self._window:
            old.removeEventFilter(self)
        if new is not None and new.window() in (self._window, self._dock.window()):
            new.installEventFilter(self)
