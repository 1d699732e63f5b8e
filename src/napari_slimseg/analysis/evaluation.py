"""Scoring saved masks against saved references."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from napari_slimseg.analysis.matching import ClassMatching, named_classes
from napari_slimseg.analysis.scores import Agreement, compare
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.cases import Case, is_companion, survey
from napari_slimseg.formats.datasets import Dataset
from napari_slimseg.formats.description import Description, describe
from napari_slimseg.formats.listing import peek_keys
from napari_slimseg.formats.names import stem, visible_files
from napari_slimseg.formats.opening import read_mask
from napari_slimseg.formats.pairing import Images, Place, case_name
from napari_slimseg.formats.table import DICOM, ZIP, format_by_name
from napari_slimseg.formats.volume import Target, reading
from napari_slimseg.images import Mask
from napari_slimseg.images.alignment import aligned
from napari_slimseg.images.classes import covering
from napari_slimseg.jobs import Job, Progress, finish

Groups = Mapping[str, Sequence[int]]


@dataclass(frozen=True, eq=False)
class Labelled:
    """One case's mask. `open` takes the mask on whose grid it is wanted, if there is one."""

    place: Place
    path: Path
    open: Callable[[Mask | None], Mask]


@dataclass(frozen=True)
class MaskSet:
    """The masks at `root`, a file or a folder, and the `regions` that its dataset.json wants scored."""

    root: Path
    masks: list[Labelled]
    regions: Groups = field(default_factory=dict)


@dataclass
class Evaluation:
    """The scores of so many `cases`, and why others have none."""

    agreements: list[Agreement] = field(default_factory=list)
    cases: int = 0
    problems: list[SlimSegError] = field(default_factory=list)


def find_masks(root: Path, *, is_reference: bool) -> MaskSet:
    """The masks in a file, a folder of masks, or a data set. A reference may have its dataset.json one folder up."""
    with reading(root):
        root.stat()
    folder = root.absolute() if root.is_dir() else root.absolute().parent
    description = describe(folder)
    if is_reference and not description.classes:
        description = describe(folder.parent)
    if not root.is_dir():
        return MaskSet(root, [_in_file(root, root.parent, description)], description.regions)
    files = [path for path in visible_files(root) if _may_be_mask(path)]
    masks = [_in_file(path, root, description) for path in files]
    kinds = {mask.place.in_mask_folder or mask.place.has_mask_name for mask in masks}
    if len(kinds) > 1 or any(format_by_name(path) is DICOM or path.suffix == ".json" for path in files):
        cases = [case for case in survey(root).cases if case.masks]
        dataset = Dataset(cases, description.classes, description.ignore)
        masks = [_in_data_set(dataset, case, root) for case in cases] or masks
    return MaskSet(root, masks, description.regions)


def _may_be_mask(path: Path) -> bool:
    found = format_by_name(path)
    if found is None or found is ZIP or is_companion(path) or path.name == "annotations.coco.json":
        return False
    with reading(path):
        return bool(found.reader or peek_keys(path))


def _in_file(path: Path, root: Path, description: Description) -> Labelled:
    def opened(grid: Mask | None) -> Mask:
        mask = read_mask(path, Target(grid, values=description.values))
        if len(description.classes) < 2:
            return description.applied(mask, path)
        # A value that dataset.json lacks is scored under its number.
        unnamed = set(mask.values()) - {*description.values, *(entry.value for entry in named_classes(mask))}
        return replace(description, classes=covering(description.classes, unnamed)).applied(mask, path)

    return Labelled(Place(path.relative_to(root).parts[:-1], stem(path)), path, opened)


def _in_data_set(dataset: Dataset, case: Case, root: Path) -> Labelled:
    def opened(grid: Mask | None) -> Mask:
        _, mask = dataset.open(case)
        return mask if grid is None else aligned(mask, grid, str(case.mask))

    folders = case.image.path.relative_to(root).parts[:-1]
    return Labelled(Place(folders, case.name), case.masks[0], opened)


def pair_masks(predicted: MaskSet, reference: MaskSet) -> tuple[dict[str, tuple[Labelled, Labelled]], list[FileError]]:
    """Pair masks by name and folder, as a data set's are with their images. A reference left over is a problem."""
    if predicted.root.is_file() and reference.root.is_file():
        return {case_name(stem(reference.root)): (predicted.masks[0], reference.masks[0])}, []
    index = Images((replace(mask.place, name=case_name(mask.place.name)), mask) for mask in predicted.masks)
    repeats = Counter(case_name(truth.place.name) for truth in reference.masks)
    pairs: dict[str, tuple[Labelled, Labelled]] = {}
    problems = []
    for truth in reference.masks:
        name = case_name(truth.place.name)
        case = "/".join([*truth.place.folders, name]) if repeats[name] > 1 else name
        found = index.owners(replace(truth.place, folders=("masks", *truth.place.folders)))
        if len(found) == 1 and case not in pairs:
            pairs[case] = found[0], truth
        elif found or predicted.root.is_dir():
            remedy = f"give it one named {name}_seg"
            problems.append(FileError(truth.path, f"has no single prediction in {predicted.root}; {remedy}"))
    if not pairs:
        raise FileError(predicted.root, f"has no mask named like one in {reference.root}; name them alike")
    return pairs, problems


def evaluating(predicted: MaskSet, reference: MaskSet, groups: Groups) -> Job[Evaluation]:
    """Score each pair on its reference's grid, and say in notices how the classes were matched.

    Parameters
    ----------
    groups
        Named sets of the reference's values to score; by default its regions, or else each class.
    """
    pairs, unpaired = pair_masks(predicted, reference)
    evaluation = yield from _matched_and_scored(pairs, groups or reference.regions)
    evaluation.problems[:0] = unpaired
    return evaluation


def score_pair(predicted: Mask, reference: Mask, groups: Groups) -> list[Agreement]:
    """`evaluating`, for two masks on one grid."""
    ours, truth = (Labelled(Place((), ""), Path(), lambda _, mask=mask: mask) for mask in (predicted, reference))  # type: ignore[misc]
    return finish(_matched_and_scored({"": (ours, truth)}, groups)).agreements


def _matched_and_scored(pairs: dict[str, tuple[Labelled, Labelled]], groups: Groups) -> Job[Evaluation]:
    scoring = partial(_scoring, pairs, groups)
    matching = ClassMatching()
    evaluation = yield from scoring(matching)
    if one_to_one := matching.of_single_structures():
        matching = ClassMatching(one_to_one)
        evaluation = yield from scoring(matching)
    if not groups:
        evaluation.agreements = [one for one in evaluation.agreements if matching.is_scored(one.name)]
    matching.report()
    return evaluation


def _scoring(pairs: dict[str, tuple[Labelled, Labelled]], groups: Groups, matching: ClassMatching) -> Job[Evaluation]:
    evaluation = Evaluation()
    for done, (case, (prediction, reference)) in enumerate(pairs.items()):
        yield Progress(case, done / len(pairs))
        try:
            truth = reference.open(None)
            ours = matching.renumbered(prediction.open(truth), truth)
        except SlimSegError as error:
            evaluation.problems.append(error)
            continue
        classes = covering(ours.classes, {*ours.values(), *truth.values()})
        evaluation.agreements += compare(case, ours, truth, groups or {entry.name: [entry.value] for entry in classes})
        evaluation.cases += 1
    return evaluation
