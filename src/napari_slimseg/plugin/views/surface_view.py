"""The classes on view as lit surfaces, which turn with a drag."""

from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtWidgets import QLabel
from vispy import gloo, scene
from vispy.visuals import Visual

from napari_slimseg.analysis.surfaces import Surface, building_surfaces
from napari_slimseg.plugin.napari_adapter import see_through
from napari_slimseg.workbench import Case

if TYPE_CHECKING:
    from napari_slimseg.plugin.views.stage import Stage

_QUIET_MS = 500
_HOST_OPACITY = 0.4
_MARGIN = 1.15
# From the upright axes to the scene's, which point to the patient's left, back and head.
_TO_SCENE = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]], np.float32)

_VERTEX_SHADER = """
attribute vec3 position;
attribute vec3 normal;
uniform vec3 to_eye;
varying float facing;
void main() {
    facing = dot(normalize(normal), to_eye);
    gl_Position = $transform(vec4(position, 1.0));
}
"""
_FRAGMENT_SHADER = """
uniform vec4 colour;
varying float facing;
void main() {
    float light = max(facing, 0.0);
    gl_FragColor = vec4(colour.rgb * (0.25 + 0.7 * light) + 0.15 * pow(light, 30.0), colour.a);
}
"""


class _OrgansVisual(Visual):
    """vispy's own mesh works out normals on the GUI thread, and compiles a program for each class."""

    def __init__(self) -> None:
        super().__init__(_VERTEX_SHADER, _FRAGMENT_SHADER)
        self.parts: list[tuple[gloo.IndexBuffer, tuple[float, ...]]] = []
        self.set_gl_state("translucent", cull_face=True)

    def _prepare_transforms(self, view: Any) -> None:
        view.view_program.vert["transform"] = view.get_transform()

    def draw(self) -> None:
        self._configure_gl_state()
        for faces, colour in self.parts:
            self._program["colour"] = colour
            self._program.draw("triangles", faces)


class SurfaceView(QObject):
    """A class with others inside it is translucent. Surfaces are built in the background, when the edits pause."""

    def __init__(self, stage: "Stage") -> None:
        self._canvas = scene.SceneCanvas(bgcolor="black")
        self.widget = self._canvas.native
        super().__init__(self.widget)
        self.surfaces: dict[int, Surface] = {}
        self._bench = bench = stage.bench
        self._case: Case | None = None
        self._built_at: int | None = None
        self._faces: dict[int, gloo.IndexBuffer] = {}
        self._box = self._canvas.central_widget.add_view()
        self._box.camera = scene.TurntableCamera(azimuth=0, elevation=0, fov=0)
        self._organs = scene.visuals.create_visual_node(_OrgansVisual)(parent=self._box.scene)
        self._canvas.events.draw.connect(self._light, position="first")
        self.widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.widget.setToolTip("Drag to turn, and scroll to zoom")
        title = QLabel("3D", self.widget)
        see_through(title, "color: #d0d0d0; padding: 3px 5px")
        self._timer = QTimer(self, singleShot=True, interval=_QUIET_MS, timeout=self._build)
        stage.links.connect(bench.edited, self.follow_case)
        stage.links.connect(bench.switched, self.follow_case)
        stage.links.connect(bench.viewing.changed, self._colour)
        stage.links.callback(self._timer.stop)

    def follow_case(self) -> None:
        case = self._bench.case
        if case is not self._case:
            self._case, self._built_at = case, None
            self._bench.tasks.cancel(self)
            self._show({})
        if case and case.annotation.revision != self._built_at:
            self._timer.start()
        self._colour()

    def _build(self) -> None:
        case = self._case
        if case is None or case.image.kind != "scan" or not self.widget.isVisible():
            return
        if case.annotation.stroke:
            self._timer.start()
            return
        self._built_at = case.annotation.revision
        job = building_surfaces(case.annotation.mask(), self.surfaces)
        self._bench.tasks.start(self, "surfaces", job, self._show, quiet=True)

    def _show(self, surfaces: dict[int, Surface]) -> None:
        if surfaces == self.surfaces:
            return
        is_first = surfaces.keys() > self.surfaces.keys() and len(self.surfaces) < len(surfaces) / 2
        self.surfaces, self._faces = surfaces, {}
        if surfaces:
            first = 0
            for value, surface in surfaces.items():
                self._faces[value] = gloo.IndexBuffer((surface.faces + first).astype(np.uint32))
                first += len(surface.vertices)
            vertices = np.concatenate([surface.vertices for surface in surfaces.values()]) @ _TO_SCENE
            normals = np.concatenate([surface.normals for surface in surfaces.values()]) @ _TO_SCENE
            self._organs.shared_program["position"] = gloo.VertexBuffer(vertices)
            self._organs.shared_program["normal"] = gloo.VertexBuffer(normals)
            if is_first:
                lowest, highest = vertices.min(0), vertices.max(0)
                self._box.camera.center = tuple((lowest + highest) / 2)
                self._box.camera.scale_factor = _MARGIN * float((highest - lowest).max())
        self._organs.parts = []
        self._colour()
        self._organs.update()

    def _colour(self) -> None:
        classes = self._case.annotation.classes if self._case else ()
        shown = self._faces.keys() - self._bench.viewing.hidden
        hosts = {entry.inside for entry in classes if entry.value in shown}
        parts = [
            (self._faces[entry.value], (*np.divide(entry.rgb, 255), _HOST_OPACITY if entry.value in hosts else 1))
            for entry in sorted(classes, key=lambda entry: entry.value in hosts)
            if entry.value in shown
        ]
        if parts != self._organs.parts:
            self._organs.parts = parts
            self._organs.update()

    def _light(self, _event: object) -> None:
        """From the eye, so that whatever faces it is lit."""
        around, above = np.radians([self._box.camera.azimuth, self._box.camera.elevation])
        to_eye = np.sin(around) * np.cos(above), -np.cos(around) * np.cos(above), np.sin(above)
        self._organs.shared_program["to_eye"] = to_eye
