"""Is the verdict right? Simulated rounds of correcting and fine-tuning, each checked on data that it never saw.

python benchmarks/verdicts.py photos PHONE/val '*' --rounds 25 --model FOLDER
python benchmarks/verdicts.py slices BTCV '*imagesTs*' --rounds 10
python benchmarks/verdicts.py cases BTCV '*imagesTs*' --rounds 5

The person leaves any structure alone whose IoU is above 0.8. The others get helpful labels (the true ones), useless
ones (the prediction with its edge retouched), or harmful ones (the true ones, moved by 30 to 70% of their radius).
"""

import argparse
import json
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from statistics import fmean

import numpy as np
from common import labelled_cases, mean_dice
from scipy import ndimage
from teacher import as_lesson, five_slices, is_acceptable, own_store

from napari_slimseg import fine_tune, load_model, segment
from napari_slimseg.images import Image, Mask
from napari_slimseg.models.model import Model

LABELS = ("helpful", "harmful", "useless", "helpful", "harmful")
PHOTOS_TAUGHT, PHOTOS_UNSEEN = (20, 40), 80
MUCH_WORSE = -0.02

Case = tuple[Image, Mask, Mask]  # With its true mask and the parent's.
Round = tuple[list[tuple[Image, Mask]], Callable[[Model | None], float]]


def moved(region: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each slice goes its own way."""
    if region.ndim == 3:
        return np.stack([moved(plane, random) if plane.any() else plane for plane in region])
    distance, angle = random.uniform(0.3, 0.7) * np.sqrt(region.sum() / np.pi), random.uniform(0, 2 * np.pi)
    return np.roll(region, np.rint(distance * np.array([np.sin(angle), np.cos(angle)])).astype(int), (0, 1))


def retouched(region: np.ndarray, random: np.random.Generator) -> np.ndarray:
    change = random.choice([ndimage.binary_dilation, ndimage.binary_erosion])
    return change(region, np.ones((1,) * (region.ndim - 2) + (3, 3)))


def corrected(
    predicted: np.ndarray, truth: np.ndarray, values: list[int], labels: str, random: np.random.Generator
) -> np.ndarray:
    wanted = predicted.copy()
    for value in values:
        ours, true = predicted == value, truth == value
        if not is_acceptable(ours, true):
            wanted[ours & (wanted == value)] = 0
            if labels == "useless":
                wanted[retouched(ours, random)] = value
            else:
                wanted[true if labels == "helpful" else moved(true, random)] = value
    return wanted


def scorer(cases: list[Case], part: np.ndarray | slice = np.s_[:]) -> Callable[[Model | None], float]:
    """Mean Dice of a model on some cases, or with None of the parent."""

    def score(model: Model | None) -> float:
        return fmean(
            mean_dice((segment(image, model, force=True) if model else before).labels[part], truth.labels[part])
            for image, truth, before in cases
        )

    return score


def whole_lessons(cases: list[Case], labels: str, random: np.random.Generator) -> list[tuple[Image, Mask]]:
    return [
        (image, as_lesson(before, corrected(before.labels, truth.labels, truth.values(), labels, random)))
        for image, truth, before in cases
    ]


def photos(cases: list[Case], _number: int, labels: str, random: np.random.Generator) -> Round:
    """Photos are named after their patients, and no patient is both taught and unseen."""
    places = {patient: random.random() for patient in sorted({patient_of(case) for case in cases})}
    shuffled = sorted(cases, key=lambda case: places[patient_of(case)])
    taught = shuffled[: random.integers(*PHOTOS_TAUGHT, endpoint=True)]
    return whole_lessons(taught, labels, random), scorer(shuffled[-PHOTOS_UNSEEN:])


def patient_of(case: Case) -> str:
    return "_".join(case[0].name.split("_")[:2])


def slices(cases: list[Case], number: int, labels: str, random: np.random.Generator) -> Round:
    image, truth, before = case = cases[number % len(cases)]
    chosen, rest = five_slices(truth.labels > 1)
    wanted = before.labels.copy()
    for index in chosen:
        wanted[index] = corrected(before.labels[index], truth.labels[index], truth.values(), labels, random)
    return [(image, as_lesson(before, wanted, chosen))], scorer([case], rest)


def whole_scans(cases: list[Case], number: int, labels: str, random: np.random.Generator) -> Round:
    unseen = cases[number % len(cases)]
    return whole_lessons([case for case in cases if case is not unseen], labels, random), scorer([unseen])


def main() -> None:
    scenarios = {"photos": photos, "slices": slices, "cases": whole_scans}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenario", choices=scenarios)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("patterns", nargs="+", help="which images, by path")
    parser.add_argument("--rounds", type=int, required=True)
    parser.add_argument("--model")
    parser.add_argument("--set", type=json.loads, default={}, help="changes to the recipe, as JSON")
    args = parser.parse_args()
    parent = load_model(args.model or ("skin-nmode" if args.scenario == "photos" else "ct-organs-d2mlp"))
    with own_store():
        cases = [
            (image, truth, segment(image, parent, force=True))
            for image, truth in labelled_cases(args.dataset, *args.patterns)
        ]
        results = []
        for number, labels in zip(range(args.rounds), cycle(LABELS), strict=False):
            lessons, score = scenarios[args.scenario](cases, number, labels, np.random.default_rng(number))
            model = fine_tune(parent, lessons, settings={"seed": number} | args.set)
            change = score(model) - score(None)
            results.append((model.card.verdict.finding, change))
            print(f"{number:2} {labels:8} unseen Dice {change:+.3f}  {model.card.verdict}", flush=True)
    decided = [(finding == "better") == (change > 0) for finding, change in results if finding != "cannot tell yet"]
    adopted = sum(finding == "better" and change <= MUCH_WORSE for finding, change in results)
    print(f"{len(decided)} of {len(results)} got a verdict, {sum(decided)} of them right; {adopted} bad models adopted")


if __name__ == "__main__":
    main()
