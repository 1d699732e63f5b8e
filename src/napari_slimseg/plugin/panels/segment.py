"""The head of the dock: getting a mask, from the models or from elsewhere, and taking edits back."""

import gc
from functools import partial
from importlib import import_module
from pathlib import Path

from napari_slimseg.formats.table import mask_endings, mask_formats
from napari_slimseg.plugin.panels.axes_form import AxesForm
from napari_slimseg.plugin.panels.parts import Command, Context, Panel, group, row
from napari_slimseg.plugin.views.layouts import UnknownOrientationError
from napari_slimseg.plugin.views.tags import image_layers, path_of
from napari_slimseg.workbench.files import refuse_input
from napari_slimseg.workbench.tasks import as_job


class SegmentPanel(Panel):
    def __init__(self, context: Context, axes_form: AxesForm) -> None:
        super().__init__(context)
        bench, segmenter = self.bench, self.bench.segmenter
        self._axes_form = axes_form
        self.segment = self.button(
            "Segment", self._on_a_case(segmenter.segment), "Run the models. Edits and confirmed slices stay", "Shift-S"
        )
        self.more = self.menu_button("More", {}, "Start afresh, take a mask from elsewhere, or save this one")
        self.more.native.menu().aboutToShow.connect(self.list_commands)
        self.undo = self.button("Undo", bench.undo, "")
        self.redo = self.button("Redo", bench.redo, "")
        tip = "Take back the last edit, or the acceptance that led here"
        self.bind("Control-Z", bench.undo, name="Undo", tip=tip, on_repeat=bench.undo_edit, control=self.undo)
        tip = "Make that edit again"
        self.bind("Control-Shift-Z", bench.redo, name="Redo", tip=tip, on_repeat=bench.redo, control=self.redo)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.stack(group("Mask", row(self.segment, self.more, self.undo, self.redo)), stretch=False)
        self.listen(self.stage.changed, self._warm_up)
        self.listen(bench.models_chosen, self._warm_up)
        # napari would import it on the GUI thread, for the first labels layer.
        bench.tasks.start(self, "import", as_job(partial(import_module, "pandas")), quiet=True)

    def list_commands(self) -> None:
        bench, kind = self.bench, self.bench.kind
        commands: dict[str, Command] = {"Segment this slice": bench.segmenter.segment_slice} if kind == "scan" else {}
        commands |= {
            "Reset to prediction": bench.segmenter.reset,
            "Open mask…": self._open_mask,
            "Use layer as the mask": self.stage.use_layer,
            "Save mask…": self._save,
        }
        first = bench.choice.model_names(kind)[:1]
        for model in bench.available_models():
            if model.card.grid.kind == kind and model.name not in first:
                commands[f"Compare with {model.name}"] = partial(bench.tools.compare, model)
        self.fill_menu(self.more, {name: self._on_a_case(command) for name, command in commands.items()})

    def _on_a_case(self, command: Command) -> Command:
        """First make a case of the image in hand, asking how it lies if need be."""

        def on_a_case() -> None:
            try:
                self.stage.need_view()
            except UnknownOrientationError:
                self._axes_form.ask(self.stage.need_image(), then=on_a_case)
            else:
                command()

        return on_a_case

    def _warm_up(self) -> None:
        if self.stage.image_layer is None:
            return
        # The imports make a full garbage collection due, which would otherwise fall on the first click.
        self.bench.segmenter.warm_up(then=gc.collect)

    def _open_mask(self) -> None:
        case = self.bench.need_case()
        if path := self.ask_file("A mask", mask_endings()):
            self.bench.files.open_mask(path, case)

    def _save(self) -> None:
        case = self.bench.need_case()
        formats = {known.title: known.ending for known in mask_formats(case.image.kind)}
        folder = case.path.parent if case.path else Path.cwd()
        if path := self.ask_where("Save the mask", folder / f"{case.image.name}_seg", formats):
            refuse_input(path, map(path_of, image_layers(self.stage.viewer.layers)))
            self.bench.files.save_mask(path, case)
