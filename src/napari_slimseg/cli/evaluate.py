from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from napari_slimseg.analysis.tables import Row
from napari_slimseg.cli.terminal import Csv, complain, progress_bar, show_rows
from napari_slimseg.errors import SlimSegError

if TYPE_CHECKING:
    from napari_slimseg.analysis.scores import Agreement


def evaluate(
    predicted: Annotated[Path, Argument(help="A mask, or a folder of masks.")],
    reference: Annotated[Path, Argument(help="The true mask, or a folder of them with matching names.")],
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
    agreements, complete = _score_all(predicted, reference, groups)
    show_rows(list(_rows(agreements)), csv=csv)
    if against:
        others, others_complete = _score_all(against, reference, groups)
        complete &= others_complete
        if complete:
            pairs, difference, p = wilcoxon(agreements, others)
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


def _score_all(predicted: Path, reference: Path, groups: dict[str, list[int]]) -> tuple[list["Agreement"], bool]:
    """Return the scores, and whether every case got one."""
    from napari_slimseg.analysis.evaluation import pair_masks, score_files

    pairs, problems = pair_masks(predicted, reference)
    agreements = []
    with progress_bar() as show:
        for done, (case, files) in enumerate(pairs.items()):
            show(case, done / len(pairs))
            try:
                agreements += score_files(case, *files, groups)
            except SlimSegError as error:
                problems.append(error)
    for problem in problems:
        complain(str(problem))
    return agreements, not problems


def _rows(agreements: list["Agreement"]) -> Iterator[Row]:
    from napari_slimseg.analysis.scores import mean_of_classes, summarise

    for one in agreements:
        distances = {"hausdorff95": one.hausdorff95, "surface_distance": one.surface_distance}
        yield {"case": one.case, "class": one.name, "dice": one.dice, "iou": one.iou, **distances}
    summaries = summarise(agreements)
    for name, summary in summaries.items():
        yield {"case": "mean", "class": name, **vars(summary)}
    if len(summaries) > 1:
        yield {"case": "mean", "class": "mean", **vars(mean_of_classes(summaries.values()))}
