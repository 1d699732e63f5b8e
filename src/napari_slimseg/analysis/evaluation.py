"""Scoring saved masks against saved references."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_slimseg.analysis.scores import Agreement, compare
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats import open_mask
from napari_slimseg.formats.cases import is_companion
from napari_slimseg.formats.datasets import read_description
from napari_slimseg.formats.names import stem, visible_files
from napari_slimseg.formats.pairing import case_name
from napari_slimseg.formats.table import format_by_name
from napari_slimseg.images.classes import covering, merge_by_name, name_key


def pair_masks(predicted: Path, reference: Path) -> tuple[dict[str, tuple[Path, Path]], list[SlimSegError]]:
    """Pair masks by case name, and by sub-folder where names repeat. A reference without a prediction is a problem."""
    for path in (predicted, reference):
        if not path.exists():
            raise FileError(path, "does not exist; check the path")
    if predicted.is_file() and reference.is_file():
        return {case_name(stem(reference)): (predicted, reference)}, []
    ours, theirs = _by_case(predicted), _by_case(reference)
    pairs, problems = {}, list[SlimSegError]()
    for name, references in theirs.items():
        for truth in references:
            # nnU-Net numbers the channel in an image's name, which our masks inherit, but not in a reference's.
            found, case = ours.get(name) or ours.get(f"{name}_0000") or ours.get(stem(truth), []), name
            if len(found) > 1 or len(references) > 1:
                folder = truth.parent.relative_to(reference) if reference.is_dir() else Path()
                found, case = [path for path in found if path.parent == predicted / folder], (folder / name).as_posix()
            if len(found) == 1 and case not in pairs:
                pairs[case] = found[0], truth
            elif predicted.is_dir() or name in ours:
                problems.append(
                    FileError(truth, f"has no single prediction in {predicted}; give it one named {name}_seg")
                )
    if not pairs:
        raise FileError(predicted, f"has no mask named like one in {reference}; name them alike")
    return pairs, problems


def _by_case(root: Path) -> dict[str, list[Path]]:
    masks = defaultdict(list)
    for path in visible_files(root) if root.is_dir() else [root]:
        if format_by_name(path) and not is_companion(path):
            masks[case_name(stem(path))].append(path)
    return masks


def score_files(case: str, predicted: Path, reference: Path, groups: Mapping[str, Sequence[int]]) -> list[Agreement]:
    """Score on the reference's grid. Classes match by name where the two sides share any, and else by number."""
    truth = open_mask(reference)
    ours = open_mask(predicted, truth)
    described, ignore = read_description(reference.absolute().parent.parent)
    if ignore is not None:
        truth = truth.ignoring(ignore)
    classes = truth.classes or described
    if {name_key(entry.name) for entry in classes} & {name_key(entry.name) for entry in ours.classes}:
        classes, mapping = merge_by_name(classes, ours.classes)
        ours = ours.renumbered(mapping, classes)
    else:
        classes = classes or ours.classes
    classes = covering(classes, {*ours.values(), *truth.values()})
    return compare(case, ours, truth, groups or {entry.name: [entry.value] for entry in classes})
