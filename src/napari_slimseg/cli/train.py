import json
import shlex
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from napari_slimseg.analysis.tables import Row, to_csv
from napari_slimseg.cli.terminal import Device, complain, printable, progress_bar, show_rows
from napari_slimseg.errors import SlimSegError

if TYPE_CHECKING:
    from napari_slimseg.analysis.scores import Summary
    from napari_slimseg.jobs import Job, Progress
    from napari_slimseg.models.model import Model

_STEPS_TO_AVERAGE, _STEPS_TO_TIME = 50, 5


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
    steps: Annotated[int | None, Option(help="How much to train. Default: the recipe's.")] = None,
    minutes: Annotated[float | None, Option(help="How long to train, in place of --steps.")] = None,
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
    from napari_slimseg.study.lessons import lessons_in
    from napari_slimseg.training.request import Request

    cases, kind = lessons_in(dataset)
    given = {"steps": steps, "minutes": minutes, "architecture": architecture}
    changes = {key: value for key, value in given.items() if value is not None} | dict(map(_setting, settings or ()))
    request = Request.from_settings(_parent(parent, output) if parent else None, kind, recipe, changes, output, device)

    # Folders go by their last name only, since cards are shared and paths may name people.
    options = {
        "--from": parent and Path(parent).name,
        "--recipe": recipe,
        "--architecture": architecture,
        "--steps": steps,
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


def _parent(name: str, output: Path) -> "Model":
    """An interrupted run has its own copy, so it goes on although the model has been deleted since."""
    from napari_slimseg.models.store import kept_parent, load_model

    try:
        return load_model(name)
    except SlimSegError:
        if (kept := kept_parent(output, Path(name).name)).is_dir():
            return load_model(kept)
        raise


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
    from napari_slimseg.training.budget import duration_text
    from napari_slimseg.training.loop import Step

    losses: list[float] = []
    with progress_bar() as show:

        def watch(progress: "Progress") -> None:
            if not isinstance(progress, Step):
                show(progress.stage, progress.done)
                return
            losses.append(progress.loss)
            status = f"step {progress.number}, loss {fmean(losses[-_STEPS_TO_AVERAGE:]):.3f}"
            show(f"{status}, {duration_text(progress.seconds_left)} left", progress.done)
            if len(losses) == _STEPS_TO_TIME and progress.run.ranks.leads:
                complain(f"Training will take about {duration_text(progress.seconds_left)} here.")
            if progress.score is not None and progress.run.ranks.leads:
                complain(f"{progress.done:.0%}: {status}, validation Dice {progress.score:.3f}")

        return finish(job, watch)


def _report_model(model: "Model") -> None:
    if verdict := model.card.verdict:
        if verdict.before:
            rows: list[Row] = [
                {"class": name, "before": old, "after": verdict.after[name]} for name, old in verdict.before.items()
            ]
            show_rows(rows, csv=False)
        print(verdict)
        if verdict.too_short:
            print(printable(f"To go on, train again with --from {shlex.quote(str(model.folder))} and another -o."))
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
