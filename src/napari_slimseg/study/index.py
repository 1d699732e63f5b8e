"""study.json: a study's protocols, and how its user left it. Several windows may share it."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field, PositiveFloat

from napari_slimseg.editing.schema import Schema, SchemaKeeper
from napari_slimseg.errors import FileError
from napari_slimseg.images.image import Kind
from napari_slimseg.settings import Settings
from napari_slimseg.study.documents import read_document, write_document
from napari_slimseg.study.migrations import upgraded_study
from napari_slimseg.study.raters import Rater, Start, checked_name

SortKey = Literal["name", "status", "doubt"]

_LONGEST_WAIT_SECONDS = 2


class Protocol(Settings):
    """What every scan, or every photo, of a study gets: these `models` by name, in turn, and these `classes`."""

    models: tuple[str, ...] = ()
    classes: Schema = Field(default_factory=Schema)


class Index(Settings):
    """Format version 2.

    Attributes
    ----------
    images
        Their folder, relative to the study's or absolute.
    last_case
        The first rater's. The others have their own.
    raters
        In the order of their numbers. Until somebody has opened a case, the first is whoever is at the computer.
    copied_scales
        The mm per pixel of photos without a scale of their own, by their `setup_of`.
    """

    format_version: Literal[2] = 2
    images: str
    protocols: dict[Kind, Protocol] = Field(default_factory=dict)
    sort_by: SortKey = "name"
    descending: bool = False
    last_case: str = ""
    raters: tuple[Rater, ...] = ()
    copied_scales: dict[str, PositiveFloat] = Field(default_factory=dict)

    @property
    def all_raters(self) -> tuple[Rater, ...]:
        return self.raters or (Rater.at_this_computer(),)

    @property
    def is_shared(self) -> bool:
        """Whether whoever opens it might be shown another person's work."""
        return [rater.login for rater in self.all_raters] != [Rater.at_this_computer().login]

    def with_rater(self, number: int, **changes: object) -> "Index":
        raters = (rater.changed(**changes) if rater.number == number else rater for rater in self.all_raters)
        return self.changed(raters=tuple(raters))

    def with_new_rater(self, name: str, starts_from: Start) -> "Index":
        raters = self.all_raters
        return self.changed(
            raters=(
                *raters,
                Rater(number=raters[-1].number + 1, name=checked_name(name, raters), starts_from=starts_from),
            )
        )

    def with_protocol(self, kind: Kind, **changes: object) -> "Index":
        return self.changed(protocols=self.protocols | {kind: self.protocols.get(kind, Protocol()).changed(**changes)})

    def unless_it_has(self, kind: Kind, protocol: Protocol) -> "Index":
        """Add a first protocol, unless another window was quicker."""
        return self.changed(protocols={kind: protocol} | self.protocols)


def read_index(path: Path) -> Index | None:
    remedy = "restore it from a backup, or move it away to have the classes gathered from the masks"
    return read_document(path, Index, remedy, upgraded_study)


class IndexFile:
    """Changes hold at once. If they cannot be written, `problem` says why until `flush` succeeds.

    Unless it is `writable`, they stay in memory.
    """

    def __init__(self, path: Path, fresh: Index, *, writable: bool) -> None:
        self.path = path
        self.writable = writable
        self.problem: FileError | None = None
        self.content = read_index(path) or fresh
        self._turn = threading.RLock()

    def refresh(self) -> None:
        """Take in what another window has changed."""
        with self._turn:
            if self.writable and not self.problem and (content := read_index(self.path)) not in (None, self.content):
                self.content = content or self.content

    def change(self, change: Callable[[Index], Index]) -> None:
        with self._turn, ExitStack() as locks:
            if self.writable:
                with suppress(OSError):  # Some drives have no locks.
                    locks.enter_context(FileLock(self.path.with_name(".study.lock"), _LONGEST_WAIT_SECONDS))
            self.refresh()
            self.content = change(self.content)
            try:
                if self.writable:
                    write_document(self.path, self.content)
                self.problem = None
            except FileError as error:
                self.problem = error

    def flush(self) -> None:
        """Masks use its class values, so none is saved before this has succeeded."""
        if self.problem:
            self.change(lambda content: content)
        if problem := self.problem:
            raise FileError(problem.path, problem.problem)


class StudySchemaKeeper(SchemaKeeper):
    def __init__(self, index: IndexFile, kind: Kind) -> None:
        self._index = index
        self._kind = kind

    @property
    def schema(self) -> Schema:
        return self._index.content.protocols[self._kind].classes

    def edit(self, change: Callable[[Schema], Schema]) -> None:
        self._index.change(lambda content: content.with_protocol(self._kind, classes=change(self.schema)))
