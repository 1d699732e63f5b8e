"""What three planes and a 3D view cost, against one plain napari canvas of the same area, in turns in one process.

    xvfb-run -s "-screen 0 2800x768x24" python benchmarks/planes.py SCAN

The scan is repeated to 300 slices. Costs are processor time of all threads, from a mouse event to its frame. A "turn"
is the most processor time that the GUI thread spends between two looks at its events.
"""

import argparse
import os
import tempfile
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QApplication, QWidget
from speed import write_scan

from napari_slimseg import open_image, segment
from napari_slimseg.analysis.surfaces import building_surfaces
from napari_slimseg.jobs import finish
from napari_slimseg.plugin.napari_adapter import canvas_widget, main_window, unwrapped

EVENTS = 30
ROUNDS = 5
LIVER = 5
FRAME_SECONDS = 1 / 60
Button, Modifier = Qt.MouseButton, Qt.KeyboardModifier


def run_until(condition: Callable[[], object]) -> float:
    """Return the longest turn."""
    longest = 0.0
    while True:
        started = time.thread_time()
        QApplication.processEvents()
        longest = max(longest, time.thread_time() - started)
        if condition():
            return longest
        time.sleep(0.002)


def rest(seconds: float) -> float:
    end = time.perf_counter() + seconds
    return run_until(lambda: time.perf_counter() > end)


def send(canvas: QWidget, event: QEvent) -> None:
    QApplication.sendEvent(canvas, event)
    rest(FRAME_SECONDS)


def mouse(canvas: QWidget, kind: QEvent.Type, at: QPointF, button: Qt.MouseButton, held: Qt.MouseButton) -> None:
    send(canvas, QMouseEvent(kind, at, canvas.mapToGlobal(at), button, held, Modifier.NoModifier))


def scroll(canvas: QWidget, modifier: Qt.KeyboardModifier = Modifier.NoModifier) -> None:
    at = QPointF(canvas.rect().center())
    for step in range(EVENTS):
        notch = QPoint(0, 120 if step < EVENTS / 2 else -120)
        phase = Qt.ScrollPhase.NoScrollPhase
        send(canvas, QWheelEvent(at, canvas.mapToGlobal(at), QPoint(), notch, Button.NoButton, modifier, phase, False))


def paint(canvas: QWidget) -> None:
    path = [
        QPointF(canvas.rect().center()) + QPointF(step, step / 2)
        for step in np.linspace(-0.2, 0.2, EVENTS) * canvas.width()
    ]
    mouse(canvas, QEvent.Type.MouseButtonPress, path[0], Button.LeftButton, Button.LeftButton)
    for at in path[1:-1]:
        mouse(canvas, QEvent.Type.MouseMove, at, Button.NoButton, Button.LeftButton)
    mouse(canvas, QEvent.Type.MouseButtonRelease, path[-2], Button.LeftButton, Button.NoButton)
    rest(2 * FRAME_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["XDG_DATA_HOME"] = folder
        write_scan(parser.parse_args().scan, 300, Path(folder, "scan.nii"))
        compare(Path(folder, "scan.nii"))


def compare(path: Path) -> None:
    scan = open_image(path)
    mask = segment(scan)
    started = time.process_time()
    surfaces = finish(building_surfaces(mask, {}))
    triangles = sum(len(surface.faces) for surface in surfaces.values())
    print(f"{len(surfaces)} surfaces of {triangles:,} triangles: {time.process_time() - started:.2f} s")

    plain, ours = napari.Viewer(), napari.Viewer()
    plain.add_image(scan.voxels, scale=scan.geometry.spacing, contrast_limits=(-160, 240), interpolation2d="linear")
    labels = plain.add_labels(mask.labels.copy(), scale=scan.geometry.spacing)
    dock = unwrapped(ours.window.add_plugin_dock_widget("napari-slimseg")[1])
    bench, stage = dock.session.bench, dock.session.stage
    for place, viewer in enumerate((plain, ours)):
        main_window(viewer).setGeometry(1400 * place, 0, 1366, 740)

    def settle() -> float:
        return max(rest(0.7), run_until(lambda: not (bench.tasks.running or stage.column.is_filling)))

    bench.files.use_mask(bench.add_image(scan), mask)
    print(f"longest turn while the panes are built: {settle():.3f} s")
    settle()
    canvas_widget(plain).setFixedSize(main_window(ours).centralWidget().width(), canvas_widget(ours).height())
    plain.window.add_dock_widget(QWidget())
    plain.reset_view()
    bench.classes.select(LIVER)
    stage.need_mask_layer().mode = labels.mode = "paint"
    labels.selected_label, labels.brush_size = LIVER, stage.mask_layer.brush_size
    axial, coronal, sagittal = (pane.canvas for pane in stage.planes.panes)
    jobs = {
        ("scroll", "plain"): lambda: scroll(canvas_widget(plain), Modifier.ControlModifier),
        ("scroll", "axial"): lambda: scroll(axial),
        ("scroll", "coronal"): lambda: scroll(coronal),
        ("scroll", "sagittal"): lambda: scroll(sagittal),
        ("paint", "plain"): lambda: paint(canvas_widget(plain)),
        ("paint", "axial"): lambda: paint(axial),
        ("paint", "coronal"): lambda: paint(coronal),
        ("paint", "sagittal"): lambda: paint(sagittal),
    }
    costs = defaultdict(list)
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            revision, started = bench.case.annotation.revision, time.process_time()
            job()
            costs[name].append((time.process_time() - started) / EVENTS)
            if name == ("paint", "plain"):
                assert not np.array_equal(labels.data, mask.labels)
                labels.undo()
            elif name[0] == "paint":
                assert bench.case.annotation.revision > revision
                bench.undo()
                settle()
            rest(0.1)
    for (job, pane), seconds in costs.items():
        ratios = np.divide(seconds, costs[job, "plain"])
        spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
        print(f"{job:7}{pane:9}{1000 * np.median(seconds):4.0f} ms  {np.median(ratios):.2f} ({spread})")

    actions = {
        "change the plane": lambda: stage.planes.show_plane(1),
        "change it back": lambda: stage.planes.show_plane(0),
        "enlarge": stage.column.toggle_enlarged,
        "put it back": stage.column.toggle_enlarged,
        "move the crosshair": lambda: stage.planes.move_to(stage.planes.point + 9),
        "another window": stage.windowing.next_preset,
        "solo": bench.viewing.toggle_solo,
        "show all": bench.viewing.show_all,
        "tint": bench.viewing.toggle_fill,
        "grow, then its surface": bench.tools.grow,
        "list the keys": dock.key_list.button.native.click,
    }
    for name, action in actions.items():
        started = time.thread_time()
        action()
        print(f"{name:24} longest turn {max(time.thread_time() - started, settle()):.3f} s")

    second = open_image(path)
    tracemalloc.start()
    bench.add_image(second)
    settle()
    held = tracemalloc.get_traced_memory()[0] - 2 * second.voxels.size  # Less its labels and their provenance.
    print(f"another scan's panes hold {held / second.voxels.nbytes:.1%} of its size")
    for viewer in (plain, ours):
        viewer.close()


if __name__ == "__main__":
    main()
