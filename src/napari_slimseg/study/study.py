"""A folder of cases, and the work on them."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.importing import imported
from napari_slimseg.editing.provenance import Standing
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.datasets import Case, Dataset, find_cases
from napari_slimseg.images.image import Kind, unflipped
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.model import Model
from napari_slimseg.notices import holding_notices
from napari_slimseg.study.fingerprint import Fingerprint
from napari_slimseg.study.index import Index, IndexFile, StudySchemaKeeper
from napari_slimseg.study.layout import Layout
from napari_slimseg.study.linking import Links, Unlinked
from napari_slimseg.study.protocol import find_model, first_protocol, keep_model
from napari_slimseg.study.raters import Rater, checked_name, find_rater
from napari_slimseg.study.record import ACCEPTED, Status
from napari_slimseg.study.slot import Slot, Stored
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.study.work import Work, read_annotation

_NOTHING = Stored()


@dataclass(frozen=True)
class Entry:
    """A line of the list of cases.

    Attributes
    ----------
    case
        None for a file or folder that is too damaged to list otherwise.
    failure
        Why the last try to open or segment it failed. That is never stored, so the next try starts afresh.
    """

    name: str
    case: Case | None
    slot: Slot
    stored: Stored = field(default_factory=Stored)
    failure: str = ""

    @property
    def kind(self) -> Kind | None:
        return self.case.image.kind if self.case else None

    @cached_property
    def status(self) -> Status:
        return "failed" if self.failure else self.stored.status

    @property
    def reason(self) -> str:
        return self.failure or str(self.stored.problem or "")

    @property
    def has_mask(self) -> bool:
        stored = self.stored
        is_blank = stored.file_checksum is None or (stored.state is not None and stored.state.status == "new")
        return not is_blank or bool(self.case and self.case.masks)


class Study:
    """Our files are in `layout.folder`. The `images` are only ever read.

    It holds the work of one `rater`. The others' is out of its sight, as are any masks among the images unless that
    rater is the first.

    Attributes
    ----------
    entries
        By name, in the order of their names. Any thread may read it.
    writing
        Held while a background job has claimed a case, so that opening it waits and does not blame another window.
    """

    def __init__(self, layout: Layout, images: Path, index: IndexFile, *, writable: bool) -> None:
        self.layout = layout
        self.images = images
        self.index = index
        self._writable = writable
        self.entries: dict[str, Entry] = {}
        self.writing = threading.RLock()
        self._unlinked: list[Unlinked] = []
        self._names: dict[Slot, str] = {}
        self._worked_on: dict[str, str] = {}
        self._chosen: Mapping[Kind, Sequence[Model]] = {}

    @classmethod
    def open(
        cls,
        path: Path,
        *,
        create: bool = True,
        models: Mapping[Kind, Sequence[Model]] | None = None,
        rater: str | None = None,
    ) -> "Study":
        """Open a folder of images, or the folder of a study.

        Parameters
        ----------
        path
            The folder.
        create
            With False, nothing is ever written.
        models
            The protocol for each kind of image, if the study has none yet. By default, the best shipped model.
        rater
            Whose work, by name. By default the first rater's.
        """
        path = path.resolve()
        layout = Layout.find(path) or Layout.new(path)
        fresh = Index(images=".." if layout.folder.parent == path else str(path))
        index = IndexFile(layout.index, fresh, writable=create)
        images = (layout.folder / index.content.images).resolve() if layout.folder == path else path
        if layout.folder == path and not images.is_dir():
            raise FileError(
                layout.index, f"has its images at {images}, which is gone; put their new place in that file"
            )
        if rater is not None:
            layout = replace(layout, rater=find_rater(index.content.all_raters, rater).number)
        study = cls(layout, images, index, writable=create)
        study._chosen = models or {}
        study.relist()
        return study

    @property
    def raters(self) -> tuple[Rater, ...]:
        return self.index.content.all_raters

    @property
    def rater(self) -> Rater:
        for rater in self.raters:
            if rater.number == self.layout.rater:
                return rater
        raise FileError(self.layout.index, f"no longer lists rater {self.layout.rater}; restore it from a backup")

    def of_rater(self, name: str) -> "Study":
        """Another rater's work, only to be read."""
        other = find_rater(self.raters, name)
        if other == self.rater:
            raise SlimSegError(f"This is the work of {other.name}; compare it with another rater's.")
        study = Study(replace(self.layout, rater=other.number), self.images, self.index, writable=False)
        with holding_notices():
            study.relist()
        return study

    def rename_rater(self, name: str) -> None:
        others = tuple(rater for rater in self.raters if rater != self.rater)
        self.index.change(lambda index: index.with_rater(self.layout.rater, name=checked_name(name, others)))

    def need_first_rater(self) -> None:
        """All raters share the protocol, so a change of it would reach into the first one's work."""
        if not self.rater.is_first:
            raise SlimSegError(f"Only the first rater, {self.raters[0].name}, changes the study's classes and models.")

    def relist(self, *, thorough: bool = False) -> None:
        """Find the images as they are now, and each one's work. `Links` explains `thorough`."""
        with self.writing:
            self.index.refresh()
            found, problems = find_cases(self.images)
            if not (found or problems or self.layout.exists()):
                raise FileError(self.images, "holds no scan or photo; choose another folder")
            if not self.rater.is_first:
                found = [replace(case, masks=()) for case in found]
            self.dataset = Dataset.described(self.images, found)
            cases = {self._name(case.image.path, case.image.name): case for case in found}
            links = Links(self.layout, {name: case.image for name, case in cases.items()}, thorough=thorough)
            if self._writable:
                links.settle()
            if self.rater.is_first:
                links.take_over_from_neighbours(self.images, copy=self._writable)
            self._add_protocols(cases, links)
            if self._writable:
                links.stamp_unknown()
            entries = {}
            for name, case in cases.items():
                slot = links.slot_for(name)
                earlier = self.entries.get(name)
                failure = earlier.failure if earlier and earlier.case else ""
                entries[name] = Entry(name, case, slot, links.stored.get(slot) or _NOTHING, failure)
            for problem in problems:
                name = self._name(problem.path, problem.path.name)
                entries.setdefault(name, Entry(name, None, Slot(problem.path), failure=str(problem)))
            self.entries = dict(sorted(entries.items()))
            self._names = {entry.slot: name for name, entry in entries.items()}
            self._unlinked = links.unlinked()
            self._worked_on = {}
            for work in self._unlinked:
                self._index_work(work.name, work.stored)
            for entry in entries.values():
                self._index_work(entry.name, entry.stored)

    def _index_work(self, name: str, stored: Stored) -> None:
        if known := stored.record.fingerprint:
            if stored.is_a_persons:
                self._worked_on[known.digest] = name
            elif self._worked_on.get(known.digest) == name:
                del self._worked_on[known.digest]

    def name_with_work(self, fingerprint: Fingerprint) -> str | None:
        """The name under which a person's work on an image is listed."""
        return self._worked_on.get(fingerprint.digest)

    def is_at(self, name: str, fingerprint: Fingerprint) -> bool:
        """Whether the case of this name is still that image, by a quick look."""
        entry = self.entries.get(name)
        try:
            return bool(entry and entry.case and entry.case.image.sample() == fingerprint.sample)
        except FileError:
            return False

    def _name(self, path: Path, last_part: str) -> str:
        return "/".join([*path.parts[len(self.images.parts) : -1], last_part])

    def _add_protocols(self, cases: Mapping[str, Case], links: Links) -> None:
        for kind in {case.image.kind for case in cases.values()} - self.index.content.protocols.keys():
            own = [name for name, case in cases.items() if case.image.kind == kind]
            work = {links.slots[name]: links.stored[links.slots[name]] for name in own if name in links.slots}
            described = self.dataset.classes if any(cases[name].masks for name in own) else ()
            protocol = first_protocol(
                self.layout, kind, work, described, self._chosen.get(kind), create=self.index.writable
            )
            self.index.change(partial(Index.unless_it_has, kind=kind, protocol=protocol))

    def refresh(self, slot: Slot) -> None:
        """Read a case's status again, which a save or another window may have changed."""
        with self.writing:
            entry = self.entries.get(self._names.get(slot, ""))
            if entry and entry.case:
                self.entries[entry.name] = replace(entry, stored=slot.read(), failure="")
                self._index_work(entry.name, self.entries[entry.name].stored)

    def note_failure(self, name: str, reason: str) -> None:
        """An empty reason takes a failure back."""
        entry = self.entries.get(name)
        if entry and entry.case and entry.failure != reason:
            self.entries[name] = replace(entry, failure=reason)

    @property
    def last_case(self) -> str:
        return self.index.content.last_case if self.rater.is_first else self.rater.last_case

    def note_opened(self, name: str) -> None:
        rater = self.rater
        login = rater.login or Rater.at_this_computer().login

        def remembering(index: Index) -> Index:
            if rater.is_first:
                return index.with_rater(rater.number, login=login).changed(last_case=name)
            return index.with_rater(rater.number, login=login, last_case=name)

        self.note_failure(name, "")
        self.index.change(remembering)

    def copy_scale(self, setup: str, pixel_mm: float | None) -> None:
        """Give a scale to the photos of one `setup_of` that have none of their own, or with None take it away."""

        def copying(index: Index) -> Index:
            scales = {other: scale for other, scale in index.copied_scales.items() if other != setup}
            return index.changed(copied_scales=scales | ({setup: pixel_mm} if pixel_mm else {}))

        self.need_first_rater()
        self.index.change(copying)

    def name_at(self, slot: Slot) -> str | None:
        """The case whose work is in this slot, which may have been renamed since it was opened."""
        return self._names.get(slot)

    def unlinked(self) -> list[Unlinked]:
        """A person's work that belongs to no case, and has not been laid on one."""
        states = (entry.stored.state for entry in self.entries.values())
        relinked = {state.relinked for state in states if state} - {None} if self._unlinked else set()
        return [work for work in self._unlinked if work.stored.file_checksum not in relinked]

    def add_unlinked(self, work: Unlinked) -> None:
        self._unlinked = [*self._unlinked, work]

    def discard(self, work: Unlinked) -> None:
        with self.writing, work.slot.claimed():
            if work.slot.read().record != work.stored.record:
                raise SlimSegError(f"The work on {work.name} has changed meanwhile; open the study again.")
            work.slot.delete()
            self._unlinked = [other for other in self._unlinked if other is not work]

    def keeper(self, kind: Kind) -> StudySchemaKeeper:
        return StudySchemaKeeper(self.index, kind)

    def model_names(self, kind: Kind) -> tuple[str, ...]:
        protocol = self.index.content.protocols.get(kind)
        return protocol.models if protocol and self.rater.starts_from == "prediction" else ()

    def models(self, kind: Kind) -> list[Model]:
        if self.rater.starts_from == "nothing":
            raise SlimSegError(f"{self.rater.name} outlines from nothing, so the study's models do not run.")
        return [find_model(self.layout, name) for name in self.model_names(kind)]

    def choose_models(self, kind: Kind, models: Sequence[Model]) -> None:
        self.need_first_rater()
        names = tuple(keep_model(self.layout, model) for model in models)
        self.index.change(lambda index: index.with_protocol(kind, models=names))

    def open_work(self, name: str) -> StudyWork:
        """Read a case with our own mask of it, or else one that lay with the images. No mask is written or claimed."""
        work = self._read_work(name)
        if work is None or self._has_work_elsewhere(work):
            self.relist(thorough=True)
            work = self._read_work(name)
        if work is None:
            raise FileError(self.images / name, "was moved or changed while the study was open; try again")
        return work

    def _has_work_elsewhere(self, work: StudyWork) -> bool:
        """Whether its image was given this name after the study was listed, and its work is still under the old one."""
        name = self.name_with_work(work.fingerprint)
        if name is None or work.stored.is_a_persons:
            return False
        return name == work.name or not self.is_at(name, work.fingerprint)

    def _read_work(self, name: str) -> StudyWork | None:
        """None if the list is out of date."""
        entry = self.entries.get(name)
        if entry is None:
            raise FileError(self.images / name, "is no longer in the study's folder; choose another case")
        if entry.case is None:
            raise SlimSegError(entry.failure)
        source = entry.case.image
        if not source.path.exists():
            return None
        found = Fingerprint.of_files(source)
        image = source.open()
        stored = entry.slot.read()
        if stored.record.fingerprint and not stored.record.fingerprint.fits(found, image):
            return None
        self.index.refresh()
        keeper = self.keeper(image.kind)
        if stored.file_checksum is not None or stored.problem:
            annotation = read_annotation(entry.slot, stored, image, keeper)
        elif entry.case.masks:
            annotation = imported(image, self.dataset.open_mask(entry.case, image), keeper)
        else:
            annotation = Annotation.blank(image, keeper)
            if self.rater.starts_from == "nothing":
                # An organ that they leave out was not asked for, but a lesion that they leave out is their finding.
                annotation.standing = Standing(looked_at=keeper.schema.lesion_rule(image.kind).values)
        return StudyWork(self, entry, annotation, stored, found)

    def accepted_version(self, work: StudyWork) -> Work | None:
        """This study's rater's work on the image of another's `work`, if they have accepted it."""
        entry = self.entries.get(self.name_with_work(work.fingerprint) or work.name)
        if entry is None or entry.case is None:
            return None
        stored, image = entry.slot.read(), work.annotation.image
        if stored.problem:
            raise FileError(stored.problem.path, stored.problem.problem)
        known = stored.record.fingerprint
        if stored.status not in ACCEPTED or (known and not known.fits(work.fingerprint, image)):
            return None
        annotation = read_annotation(entry.slot, stored, unflipped(image), self.keeper(image.kind))
        annotation.flip_like(image)
        return Work(annotation, entry.slot, stored, work.fingerprint)

    def reviewed(self, kind: Kind | None = None) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.status in ACCEPTED and kind in (None, entry.kind)]

    def catching_up(self) -> Job[None]:
        """Rewrite the masks whose files name or number a class otherwise than the protocol does.

        Reading a mask brings it up to date anyway. This is for other programs, so a case that fails can wait.
        """
        entries = [entry for entry in self.entries.values() if self._is_behind(entry)]
        for done, entry in enumerate(entries):
            yield Progress("Updating the masks", done / len(entries))
            with suppress(SlimSegError), holding_notices():
                self.open_work(entry.name).save_unless_changed()

    def _is_behind(self, entry: Entry) -> bool:
        state = entry.stored.state
        return bool(state and entry.kind and state.is_behind(self.keeper(entry.kind).schema))
