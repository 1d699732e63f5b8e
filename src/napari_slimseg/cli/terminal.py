"""Tables, progress bars and messages. Users' text is never read as markup."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Literal

import typer

from napari_slimseg.analysis.tables import Row, cell_text, columns_of, to_csv

Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], typer.Option(help="Where to run the network.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV in place of a table.")]
PixelMm = Annotated[float | None, typer.Option(min=1e-6, help="The scale of photos that have none. Default: pixels.")]
MeasureAnyway = Annotated[
    bool, typer.Option("--force", help="Measure a scan whose header has no spacing or orientation.")
]
Rater = Annotated[str | None, typer.Option(metavar="NAME", help="Whose masks of a study. Default: the first rater's.")]

_WIDTH_WHEN_PIPED = 1000


def printable(text: str) -> str:
    """Keep a file's or a class's name from sending the terminal commands."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def complain(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def show_rows(rows: Sequence[Row], *, csv: bool, decimals: int = 4) -> None:
    if csv:
        print(to_csv(rows), end="")
        return
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = columns_of(rows)
    table = Table(*(Column(Text(column), overflow="fold") for column in columns), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell_text(row.get(column), decimals))) for column in columns))
    Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED).print(table)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Give a function that shows a text and a share done. Where nobody watches, it does nothing."""
    if not sys.stderr.isatty():
        yield lambda _text, _done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=1)
        yield lambda text, done: bar.update(task, description=printable(text), completed=done)
