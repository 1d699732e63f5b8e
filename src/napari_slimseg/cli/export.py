from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from napari_slimseg.cli.startup import start_sooner
from napari_slimseg.cli.terminal import MeasureAnyway, PixelMm, Rater, complain, printable, progress_bar
from napari_slimseg.study.export_formats import EXPORT_FORMATS

_FormatName = StrEnum("_FormatName", {name: name for name in EXPORT_FORMATS})  # type: ignore[misc]


def export(
    study: Annotated[Path, Argument(help="A study's folder.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")],
    export_format: Annotated[
        _FormatName | None, Option("--format", help="Default: masks, which is nifti for scans and png for photos.")
    ] = None,
    names: Annotated[
        Literal["safe", "files", "codes"] | None,
        Option(
            help="What cases are called. safe: as their files, unless that is a DICOM patient's name. "
            "Default: codes in a report, and else safe."
        ),
    ] = None,
    rater: Rater = None,
    against: Annotated[
        str | None, Option(metavar="RATER", help="Add the agreement with this rater to the tables or the report.")
    ] = None,
    pixel_mm: PixelMm = None,
    force: MeasureAnyway = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist.")] = False,
) -> None:
    """Write a study's reviewed masks, an nnU-Net data set, its tables or its report."""
    start_sooner()
    from napari_slimseg.jobs import finish
    from napari_slimseg.study.exports import Request, exporting
    from napari_slimseg.study.study import Study

    request = Request(str(export_format or "masks"), names, against, overwrite, pixel_mm, force)
    with progress_bar() as show:
        job = exporting(Study.open(study, create=False, rater=rater), output, request)
        exported = finish(job, lambda at: show(at.stage, at.done))
    for path in exported.result:
        print(printable(str(path)))
    for reason in exported.left_out:
        complain(reason)
    if exported.left_out:
        raise typer.Exit(1)
