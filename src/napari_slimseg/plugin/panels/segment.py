"""The Segment tab: open, choose a model, run it, look, save."""

import gc
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from magicgui.widgets import ComboBox
from napari import layers

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.names import MASK_FORMATS
from napari_slimseg.formats.opening import list_images
from napari_slimseg.formats.sources import Source
from napari_slimseg.images import Image, Scan
from napari_slimseg.images.image import FLIP_AXES, WINDOWS
from napari_slimseg.inference.devices import DEVICES
from napari_slimseg.inference.runtimes import runtime_for
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import installed_models
from napari_slimseg.plugin.layers import (
    UnknownOrientationError,
    image_layer_data,
    image_layers,
    image_of,
    layout_of,
    tag_of,
    world_axes,
)
from napari_slimseg.plugin.orientation import PLANES, show_orientation, show_plane
from napari_slimseg.plugin.panels.axes_form import AxesForm
from napari_slimseg.plugin.panels.parts import Panel, form, row, text_label
from napari_slimseg.plugin.readers import choose, read_mask
from napari_slimseg.plugin.runner import Task, as_job
from napari_slimseg.plugin.segmenting import Segmentation
from napari_slimseg.plugin.slicing import centre_on
from napari_slimseg.plugin.workspace import Workspace
from napari_slimseg.plugin.writers import refuse_input

_FORMAT_NAMES = {"nifti": "NIfTI", "nrrd": "3D Slicer segmentation", "dicom-seg": "DICOM SEG", "stl": "STL surfaces"}


class SegmentPanel(Panel):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._models = installed_models()
        self._task: Task | None = None
        self._warmed: set[Model] = set()
        self.image = ComboBox(
            label="Image", choices=lambda _: [(layer.name, layer) for layer in image_layers(workspace.viewer.layers)]
        )
        self.model = ComboBox(label="Model", choices=lambda _: self._model_choices())
        self.device = ComboBox(label="Device", choices=DEVICES, tooltip="auto takes a GPU where there is one")
        self.quality = ComboBox(
            label="Quality", choices=("fast", "best"), tooltip="best averages four views and both families"
        )
        self.about = text_label()
        self.axes_form = AxesForm(workspace)
        self.run = self.button("Segment", self.segment, "Run the model. Edits and confirmed slices stay", "Shift-S")
        self.run_slice = self.button("This slice", partial(self.segment, one_slice=True), "Run it on this slice only")
        self.windows = {
            name: self.button(name, partial(self._show_window, name), f"The {name} window") for name in WINDOWS
        }
        self.planes = {name: self.button(name, partial(self._show_plane, name), f"The {name} view") for name in PLANES}
        flips = {name: partial(self.flip_scan, axis) for name, axis in FLIP_AXES.items()}
        self.flip = self.menu_button("flip", flips, "If the letters are wrong. Saving undoes the flip")
        self.scan_rows = row(*self.windows.values()), row(*self.planes.values(), self.flip)
        self.open_file = self.button(
            "Open file", lambda: self.open(self.ask_file("A scan or photo")), "Open a scan or a photo"
        )
        self.open_dicom = self.button(
            "Open DICOM", lambda: self.open(self.ask_folder("A DICOM folder")), "Open a DICOM folder"
        )
        self.open_mask = self.button(
            "Open mask", self._open_mask, "Lay a mask on the image, by position in the patient"
        )
        self.save = self.button("Save mask", self._save, "Save the mask on the image's own grid")
        self.stack(
            row(self.open_file, self.open_dicom, self.open_mask),
            form(self.image, self.model, self.device, self.quality),
            self.about,
            self.axes_form,
            row(self.run, self.run_slice, self.save),
            *self.scan_rows,
        )
        self.image.changed.connect(self._on_image)
        self.model.changed.connect(lambda model: workspace.choose_model(model, workspace.kind))
        self.device.changed.connect(lambda device: workspace.change_options(device=device))
        self.quality.changed.connect(lambda quality: workspace.change_options(quality=quality))
        workspace.switched.connect(self._refresh)
        workspace.model_chosen.connect(self._on_model)

    def _model_choices(self) -> list[tuple[str, Model]]:
        """Those that suit the image come first; the others are there for whoever wants to run them anyway."""
        suited = [(model.name, model) for model in self._models if model.card.grid.kind == self.workspace.kind]
        others = [model for model in self._models if model.card.grid.kind != self.workspace.kind]
        return suited + [(f"{model.name} (for {model.card.grid.kind}s)", model) for model in others]

    def _on_image(self, layer: layers.Image | None) -> None:
        if layer is not None and layer is not self.workspace.image_layer:
            self._bring_forward(layer)

    def _bring_forward(self, layer: layers.Image) -> None:
        """Show one image with its masks, so that another patient's labels never lie over it."""
        viewer = self.workspace.viewer
        own = [layer, *(mask.layer for mask in self.workspace.masks() if mask.image_layer is layer)]
        for other in [*image_layers(viewer.layers), *(mask.layer for mask in self.workspace.masks())]:
            other.visible = other in own
        viewer.layers.selection.active = layer
        if len(own) < len(viewer.layers):
            centre_on(viewer, layer)
        show_orientation(viewer)

    def _on_model(self) -> None:
        self._models = list(dict.fromkeys([*installed_models(), *self.workspace.models.values()]))
        self._refresh()

    def _refresh(self) -> None:
        workspace, model = self.workspace, self.workspace.model
        for box, value in ((self.image, workspace.image_layer), (self.model, model)):
            with box.changed.blocked():
                box.reset_choices()
                if value is not None:
                    box.value = value
        card, classes = model.card, ", ".join(entry.name for entry in model.card.classes[:12])
        self.about.setText(f"{card.architecture.family}, {model.megabytes:.1f} MB. {card.headline}.\nFinds {classes}.")
        for part in (*self.scan_rows, self.run_slice.native):
            part.setVisible(workspace.kind == "scan")
        if workspace.image_layer and model.graph.exists() and model not in self._warmed:
            self._warmed.add(model)
            # Its imports make a full garbage collection due, which would otherwise fall on the first click.
            workspace.runner.start(as_job(partial(_warm_up, model, workspace.options.device)), lambda _: gc.collect())

    def open(self, path: Path | None, *, then_segment: bool = False) -> None:
        def read(sources: list[Source]) -> None:
            for source in choose(sources) if len(sources) > 1 else sources:
                self.workspace.runner.start(as_job(source.open, "Opening"), partial(show, source.path))

        def show(origin: Path, image: Image) -> None:
            self._bring_forward(self.workspace.add_layer(image_layer_data(image, origin)))
            if then_segment:
                self.segment()

        if path:
            self.workspace.say("")
            self.workspace.runner.start(as_job(partial(list_images, [path.absolute()]), "Opening"), read)

    def _open_mask(self) -> None:
        if path := self.ask_file("A mask"):
            self.workspace.add_layer(read_mask(path, self.workspace.viewer))

    def segment(self, *, one_slice: bool = False) -> None:
        self.workspace.say("")
        try:
            segmentation = Segmentation(self.workspace, one_slice=one_slice)
        except UnknownOrientationError:
            self.axes_form.ask(self.workspace.need_image(), then=partial(self.segment, one_slice=one_slice))
            return
        if self._task:
            self._task.cancelled.set()
        self._task = segmentation.start()

    def _show_window(self, name: str) -> None:
        self.workspace.need_image().contrast_limits = WINDOWS[name]

    def _show_plane(self, name: str) -> None:
        layer = self.workspace.need_image()
        if axes := world_axes(layer):
            show_plane(self.workspace.viewer, axes, name)
        elif layer.ndim == 3:
            self.axes_form.ask(layer, then=partial(self._show_plane, name))

    def flip_scan(self, axis: int) -> None:
        workspace, layer = self.workspace, self.workspace.need_image()
        if world_axes(layer) is None or layout_of(layer):
            if any(mask.image_layer is layer for mask in workspace.masks()):
                raise SlimSegError("Its masks were made for the axes as they are; remove those layers first.")
            self.axes_form.ask(layer, then=lambda: None)
            return
        image, masks = image_of(layer), [mask for mask in workspace.masks() if mask.image_layer is layer]
        assert isinstance(image, Scan)
        flipped = image.flip(axis)
        layer.data = flipped.voxels
        layer.metadata |= replace(tag_of(layer), geometry=flipped.geometry).as_metadata()
        for mask in masks:
            mask.annotation.flip(axis)
            mask.prediction, tag_of(mask.layer).geometry = None, flipped.geometry
        workspace.say("Flipped. Segment again to get a result for the scan as it now lies.")

    def _save(self) -> None:
        workspace, mask = self.workspace, self.workspace.need_mask()
        scans = {description: MASK_FORMATS[name] for name, description in _FORMAT_NAMES.items()}
        formats = scans if workspace.kind == "scan" else {"PNG": MASK_FORMATS["png"]}
        folder = (tag_of(mask.image_layer).path or Path.cwd() / "image").parent
        if path := self.ask_where("Save the mask", folder / f"{mask.annotation.image.name}_seg", formats):
            refuse_input(path, image_layers(workspace.viewer.layers))
            saving = as_job(partial(mask.save, path), "Saving")
            workspace.runner.start(
                saving, lambda written: workspace.say(f"Saved {', '.join(file.name for file in written)}.")
            )


def _warm_up(model: Model, device: str) -> None:
    import_module("pandas")  # napari would import it on the GUI thread, for the first labels layer.
    runtime_for(model, device)
