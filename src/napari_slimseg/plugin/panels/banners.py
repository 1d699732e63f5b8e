"""The head of the dock: what must not be missed, and stays until it is dealt with."""

from functools import partial

from napari_slimseg.plugin.panels.parts import Context, Panel, text_label
from napari_slimseg.plugin.panels.status import Answers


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
