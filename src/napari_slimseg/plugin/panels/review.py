"""Where to look, and saying that a slice is right."""

from qtpy.QtWidgets import QSizePolicy

from napari_slimseg.plugin.panels.parts import Context, Panel, group, row
from napari_slimseg.plugin.views.orientation import PLANES


class ReviewTools(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        tools = self.bench.tools
        self.doubt = self.switch("Doubt", self._toggle_doubt, "Show where the model is unsure", "U")
        self.next_doubt = self.button(
            "Doubtful slice", tools.go_to_doubt, "Go to the next doubtful slice that is not confirmed", "D"
        )
        self.confirm = self.switch(
            "Confirm slice", tools.confirm, "The slice in the framed pane is right; again to take that back", "C"
        )
        line = row(self.doubt, self.next_doubt, self.confirm)
        # Its text changes with the pane, and its width must not.
        self.confirm.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        line.layout().setStretch(2, 1)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.stack(group("Check", line), stretch=False)
        for signal in (self.stage.planes.changed, self.bench.switched, self.bench.edited):
            self.listen(signal, self._refresh)
        self._refresh()

    def _toggle_doubt(self) -> None:
        self.bench.tools.show_doubt(not self.bench.tools.shows_doubt)
        self._refresh()

    def _refresh(self) -> None:
        case = self.bench.case
        shown = case.slice if case else None
        self.doubt.native.setChecked(self.bench.tools.shows_doubt)
        self.confirm.native.setChecked(bool(case and shown in case.annotation.standing.slices))
        self.confirm.native.setText(f"Confirm {list(PLANES)[shown[0]] if shown else 'slice'}")
        for button in (self.confirm, self.next_doubt):
            button.native.setVisible(self.bench.kind == "scan")
