"""A simulated user scribbles in the largest error, with the smart stroke and with the plain brush.

    python benchmarks/corrections.py BTCV '*imagesTs*'
    python benchmarks/corrections.py ../shared/data/isic2017/val '*'

For scans it also measures how much error the most doubtful slices hold.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cc3d
import numpy as np
from common import labelled_cases, overlap
from scipy import ndimage
from skimage.morphology import skeletonize

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.change import Change
from napari_slimseg.editing.doubt import most_doubtful
from napari_slimseg.images import Mask
from napari_slimseg.images.boxes import bounding_box
from napari_slimseg.inference.segmenting import Options, segmenting
from napari_slimseg.jobs import finish
from napari_slimseg.models.store import default_model, load_model
from napari_slimseg.workbench import Workbench

STROKES = {"scan": 5, "photo": 3}


def scribble(labels: np.ndarray, truth: np.ndarray, value: int) -> Change | None:
    """A line three pixels wide along the thick middle of the class's largest error, in one slice.

    Errors are sized by what is left of them after peeling off a pixel, since nobody scribbles in a thinner rim.
    """
    box = bounding_box((labels == value) | (truth == value), margin=1)
    if box is None:
        return None
    ours, true = labels[box] == value, truth[box] == value
    best = None
    for error, paint in ((true & ~ours, value), (ours & ~true, 0)):
        planes = error.reshape(-1, *error.shape[-2:])
        core = ndimage.binary_erosion(planes, ndimage.generate_binary_structure(2, 1)[None])
        pieces = cc3d.connected_components(core, connectivity=6)
        if core.any() and (sizes := np.bincount(pieces[core])).max() > (best[0] if best else 0):
            best = sizes.max(), pieces == sizes.argmax(), paint
    if best is None:
        return None
    _, piece, paint = best
    index = piece.sum((1, 2)).argmax()
    depth = ndimage.distance_transform_edt(piece[index])
    depth *= skeletonize(piece[index])
    lines = cc3d.connected_components(depth >= depth.max() / 2)
    stroke = np.zeros_like(piece)
    stroke[index] = ndimage.binary_dilation(lines == lines.flat[depth.argmax()])
    return Change.within(labels, box, stroke.reshape(ours.shape), paint)


def strokes_on(annotation: Annotation, truth: Mask, count: int) -> Iterator[tuple[int, Change]]:
    for value in truth.values():
        for _ in range(count):
            if stroke := scribble(annotation.labels, truth.labels, value):
                yield value, stroke


def report_strokes(cases: list) -> None:
    print("tool            wrong voxels removed   mean IoU")
    before = sum(np.count_nonzero(mask.labels != truth.labels) for _, truth, mask, _ in cases)
    bench = Workbench()
    for name, count in (("none", 0), ("plain brush", 1), ("smart stroke", 1)):
        bench.tools.brush.smart = name == "smart stroke"
        wrong, ious = 0, []
        for image, truth, mask, prediction in cases:
            case = bench.add_image(image)
            case.annotation.take_result(mask, ["model"])
            case.predictions = (prediction,)
            for _, stroke in strokes_on(case.annotation, truth, count * STROKES[image.kind]):
                case.begin_stroke().paint(stroke.indices, stroke.values)
                case.commit_stroke()
                bench.wait()
            labels = case.annotation.labels
            wrong += np.count_nonzero(labels != truth.labels)
            ious += [overlap(labels == value, truth.labels == value)[1] for value in truth.values()]
            bench.close_case(case)
            bench.wait()
        print(f"{name:16}{1 - wrong / before:20.1%}{np.mean(ious):11.3f}")
    bench.close()


def report_doubt(cases: list) -> None:
    held = np.zeros(3)
    for image, truth, mask, prediction in cases:
        errors, picks = np.count_nonzero(mask.labels != truth.labels, (1, 2)), []
        for _ in range(5):
            picks.append(most_doubtful(prediction.doubt_by_slice(), picks, image.geometry.spacing[0]))
        fifths, labelled = np.arange(0.1, 1, 0.2), np.flatnonzero(truth.labels.any((1, 2)))
        evenly = (fifths * len(errors)).astype(int), labelled[(fifths * len(labelled)).astype(int)]
        held += [errors[slices].sum() for slices in (picks, *evenly)]
    print(f"Five doubtful slices hold {held[0] / held[1]:.1f} times the error of five spread over the scan,")
    print(f"and {held[0] / held[2]:.1f} times that of five spread over its labelled part.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("patterns", nargs="+", help="which images, by path")
    parser.add_argument("--model", type=load_model)
    args = parser.parse_args()
    cases = [
        (image, truth, *finish(segmenting(image, args.model or default_model(image.kind), Options())))
        for image, truth in labelled_cases(args.dataset, *args.patterns)
    ]
    with tempfile.TemporaryDirectory() as os.environ["XDG_DATA_HOME"]:
        report_strokes(cases)
    if cases[0][0].kind == "scan":
        report_doubt(cases)


if __name__ == "__main__":
    main()
