"""The models that run, in their order. In a study this is its protocol."""

from qtpy.QtWidgets import QWidget

from napari_slimseg.models.model import Model
from napari_slimseg.plugin.panels.library import LibraryWindow
from napari_slimseg.plugin.panels.parts import Context, Panel, Picker, fix_lines, labelled, text_label

_NONE = "none"


class ModelList(Panel):
    """One drop-down for each chosen model, and one more for the next."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.pickers: list[Picker] = []
        self._rows: list[QWidget] = []
        self._models: dict[str, Model] = {}
        self._shown: object = None
        self.column.setContentsMargins(0, 0, 0, 0)
        self.about = text_label()
        self.library: LibraryWindow | None = None
        self.show_all = self.button("All models…", self._show_library, "Their scores, terms and known failures")
        self.stack(self.about, self.show_all, stretch=False)
        self.listen(self.bench.switched, self._refresh_if_another)
        self.listen(self.bench.models_chosen, self._refresh)
        self._refresh()

    def _refresh_if_another(self) -> None:
        if (self.bench.choice, self.bench.kind) != self._shown:
            self._refresh()

    def _refresh(self) -> None:
        bench, kind = self.bench, self.bench.kind
        self._shown = bench.choice, kind
        self._models = {model.name: model for model in bench.available_models()}
        names = bench.choice.model_names(kind)
        while len(self.pickers) <= len(names):
            self._add_row()
        # Those that suit the image come first; the others are there for whoever wants to run them anyway.
        models = sorted(self._models.values(), key=lambda model: model.card.grid.kind != kind)
        choices = [(_NONE, None), *((self._title(model.name), model.name) for model in models)]
        for place, (picker, line) in enumerate(zip(self.pickers, self._rows, strict=True)):
            line.setVisible(place <= len(names))
            chosen = names[place] if place < len(names) else None
            missing = [(self._title(chosen), chosen)] if chosen and chosen not in self._models else []
            picker.offer([*choices, *missing], self._title(chosen) if chosen else _NONE)
        self.about.setText("\n".join(_about(self._models[name]) for name in names if name in self._models))
        fix_lines(self.about, 2 * len(names))

    def _show_library(self) -> None:
        self.library = self.library or LibraryWindow(self.context, self)
        self.library.panel.refresh()
        self.library.panel.select(self.pickers[0].value or "")
        self.library.show()
        self.library.raise_()

    def _title(self, name: str) -> str:
        if name not in self._models:
            return f"{name} (missing)"
        kind = self._models[name].card.grid.kind
        return name if kind == self.bench.kind else f"{name} (for {kind}s)"

    def _add_row(self) -> None:
        place = len(self.pickers)
        self.pickers.append(self.picker(self._pick, "A later model adds its classes to the mask"))
        self._rows.append(labelled("then" if place else "Model", self.pickers[-1]))
        self.column.insertWidget(place, self._rows[-1])

    def _pick(self, _name: str | None) -> None:
        shown = (picker.value for picker, line in zip(self.pickers, self._rows, strict=True) if not line.isHidden())
        try:
            self.bench.choose_models([self._models[name] for name in dict.fromkeys(shown) if name in self._models])
        finally:
            self._refresh()


def _about(model: Model) -> str:
    return f"{model.card.architecture.family}: {model.card.headline}."
