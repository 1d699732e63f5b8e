"""The end of the loop: which case this is, the verdict on it, and the way to the next."""

from collections.abc import Callable

from qtpy.QtCore import Qt

from napari_slimseg.plugin.panels.parts import Command, Context, Panel, row, text_label
from napari_slimseg.workbench.review import Review

_ARROW_WIDTH = 26
_BUTTON_HEIGHT = 28


class AcceptBar(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        on = self._on_review
        self.title = text_label()
        self.title.setWordWrap(False)
        self.title.setStyleSheet("font-weight: bold")
        self.standing = text_label()
        self.standing.setWordWrap(False)
        self.standing.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.comment = self.text_field("Comment on this case", lambda text: self.bench.need_review().comment(text))
        self.accept = self.button(
            "Accept", self.bench.accept, "This mask is right, even if empty; go to the next case that waits", "N"
        )
        self.accept.native.setProperty("primary", True)
        self.bind("Shift-C", self._accept_and_stay, name="Accept and stay", tip="Again to take that back")
        self.skip = self.button("Skip", on(Review.skip), "Go to the next case that waits, keeping edits", "Shift-N")
        self.unusable = self.button(
            "Unusable", on(Review.reject), "Leave this case out and go on, or take that back", "Shift-U"
        )
        self.previous, self.next = (
            self.button(arrow, on(step), "") for arrow, step in (("◀", Review.previous), ("▶", Review.next))
        )
        self.bind(
            "PageUp", on(Review.previous), name="Previous case", tip="The one above in the list", control=self.previous
        )
        self.bind("PageDown", on(Review.next), name="Next case", tip="The one below in the list", control=self.next)
        buttons = self.previous, self.accept, self.skip, self.unusable, self.next
        for button in buttons:
            button.native.setFixedHeight(_BUTTON_HEIGHT)
        for arrow in (self.previous, self.next):
            arrow.native.setFixedWidth(_ARROW_WIDTH)
        verdicts = row(*buttons)
        verdicts.layout().setStretch(1, 1)
        self.stack(row(self.title, self.standing), self.comment, verdicts, stretch=False)
        self._review: Review | None = None
        for signal in (self.bench.study_opened, self.bench.edited, self.stage.changed):
            self.listen(signal, self._refresh)

    def _on_review(self, command: Callable[[Review], object]) -> Command:
        return lambda: command(self.bench.need_review())

    def _accept_and_stay(self) -> None:
        self.bench.tools.confirm_whole(not self.bench.need_case().annotation.standing.accepted)

    def _refresh(self) -> None:
        review, case, layer = self.bench.review, self.bench.case, self.stage.image_layer
        if review is not self._review:
            self._review = review
            if review:
                self.listen(review.changed, self._refresh)
        self.title.setText(case.name if case else layer.name if layer is not None else "")
        is_listed = review is not None and case is not None and case is review.case
        if review and is_listed and review.position in review.study.entries:
            self.standing.setText(review.progress())
        else:
            self.standing.setText("accepted" if case and case.annotation.standing.accepted else "")
        comment = case.work.notes.comment if case and is_listed else ""
        if comment != self.comment.text():
            self.comment.setText(comment)
        self.comment.setEnabled(is_listed)
        for button in (self.previous, self.skip, self.unusable, self.next):
            button.enabled = review is not None
