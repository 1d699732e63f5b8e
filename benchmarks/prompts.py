"""A simulated user clicks the deepest point of the largest error, through the workbench, as the viewer does.

    python benchmarks/prompts.py structures --sam
    python benchmarks/prompts.py organs BTCV '*imagesTs*'
    python benchmarks/prompts.py corrections BTCV '*imagesTs*'
    python benchmarks/prompts.py between BTCV '*imagesTs*'
    python benchmarks/prompts.py tumours LITS '*imagesTs*'
    python benchmarks/prompts.py photos ../shared/data/isic2017/val '*'
    python benchmarks/prompts.py speed --sam

--sam also runs SAM 2.1 tiny, which needs transformers and downloads its weights once.
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cc3d
import numpy as np
import PIL.Image
from common import labelled_cases, overlap
from scipy import ndimage

from napari_slimseg import open_image, open_mask, segment
from napari_slimseg.editing.morphology import isotropic_dilation, isotropic_erosion
from napari_slimseg.editing.operations import morph
from napari_slimseg.images import Geometry, Image, Mask, Photo, Scan
from napari_slimseg.images.boxes import bounding_box
from napari_slimseg.images.geometry import affine_from_axes
from napari_slimseg.images.image import WINDOWS
from napari_slimseg.workbench import Workbench

DATA = Path(__file__).parents[2] / "shared" / "data"
# TotalSegmentator's values for the thirteen organs.
THE_ORGANS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 18, 52, 63)
LIVER, TUMOUR = 1, 2
_MOST_VOXELS_MEASURED = 500_000

Cases = Iterable[tuple[Image, Mask]]
Click = tuple[np.ndarray, bool]


def spacing_of(image: Image) -> np.ndarray:
    return np.array(image.geometry.spacing if image.geometry else (1, 1))


def next_click(found: np.ndarray, truth: np.ndarray, spacing: np.ndarray) -> Click | None:
    """The deepest point of the largest connected error, and whether it was missed."""
    box = bounding_box(found != truth)
    if box is None:
        return None
    errors = (found[box] != truth[box]) * (1 + truth[box].view(np.uint8))
    pieces = cc3d.connected_components(errors, connectivity=6 if truth.ndim == 3 else 4)
    piece = pieces == np.bincount(pieces[pieces > 0]).argmax()
    inner = bounding_box(piece)
    is_large = np.count_nonzero(piece) > _MOST_VOXELS_MEASURED
    steps = np.where(is_large & (spacing < 2 * spacing.min()), 2, 1)
    depth = ndimage.distance_transform_edt(
        np.pad(piece[inner][*(slice(None, None, step) for step in steps)], 1), spacing * steps
    )
    # Of equally deep points, as in a sheet one slice thick, the middle one.
    deepest = np.argwhere(depth == depth.max())
    middle = deepest[np.linalg.norm(deepest - deepest.mean(0), axis=1).argmin()]
    point = (middle - 1) * steps + [outer.start + side.start for outer, side in zip(box, inner, strict=True)]
    return point, bool(truth[*point])


class User:
    """Works on one structure, whose `truth` it knows, with the class `value`."""

    def __init__(self, bench: Workbench, truth: np.ndarray, value: int = 1) -> None:
        self.bench, self.truth, self.value = bench, truth, value
        bench.classes.select(value)

    @property
    def found(self) -> np.ndarray:
        return self.bench.case.annotation.labels == self.value

    def click(self, on_slice: int | None = None) -> None:
        spacing = spacing_of(self.bench.case.image)
        if on_slice is None:
            click = next_click(self.found, self.truth, spacing)
        elif click := next_click(self.found[on_slice], self.truth[on_slice], spacing[1:]):
            click = np.array([on_slice, *click[0]]), click[1]
        if click:
            self.bench.prompting.click(click[0], include=click[1])
            self.bench.wait()

    def scores(self, clicks: int, on_slice: int | None = None) -> np.ndarray:
        """Dice and IoU after each click, in 3D or on the one slice."""
        where, scores = ... if on_slice is None else on_slice, []
        for _ in range(clicks):
            self.click(on_slice)
            scores.append(overlap(self.found[where], self.truth[where]))
        return np.array(scores)

    def undo_all(self) -> None:
        while self.bench.case.annotation.history.past:
            self.bench.undo_edit()


@contextmanager
def opened(image: Image) -> Iterator[Workbench]:
    bench = Workbench()
    case = bench.add_image(image)
    case.autosave.abandon()
    yield bench
    bench.close_case(case)
    bench.close()


def widest_slice(region: np.ndarray) -> int:
    return int(region.sum((1, 2)).argmax())


def show(title: str, rows: list) -> None:
    print(f"{title} (n = {len(rows)}):", *(f"{mean:.3f}" for mean in np.atleast_1d(np.mean(rows, 0))), flush=True)


class Sam:
    """SAM 2.1 tiny. Like ours, it is shown its last answer with each further click."""

    def __init__(self) -> None:
        import torch
        from transformers import Sam2Model, Sam2Processor

        torch.set_grad_enabled(False)
        self._model = Sam2Model.from_pretrained("facebook/sam2.1-hiera-tiny", use_kernels=False).eval()
        self._processor = Sam2Processor.from_pretrained("facebook/sam2.1-hiera-tiny")

    def embed(self, hounsfield: np.ndarray) -> object:
        low, high = WINDOWS["soft tissue"]
        grey = PIL.Image.fromarray(
            (255 * (hounsfield.clip(low, high) - low).astype(float) / (high - low)).astype(np.uint8)
        )
        return self._model.get_image_embeddings(
            self._processor(images=grey.convert("RGB"), return_tensors="pt")["pixel_values"]
        )

    def dice_by_click(self, embedding: object, truth: np.ndarray, spacing: np.ndarray, count: int) -> list[float]:
        found, clicks, scores, last = np.zeros_like(truth), [], [], None
        for _ in range(count):
            if click := next_click(found, truth, spacing):
                clicks.append(click)
                inputs = self._processor(
                    input_points=[[[point[::-1].tolist() for point, _ in clicks]]],
                    input_labels=[[[int(include) for _, include in clicks]]],
                    original_sizes=[list(truth.shape)],
                    return_tensors="pt",
                )
                answer = self._model(
                    input_points=inputs["input_points"],
                    input_labels=inputs["input_labels"],
                    image_embeddings=embedding,
                    input_masks=last,
                    multimask_output=last is None,
                )
                last = answer.pred_masks[:, 0, [int(answer.iou_scores.argmax())]]
                found = self._processor.post_process_masks(last[None], [list(truth.shape)])[0][0, 0].numpy()
            scores.append(overlap(found, truth)[0])
        return scores


def structures(sam: Sam | None) -> None:
    """Those of the example scan that no shipped model knows."""
    scan = open_image(DATA / "formats/nifti/example_ct_sm.nii.gz")
    labels, spacing = open_mask(DATA / "formats/nifti/example_seg.nii.gz", scan).labels, spacing_of(scan)
    millilitres = np.bincount(labels.ravel()) * spacing.prod() / 1000
    on_slice, in_3d, rival, embeddings = [], [], [], {}
    with opened(scan) as bench:
        for value in sorted(set(np.flatnonzero(millilitres > 5).tolist()) - {0, *THE_ORGANS}):
            user = User(bench, truth := labels == value)
            index = widest_slice(truth)
            on_slice.append(user.scores(5, index)[:, 0])
            user.undo_all()
            in_3d.append(user.scores(5)[:, 0])
            user.undo_all()
            if sam:
                if index not in embeddings:
                    embeddings[index] = sam.embed(scan.voxels[index])
                rival.append(sam.dice_by_click(embeddings[index], truth[index], spacing[1:], 5))
            print(
                f"  {value:3} {millilitres[value]:6.0f} mL",
                *(np.round(rows[-1], 2) for rows in (on_slice, in_3d, rival) if rows),
            )
    show("Dice on the clicked slice, by click", on_slice)
    if sam:
        show("The same for SAM 2.1 tiny", rival)
    show("Dice in 3D, by click", in_3d)


def organs(cases: Cases) -> None:
    scores = defaultdict(list)
    for scan, truth in cases:
        with opened(scan) as bench:
            for entry in truth.classes:
                if (region := truth.labels == entry.value).any():
                    user = User(bench, region)
                    scores[entry.name].append(user.scores(5)[:, 0])
                    user.undo_all()
    for name, rows in scores.items():
        show(f"  {name}", rows)
    show("Dice in 3D, by click", [row for rows in scores.values() for row in rows])


def tumours(cases: Cases) -> None:
    """Each of 1 cm or more: a box on its widest slice, and then four clicks."""
    scores = []
    for scan, truth in cases:
        pieces = cc3d.connected_components(truth.labels == TUMOUR)
        with opened(scan) as bench:
            for number, box in enumerate(ndimage.find_objects(pieces), 1):
                index = box[0].start + widest_slice(pieces[box] == number)
                rows, columns = bounding_box(pieces[index] == number)
                if max(np.array([rows.stop - rows.start, columns.stop - columns.start]) * spacing_of(scan)[1:]) < 10:
                    continue
                user = User(bench, pieces == number)
                bench.prompting.box((index, rows.start, columns.start), (index, rows.stop - 1, columns.stop - 1))
                bench.wait()
                scores.append([overlap(user.found, user.truth)[0], *user.scores(4)[:, 0]])
                user.undo_all()
    show("Dice in 3D after the box, and by click", scores)


def corrections(cases: Cases) -> None:
    """Three clicks on each organ of the default model's mask."""
    far_wrong, worse, dice = np.zeros(2), [], []
    for scan, truth in cases:
        with opened(scan) as bench:
            annotation, spacing = bench.case.annotation, spacing_of(scan)
            annotation.take_result(segment(scan), ["model"])
            for theirs, value in annotation.schema.values_for(truth.classes).items():
                user = User(bench, truth.labels == theirs, value)
                if not (box := bounding_box(user.truth, margin=8)):
                    continue
                is_far = np.ones(scan.shape, bool)
                is_far[box] = isotropic_erosion(user.truth[box], 2, spacing) | ~isotropic_dilation(
                    user.truth[box], 2, spacing
                )
                history = []
                for clicks in range(4):
                    if clicks:
                        user.click()
                    wrong = user.found != user.truth
                    history.append(
                        (np.count_nonzero(wrong), np.count_nonzero(wrong & is_far), overlap(user.found, user.truth)[0])
                    )
                counts, far, scores = np.transpose(history)
                far_wrong += far[[0, -1]]
                worse += list(np.diff(counts) > 0)
                dice.append(scores)
    show("Dice before, and by click", dice)
    print(f"Wrong voxels over 2 mm from a true border: {1 - far_wrong[1] / far_wrong[0]:.1%} removed")
    print(f"Clicks that left more voxels wrong: {sum(worse)} of {len(worse)}")


def between(cases: Cases) -> None:
    """Each organ from its outline on slices 20 mm apart, and from that on its widest slice alone."""
    filled, morphed, carried = [], [], []
    for scan, truth in cases:
        spacing = spacing_of(scan)
        with opened(scan) as bench:
            bench.case.slice = 0, 0
            for value in truth.values():
                user = User(bench, region := truth.labels == value)
                first, *_, last = np.flatnonzero(region.any((1, 2))).tolist()
                keys = sorted({*range(first, last, round(20 / spacing[0])), last})
                for slices, scores in ((keys, filled), ([widest_slice(region)], carried)):
                    outlined = np.zeros_like(region)
                    outlined[slices] = region[slices]
                    bench.case.begin_stroke().paint(np.flatnonzero(outlined), 1)
                    bench.tools.fill_between()
                    bench.wait()
                    scores.append(overlap(user.found, region)[0])
                    user.undo_all()
                shapes = region[box := bounding_box(region, margin=(0, 1, 1))].copy()
                morph(shapes, 0, [key - first for key in keys], spacing)
                morphed.append(overlap(shapes, region[box])[0])
    show("Dice of fill between", filled)
    show("The same by shapes alone", morphed)
    show("Dice of one slice carried through", carried)


def photos(cases: Cases) -> None:
    scores = []
    for photo, truth in cases:
        with opened(photo) as bench:
            scores.append(User(bench, truth.labels > 0).scores(5)[:, 1])
    show("IoU by click", scores)


def speed(sam: Sam | None) -> None:
    """From the click to the changed mask, on a scan of 512×512×300 and a photo of 12 megapixels."""
    source = open_image(DATA / "scans/hcc_006.nii.gz")
    thickness = source.geometry.spacing[0] * source.shape[0] / 300
    voxels = source.voxels[np.linspace(0, source.shape[0] - 1, 300).round().astype(int)].copy()
    scan = Scan(
        "scan", voxels, Geometry(voxels.shape, affine_from_axes("IPL", (thickness, *source.geometry.spacing[1:])))
    )
    organs = segment(scan)
    targets = {
        entry.name: organs.labels == entry.value
        for entry in organs.classes
        if entry.name in ("liver", "left kidney", "gallbladder", "aorta", "spleen")
    }
    largest = max((DATA / "photos").glob("*.jpg"), key=lambda path: path.stat().st_size)
    photo = Photo("photo", np.asarray(PIL.Image.fromarray(open_image(largest).pixels).resize((4000, 3000))))
    medians = []
    for image, regions in ((scan, targets), (photo, {"lesion": segment(photo).labels > 0})):
        seconds = []
        with opened(image) as bench:
            for name, truth in regions.items():
                user = User(bench, truth)
                for _ in range(3):
                    point, include = next_click(user.found, truth, spacing_of(image))
                    seconds.append(timed(lambda: (bench.prompting.click(point, include=include), bench.wait())))  # noqa: B023
                print(f"  {name}:", *(f"{one:.2f} s" for one in seconds[-3:]))
                user.undo_all()
        medians.append(np.median(seconds))
        print(
            f"{image.name}: median {medians[-1]:.2f} s, slowest {max(seconds):.2f} s; the first also loads the network"
        )
    if sam:
        index, truth = widest_slice(targets["liver"]), targets["liver"]
        theirs = min(
            timed(lambda: sam.dice_by_click(sam.embed(voxels[index]), truth[index], np.ones(2), 1)) for _ in range(3)
        )
        print(f"SAM 2.1 tiny on a new slice: {theirs:.2f} s, {theirs / medians[0]:.1f} times the scan's median")


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    on_cases = {task.__name__: task for task in (organs, tumours, corrections, between, photos)}
    on_their_own = {task.__name__: task for task in (structures, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=on_cases | on_their_own)
    parser.add_argument("dataset", type=Path, nargs="?")
    parser.add_argument("patterns", nargs="*", help="which images, by path")
    parser.add_argument("--sam", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["XDG_DATA_HOME"]:
        if args.task in on_cases:
            on_cases[args.task](labelled_cases(args.dataset, *args.patterns))
        else:
            on_their_own[args.task](Sam() if args.sam else None)


if __name__ == "__main__":
    main()
