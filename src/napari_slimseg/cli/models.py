import shutil
import textwrap
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer, confirm

from napari_slimseg.cli.terminal import Csv, printable, show_rows

app = Typer()

ModelName = Annotated[str, Argument(metavar="M", help="A model's name or folder.")]


@app.callback(invoke_without_command=True)
def models(
    context: Context,
    architectures: Annotated[bool, Option("--architectures", help="List the networks that can be trained.")] = False,
    csv: Csv = False,
) -> None:
    """List the installed models, with their parent, classes, scores, terms and known failures."""
    if context.invoked_subcommand:
        return
    from napari_slimseg.models.listing import describe, facts, listed_models
    from napari_slimseg.networks.architectures import ARCHITECTURES

    if architectures:
        show_rows([{"name": name, "family": settings.family} for name, settings in ARCHITECTURES.items()], csv=csv)
    elif csv:
        show_rows([facts(model) for model in listed_models()], csv=True)
    else:
        for model in listed_models():
            title, *rest = (printable(f"{head}: {text}") for head, text in describe(model))
            print(title, *map(_indented, rest), "", sep="\n")


def _indented(text: str) -> str:
    return textwrap.fill(
        text, shutil.get_terminal_size().columns, initial_indent="  ", subsequent_indent="    ",
        break_long_words=False, break_on_hyphens=False,
    )  # fmt: skip


@app.command()
def rename(model: ModelName, name: Annotated[str, Argument(help="Its new name.")]) -> None:
    """Rename one of your models."""
    from napari_slimseg.models.store import load_model, rename_model

    print(printable(str(rename_model(load_model(model), name).folder)))


@app.command()
def delete(model: ModelName, yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False) -> None:
    """Delete one of your models. Studies keep their own copies."""
    from napari_slimseg.models.store import delete_model, is_own, load_model

    found = load_model(model)
    if is_own(found) and not yes:
        confirm(printable(f"Delete {found.name} for good?"), abort=True)
    delete_model(found)


@app.command("import")
def import_(
    folder: Annotated[Path, Argument(help="A model's folder.")],
    name: Annotated[str, Option(help="Default: the folder's.")] = "",
) -> None:
    """Copy a model in among your own."""
    from napari_slimseg.models.store import import_model

    print(printable(str(import_model(folder, name).folder)))


@app.command()
def export(
    model: ModelName,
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
