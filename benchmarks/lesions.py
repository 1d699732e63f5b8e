"""Time the tools on a class of lesions, the lesion list and the exports, beside connected components of the mask.

python benchmarks/lesions.py IMAGE MASK CLASS
python benchmarks/lesions.py LITS/imagesTs/lits_016.nii.gz LITS/labelsTs/lits_016.nii.gz 2 --inside 1
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cc3d
import numpy as np

from napari_slimseg import export_study, open_image, open_mask
from napari_slimseg.analysis.lesions import find_lesions
from napari_slimseg.formats.saving import save_plain
from napari_slimseg.images import Image, Mask, Photo
from napari_slimseg.images.classes import covering
from napari_slimseg.notices import holding_notices
from napari_slimseg.study.study import Study
from napari_slimseg.workbench import Workbench
from napari_slimseg.workbench.tasks import Threads

REPEATS = 3


class NoAutosave(Threads):
    def start(self, work: Callable[[], object], after: float = 0) -> None:
        if not after:
            super().start(work)


def milliseconds(work: Callable[[], object], before: Callable[[], object] = str) -> float:
    """The least processor time of the calling thread, which is the window's."""
    times = []
    for _ in range(REPEATS):
        before()
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return 1000 * min(times)


def time_tools(image: Image, mask: Mask, value: int) -> dict[str, float]:
    bench = Workbench(NoAutosave())
    case = bench.add_image(image)
    annotation, lesions = case.annotation, bench.lesions
    annotation.take_result(mask, ["model"])
    bench.classes.select(value)
    lesions.watch()

    def restore() -> None:
        while len(annotation.history.past) > 1:
            annotation.undo()
        bench.wait()
        lesions.go_to(lesions.findings.lesions[0])

    def erase() -> None:
        start = np.ravel_multi_index(lesions.selected.point, image.shape)
        case.begin_stroke().paint(np.arange(start, start + 20), 0)
        case.commit_stroke()

    restore()
    print(f"{'×'.join(map(str, image.shape))}: {lesions.summary()}, the largest {lesions.figures(lesions.selected)}")
    commands = {
        "grow": bench.tools.grow,
        "shrink": bench.tools.shrink,
        "smooth": bench.tools.smooth,
        "keep largest": bench.tools.keep_largest,
        "eraser": erase,
        "next lesion": lesions.next,
        "delete the largest": lesions.delete,
        "remove specks": lesions.remove_specks,
        "list (background)": lambda: find_lesions(image, annotation.copy().mask, lesions.rule),
    }
    found = {name: milliseconds(command, restore) for name, command in commands.items()}
    bench.close()
    return found


def time_exports(image: Image, mask: Mask, folder: Path) -> dict[str, float]:
    """Of a study of this one case, which two raters have accepted."""
    save_plain(image, folder / "study" / ("a.png" if isinstance(image, Photo) else "a.nii.gz"))
    Study.open(folder / "study").index.change(lambda index: index.with_new_rater("second", "prediction"))
    for rater, shift in ((None, 0), ("second", 1)):
        work = Study.open(folder / "study", rater=rater).open_work("a")
        work.annotation.take_result(replace(mask, labels=np.roll(mask.labels, shift, -1)), ["model"])
        work.annotation.accept()
        work.save()

    def exporting(name: str, against: str | None = None) -> float:
        return milliseconds(lambda: export_study(folder / "study", folder, name, against=against, overwrite=True))

    found = {f"{name} (background)": exporting(name) for name in ("masks", "tables", "report")}
    return found | {"tables with agreement (background)": exporting("tables", "second")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("image", type=Path)
    parser.add_argument("mask", type=Path)
    parser.add_argument("value", type=int, help="of the class of lesions")
    parser.add_argument("--inside", type=int, help="the value of its host")
    args = parser.parse_args()
    image = open_image(args.image)
    labels = np.ascontiguousarray(open_mask(args.mask, image).labels)
    classes = tuple(
        entry.changed(name="lesion", inside=args.inside) if entry.value == args.value else entry
        for entry in covering((), Mask(labels).values())
    )
    mask = Mask(labels, classes, image.geometry)
    with tempfile.TemporaryDirectory() as folder, holding_notices():
        os.environ["XDG_DATA_HOME"] = folder
        found = {"cc3d on the whole mask": milliseconds(lambda: cc3d.connected_components(labels))}
        found |= time_tools(image, mask, args.value) | time_exports(image, mask, Path(folder))
    for name, taken in found.items():
        print(f"{name:36}{taken:8.0f} ms{taken / found['cc3d on the whole mask']:8.1f}×")


if __name__ == "__main__":
    main()
