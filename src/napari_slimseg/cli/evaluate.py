import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from napari_slimseg.analysis.tables import Row
from napari_slimseg.cli.terminal import Csv, complain, progress_bar, show_rows
from napari_slimseg.errors import SlimSegError

if TYPE_CHECKING:
    from napari_slimseg.analysis.evaluation import Evaluation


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

    sides = find_masks(predicted, is_reference=False), find_masks(reference, is_reference=True)
    with progress_bar() as show:
        evaluation = finish(evaluating(*sides, groups), lambda at: show(at.stage, at.done))
    for problem in evaluation.problems:
        complain(str(problem))
    return evaluation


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
