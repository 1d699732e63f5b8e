"""A simulated user corrects slices or photos from the true masks, and fine-tunes as the Teach tab does.

python benchmarks/fine_tuning.py slices BTCV '*imagesTs*' --baselines
python benchmarks/fine_tuning.py new-class BTCV '*imagesTs*'
python benchmarks/fine_tuning.py new-camera ../shared/data/isic2017/val '*'
"""

import argparse
import json
import logging
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import labelled_cases, mean_dice, overlap
from scipy import ndimage

from napari_slimseg import load_model, segment
from napari_slimseg.editing.operations import Structure, fill_between
from napari_slimseg.images import Image, Mask, Photo
from napari_slimseg.models.model import Model
from napari_slimseg.training.memory import keep_freed_memory
from napari_slimseg.workbench import Case, Workbench
from napari_slimseg.workbench.case import GLANCE_SECONDS

AORTA, SPLEEN = 1, 7
FRACTIONS = np.array([0.15, 0.35, 0.5, 0.65, 0.85])


def five_slices(region: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The slices to correct, counted from the feet among those that hold the region, and all the others."""
    holding = np.flatnonzero(region.any((1, 2)))[::-1]
    chosen = holding[(FRACTIONS * len(holding)).astype(int)].tolist()
    return chosen, np.setdiff1d(range(len(region)), chosen)


def opened(bench: Workbench, image: Image, model: Model) -> Case:
    for case in list(bench.cases):
        bench.close_case(case)
    case = bench.add_image(image)
    bench.choose_models([model])
    bench.segmenter.segment()
    bench.wait()
    return case


def correct(bench: Workbench, wanted: np.ndarray, slices: list[int]) -> None:
    case = bench.case
    for index in slices:
        wrong = np.flatnonzero(case.annotation.labels[index] != wanted[index]) + index * wanted[0].size
        case.begin_stroke().paint(wrong, wanted.take(wrong))
        case.slice = 0, index
        bench.tools.confirm()


def teach(args: argparse.Namespace, seconds: float) -> Model:
    """Train on the open cases, and re-predict the one in hand with the new model whatever the verdict."""
    bench, teaching = args.bench, args.bench.teaching
    teaching.settings = {"minutes": seconds / 60} | args.set
    clicked, steps = time.perf_counter(), []
    teaching.train()
    task = bench.tasks.find(teaching, "train")
    while teaching.run:
        time.sleep(0.02)
        if hasattr(task.progress, "number"):
            steps.append((task.progress.number, time.perf_counter() - clicked))
        bench.tasks.deliver()
    saved = time.perf_counter() - clicked
    model = teaching.outcome.model
    verdict = model.card.verdict and np.round(model.card.verdict.means, 3)
    print(f"  {steps[-1][0]} steps, the first after {steps[0][1]:.1f} s, saved after {saved:.1f} s; verdict {verdict}")
    bench.wait()
    started = time.perf_counter()
    teaching.adopt()
    bench.wait()
    print(f"  re-predicted in {time.perf_counter() - started:.1f} s")
    return model


def interpolated(image: Image, truth: np.ndarray, slices: list[int]) -> np.ndarray:
    labels = np.zeros_like(truth)
    labels[slices] = truth[slices]
    for value in Mask(labels).values():
        change = fill_between(labels, Structure(value), 0, sorted(slices), image.geometry.spacing)
        labels.put(change.indices, change.values)
    return labels


def forest(image: Image, truth: np.ndarray, slices: list[int]) -> np.ndarray:
    """At a third of the resolution, close to the network's."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    def features(index: int) -> np.ndarray:
        plane = ndimage.uniform_filter(image.voxels[index] / 400, 3)[1::3, 1::3]
        return multiscale_basic_features(plane, sigma_min=1, sigma_max=16).reshape(plane.size, -1)

    small = truth[:, 1::3, 1::3]
    classifier = RandomForestClassifier(30, max_depth=14, max_samples=0.15, n_jobs=-1, random_state=0)
    classifier.fit(np.concatenate([features(index) for index in slices]), small[slices].ravel())
    labels = np.reshape([classifier.predict(features(index)) for index in range(len(truth))], small.shape)
    return labels.repeat(3, 1).repeat(3, 2)[:, : truth.shape[1], : truth.shape[2]]


def slices(args: argparse.Namespace, cases: list[tuple[Image, Mask]]) -> None:
    masks = [segment(image, args.model) for image, _ in cases]
    results, falls = {}, []
    for (image, truth), mask in zip(cases, masks, strict=True):
        print(image.name)
        chosen, rest = five_slices(truth.labels > AORTA)
        annotation = opened(args.bench, image, args.model).annotation
        # The user leaves alone the classes that the truth knows nothing of, and they are not scored.
        known = [entry.value for entry in truth.classes]
        is_unknown = (truth.labels == 0) & ~np.isin(mask.labels, known)
        correct(args.bench, np.where(is_unknown, mask.labels, truth.labels), chosen)
        model = teach(args, 20)
        methods = {"as shipped": mask.labels, "fine-tuned": annotation.labels}
        if args.baselines:
            methods |= {
                "interpolation": interpolated(image, truth.labels, chosen),
                "random forest": forest(image, truth.labels, chosen),
            }
        for name, labels in methods.items():
            ours, true = labels[rest] * np.isin(labels[rest], known), truth.labels[rest]
            results.setdefault(name, []).append((np.count_nonzero(ours != true), mean_dice(ours, true)))
        falls += [
            mean_dice(before.labels, true.labels) - mean_dice(segment(other, model).labels, true.labels)
            for (other, true), before in zip(cases, masks, strict=True)
            if other is not image
        ]
    for name, scores in results.items():
        wrong, dice = np.transpose(scores)
        change = wrong.sum() / np.sum(results["as shipped"], 0)[0] - 1
        print(f"{name:14} wrong voxels {change:+.1%}, Dice {dice.mean():.3f} {dice.round(3)}")
    print(f"Dice on the other scans falls by {np.mean(falls):.3f}")


def new_class(args: argparse.Namespace, cases: list[tuple[Image, Mask]]) -> None:
    scores = []
    for image, truth in cases:
        print(image.name)
        spleen = truth.labels == SPLEEN
        chosen, rest = five_slices(spleen)
        annotation = opened(args.bench, image, args.model).annotation
        before = annotation.labels > 0
        args.bench.classes.add("spleen")
        value = args.bench.classes.value
        correct(args.bench, np.where(spleen, np.uint8(value), annotation.labels), chosen)
        teach(args, 60)
        liver = (annotation.labels > 0) & (annotation.labels != value)
        scores.append(
            [
                overlap(annotation.labels[rest] == value, spleen[rest])[0],
                *(overlap(one, truth.labels == 5)[0] for one in (before, liver)),
            ]
        )
    print(
        "Dice of the spleen on the other slices, and of the liver before and after:",
        np.round(scores, 3),
        np.mean(scores, 0).round(3),
        sep="\n",
    )


def through_new_camera(photo: Photo, seed: int) -> Photo:
    """Cold, flat light that falls off to one side, with a grid in the lens and a noisy sensor."""
    y, x = np.mgrid[0 : 1 : photo.shape[0] * 1j, 0 : 1 : photo.shape[1] * 1j]
    mixed = photo.pixels / 255 @ np.array([[0.35, 0.25, 0.15], [0.1, 0.35, 0.2], [0.05, 0.1, 0.55]])
    light = (1.05 - 0.6 * x**2 - 0.25 * y) * (1 - 0.3 * ((x * 8 % 1 < 0.06) | (y * 6 % 1 < 0.06)))
    noise = np.random.default_rng(seed).normal(0, 0.02, mixed.shape)
    return replace(photo, pixels=((0.12 + mixed * light[..., None] + noise).clip(0, 1) * 255).astype(np.uint8))


def new_camera(args: argparse.Namespace, cases: list[tuple[Image, Mask]]) -> None:
    order = np.random.default_rng(0).permutation(len(cases))
    usual = [cases[index] for index in order]
    altered = [(through_new_camera(photo, seed), truth) for seed, (photo, truth) in enumerate(usual)]

    def iou(model: Model, photos: list[tuple[Image, Mask]]) -> float:
        return np.mean([overlap(segment(photo, model).labels > 0, truth.labels > 0)[1] for photo, truth in photos[20:]])

    bench = args.bench
    bench.choose_models([args.model], "photo")
    for photo, truth in altered[:20]:
        bench.files.use_mask(bench.add_image(photo), truth)
        time.sleep(GLANCE_SECONDS)
        bench.tools.confirm_whole()
    before = iou(args.model, usual)
    shifted = iou(args.model, altered)
    after = iou(teach(args, 60), altered)
    won_back = (after - shifted) / (before - shifted)
    print(f"IoU {before:.3f}, on the new camera {shifted:.3f}, fine-tuned {after:.3f}: {won_back:.0%} won back")


def main() -> None:
    scenarios = {
        "slices": (slices, "ct-organs-d2mlp"),
        "new-class": (new_class, "ct-liver-d2mlp"),
        "new-camera": (new_camera, "skin-nmode"),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenario", choices=scenarios)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("patterns", nargs="+", help="which images, by path")
    parser.add_argument("--model")
    parser.add_argument("--set", type=json.loads, default={}, help="changes to the recipe, as JSON")
    parser.add_argument("--baselines", action="store_true")
    args = parser.parse_args()
    scenario, usual_model = scenarios[args.scenario]
    args.model = load_model(args.model or usual_model)
    logging.disable(logging.WARNING)
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as os.environ["XDG_DATA_HOME"]:
        args.bench = Workbench()
        args.bench.teaching.warm_up()
        args.bench.wait()
        scenario(args, list(labelled_cases(args.dataset, *args.patterns)))
        args.bench.close()


if __name__ == "__main__":
    main()
