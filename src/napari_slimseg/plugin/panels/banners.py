"""What must not be missed, and stays until it is dealt with."""

from functools import partial

from qtpy.QtCore import QEvent, QObject, Qt

from napari_slimseg.plugin.napari_adapter import canvas_widget
from napari_slimseg.plugin.panels.axes_form import AxesForm
from napari_slimseg.plugin.panels.parts import STYLE, Context, Panel, text_label
from napari_slimseg.plugin.panels.status import Answers


class Banners(Panel):
    """They lie over the top of the canvas, so that no control moves when one comes."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.unsaved = Unsaved(context)
        self.offers = Offers(context)
        self.axes_form = AxesForm(context)
        self._banners = self.unsaved, self.offers, self.axes_form
        self._canvas = canvas_widget(self.stage.viewer)
        self.stack(*self._banners, stretch=False)
        self.column.setContentsMargins(6, 0, 6, 6)
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.setStyleSheet(STYLE)
        self.setParent(self._canvas.parentWidget())
        for watched in (self._canvas, self, *self._banners):
            watched.installEventFilter(self)
        self._place()

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        kind = event and event.type()
        if watched is self._canvas:
            is_due = kind == QEvent.Type.Resize
        elif watched is self:
            is_due = kind == QEvent.Type.LayoutRequest
        else:
            is_due = kind in (QEvent.Type.ShowToParent, QEvent.Type.HideToParent)
        if is_due:
            self._place()
        return False

    def _place(self) -> None:
        width = self._canvas.width()
        self.setVisible(any(not banner.isHidden() for banner in self._banners))
        self.setGeometry(self._canvas.x(), self._canvas.y(), width, max(0, self.heightForWidth(width)))
        self.raise_()


class Offers(Panel):
    """Unfinished work, offered back one piece at a time."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.text = text_label()
        self.text.setStyleSheet("border-left: 3px solid #e0a030; padding-left: 4px;")
        self.answers = Answers(context)
        self.stack(self.text, self.answers, stretch=False)
        self.listen(self.bench.recovery.changed, self._refresh)
        self.hide()

    def _refresh(self) -> None:
        recovery = self.bench.recovery
        self.setVisible(bool(recovery.offers))
        if recovery.offers:
            offer = recovery.offers[0]
            self.text.setText(offer.text)
            self.answers.offer({name: partial(recovery.answer, name) for name in (*offer.answers, "Later")})


class Unsaved(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.text = text_label()
        self.text.setStyleSheet("background: #8a2020; color: white; padding: 4px;")
        self.stack(self.text, stretch=False)
        self.listen(self.bench.saving_changed, self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        first, *others = self.bench.unsaved() or [""]
        self.text.setText(first + (f" So are {len(others)} more." if others else ""))
        self.setHidden(not first)
