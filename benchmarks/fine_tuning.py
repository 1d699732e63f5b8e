"""A simulated user corrects slices or photos from the true masks, and fine-tunes as the viewer does.

python benchmarks/fine_tuning.py slices BTCV '*imagesTs*' --baselines
python benchmarks/fine_tuning.py new-organs BTCV '*imagesTs*'
python benchmarks/fine_tuning.py bone TCIA/report '*1006*' '*00001_2*'
python benchmarks/fine_tuning.py study PHONE/val '*' --model FOLDER
"""

import argparse
import json
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import PIL.Image
from common import labelled_cases, mean_dice, overlap
from scipy import ndimage
from teacher import five_slices, is_acceptable, own_store

from napari_slimseg import load_model, segment
from napari_slimseg.editing.operations import Structure, fill_between
from napari_slimseg.formats.datasets import find_cases
from napari_slimseg.images import Image, Mask
from napari_slimseg.models.model import Model
from napari_slimseg.workbench import Case, Workbench
from napari_slimseg.workbench.case import GLANCE_SECONDS

AORTA, LIVER = 1, 5
NEW_ORGANS = {"spleen": 7, "left kidney": 3, "right kidney": 4}
BONE_HU = 250
STUDY, ROUND, LAST, POOR_IOU = 100, 20, 40, 0.7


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


def teach(args: argparse.Namespace) -> Model:
    """Press Train, and wait for what follows."""
    bench, teaching = args.bench, args.bench.teaching
    teaching.settings, teaching.holds_back = args.set, not args.learn_all
    teaching.warm_up()
    bench.wait()
    print(" ", teaching.describe_plan())
    started, started_cpu = time.perf_counter(), time.process_time()
    teaching.train()
    bench.wait()
    spent = f"{time.perf_counter() - started:.0f} s, {time.process_time() - started_cpu:.0f} core-seconds"
    print(f"  {spent}. {teaching.outcome.text}", flush=True)
    return teaching.outcome.model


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


def slices(args: argparse.Namespace) -> None:
    cases = list(labelled_cases(args.dataset, *args.patterns))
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
        model = teach(args)
        args.bench.teaching.adopt()
        args.bench.wait()
        methods = {"as shipped": mask.labels, "saved model": segment(image, model).labels, "viewer": annotation.labels}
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


def teach_classes(args: argparse.Namespace, image: Image, regions: dict[str, np.ndarray]) -> Model:
    """Add some classes, and draw them on five slices."""
    print(image.name)
    wanted = opened(args.bench, image, args.model).annotation.labels.copy()
    for name, region in regions.items():
        args.bench.classes.add(name)
        wanted[region] = args.bench.classes.value
    correct(args.bench, wanted, five_slices(np.any(list(regions.values()), 0))[0])
    return teach(args)


def dice_by_name(mask: Mask, regions: dict[str, np.ndarray]) -> list[float]:
    values = {entry.name: entry.value for entry in mask.classes}
    return [overlap(mask.labels == values[name], region)[0] for name, region in regions.items()]


def new_organs(args: argparse.Namespace) -> None:
    cases = list(labelled_cases(args.dataset, *args.patterns))
    scored, scores = NEW_ORGANS | {"liver": LIVER}, []
    for image, truth in cases[: args.taught]:
        model = teach_classes(args, image, {name: truth.labels == value for name, value in NEW_ORGANS.items()})
        scores += [
            dice_by_name(segment(other, model), {name: true.labels == value for name, value in scored.items()})
            for other, true in cases
            if other is not image
        ]
    before = [dice_by_name(segment(image, args.model), {"liver": truth.labels == LIVER}) for image, truth in cases]
    print("The liver's Dice before:", np.round(before, 3).ravel())
    print(
        f"Dice on the other scans, of {', '.join(scored)}:", np.round(scores, 3), np.mean(scores, 0).round(3), sep="\n"
    )


def bone(args: argparse.Namespace) -> None:
    """The first pattern is for the scan to teach on."""
    sources = [case.image for case in find_cases(args.dataset)[0]]
    first, *others = (next(one for one in sources if fnmatch(str(one.path), pattern)) for pattern in args.patterns)
    image = first.open()
    model = teach_classes(args, image, {"bone": image.voxels > BONE_HU})
    for source in others:
        other = source.open()
        (dice,) = dice_by_name(segment(other, model, force=True), {"bone": other.voxels > BONE_HU})
        print(f"Dice on {source.path.name}: {dice:.3f}")


def study(args: argparse.Namespace) -> None:
    """The user redraws what is not good enough and accepts the rest, and leaves adopting to the verdict."""
    cases = list(labelled_cases(args.dataset, *args.patterns))
    cases = {image.name: (image, truth.labels > 0) for image, truth in cases[:STUDY]}
    bench, first_sight = args.bench, {}
    with tempfile.TemporaryDirectory() as folder:
        for name, (photo, _) in cases.items():
            PIL.Image.fromarray(photo.pixels).save(Path(folder, name).with_suffix(".png"))
        bench.choose_models([args.model], "photo")
        bench.open_study(Path(folder))
        bench.wait()
        for done, name in enumerate(list(bench.review.study.entries), 1):
            bench.review.go_to(name)
            bench.wait()
            labels, true = bench.case.annotation.labels, cases[bench.case.image.name][1]
            first_sight[bench.case.image.name] = overlap(labels > 0, true)[1]
            if not is_acceptable(labels > 0, true):
                bench.case.overwrite(true)
            time.sleep(GLANCE_SECONDS)
            bench.case.objection = ""
            bench.tools.confirm_whole()
            if done % ROUND == 0 and done < STUDY:
                teach(args)
        bench.review.close()
        bench.wait()
    last = list(first_sight)[-LAST:]
    untaught = [overlap(segment(cases[name][0], args.model, force=True).labels > 0, cases[name][1])[1] for name in last]
    for title, scores in (("without teaching", untaught), ("with teaching", [first_sight[name] for name in last])):
        print(f"The last {LAST} {title}: IoU {np.mean(scores):.3f}, {np.less(scores, POOR_IOU).sum()} under {POOR_IOU}")


def main() -> None:
    scenarios = {
        "slices": (slices, "ct-organs-d2mlp"),
        "new-organs": (new_organs, "ct-liver-d2mlp"),
        "bone": (bone, "ct-organs-d2mlp"),
        "study": (study, "skin-nmode"),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenario", choices=scenarios)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("patterns", nargs="+", help="which images, by path")
    parser.add_argument("--model")
    parser.add_argument("--set", type=json.loads, default={}, help="changes to the recipe, as JSON")
    parser.add_argument("--learn-all", action="store_true", help="hold nothing back")
    parser.add_argument("--baselines", action="store_true")
    parser.add_argument("--taught", type=int, help="for new-organs: teach on so many of the scans, in turn")
    args = parser.parse_args()
    scenario, usual_model = scenarios[args.scenario]
    args.model = load_model(args.model or usual_model)
    with own_store():
        args.bench = Workbench()
        scenario(args)
        args.bench.close()


if __name__ == "__main__":
    main()
