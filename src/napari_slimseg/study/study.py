"""A folder of cases, and the plain files that keep the work on them."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from napari_slimseg.atomic import write_bytes
from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.errors import FileError
from napari_slimseg.formats.datasets import Case, Dataset, find_cases, read_description
from napari_slimseg.formats.names import STUDY_FOLDER, usual_ending
from napari_slimseg.images import Image, Mask
from napari_slimseg.models.store import user_folder
from napari_slimseg.settings import Settings
from napari_slimseg.study.autosave import as_recorded
from napari_slimseg.study.record import Slot, Status

_INDEX = "study.json"


class _Index(Settings):
    """Format version 1. `images` is the images' folder, relative to the study's or absolute."""

    format_version: Literal[1] = 1
    images: str


@dataclass(eq=False)
class Entry:
    """A line of the worklist. `case` is None for a file too damaged to list otherwise."""

    name: str
    case: Case | None
    slot: Slot
    status: Status = "new"
    reason: str = ""
    doubt: float | None = None

    def refresh(self) -> None:
        """Read the status again, which an autosave or another window may have changed."""
        if self.case is None:
            return
        try:
            record = self.slot.record()
            self.status = "unusable" if record.unusable else record.status
            self.reason, self.doubt = record.reason, record.doubt
        except FileError as error:
            self.status, self.reason = "failed", str(error)

    @property
    def is_finished(self) -> bool:
        return self.status in ("reviewed", "nothing to segment", "unusable")


@dataclass(frozen=True)
class Study:
    """`folder` holds our files. The `images` are only ever read."""

    folder: Path
    images: Path
    entries: list[Entry]
    dataset: Dataset

    @classmethod
    def open(cls, path: Path, *, create: bool = True) -> "Study":
        """Open a folder of images, or the folder of a study."""
        path = path.resolve()
        folder = path if (path / _INDEX).exists() else _folder_for(path)
        images = _images_of(folder) if folder == path else path
        cases, problems = find_cases(images)
        if not cases and not problems:
            raise FileError(images, "holds no scan or photo; choose another folder")
        if create and not (folder / _INDEX).exists():
            index = _Index(images=".." if folder.parent == images else str(images))
            write_bytes(folder / _INDEX, index.model_dump_json(indent=1).encode())
        entries = []
        for case in cases:
            name = "/".join([*case.image.path.parts[len(images.parts) : -1], case.image.name])
            entries.append(Entry(name, case, Slot(folder / "masks" / f"{name}_seg{usual_ending(case.image.kind)}")))
            entries[-1].refresh()
        entries += [Entry(problem.path.name, None, Slot(problem.path), "failed", str(problem)) for problem in problems]
        return cls(folder, images, entries, Dataset(cases, *read_description(images)))

    def load(self, entry: Entry) -> tuple[Image, Annotation | None]:
        """The image, with our own mask of it, or else one that lay with the images."""
        if entry.case is None:
            raise FileError(entry.slot.mask, "is damaged; copy or export it again")
        image = as_recorded(entry.case.image.open(), entry.slot)
        annotation = entry.slot.load(image)
        if annotation is None and entry.case.masks:
            annotation = Annotation.imported(image, self.dataset.open_mask(entry.case, image))
        return image, annotation

    def with_status(self, *wanted: Status) -> list[Entry]:
        for entry in self.entries:
            entry.refresh()
        return [entry for entry in self.entries if entry.status in wanted]

    def with_masks(self) -> Iterator[Entry]:
        return (
            entry
            for entry in self.with_status("new", "predicted", "edited", "reviewed", "nothing to segment")
            if entry.status != "new" or (entry.case and entry.case.masks)
        )

    def annotation(self, entry: Entry) -> Annotation:
        image, annotation = self.load(entry)
        return annotation or Annotation.blank(image)

    def lesson(self, entry: Entry) -> tuple[Image, Mask]:
        annotation = self.annotation(entry)
        return annotation.image, annotation.lesson()


def _folder_for(images: Path) -> Path:
    """Beside the images, so that both move together; for a read-only drive, in the user's own folder."""
    beside = images / STUDY_FOLDER
    elsewhere = user_folder() / "studies" / f"{images.name}-{hashlib.sha256(os.fsencode(images)).hexdigest()[:8]}"
    if (elsewhere / _INDEX).exists() and not (beside / _INDEX).exists():
        return elsewhere
    with suppress(OSError):
        if not beside.exists():
            beside.mkdir()
            beside.rmdir()
        return beside
    return elsewhere


def _images_of(folder: Path) -> Path:
    try:
        images = (folder / _Index.model_validate_json((folder / _INDEX).read_bytes()).images).resolve()
    except ValidationError as error:
        raise FileError(folder / _INDEX, "is damaged or from a newer release; upgrade napari-slimseg") from error
    if not images.is_dir():
        raise FileError(folder / _INDEX, f"has its images at {images}, which is gone; put their new place in that file")
    return images
