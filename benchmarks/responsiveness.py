"""Time what a user waits for in a real window: the dock, segmenting, each tool, and going through a study.

    xvfb-run python benchmarks/responsiveness.py SCAN PHOTO

The scan is repeated to 300 slices and the photo enlarged to 12 megapixels. "stall" is the event loop's longest pause.
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
import numpy as np
import PIL.Image
from qtpy.QtWidgets import QApplication
from speed import write_scan

from napari_slimseg.plugin.napari_adapter import unwrapped
from napari_slimseg.training.memory import keep_freed_memory
from napari_slimseg.workbench.case import GLANCE_SECONDS


class Window:
    def __init__(self) -> None:
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1366, 740)
        self.timed("open the dock", self._dock)

    def _dock(self) -> None:
        self.dock = unwrapped(self.viewer.window.add_plugin_dock_widget("napari-slimseg")[1])
        self.bench = self.dock.session.bench
        self.stage = self.dock.session.stage

    def timed(self, name: str, action: Callable[[], object], until: Callable[[], object] = lambda: True) -> float:
        started = time.perf_counter()
        action()
        ticked = time.perf_counter()
        stall = ticked - started
        while not until():
            if ticked - started > 120:
                raise TimeoutError(name)
            time.sleep(0.002)
            QApplication.processEvents()
            stall, ticked = max(stall, time.perf_counter() - ticked), time.perf_counter()
        if name:
            print(f"{name:38}{ticked - started:7.2f} s   stall {stall:5.2f} s", flush=True)
        return ticked - started

    def rest(self, seconds: float = 0.3) -> None:
        end = time.perf_counter() + seconds
        self.timed("", lambda: None, lambda: time.perf_counter() > end and self.idle())

    def idle(self) -> bool:
        return not (self.bench.tasks.running or self.stage.column.is_filling)

    def segment(self, path: Path) -> None:
        self.viewer.layers.clear()
        self.rest(0.1)
        self.timed(f"open {path.name}", lambda: self.bench.files.open_image(path), lambda: self.viewer.layers)
        self.rest()
        first = self.timed("  click to first labels", self.bench.segmenter.segment, lambda: self.stage.mask_layer)
        print(f"  click to the whole mask{first + self.timed('', lambda: None, self.idle):20.2f} s")
        self.rest(2)

    def tools(self, value: int) -> None:
        annotation, layer, panel = self.bench.case.annotation, self.stage.mask_layer, self.dock.correct
        layer.selected_label = value
        inside = np.argwhere(layer.data[(slice(None, None, 4),) * layer.ndim] == value) * 4
        centre = inside[np.abs(inside - inside.mean(0)).sum(1).argmin()]

        def smart_stroke() -> None:
            self.bench.tools.brush.smart = True
            layer.paint(centre, 0)
            self.bench.tools.brush.smart = False

        actions = {
            name: tool.native.click
            for name, tool in panel.tools.items()
            if tool.native.isVisible() and "island" not in name
        }
        actions |= {"Remove island": lambda: self.bench.tools.change_island(centre.tolist(), remove=True)}
        actions |= {
            "brush": lambda: layer.paint(centre, 0),
            "smart stroke": smart_stroke,
            "threshold": partial(self.bench.tools.set_threshold, 0.3),
        }
        for name, action in actions.items():
            if name == "Fill between":
                for index in inside[:, 0].min() + 8, centre[0], inside[:, 0].max() - 8:
                    annotation.toggle_slice(0, int(index))
                self.timed("  warm up for training, once", lambda: None, self.idle)
            revision = annotation.revision
            self.timed(f"  {name}", action, self.idle)
            if annotation.revision != revision:
                layer.undo()
            self.rest()

    def study(self, folder: Path, steps: int, looking: float) -> None:
        self.viewer.layers.clear()
        self.rest(0.1)
        bench, listed = self.bench, self.bench.review
        self.timed(
            f"list {len(list(folder.iterdir()))} {folder.name}",
            lambda: bench.open_study(folder),
            lambda: bench.review is not listed,
        )
        self.timed("  then its first case", lambda: None, lambda: bench.case)
        self.rest(looking)
        times, memory = [], []
        for _ in range(steps):
            shown = bench.case
            times.append(self.timed("", bench.review.accept, lambda shown=shown: bench.case is not shown))
            self.rest(looking)
            memory.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e9)
        print(f"  next case after {looking:.1f} s: median {np.median(times):.2f} s, slowest {max(times):.2f} s")
        print(f"  memory after a tenth of {steps} cases {memory[steps // 10]:.2f} GB, after all {memory[-1]:.2f} GB")


def linked(source: Path, folder: Path, count: int) -> Path:
    folder.mkdir()
    for index in range(count):
        (folder / f"{index:04d}{''.join(source.suffixes)}").hardlink_to(source)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--cases", type=int, default=200, help="how many photos to go through")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        os.environ["XDG_DATA_HOME"], folder = name, Path(name)
        write_scan(args.scan, 300, folder / "scan.nii.gz")
        for file, size in (("photo.jpg", (4000, 3000)), ("usual.jpg", (1600, 1200))):
            PIL.Image.open(args.photo).resize(size).save(folder / file)
        keep_freed_memory()
        window = Window()
        window.segment(folder / "scan.nii.gz")  # The first of a window pays for what napari sets up once.
        for file, value in (("scan.nii.gz", 5), ("photo.jpg", 1)):
            window.segment(folder / file)
            window.tools(value)
        window.study(linked(folder / "usual.jpg", folder / "photos", 5000), args.cases, looking=GLANCE_SECONDS + 0.1)
        window.study(linked(folder / "scan.nii.gz", folder / "scans", 5), 3, looking=5)
        window.bench.tools.confirm_whole()
        teach = window.dock.pages.teach
        window.dock.pages.turn_to(teach)
        window.rest()
        window.timed("train", teach.train.native.click, window.idle)
        window.viewer.close()


if __name__ == "__main__":
    main()
