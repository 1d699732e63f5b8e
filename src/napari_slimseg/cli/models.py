from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

from napari_slimseg.analysis.tables import Row
from napari_slimseg.cli.terminal import Csv, printable, show_rows

app = Typer()


@app.callback(invoke_without_command=True)
def models(
    context: Context,
    architectures: Annotated[bool, Option("--architectures", help="List the networks that can be trained.")] = False,
    csv: Csv = False,
) -> None:
    """List the installed models, with their classes, size and scores."""
    if context.invoked_subcommand:
        return
    from napari_slimseg.models.store import installed_models
    from napari_slimseg.networks.architectures import ARCHITECTURES

    if architectures:
        show_rows([{"name": name, "family": settings.family} for name, settings in ARCHITECTURES.items()], csv=csv)
        return
    rows: list[Row] = [
        {
            "name": model.name,
            "family": model.card.architecture.family,
            "for": model.card.grid.kind,
            "MB": model.megabytes,
            "score": model.card.headline,
            "classes": ", ".join(f"{entry.value} {entry.name}" for entry in model.card.classes),
        }
        for model in installed_models()
    ]
    show_rows(rows, csv=csv, decimals=1)


@app.command()
def export(
    model: Annotated[str, Argument(metavar="M", help="A model's name or folder.")],
    output: Annotated[Path, Option("--output", "-o", metavar="PATH", help="An .onnx file, or a .zip for bioimage.io.")],
    file_format: Annotated[
        Literal["onnx", "bioimageio"] | None, Option("--format", help="Default: bioimageio for a .zip, and else onnx.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a model as one file that runs without SlimSeg."""
    from napari_slimseg.api.exporting import export_model

    export_model(model, output, file_format, overwrite=overwrite)
    print(printable(str(output)))
