import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from napari_slimseg.analysis.tables import Row
from napari_slimseg.cli.startup import start_sooner
from napari_slimseg.cli.terminal import Csv, complain, progress_bar, show_rows
from napari_slimseg.errors import FileError, SlimSegError

if TYPE_CHECKING:
    from napari_slimseg.analysis.evaluation import Evaluation, MaskSet
    from napari_slimseg.images import Mask
    from napari_slimseg.study.study import Study


def evaluate(
    predicted: Annotated[Path, Argument(help="A mask, a folder of masks, a data set or a study.")],
    reference: Annotated[Path, Argument(help="The true masks, likewise, with matching names.")],
    group: Annotated[
        list[str] | None,
        Option(metavar="NAME=1,2", help="Score these reference values as one class, and only such groups."),
    ] = None,
    against: Annotated[Path | None, Option(help="Other predictions to compare with, by a Wilcoxon test.")] = None,
    csv: Csv = False,
) -> None:
    """Score masks by case and class: Dice, IoU, 95% Hausdorff and mean surface distance."""
    start_sooner()
    from napari_slimseg.analysis.scores import wilcoxon

    groups = dict(map(_group, group or ()))
    ours = _score_all(predicted, reference, groups)
    show_rows(list(_rows(ours)), csv=csv)
    complete = not ours.problems
    if against:
        others = _score_all(against, reference, groups)
        complete &= not others.problems
        if complete:
            pairs, difference, p = wilcoxon(ours.agreements, others.agreements)
            report = complain if csv else print
            report(f"Wilcoxon signed-rank test on {pairs} cases: mean Dice differs by {difference:+.4f}, p = {p:.4g}")
    if not complete:
        raise typer.Exit(1)


def _group(text: str) -> tuple[str, list[int]]:
    name, _, values = text.partition("=")
    try:
        return name, [int(value) for value in values.split(",")]
    except ValueError as error:
        raise SlimSegError(f"--group {text} is not a name and class values; write it as kidneys=3,4.") from error


def _score_all(predicted: Path, reference: Path, groups: dict[str, list[int]]) -> "Evaluation":
    from napari_slimseg.analysis.evaluation import evaluating, find_masks
    from napari_slimseg.jobs import finish

    truth = _masks_of_study(reference, only_reviewed=True)
    # Two studies are two people's work, and a prediction that neither has looked at is no agreement between them.
    ours = _masks_of_study(predicted, only_reviewed=truth is not None)
    sides = ours or find_masks(predicted, is_reference=False), truth or find_masks(reference, is_reference=True)
    with progress_bar() as show:
        evaluation = finish(evaluating(*sides, groups), lambda at: show(at.stage, at.done))
    for problem in evaluation.problems:
        complain(str(problem))
    return evaluation


def _masks_of_study(path: Path, *, only_reviewed: bool) -> "MaskSet | None":
    """None where the path is no study, or is a data set in whose study there is nothing to score yet."""
    from napari_slimseg.analysis.evaluation import Labelled, MaskSet
    from napari_slimseg.formats.pairing import Place
    from napari_slimseg.study.layout import Layout
    from napari_slimseg.study.record import ACCEPTED
    from napari_slimseg.study.study import Study

    folder = path.parent if path.name == "masks" and Layout(path.parent).exists() else path
    if Layout.find(folder) is None:
        return None
    study = Study.open(folder, create=False)
    statuses = ACCEPTED if only_reviewed else (*ACCEPTED, "predicted", "edited")
    names = [name for name, entry in study.entries.items() if entry.status in statuses]
    wanted = "reviewed" if only_reviewed else "segmented"
    if not names:
        if any(entry.case and entry.case.masks for entry in study.entries.values()):
            return None
        raise FileError(path, f"has no {wanted} case to score; open it with slimseg view")
    complain(
        f"Note: {path} is a study, and {len(names)} of its {len(study.entries)} cases count, as they are {wanted}."
    )
    masks = []
    for name in names:
        *above, last = name.split("/")
        masks.append(Labelled(Place(tuple(above), last), study.images / name, partial(_open_case, study, name)))
    return MaskSet(path, masks)


def _open_case(study: "Study", name: str, grid: "Mask | None") -> "Mask":
    from napari_slimseg.images.alignment import aligned
    from napari_slimseg.study.record import ACCEPTED

    work = study.open_work(name)
    mask = work.annotation.lesson() if work.stored.status in ACCEPTED else work.annotation.mask()
    return mask if grid is None else aligned(mask, grid, name)


def _rows(evaluation: "Evaluation") -> Iterator[Row]:
    from napari_slimseg.analysis.scores import mean_of_classes, summarise

    for one in evaluation.agreements:
        distances = {"hausdorff95": one.hausdorff95, "surface_distance": one.surface_distance}
        yield {"case": one.case, "class": one.name, "dice": one.dice, "iou": one.iou, **distances}
    scored = Counter(one.name for one in evaluation.agreements)
    with_distances = Counter(one.name for one in evaluation.agreements if not math.isnan(one.hausdorff95))
    summaries = summarise(evaluation.agreements)
    for name, summary in summaries.items():
        counts = {
            "cases": scored[name],
            "left_out": evaluation.cases - scored[name],
            "left_out_of_distances": evaluation.cases - with_distances[name],
        }
        yield {"case": "mean", "class": name, **vars(summary), **counts}
    if len(summaries) > 1:
        yield {"case": "mean", "class": "mean", **vars(mean_of_classes(summaries.values()))}
