"""Where to look, and saying that it is right: doubt, a second opinion, and confirming."""

from functools import partial

from magicgui.widgets import CheckBox

from napari_slimseg.plugin.panels.parts import Context, Panel, Picker, row


class ReviewTools(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        tools = self.bench.tools
        self._listed_for: object = None
        self.confirm = self.button(
            "Confirm slice", tools.confirm, "This slice, or this photo, is right; again to take that back", "C"
        )
        self.confirm_all = CheckBox(text="whole mask is right")
        self.explain(self.confirm_all, "Accept all of it, as for a complete mask from elsewhere", "Shift-C")
        self.next_doubt = self.button(
            "Most doubtful slice", tools.go_to_doubt, "Go to the next doubtful slice that is not confirmed", "D"
        )
        self.uncertainty = CheckBox(text="show doubt", value=tools.shows_doubt)
        self.explain(self.uncertainty, "Show where the model is unsure", "U")
        self.rival = Picker()
        self.compare = self.button(
            "Compare with", lambda: tools.compare(self.rival.value), "Show where the chosen model and this one disagree"
        )
        self.stack(
            row(self.confirm, self.confirm_all),
            row(self.next_doubt, self.uncertainty),
            row(self.compare, self.rival),
            stretch=False,
        )
        self.confirm_all.changed.connect(self._confirm_all)
        self.uncertainty.changed.connect(lambda show: self.run(partial(tools.show_doubt, show)))
        self.listen(self.bench.switched, self._refresh)
        self.listen(self.bench.edited, self._refresh)
        self.listen(self.bench.models_chosen, self._list_rivals)
        self._refresh()

    def _list_rivals(self) -> None:
        bench, kind = self.bench, self.bench.kind
        self._listed_for = bench.choice, kind
        first = bench.choice.model_names(kind)[:1]
        models = (model for model in bench.available_models() if model.card.grid.kind == kind)
        self.rival.offer([(model.name, model) for model in models if model.name not in first])

    def _refresh(self) -> None:
        bench, case = self.bench, self.bench.case
        if (bench.choice, bench.kind) != self._listed_for:
            self._list_rivals()
        with self.confirm_all.changed.blocked():
            self.confirm_all.value = bool(case and case.annotation.standing.accepted)
        self.confirm.native.setVisible(bench.kind == "scan")
        self.next_doubt.native.setVisible(bench.kind == "scan")

    def _confirm_all(self, whole: bool) -> None:
        self.run(partial(self.bench.tools.confirm_whole, whole))
        self._refresh()
