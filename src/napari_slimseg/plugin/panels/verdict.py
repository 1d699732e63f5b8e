"""Old against new, and the choice between them."""

from napari_slimseg.analysis.tables import Row
from napari_slimseg.plugin.panels.parts import Context, Panel, row, text_label
from napari_slimseg.plugin.panels.results import ResultTable


class VerdictView(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        teaching = self.bench.teaching
        self.text = text_label()
        self.table = ResultTable(decimals=3)
        self.use = self.button("Use it", teaching.adopt, "Choose the new model, and re-predict what nobody vouched for")
        self.back = self.button(
            "Go back", teaching.go_back, "Choose the earlier model again, and restore its masks", "Shift-B"
        )
        self.go_on = self.button("Go on", teaching.go_on, "Train the new model further, from where it stopped")
        self.stack(row(self.use, self.back, self.go_on), self.text, self.table, stretch=False)
        self.listen(teaching.changed, self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        teaching = self.bench.teaching
        outcome = None if teaching.run else teaching.outcome
        self.setHidden(outcome is None)
        self.back.enabled = bool(outcome and outcome.adoption)
        if outcome is None:
            return
        self.text.setText(outcome.text)
        self.use.enabled = outcome.adoption is None
        verdict = outcome.model.card.verdict
        scores = verdict.before.items() if verdict else ()
        rows: list[Row] = [{"class": name, "old": old, "new": verdict.after[name]} for name, old in scores if verdict]
        self.table.show_rows(rows)
        self.table.setVisible(len(rows) > 1)
