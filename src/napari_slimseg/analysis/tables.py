"""Rows of results as CSV."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_slimseg.atomic import write_bytes

Cell = str | float | None
Row = Mapping[str, Cell]

_SPELLINGS = {
    "ml": "mL", "hu": "HU", "mm2": "mm²", "px2": "px²", "percent": "%", "sd": "SD", "icc": "ICC", "iou": "IoU",
    "dice": "Dice", "hausdorff95": "HD95",
}  # fmt: skip


class Exact(float):
    """A figure that others follow from, such as a scale, and that is therefore not rounded like them."""


def columns_of(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def heading(column: str) -> str:
    """A column's name for people."""
    return " ".join(_SPELLINGS.get(word, word) for word in column.split("_"))


def cell_text(cell: Cell, decimals: int | None = 4) -> str:
    """With None for `decimals`, a figure is for the eye: it has two of them under 10, and else one."""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, Exact):
        return f"{cell:.6g}"
    if isinstance(cell, float):
        if decimals is None:
            decimals = 2 if abs(cell) < 10 else 1
        return "" if math.isnan(cell) else f"{cell:.{decimals}f}"
    return "" if cell is None else str(cell)


def to_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns_of(rows) or ["case"], lineterminator="\n")
    writer.writerow({column: _inert(column) for column in writer.fieldnames})
    writer.writerows({column: _inert(cell) for column, cell in row.items()} for row in rows)
    return text.getvalue()


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    """With a byte-order mark, without which Excel garbles every name that is not ASCII."""
    write_bytes(path, to_csv(rows).encode("utf-8-sig", "replace"))


def _inert(cell: Cell) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell_text(cell)
