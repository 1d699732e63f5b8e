import json
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from napari_slimseg.analysis.tables import Row, to_csv
from napari_slimseg.cli.terminal import Device, complain, printable, progress_bar, show_rows
from napari_slimseg.errors import FileError, SlimSegError

if TYPE_CHECKING:
    from napari_slimseg.analysis.scores import Summary
    from napari_slimseg.jobs import Job, Progress
    from napari_slimseg.models.model import Model
    from napari_slimseg.training.examples import Case

_STEPS_TO_AVERAGE = 50
_GRID_SETTINGS = {"architecture", "size", "pixel_mm", "window", "full_range", "slice_mm", "context_mm"}


def _list_settings(asked: bool) -> None:
    if not asked:
        return
    from napari_slimseg.networks.architectures import BaselineSettings, D2MLPSettings, NmODESettings
    from napari_slimseg.training.recipes import Recipe, default_recipe

    rows: list[Row] = []
    for key in Recipe.model_fields:
        defaults = {
            kind: json.dumps(getattr(default_recipe(kind, fine_tuning=False), key)) for kind in ("scan", "photo")
        }
        rows.append({"key": key, "of": "recipe", **{f"default for a {kind}": text for kind, text in defaults.items()}})
    for network in (D2MLPSettings(), NmODESettings(), BaselineSettings()):
        rows += [{"key": key, "of": network.family} for key, _ in network if key != "family"]
    show_rows(rows, csv=False)
    raise Exit


def train(
    dataset: Annotated[Path, Argument(help="A Decathlon or nnU-Net folder, one with images/ and masks/, or a study.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The new model's folder.")],
    parent: Annotated[str | None, Option("--from", metavar="M", help="Fine-tune this model.")] = None,
    recipe: Annotated[str | None, Option(help="A named way to train. Default: the one for the images.")] = None,
    minutes: Annotated[float | None, Option(help="How long to train.")] = None,
    architecture: Annotated[str | None, Option(help="A network's name; see slimseg models --architectures.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe or network.")
    ] = None,
    _settings: Annotated[
        bool, Option("--list-settings", help="List the keys of --set.", callback=_list_settings, is_eager=True)
    ] = False,
    validate: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Hold back the cases with such names, or 'none'.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Train or fine-tune a model. Repeat the command to resume after an interruption."""
    from napari_slimseg.models.store import load_model
    from napari_slimseg.networks.architectures import Architecture, find_architecture
    from napari_slimseg.training.recipes import Recipe, default_recipe, find_recipe
    from napari_slimseg.training.request import Request

    cases, kind = _cases_in(dataset)
    changes = dict(map(_setting, settings or ())) | ({"architecture": architecture} if architecture else {})
    of_recipe: dict[str, Any] = {key: changes.pop(key) for key in list(changes) if key in Recipe.model_fields}
    if minutes is not None:
        of_recipe = {"minutes": minutes} | of_recipe
    base = find_recipe(recipe) if recipe else default_recipe(kind, fine_tuning=bool(parent))
    if parent and (fixed := [*changes, *(of_recipe.keys() & _GRID_SETTINGS)]):
        raise SlimSegError(f"{fixed[0]} is no setting that fine-tuning can change; leave out it or --from.")
    start: Model | Architecture = (
        load_model(parent) if parent else find_architecture(base.adjusted(**of_recipe).architecture).changed(**changes)
    )
    request = Request.of(start, kind, output=output, device=device, recipe=base, **of_recipe)

    # Folders go by their last name only, since cards are shared and paths may name people.
    options = {
        "--from": parent and Path(parent).name,
        "--recipe": recipe,
        "--architecture": architecture,
        "--minutes": minutes,
    }
    words = ["slimseg", "train", "DATASET", "-o", output.name]
    words += [word for option, value in options.items() if value for word in (option, str(value))]
    words += [word for setting in settings or () for word in ("--set", setting)]

    from napari_slimseg.training.job import training
    from napari_slimseg.training.memory import keep_freed_memory
    from napari_slimseg.training.protocols import cross_validating

    keep_freed_memory()
    request = replace(request, validate=() if validate == ["none"] else validate, command=shlex.join(words))
    if request.recipe.protocol == "holdout":
        _report_model(_watched(training(request, cases)))
    else:
        _report_runs(_watched(cross_validating(request, cases)), output)


def _cases_in(folder: Path) -> tuple[list["Case"], str]:
    """A study's reviewed cases, or else a data set's, and their kind. Opening a data set as a study changes nothing."""
    from napari_slimseg.formats.datasets import read_dataset
    from napari_slimseg.study.layout import Layout
    from napari_slimseg.study.study import Study

    if Layout.find(folder):
        study = Study.open(folder, create=False)
        reviewed = study.reviewed()
        is_data_set = not Layout(folder).exists() and any(case.masks for case in study.dataset.cases)
        if is_data_set and reviewed:
            complain(f"Note: The data set's own masks are used. For the reviewed ones, give {study.layout.folder}.")
        elif not is_data_set:
            if not reviewed:
                raise FileError(folder, "has no reviewed case to learn from; accept some in slimseg view")
            return [partial(study.lesson, entry.name) for entry in reviewed], str(reviewed[0].kind)
    data = read_dataset(folder)
    return [partial(data.open, case) for case in data.cases], data.cases[0].image.kind


def _setting(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not equals:
        raise SlimSegError(f"--set {text} has no value; write it as KEY=VALUE.")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _watched[T](job: "Job[T]") -> T:
    from napari_slimseg.jobs import finish
    from napari_slimseg.training.loop import Step

    losses: list[float] = []
    with progress_bar() as show:

        def watch(progress: "Progress") -> None:
            if not isinstance(progress, Step):
                show(progress.stage, progress.done)
                return
            losses.append(progress.loss)
            status = f"step {progress.number}, loss {fmean(losses[-_STEPS_TO_AVERAGE:]):.3f}"
            show(f"{status}, {progress.seconds_left / 60:.1f} min left", progress.done)
            if progress.score is not None and progress.run.ranks.leads:
                complain(f"{progress.done:.0%}: {status}, validation Dice {progress.score:.3f}")

        return finish(job, watch)


def _report_model(model: "Model") -> None:
    if verdict := model.card.verdict:
        print(f"Dice on {verdict.held_back}:")
        show_rows(
            [{"class": name, "before": old, "after": verdict.after[name]} for name, old in verdict.before.items()],
            csv=False,
        )
        print("The new model is better." if verdict.is_better else "The new model is WORSE than its parent.")
    elif model.card.parent:
        print("There is no verdict: too little was held back to judge by.")
    print(printable(str(model.folder)))


def _report_runs(runs: list[dict[str, "Summary"]], output: Path) -> None:
    from napari_slimseg.atomic import write_bytes

    rows: list[Row] = []
    for name in dict.fromkeys(name for run in runs for name in run):
        scores = {str(number): vars(run[name]) for number, run in enumerate(runs, 1) if name in run}
        by_metric = {metric: [score[metric] for score in scores.values()] for metric in next(iter(scores.values()))}
        scores["mean"] = {metric: fmean(values) for metric, values in by_metric.items()}
        scores["SD"] = {metric: _deviation(values) for metric, values in by_metric.items()}
        rows += [{"class": name, "run": run, **score} for run, score in scores.items()]
    write_bytes(output / "scores.csv", to_csv(rows).encode())
    show_rows(rows, csv=False)


def _deviation(values: list[float]) -> float:
    import numpy as np

    return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
