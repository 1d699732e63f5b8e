"""Old against new, and the choice between them."""

from napari_slimseg.analysis.tables import Row
from napari_slimseg.models.model import Model
from napari_slimseg.plugin.panels.parts import Panel, row, text_label
from napari_slimseg.plugin.panels.results import ResultTable
from napari_slimseg.plugin.segmenting import Segmentation
from napari_slimseg.plugin.workspace import Workspace


class VerdictView(Panel):
    """Only a model that was measured to be better is chosen without a click."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.text = text_label()
        self.table = ResultTable(decimals=3)
        self.use = self.button(
            "Use new model", lambda: self._use(self.new), "Choose it, and re-predict what nobody vouched for"
        )
        self.back = self.button(
            "Go back", lambda: self._use(self.old), "Choose the earlier model again, and re-predict"
        )
        self.stack(self.text, row(self.use, self.back), self.table, stretch=False)
        self.hide()

    def judge(self, model: Model) -> None:
        workspace, verdict, kind = self.workspace, model.card.verdict, model.card.grid.kind
        self.new, self.old = model, workspace.model_for(kind)
        self.table.setVisible(verdict is not None)
        self.use.enabled, self.back.enabled = True, False
        self.show()
        if verdict is None:
            reason = (
                "too little could be held back to judge it by"
                if model.card.parent
                else "it has no parent to compare with"
            )
            self.text.setText(f"{model.name} is saved. There is no verdict: {reason}.")
        else:
            rows: list[Row] = [
                {"class": name, "old": old, "new": verdict.after[name]} for name, old in verdict.before.items()
            ]
            self.table.show_rows(rows)
            before, after = verdict.means
            finding = "is better" if verdict.is_better else "is NOT better, and was not chosen"
            self.text.setText(f"{model.name} {finding}: Dice {before:.3f} → {after:.3f} on {verdict.held_back}.")
        if verdict and verdict.is_better and model.card.parent == self.old.name:
            self._use(model)
        else:
            workspace.choose_model(self.old)  # Lists the new model everywhere.

    def _use(self, model: Model) -> None:
        workspace = self.workspace
        workspace.choose_model(model)
        self.use.enabled, self.back.enabled = model is not self.new, model is self.new
        if (
            workspace.image_layer
            and workspace.kind == model.card.grid.kind
            and not (workspace.mask and workspace.mask.annotation.confirmed.whole)
        ):
            Segmentation(workspace, into=workspace.mask).start()
