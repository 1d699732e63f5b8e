"""The Segment tab: open, choose the models, run them, look, save."""

import gc
from functools import partial
from importlib import import_module
from pathlib import Path

from magicgui.widgets import PushButton

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.table import image_endings, mask_endings, mask_formats
from napari_slimseg.images.image import FLIP_AXES, WINDOWS
from napari_slimseg.inference.devices import DEVICES, GPUS, is_installed, obstacle
from napari_slimseg.plugin.panels.axes_form import AxesForm
from napari_slimseg.plugin.panels.models import ModelList
from napari_slimseg.plugin.panels.parts import Command, Context, Panel, labelled, row
from napari_slimseg.plugin.readers import choose
from napari_slimseg.plugin.views.layouts import UnknownOrientationError, own_image, world_axes
from napari_slimseg.plugin.views.orientation import PLANES, show_plane
from napari_slimseg.plugin.views.tags import image_layers, path_of
from napari_slimseg.workbench.files import refuse_input
from napari_slimseg.workbench.tasks import as_job


class SegmentPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        bench, segmenter = self.bench, self.bench.segmenter
        self._has_warmed_up = False
        self.image = self.picker(self.stage.take_in_hand)
        self.models = ModelList(context)
        self.device = self.picker(lambda name: bench.change_options(device=name), "auto takes a GPU where there is one")
        self.device.offer([(name, name) for name in DEVICES], bench.options.device)
        self.quality = self.picker(
            lambda name: bench.change_options(quality=name), "best averages four views, and is slower"
        )
        self.quality.offer([(name, name) for name in ("fast", "best")], bench.options.quality)
        self.axes_form = AxesForm(context)
        self.open_file = self.button("Open file", self._open_file, "Open a scan or a photo")
        self.open_dicom = self.button("Open DICOM", self._open_dicom, "Open a DICOM folder")
        self.open_mask = self.case_button("Open mask", self._open_mask, "Make a file this image's mask")
        self.use_layer = self.case_button(
            "Use layer", self.stage.use_layer, "Make a copy of the selected labels layer this image's mask"
        )
        self.save = self.button("Save mask", self._save, "Save the mask on the image's own grid")
        self.segment = self.case_button(
            "Segment", segmenter.segment, "Run the models. Edits and confirmed slices stay", "Shift-S"
        )
        self.segment_slice = self.case_button("This slice", segmenter.segment_slice, "Run them on this slice only")
        self.reset = self.case_button("Reset to prediction", segmenter.reset, "Drop all edits for a fresh prediction")
        self.windows = {
            name: self.button(name, partial(self._show_window, name), f"The {name} window") for name in WINDOWS
        }
        self.planes = {name: self.button(name, partial(self._show_plane, name), f"The {name} view") for name in PLANES}
        flips = {name: partial(self._flip, axis) for name, axis in FLIP_AXES.items()}
        self.flip = self.menu_button("flip", flips, "If the letters are wrong. Saving undoes the flip")
        self.scan_rows = row(*self.windows.values()), row(*self.planes.values(), self.flip)
        self.stack(
            row(self.open_file, self.open_dicom),
            labelled("Image", self.image),
            self.models,
            labelled("Run on", self.device, self.quality),
            self.axes_form,
            row(self.segment, self.segment_slice, self.reset),
            row(self.open_mask, self.use_layer, self.save),
            *self.scan_rows,
        )
        self.listen(self.stage.changed, self._refresh)
        self.listen(bench.models_chosen, self._warm_up)
        for gpu in filter(is_installed, GPUS):
            # Finding out imports torch.
            bench.tasks.start(self, gpu, as_job(partial(obstacle, gpu)), partial(self._explain, gpu), quiet=True)

    def _explain(self, gpu: str, reason: str | None) -> None:
        if reason:
            self.device.setItemText(DEVICES.index(gpu), f"{gpu} (not in use: {reason})")
            self.device.setToolTip(f"The GPU is not in use: {reason}.")

    def case_button(self, text: str, command: Command, tip: str, key: str | None = None) -> PushButton:
        """A button that first makes a case of the image in hand, asking how it lies if need be."""

        def on_a_case() -> None:
            try:
                self.stage.need_view()
            except UnknownOrientationError:
                self.axes_form.ask(self.stage.need_image(), then=on_a_case)
            else:
                command()

        return self.button(text, on_a_case, tip, key)

    def _refresh(self) -> None:
        in_hand = self.stage.image_layer
        choices = [(layer.name, layer) for layer in image_layers(self.stage.viewer.layers)]
        self.image.offer(choices, in_hand.name if in_hand else "")
        for part in (*self.scan_rows, self.segment_slice.native):
            part.setVisible(self.bench.kind == "scan")
        self._warm_up()

    def _warm_up(self) -> None:
        if self.stage.image_layer is None:
            return
        if not self._has_warmed_up:
            self._has_warmed_up = True
            # napari would import it on the GUI thread, for the first labels layer.
            self.bench.tasks.start(self, "import", as_job(partial(import_module, "pandas")), quiet=True)
        # The imports make a full garbage collection due, which would otherwise fall on the first click.
        self.bench.segmenter.warm_up(then=gc.collect)

    def _open_file(self) -> None:
        if path := self.ask_file("A scan or photo", image_endings()):
            self.bench.files.open_image(path, choose)

    def _open_dicom(self) -> None:
        if path := self.ask_folder("A DICOM folder"):
            self.bench.files.open_image(path, choose)

    def _open_mask(self) -> None:
        case = self.bench.need_case()
        if path := self.ask_file("A mask", mask_endings()):
            self.bench.files.open_mask(path, case)

    def _show_window(self, name: str) -> None:
        self.stage.need_image().contrast_limits = WINDOWS[name]

    def _show_plane(self, name: str) -> None:
        layer = self.stage.need_image()
        if axes := world_axes(layer):
            show_plane(self.stage.viewer, axes, name)
        elif layer.ndim == 3:
            self.axes_form.ask(layer, then=partial(self._show_plane, name))

    def _flip(self, axis: int) -> None:
        """Another's volume has no header to mend, only the user's own word on its axes."""
        layer = self.stage.need_image()
        if own_image(layer):
            self.stage.need_view()
            self.bench.segmenter.flip(axis)
        elif self.stage.view:
            raise SlimSegError("Its mask was made for the axes as they are; remove that layer first.")
        else:
            self.axes_form.ask(layer, then=lambda: None)

    def _save(self) -> None:
        case = self.bench.need_case()
        formats = {known.title: known.ending for known in mask_formats(case.image.kind)}
        folder = case.path.parent if case.path else Path.cwd()
        if path := self.ask_where("Save the mask", folder / f"{case.image.name}_seg", formats):
            refuse_input(path, map(path_of, image_layers(self.stage.viewer.layers)))
            self.bench.files.save_mask(path, case)
