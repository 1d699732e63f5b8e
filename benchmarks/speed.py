"""Time `slimseg segment` beside any other command, whole process, from file to saved mask.

    python benchmarks/speed.py SCAN --slices 0 300 --peer 'NAME=python other.py {input} {output}'

In a peer's command, {input} is a folder with one scan, turned to RAS, and {output} an empty folder.
A slice count other than 0 repeats the scan's slices to that length, at 1.5 mm. Runs alternate, and the median counts.
--scans repeats the scan in its folder. --whole-body adds twice its length of the sample CT's pelvis.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

PELVIS_SLICES = 36


def write_scan(source: Path, slices: int, path: Path, *, whole_body: bool = False) -> None:
    import nibabel
    import numpy as np

    scan = nibabel.as_closest_canonical(nibabel.load(source))
    voxels, affine = np.asarray(scan.dataobj), scan.affine.copy()
    if slices:
        voxels = voxels[..., np.arange(slices) * voxels.shape[2] // slices]
        affine[:3, 2] *= 1.5 / np.linalg.norm(affine[:3, 2])
    if whole_body:
        voxels = np.concatenate([pelvis(voxels, scan.header.get_zooms()[0])] * 2 + [voxels], 2)
    nibabel.save(nibabel.Nifti1Image(voxels, affine), path)


def pelvis(like: "np.ndarray", pixel_mm: float) -> "np.ndarray":
    """Slices without any of the organs, with noise that compresses as badly as a scanner's."""
    import nibabel
    import numpy as np
    from scipy import ndimage

    from napari_slimseg.plugin.samples import SAMPLE_CT

    sample = nibabel.as_closest_canonical(nibabel.load(SAMPLE_CT))
    voxels = np.asarray(sample.dataobj)[..., :PELVIS_SLICES]
    steps = np.array([*[pixel_mm / sample.header.get_zooms()[0]] * 2, (PELVIS_SLICES - 1) / like.shape[2]])
    offset = (np.array(voxels.shape) - 1 - steps * like.shape) / 2
    enlarged = ndimage.affine_transform(voxels, steps, offset, like.shape, order=1, cval=-1000)
    return (enlarged + np.random.default_rng(0).integers(-20, 20, like.shape, np.int16)).astype(like.dtype)


def time_once(command: str, folder: Path) -> tuple[float, float, float]:
    """Return the seconds, the processor's seconds, and the gigabytes of the largest process at its peak."""
    with tempfile.TemporaryDirectory() as output:
        words = [word.format(input=folder, output=output) for word in shlex.split(command)]
        started = time.perf_counter()
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status or not any(Path(output).iterdir()):
            sys.exit(f"{command} failed or wrote nothing")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--slices", type=int, nargs="+", default=[0])
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scans", type=int, default=1)
    parser.add_argument("--whole-body", action="store_true")
    args = parser.parse_args()
    commands = {"slimseg": shlex.join([sys.executable, "-m", "napari_slimseg", "segment", "{input}", "-o", "{output}"])}
    commands |= dict(peer.split("=", 1) for peer in args.peer)
    print("slices  command          first   median   × slimseg   CPU s   peak GB")
    for slices in args.slices:
        with tempfile.TemporaryDirectory() as folder:
            scan = Path(folder, "scan0.nii.gz")
            # In a process of its own, since children inherit this one's peak memory.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_scan, args.scan, slices, scan, whole_body=args.whole_body).result()
            for number in range(1, args.scans):
                shutil.copy(scan, scan.with_name(f"scan{number}.nii.gz"))
            runs = [
                {name: time_once(command, Path(folder)) for name, command in commands.items()} for _ in range(args.runs)
            ]
        medians = {name: statistics.median(run[name][0] for run in runs) for name in commands}
        for name, median in medians.items():
            peak = max(run[name][2] for run in runs)
            processor = statistics.median(run[name][1] for run in runs)
            first, ratio = runs[0][name][0], median / medians["slimseg"]
            print(f"{slices or 'own':<8}{name:<15}{first:7.2f}{median:9.2f}{ratio:12.2f}{processor:8.2f}{peak:10.2f}")


if __name__ == "__main__":
    main()
