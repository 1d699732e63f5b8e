from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from napari_slimseg.cli.startup import start_sooner
from napari_slimseg.cli.terminal import Csv, MeasureAnyway, PixelMm, Rater, complain, progress_bar, show_rows
from napari_slimseg.errors import SlimSegError


def measure(
    image: Annotated[Path, Argument(help="A scan or a photo. Or, without a mask, a study's or a data set's folder.")],
    mask: Annotated[Path | None, Argument(help="The image's mask.")] = None,
    pixel_mm: PixelMm = None,
    series: Annotated[str | None, Option(help="Of several DICOM series, this one, such as series3.")] = None,
    force: MeasureAnyway = False,
    speck_size: Annotated[
        float | None,
        Option(min=0, help="With a mask: smaller pieces are no lesions. Default: 0.05 mL, or 50 pixels of a photo."),
    ] = None,
    rater: Rater = None,
    csv: Csv = False,
) -> None:
    """Measure volumes, densities, diameters and shapes."""
    start_sooner()
    from napari_slimseg.api import analysis
    from napari_slimseg.formats import open_image, open_mask
    from napari_slimseg.jobs import finish
    from napari_slimseg.study.exports import measuring
    from napari_slimseg.study.study import Study

    left_out: list[str] = []
    if mask is not None:
        opened = open_image(image, series)
        rows = analysis.measure(opened, open_mask(mask, opened), pixel_mm, force=force, speck_size=speck_size)
        if not rows:
            raise SlimSegError(f"{mask} is empty, so there is nothing to measure; choose another mask.")
    elif image.is_dir():
        if speck_size is not None:
            raise SlimSegError("A study has its own speck size; set it on the Lesions page of the viewer.")
        with progress_bar() as show:
            job = measuring(Study.open(image, create=False, rater=rater), pixel_mm, force=force)
            export = finish(job, lambda at: show(at.stage, at.done))
        rows, left_out = export.result, export.left_out
    else:
        raise SlimSegError(f"{image} needs a mask to be measured; give it as the second argument.")
    if rows:
        show_rows(rows, csv=csv, decimals=2)
    for reason in left_out:
        complain(reason)
    if left_out:
        raise typer.Exit(1)
