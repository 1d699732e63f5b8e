"""Where things are in a study's folder, and where that folder is."""

import hashlib
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_slimseg.formats.names import STUDY_FOLDER
from napari_slimseg.models.store import user_folder
from napari_slimseg.study.slot import Slot

_SUFFIX = "_seg"


@dataclass(frozen=True)
class Layout:
    """Of a study's `folder`, as the `rater` of this number has it. Each rater has masks that no other's list finds."""

    folder: Path
    rater: int = 1

    @classmethod
    def find(cls, path: Path) -> "Layout | None":
        """The study that this folder is, or that its images have."""
        path = path.resolve()
        return next((layout for layout in (cls(path), *cls._places_for(path)) if layout.exists()), None)

    @classmethod
    def new(cls, images: Path) -> "Layout":
        """Beside the images, so that both move together; for a read-only drive, in the user's own folder."""
        beside, elsewhere = cls._places_for(images)
        with suppress(OSError):
            if not beside.folder.exists():
                beside.folder.mkdir()
                beside.folder.rmdir()
            return beside
        return elsewhere

    @classmethod
    def _places_for(cls, images: Path) -> tuple["Layout", "Layout"]:
        place = hashlib.sha256(os.fsencode(images)).hexdigest()[:8]
        return cls(images / STUDY_FOLDER), cls(user_folder() / "studies" / f"{images.name}-{place}")

    def exists(self) -> bool:
        return os.path.isfile(self.index)  # noqa: PTH113 (Path raises in a folder that may not be read)

    @property
    def index(self) -> Path:
        return self.folder / "study.json"

    @property
    def models(self) -> Path:
        return self.folder / "models"

    @property
    def exports(self) -> Path:
        return self.folder / "exports"

    @property
    def _work(self) -> Path:
        return self.folder if self.rater == 1 else self.folder / "raters" / str(self.rater)

    def holds(self, slot: Slot) -> bool:
        return any(slot.base.is_relative_to(self._work / room) for room in ("masks", "unlinked"))

    def home(self, name: str) -> Slot:
        """Where the work on the case of this name belongs."""
        return Slot(Path(f"{self._work}/masks/{name}{_SUFFIX}"))

    def slots(self) -> list[Slot]:
        return Slot.all_in(self._work / "masks") + Slot.all_in(self._work / "unlinked")

    def name_of(self, slot: Slot) -> str:
        """The name that the case had when its work was last saved."""
        room, *parts = slot.base.relative_to(self._work).parts
        return "/".join(parts if room == "masks" else parts[1:]).removesuffix(_SUFFIX)

    def set_aside(self, slot: Slot) -> Slot:
        """Move work out of a case's way."""
        aside = Slot(self._work / "unlinked" / uuid.uuid4().hex[:12] / f"{self.name_of(slot)}{_SUFFIX}")
        slot.move_to(aside)
        return aside
