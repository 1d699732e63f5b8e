"""Where to look, and saying that it is right: doubt, a second opinion, and confirming."""

import numpy as np
from magicgui.widgets import CheckBox, ComboBox

from napari_slimseg.editing.doubt import most_doubtful
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import LabelClass
from napari_slimseg.inference.comparison import comparing
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import installed_models
from napari_slimseg.plugin.layers import Tag, colormap, image_of, tag_of, world_axes
from napari_slimseg.plugin.orientation import show_plane
from napari_slimseg.plugin.overlay import Overlay
from napari_slimseg.plugin.panels.parts import Panel, row
from napari_slimseg.plugin.runner import as_job
from napari_slimseg.plugin.slicing import axial_slice, go_to_slice
from napari_slimseg.plugin.workspace import Workspace


class ReviewTools(Panel):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._rivals: list[Model] = []
        self._chosen: Model | None = None
        self.confirm = self.button(
            "Confirm slice", self._confirm, "This slice, or this photo, is right; again to take that back", "C"
        )
        self.confirm_all = CheckBox(text="whole mask is right")
        self.explain(self.confirm_all, "Confirm everything, as for a complete mask from elsewhere", "Shift-C")
        self.next_doubt = self.button(
            "Most doubtful slice", self._go_to_doubt, "Go to the next doubtful slice that is not confirmed", "D"
        )
        self.uncertainty = CheckBox(text="show doubt")
        self.explain(self.uncertainty, "Show where the model is unsure", "U")
        self.compare = self.button("Compare with", self._compare, "Show where the chosen model and this one disagree")
        self.rival = ComboBox(choices=lambda _: [(model.name, model) for model in self._rivals])
        self.stack(
            row(self.confirm, self.confirm_all),
            row(self.next_doubt, self.uncertainty),
            row(self.compare, self.rival),
            stretch=False,
        )
        self._doubt = Overlay(
            workspace, "image", name="doubt", colormap="magenta", blending="additive", contrast_limits=(0, 255)
        )
        red = colormap((LabelClass(value=1, name="disagreement", colour="#ff2040"),))
        self._disagreement = Overlay(workspace, "labels", colormap=red)
        self._compared: Tag | None = None
        self._shown: Prediction | None = None
        self._visited: list[int] = []
        self._visited_for: Prediction | None = None
        self.confirm_all.changed.connect(workspace.guarded(self._confirm_all))
        self.uncertainty.changed.connect(self._refresh)
        workspace.switched.connect(self._refresh)
        workspace.edited.connect(self._refresh)
        workspace.model_chosen.connect(self._list_rivals)

    def _list_rivals(self) -> None:
        self._chosen = chosen = self.workspace.model
        self._rivals = [
            model for model in installed_models() if model.card.grid.kind == chosen.card.grid.kind and model != chosen
        ]
        self.rival.reset_choices()

    def _refresh(self) -> None:
        workspace, mask = self.workspace, self.workspace.mask
        if workspace.model is not self._chosen:
            self._list_rivals()
        with self.confirm_all.changed.blocked():
            self.confirm_all.value = bool(mask and mask.annotation.confirmed.whole)
        self.confirm.native.setVisible(workspace.kind == "scan")
        self.next_doubt.native.setVisible(workspace.kind == "scan")
        tag = tag_of(workspace.image_layer) if workspace.image_layer else None
        if tag is not self._compared and self._disagreement.layer:
            workspace.runner.post(self._disagreement.remove)
        wanted = mask.prediction if mask and self.uncertainty.value else None
        if wanted is not self._shown:
            self._shown = wanted
            self._doubt.hide()
            if mask and wanted:
                everywhere = [np.arange(length) for length in mask.annotation.image.shape]
                enlarging = as_job(lambda: wanted.at(wanted.doubt, everywhere))
                workspace.runner.start(enlarging, lambda doubt: wanted is self._shown and self._doubt.show(doubt))
            else:
                workspace.runner.post(self._doubt.remove)  # napari may be in the middle of removing another layer.

    def _confirm(self) -> None:
        annotation = self.workspace.need_mask().annotation
        if self.workspace.kind == "photo":
            self.confirm_all.value = not self.confirm_all.value
        else:
            annotation.toggle_slice(*self.workspace.current_slice())

    def _confirm_all(self) -> None:
        self.workspace.need_mask().annotation.confirm_whole(self.confirm_all.value)

    def _go_to_doubt(self) -> None:
        workspace, mask = self.workspace, self.workspace.need_mask()
        axes = world_axes(mask.image_layer)
        if mask.prediction is None or axes is None:
            raise SlimSegError("Doubt comes from a model; segment the whole scan first.")
        if mask.prediction is not self._visited_for:
            self._visited, self._visited_for = [], mask.prediction
        annotation = mask.annotation
        index = most_doubtful(
            mask.prediction.doubt_by_slice(), [*annotation.confirmed.along(0), *self._visited], annotation.spacing[0]
        )
        if index is None:
            self._visited = []
            raise SlimSegError("You have seen every doubtful slice; press again to start over.")
        self._visited.append(index)
        if axial_slice(workspace.viewer, mask.image_layer) is None:
            show_plane(workspace.viewer, axes, "axial")
        go_to_slice(workspace.viewer, mask.image_layer, 0, index)

    def _compare(self) -> None:
        workspace, layer = self.workspace, self.workspace.need_image()
        first, second = workspace.model, self.rival.value
        if second is None:
            raise SlimSegError("There is no second model for this kind of image.")

        tag = tag_of(layer)

        def show(disagreement: np.ndarray) -> None:
            if workspace.image_layer is layer and tag_of(layer) is tag:
                self._compared = tag
                self._disagreement.show(disagreement, name=f"{first.name} ≠ {second.name}")

        workspace.runner.start(comparing(image_of(layer), first, second, workspace.options), show)
