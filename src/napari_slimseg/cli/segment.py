from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from napari_slimseg.cli.startup import start_sooner
from napari_slimseg.cli.terminal import Device, complain, printable, progress_bar
from napari_slimseg.errors import FileError, SlimSegError, UnsuitableImageError
from napari_slimseg.study.export_formats import MASK_FORMATS

_FormatName = StrEnum("_FormatName", {name: name for name in MASK_FORMATS})  # type: ignore[misc]


def segment(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Files, DICOM folders or folders of cases.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the masks.")],
    model: Annotated[
        list[str] | None,
        Option(help="A model's name or folder; repeat it to run several into one mask. Default: the best for each."),
    ] = None,
    device: Device = "auto",
    mask_format: Annotated[
        _FormatName | None, Option("--format", help="Default: nifti for scans, png for photos.")
    ] = None,
    quality: Annotated[Literal["fast", "best"], Option(help="best averages four views, and is slower.")] = "fast",
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also write each class's probability, as NAME_probabilities.npz.")
    ] = False,
    series: Annotated[str | None, Option(help="Of several DICOM series, only this one, such as series3.")] = None,
    flip: Annotated[list[str] | None, Option(help="For a wrong header: left-right, front-back or head-foot.")] = None,
    force: Annotated[bool, Option("--force", help="Run even where an image does not suit the model.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace masks that exist.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to spread the cases.")] = None,
) -> None:
    """Write NAME_seg for each image, on the image's own grid."""
    start_sooner()
    from napari_slimseg.images.image import FLIP_AXES
    from napari_slimseg.inference.batch import run_here, run_on_cluster
    from napari_slimseg.inference.cohort import Request, gather, plan
    from napari_slimseg.inference.segmenting import Options

    if unknown := set(flip or ()) - FLIP_AXES.keys():
        raise SlimSegError(f"There is no axis {unknown.pop()!r} to flip; choose from {', '.join(FLIP_AXES)}.")
    request = Request(
        models=tuple(map(_as_workers_find_it, model or ())),
        options=Options(device, quality, force),
        format=MASK_FORMATS[mask_format] if mask_format else None,
        flips=tuple({FLIP_AXES[axis] for axis in flip or ()}),
        overwrite=overwrite,
        probabilities=probabilities,
    )
    tasks, problems = plan(inputs, output, request, series)
    for problem in problems:
        complain(str(problem))
    failed = finished = 0
    done = []
    with progress_bar() as show:
        outcomes = (
            run_on_cluster(tasks, scheduler)
            if scheduler
            else run_here(tasks, lambda task, progress: show(task.source.name, (finished + progress.done) / len(tasks)))
        )
        for outcome in outcomes:
            finished += 1
            show(outcome.task.source.name, finished / len(tasks))
            if outcome.error:
                failed += 1
                complain(_sentence(outcome.task.source.path, outcome.error))
            else:
                done.append(outcome.task)
                print(printable(f"{outcome.task.output}{' (done before)' if outcome.skipped else ''}"), flush=True)
    if done and mask_format == "coco":
        print(printable(str(gather(done, output))))
    if failed or problems:
        raise typer.Exit(1)


def _as_workers_find_it(model: str) -> str:
    """A shipped model by its name, and any other by its folder."""
    from napari_slimseg.models.store import load_model
    from napari_slimseg.shipped import SHIPPED

    folder = load_model(model).folder
    return model if folder.parent == SHIPPED else str(folder)


def _sentence(image: Path, error: SlimSegError) -> str:
    if isinstance(error, UnsuitableImageError):
        return f"{image}: {error} To run anyway, add --force."
    return str(error) if isinstance(error, FileError) else f"{image}: {error}"
