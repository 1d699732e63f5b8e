"""Time each stage from Python beside its floor, and a folder of photos from the command line.

    python benchmarks/stages.py SCAN PHOTO

The scan is repeated to 300 slices and the photo resized to 6 megapixels. A floor is the bare library call on the same
bytes or, for a network, its multiplications at the speed of one large matrix product.
"""

import argparse
import io
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
from isal import igzip
from speed import write_scan
from torch import no_grad, zeros
from torch.utils.flop_counter import FlopCounterMode

from napari_slimseg import open_image, save_mask, segment
from napari_slimseg.images import Image
from napari_slimseg.inference.cleanup import clean_up
from napari_slimseg.inference.passes import in_one_stage, in_two_stages
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.runtimes import refiner_for, runtime_for
from napari_slimseg.jobs import finish, in_threads, runs_of, usable_cores
from napari_slimseg.models.grid import place
from napari_slimseg.models.store import default_model

PHOTOS = 100


def seconds(work: Callable[[], object], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def show(stage: str, work: Callable[[], object], floor: float | None = None) -> None:
    print(f"  {stage:24}{seconds(work):7.3f} s" + (f"   floor {floor:6.3f} s" if floor else ""), flush=True)


def everywhere(work: Callable, items: list) -> None:
    list(in_threads(work, items, usable_cores()))


def network_stages(image: Image) -> None:
    model, matrix = default_model(image.kind), np.ones((2000, 2000), np.float32)
    grid, runtime = model.card.grid, runtime_for(model, "cpu")
    with FlopCounterMode(display=False) as counter, no_grad():
        model.network()(zeros(1, grid.channels, *grid.size))
    a_plane = counter.get_total_flops() / (2 * 2000**3) * seconds(lambda: matrix @ matrix)
    prediction = Prediction.empty(image, model.card)
    cores = usable_cores()
    planes = runs_of(1, prediction.placement.slices.cells)

    def resample() -> None:
        everywhere(place(image, grid).batch, planes)

    def paint() -> None:
        labels = prediction.blank(prediction.placement.slices.length)
        everywhere(lambda chunk: prediction.paint(chunk, labels[chunk.start : chunk.stop]), prediction.chunks())

    show("to the grid", resample)
    show("first pass, every plane", lambda: finish(in_one_stage(prediction, runtime, cores)), a_plane * len(planes))
    if model.card.refinement:
        both = partial(in_two_stages, prediction, model.card, runtime, refiner_for(model, "cpu"), cores)
        show("both stages, as run", lambda: finish(both(every_plane=False)))
    show("clean-up", lambda: clean_up(prediction.probabilities.copy(), model.card))
    show("back to the image", paint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path)
    parser.add_argument("photo", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scan, photo = folder / "scan.nii.gz", folder / "photo.jpg"
        write_scan(args.scan, 300, scan)
        PIL.Image.open(args.photo).resize((3000, 2000)).save(photo, quality=92)
        decoders = {scan: igzip.decompress, photo: lambda content: PIL.Image.open(io.BytesIO(content)).load()}
        for path, decode in decoders.items():
            image, content = open_image(path), path.read_bytes()
            mask, output = segment(image), folder / f"mask{''.join(path.suffixes)}".replace("jpg", "png")
            print(path.name)
            show("read", lambda path=path: open_image(path), seconds(lambda d=decode, c=content: d(c)))
            network_stages(image)
            show("save", lambda mask=mask, output=output: save_mask(mask, output, overwrite=True))
            show("file to mask", lambda path=path: segment(open_image(path)))
        (folder / "photos").mkdir()
        for index in range(PHOTOS):
            (folder / "photos" / f"{index}.jpg").hardlink_to(photo)
        command = [sys.executable, "-m", "napari_slimseg", "segment", folder / "photos", "-o", folder / "masks"]
        taken = seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), runs=1)
        print(f"slimseg segment on {PHOTOS} such photos: {PHOTOS / taken:.1f} a second")


if __name__ == "__main__":
    main()
