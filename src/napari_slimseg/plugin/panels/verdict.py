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
        self.use = self.button("Use new model", teaching.adopt, "Choose it, and re-predict what nobody vouched for")
        self.back = self.button("Go back", teaching.go_back, "Choose the earlier model again, and re-predict")
        self.stack(self.text, row(self.use, self.back), self.table, stretch=False)
        self.listen(teaching.changed, self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        outcome = self.bench.teaching.outcome
        self.setHidden(outcome is None)
        if outcome is None:
            return
        verdict = outcome.model.card.verdict
        self.text.setText(outcome.text)
        self.use.enabled = outcome.before is None
        self.back.enabled = outcome.before is not None
        self.table.setVisible(verdict is not None)
        if verdict:
            rows: list[Row] = [
                {"class": name, "old": old, "new": verdict.after[name]} for name, old in verdict.before.items()
            ]
            self.table.show_rows(rows)
