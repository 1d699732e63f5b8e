from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from napari_slimseg.cli.terminal import Device, complain, printable, progress_bar
from napari_slimseg.errors import SlimSegError


def segment(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Files, DICOM folders or folders of cases.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the masks.")],
    model: Annotated[str | None, Option(help="A model's name or folder. Default: the best for each image.")] = None,
    device: Device = "auto",
    mask_format: Annotated[
        Literal["nifti", "nrrd", "dicom-seg", "stl", "png"] | None,
        Option("--format", help="Default: nifti for scans, png for photos."),
    ] = None,
    quality: Annotated[Literal["fast", "best"], Option(help="best averages four views and both families.")] = "fast",
    series: Annotated[str | None, Option(help="Of several DICOM series, only this one, such as series3.")] = None,
    flip: Annotated[list[str] | None, Option(help="For a wrong header: left-right, front-back or head-foot.")] = None,
    force: Annotated[bool, Option("--force", help="Run even where an image does not suit the model.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace masks that exist.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to spread the cases.")] = None,
) -> None:
    """Write NAME_seg for each image, on the image's own grid."""
    from napari_slimseg.images.image import FLIP_AXES
    from napari_slimseg.inference.cohort import Request, plan, run_here, run_on_cluster
    from napari_slimseg.inference.segmenting import Options
    from napari_slimseg.models.store import load_model
    from napari_slimseg.shipped import SHIPPED

    if unknown := set(flip or ()) - FLIP_AXES.keys():
        raise SlimSegError(f"There is no axis {unknown.pop()!r} to flip; choose from {', '.join(FLIP_AXES)}.")
    if model and (folder := load_model(model).folder).parent != SHIPPED:
        model = str(folder)
    flips = tuple({FLIP_AXES[axis] for axis in flip or ()})
    tasks, problems = plan(
        inputs, output, Request(model, Options(device, quality, force), mask_format, flips, overwrite), series
    )
    for problem in problems:
        complain(str(problem))
    failed = finished = 0
    with progress_bar() as show:
        outcomes = (
            run_on_cluster(tasks, scheduler)
            if scheduler
            else run_here(tasks, lambda task, progress: show(task.source.name, (finished + progress.done) / len(tasks)))
        )
        for outcome in outcomes:
            finished += 1
            show(outcome.task.source.name, finished / len(tasks))
            if outcome.problem:
                failed += 1
                complain(outcome.problem)
            else:
                print(printable(f"{outcome.task.output}{' (done before)' if outcome.skipped else ''}"), flush=True)
    if failed or problems:
        raise typer.Exit(1)
