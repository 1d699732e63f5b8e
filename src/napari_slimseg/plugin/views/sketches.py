"""Lines that panels lay over the image, such as a lesion's diameter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike
from psygnal import Signal


@dataclass(frozen=True, eq=False)
class Line:
    """Between two upright indices. It shows in each pane whose slice holds both."""

    start: ArrayLike
    end: ArrayLike
    text: str = ""
    colour: str = "#ffffff"


class Sketches:
    changed = Signal()

    def __init__(self) -> None:
        self._lines: dict[str, Sequence[Line]] = {}

    def __iter__(self) -> Iterator[Line]:
        return (line for lines in self._lines.values() for line in lines)

    def show(self, name: str, lines: Sequence[Line]) -> None:
        """Show these in place of the last of that name."""
        self._lines[name] = lines
        self.changed.emit()

    def clear(self) -> None:
        self._lines.clear()
        self.changed.emit()
