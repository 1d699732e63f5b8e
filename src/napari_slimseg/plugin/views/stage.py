"""A viewer's layers, kept in step with the workbench's cases. Layers of others are left alone until handed to us."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import napari
from napari import layers
from napari.utils.events import Event
from psygnal import Signal

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Image
from napari_slimseg.plugin.napari_adapter import Labels, canvas_widget, guard_removals
from napari_slimseg.plugin.views.case_view import CaseView
from napari_slimseg.plugin.views.column import Column
from napari_slimseg.plugin.views.layers import apply_settings, can_show, image_layer_data, refill
from napari_slimseg.plugin.views.layouts import Layout, Turn, image_of, lies_on, mask_on, own_image
from napari_slimseg.plugin.views.links import Links
from napari_slimseg.plugin.views.orientation import show_orientation
from napari_slimseg.plugin.views.overlay import Overlays
from napari_slimseg.plugin.views.planes import Planes
from napari_slimseg.plugin.views.shading import outlined
from napari_slimseg.plugin.views.sketches import Sketches
from napari_slimseg.plugin.views.slicing import Slicer, centre_on
from napari_slimseg.plugin.views.tags import image_layers, path_of, tag_of
from napari_slimseg.plugin.views.windowing import Windowing
from napari_slimseg.study.autosaves import LoneWork
from napari_slimseg.workbench import Case, Workbench


class Stage:
    """Follows napari's selection: a selected image is the one in hand, and so is a selected mask with its image.

    Attributes
    ----------
    image_layer
        The image in hand, which need not be a case yet.
    is_rearranging
        We are changing layers, which is not to be taken for the user's doing.
    links
        End with the window.
    changed
        The layers, or which of them is in hand, have changed.
    case_shown
        Another case has been put on the canvas, and is about to be drawn.
    """

    changed = Signal()
    case_shown = Signal(object)

    def __init__(self, viewer: napari.Viewer, bench: Workbench) -> None:
        self.viewer = viewer
        self.bench = bench
        self.views: dict[Case, CaseView] = {}
        self.image_layer: layers.Image | None = None
        self.shows_crosshair = True
        self.is_rearranging = False
        self.links = links = Links()
        self._in_front: CaseView | None = None
        self._handed: tuple[layers.Image, Layout] | None = None
        guard_removals(viewer)
        self.planes = Planes(self, links)
        self.column = Column(self)
        self.overlays = Overlays(self)
        self.sketches = Sketches()
        self.windowing = Windowing(self)
        links.callback(self.column.shut_down)
        links.connect(bench.viewing.changed, self.dress)
        links.connect(viewer.dims.events.ndim, self.column.follow_stage)
        links.connect(bench.switched, self._sync)
        links.connect(bench.edited, self._add_mask_layer_if_due)
        links.connect(viewer.layers.events.removed, self._on_removed)
        links.connect(viewer.layers.events.inserted, self._on_inserted)
        links.connect(viewer.layers.selection.events.active, self.follow_selection)
        self.follow_selection()

    def close(self) -> None:
        self.links.close()

    @property
    def view(self) -> CaseView | None:
        return self.views.get(self.bench.case) if self.bench.case else None

    @property
    def mask_layer(self) -> Labels | None:
        return self.view.mask.layer if self.view and self.view.mask else None

    @property
    def image(self) -> Image | None:
        """What the image in hand is, if it is a case or one of our reader's."""
        if self.view:
            return self.view.case.image
        return None if self.image_layer is None else own_image(self.image_layer)

    @property
    def slicer(self) -> Slicer | None:
        if self.view:
            return self.view.slicer
        image = self.image
        return None if image is None else Slicer(self.viewer, self.image_layer, Turn(image.shape), image.shape)

    def need_image(self) -> layers.Image:
        if self.image_layer is None:
            raise SlimSegError("Open a CT or a photo first.")
        return self.image_layer

    def need_view(self) -> CaseView:
        """Make the image in hand a case, if it is none yet. That is how the user hands us another plugin's image."""
        if self.view is None:
            layer = self.need_image()
            image, layout = image_of(layer)
            self._handed = layer, layout
            self.bench.add_image(image, path_of(layer))
        assert self.view is not None
        return self.view

    def need_mask_layer(self) -> Labels:
        """The layer to paint on, selected."""
        view = self.need_view()
        with self.rearranging():
            layer = (view.mask or view.add_mask_layer()).layer
            self.viewer.layers.selection.active = layer
        self._announce()
        return layer

    def use_layer(self, layer: layers.Labels | None = None) -> None:
        """Make a copy of a labels layer, by default the selected or topmost other one, the mask of the case in hand."""
        others = [other for other in self.viewer.layers if self._is_others_labels(other)]
        layer = layer or next(
            (other for other in [*self.viewer.layers.selection, *others[::-1]] if other in others), None
        )
        if layer is None:
            raise SlimSegError("Select a labels layer that lies on the image first.")
        view = self.need_view()
        self.bench.files.use_mask(view.case, mask_on(layer, view.image_layer))
        if tag_of(layer).is_mask_file:
            self.remove([layer])
        else:
            layer.visible = False
        self.need_mask_layer()

    def take_in_hand(self, layer: layers.Image) -> None:
        self.viewer.layers.selection.active = layer

    def shading(self, *, filled: bool) -> str:
        return outlined(filled=filled, pixel_ratio=canvas_widget(self.viewer).devicePixelRatioF())

    def dress(self) -> None:
        if self.view and self.view.mask:
            self.view.mask.dress(self.shading(filled=self.bench.viewing.fills), self.overlays.own_colour)

    def toggle_crosshair(self) -> None:
        self.shows_crosshair = not self.shows_crosshair
        self.planes.changed.emit()

    def remove(self, doomed: Sequence[layers.Layer]) -> None:
        with self.rearranging():
            for layer in doomed:
                if layer in self.viewer.layers:
                    self.viewer.layers.remove(layer)

    @contextmanager
    def rearranging(self) -> Iterator[None]:
        was_rearranging, self.is_rearranging = self.is_rearranging, True
        try:
            yield
        finally:
            self.is_rearranging = was_rearranging

    def follow_selection(self) -> None:
        if self.is_rearranging:
            return
        active = self.viewer.layers.selection.active
        images = image_layers(self.viewer.layers)
        owner = next((view for view in self.views.values() if active in view.layers), None)
        candidates = (owner.image_layer if owner else None, active, self.image_layer, *images)
        layer = next((layer for layer in candidates if layer in images), None)
        view = next((view for view in self.views.values() if view.image_layer is layer), None)
        if view is not None and all(own in self.viewer.layers for own in view.layers):
            if view.case is not self.bench.case:
                self.bench.show(view.case)
        elif view is None and (layer is not self.image_layer or self.bench.case):
            self.image_layer = layer
            self.bench.put_down("photo" if layer is not None and layer.ndim == 2 else "scan")
            if layer is not None and own_image(layer):
                self._show_only([layer])
        self._announce()

    def _sync(self) -> None:
        bench = self.bench
        closed = [self.views.pop(case) for case in list(self.views) if case not in bench.cases]
        for old in closed:
            old.release()
        spare = [layer for old in closed for layer in self._goes_with(old) if layer in self.viewer.layers]
        if bench.case is not (self._in_front and self._in_front.case):
            self.overlays.leave_case()
            self.column.leave_case()
        with self.rearranging():
            if bench.case and bench.case not in self.views:
                self.views[bench.case] = self._make_view(bench.case, spare)
            self.remove(spare)
            view = self.view
            is_another = view is not self._in_front
            self._in_front = view
            if view is not None:
                self.image_layer = view.image_layer
                self._bring_forward(view, is_another=is_another)
        if self.image_layer not in self.viewer.layers:
            self.image_layer = None
        if is_another:
            self.sketches.clear()
        self._announce()
        if view is not None and is_another:
            self.case_shown.emit(view.case)

    def _announce(self) -> None:
        self.dress()
        self.planes.follow_stage()
        self.column.follow_stage()
        self.changed.emit()

    def _goes_with(self, view: CaseView) -> list[layers.Layer]:
        """An image that the user opened or handed to us stays when its case is closed."""
        return view.layers[1:] if isinstance(view.case.work, LoneWork) else view.layers

    def _make_view(self, case: Case, spare: list[layers.Layer]) -> CaseView:
        """Takes what it reuses out of `spare`."""
        handed, self._handed = self._handed, None
        if handed:
            image_layer, layout = handed
        else:
            data, layout = image_layer_data(case.image, case.path), Turn(case.image.shape)
            self.overlays.remove_unless(len(case.image.shape))
            image_layer = next((old for old in spare if isinstance(old, layers.Image) and can_show(old, data)), None)
            if image_layer is None:
                self.remove(spare)
                spare.clear()
                image_layer = self.viewer.add_layer(layers.Layer.create(*data))
            else:
                spare.remove(image_layer)
                refill(image_layer, data)
        view = CaseView(self.viewer, self.bench, case, image_layer, layout, self._close_soon)
        old_mask = next((old for old in spare if isinstance(old, Labels)), None)
        if old_mask is not None or case.annotation.classes:
            reused = view.add_mask_layer(old_mask).layer
            spare[:] = [old for old in spare if old is not reused]
        if not handed:
            self._show_only(view.layers)
            centre_on(self.viewer, image_layer)
        return view

    def _bring_forward(self, view: CaseView, *, is_another: bool) -> None:
        """Show one image with its mask, so that another patient's labels never lie over it."""
        stack = self.viewer.layers
        was_hidden = not view.image_layer.visible
        self._show_only(view.layers)
        if any(layer.visible for layer in image_layers(stack[stack.index(view.image_layer) + 1 :])):
            stack.move_multiple([stack.index(layer) for layer in view.layers], len(stack))
        if was_hidden:
            centre_on(self.viewer, view.image_layer)
        if stack.selection.active not in view.layers or (is_another and view.case.annotation.is_blank):
            stack.selection.active = view.layers[-1]
        show_orientation(self.viewer)

    def _show_only(self, shown: Sequence[layers.Layer]) -> None:
        ours = [layer for view in self.views.values() for layer in view.layers]
        ours += [layer for layer in image_layers(self.viewer.layers) if own_image(layer)]
        for layer in [*ours, *shown]:
            apply_settings(layer, {"visible": layer in shown})

    def _add_mask_layer_if_due(self) -> None:
        view = self.view
        if view and view.mask is None and view.case.annotation.classes:
            self.need_mask_layer()

    def _is_others_labels(self, layer: layers.Layer) -> bool:
        is_ours = tag_of(layer).is_overlay or any(layer in view.layers for view in self.views.values())
        return isinstance(layer, layers.Labels) and not is_ours

    def _on_inserted(self, event: Event) -> None:
        if tag_of(event.value).is_mask_file:
            self.bench.tasks.post(partial(self._use_if_first_mask, event.value))

    def _use_if_first_mask(self, layer: layers.Labels) -> None:
        image_layer, case = self.image_layer, self.bench.case
        if layer not in self.viewer.layers or image_layer is None or not lies_on(layer, image_layer):
            return
        if case is None or case.annotation.is_blank:
            self.use_layer(layer)
        else:
            self.bench.say(
                f"{layer.name} is only shown. It can take the place of this case's mask.",
                {"Use layer": partial(self.use_layer, layer)},
            )

    def _on_removed(self, event: Event) -> None:
        if self.is_rearranging:
            return
        for view in list(self.views.values()):
            if event.value in view.layers:
                self._close_soon(view)
        self.bench.tasks.post(self.follow_selection)

    def _close_soon(self, view: CaseView) -> None:
        """napari may be in the middle of removing several layers."""
        view.case.commit_stroke()
        self.bench.tasks.post(partial(self.bench.close_case, view.case))
