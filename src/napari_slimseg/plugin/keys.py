"""Our keys. They work wherever the focus is, except in a text field, and yield to those of the user and of others."""

from collections.abc import Callable

from qtpy.QtCore import QEvent, QObject
from qtpy.QtGui import QKeyEvent, QKeySequence, QShortcut
from qtpy.QtWidgets import QAbstractSpinBox, QApplication, QWidget

from napari_slimseg.plugin.napari_adapter import binds_key, canvas_widget, main_window
from napari_slimseg.plugin.views.stage import Stage
from napari_slimseg.plugin.views.tags import tag_of

# napari's own keys for its painting tools. With the image selected they would move the image off its mask.
PAINT_MODES = {"1": "erase", "2": "paint", "3": "polygon", "4": "fill", "5": "pick"}


class Keys(QObject):
    """Qt's shortcuts, since napari's bindings need the focus on the canvas, lose to a layer's, and repeat."""

    def __init__(self, dock: QWidget, stage: Stage) -> None:
        super().__init__(dock)
        self._dock = dock
        self._stage = stage
        self._names: dict[str, str] = {}
        self._window = main_window(stage.viewer)
        self._released_at: dict[int, int] = {}
        self._is_repeat = False
        self._window.installEventFilter(self)
        QApplication.instance().focusChanged.connect(self._follow_focus)
        self._follow_focus(None, QApplication.focusWidget())

    def bind(self, key: str, action: Callable[[], object], *, on_repeat: Callable[[], object] | None = None) -> None:
        """`key` is as napari writes it, such as "Shift-N". A held key acts once, and then does `on_repeat`."""
        sequence = QKeySequence(key.replace("Control", "Ctrl").replace("Page", "Pg").replace("-", "+"))
        self._names[sequence.toString()] = key

        def act() -> None:
            if not self._is_repeat:
                action()
            elif on_repeat:
                on_repeat()

        QShortcut(sequence, self._dock).activated.connect(act)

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
        key = self._names.get(QKeySequence(event.keyCombination()).toString())
        # A box for a number would swallow letters too.
        is_letter_in_a_number = isinstance(watched, QAbstractSpinBox) and event.text().isalpha()
        if key is None or not (watched is self._window or is_letter_in_a_number):
            return False
        event.setAccepted(self._is_anothers(key))
        return True

    def _is_anothers(self, key: str) -> bool:
        stage = self._stage
        active, view = stage.viewer.layers.selection.active, stage.view
        if binds_key(stage.viewer, key, by_class=False):
            return True
        if active is None:
            return False
        if key in PAINT_MODES and active is stage.mask_layer:
            return canvas_widget(stage.viewer).hasFocus()
        tag = tag_of(active)
        is_ours = tag.is_overlay or tag.image is not None or (view is not None and active in view.layers)
        return binds_key(active, key, by_class=not is_ours)

    def _follow_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if old is not None and old is not self._window:
            old.removeEventFilter(self)
        if new is not None and new.window() in (self._window, self._dock.window()):
            new.installEventFilter(self)
