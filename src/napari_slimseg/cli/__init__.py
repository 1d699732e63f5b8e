"""The `slimseg` command. Each subcommand imports what it needs when it runs, so that starting is quick."""

import io
import sys
import warnings
from typing import Annotated

import typer

from napari_slimseg import __version__
from napari_slimseg.cli import evaluate, export, measure, models, segment, train, view
from napari_slimseg.cli.terminal import complain
from napari_slimseg.errors import SlimSegError
from napari_slimseg.notices import showing_notices

app = typer.Typer(
    help="Segment abdominal CT and skin photos with small networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (view.view, segment.segment, train.train, evaluate.evaluate, measure.measure, export.export):
    app.command()(command)
app.add_typer(models.app, name="models")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"napari-slimseg {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A pipe on Windows would refuse a name such as Łukasz.
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    # They repeat what our own message says, and may quote a patient's tags.
    warnings.filterwarnings("ignore", module="pydicom")
    try:
        with showing_notices(lambda notice: complain(f"Note: {notice}")):
            app(arguments, prog_name="slimseg")
    except SlimSegError as error:
        complain(str(error))
        sys.exit(1)
