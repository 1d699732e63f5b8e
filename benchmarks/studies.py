"""Time opening, reopening after a rename of every image, and measuring a study, at two sizes and in each layout.

    python benchmarks/studies.py

The photos are tiny, so that the time is the study's own. Ten times the cases should take ten times as long.
"""

import argparse
import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import PIL.Image

from napari_slimseg.jobs import finish
from napari_slimseg.study import exports
from napari_slimseg.study.study import Study

# Where a case's image and its mask lie.
LAYOUTS = {
    "side by side": ("{case}.png", "{case}_seg.png"),
    "images and masks": ("images/{case}.png", "masks/{case}.png"),
    "nnU-Net": ("imagesTr/{case}_0000.png", "labelsTr/{case}.png"),
    "a folder a patient": ("{case}/photo.png", "{case}/photo_seg.png"),
    "PH2": ("{case}/{case}_Dermoscopic_Image/{case}.bmp", "{case}/{case}_lesion/{case}_lesion.bmp"),
}
SIDE = 16


def write_cases(folder: Path, layout: tuple[str, str], count: int) -> None:
    random = np.random.default_rng(0)
    mask = np.pad(np.full((SIDE // 2,) * 2, 255, np.uint8), SIDE // 4)
    for number in range(count):
        for pattern, pixels in zip(layout, (random.integers(0, 256, (SIDE, SIDE, 3), np.uint8), mask), strict=True):
            path = folder / pattern.format(case=f"IMD{number:05d}")
            path.parent.mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(pixels).save(path)


def seconds(work: Callable[[], object]) -> float:
    """Of the processor, which other programs on the machine hardly change."""
    started = time.process_time()
    work()
    return time.process_time() - started


def timings(folder: Path, layout: str, count: int) -> dict[str, float]:
    write_cases(folder, LAYOUTS[layout], count)
    found = {"open and pair": seconds(lambda: Study.open(folder))}
    study = Study.open(folder)
    assert sum(entry.has_mask for entry in study.entries.values()) == count
    found["measure"] = seconds(lambda: finish(exports.measuring(study)))
    if layout == "side by side":
        for name in study.entries:
            work = study.open_work(name)
            work.annotation.accept()
            work.save_unless_changed()
        found["reopen, all reviewed"] = seconds(lambda: Study.open(folder))
        for image in folder.glob("IMD*.png"):
            image.rename(image.with_name(f"renamed {image.name}"))
        found["reopen, all renamed"] = seconds(lambda: Study.open(folder))
        assert all(entry.status == "reviewed" for entry in Study.open(folder).entries.values())
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, nargs=2, default=[500, 5000])
    parser.add_argument("--layout", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as os.environ["XDG_DATA_HOME"]:
        scratch = Path(os.environ["XDG_DATA_HOME"])
        timings(scratch / "warm-up", "side by side", 5)
        for layout in args.layout:
            few, many = (timings(scratch / f"{layout} {count}", layout, count) for count in args.cases)
            for work in few:
                print(
                    f"{layout:20}{work:22}{few[work]:6.2f} s{many[work]:7.2f} s{many[work] / few[work]:6.1f} times",
                    flush=True,
                )


if __name__ == "__main__":
    main()
