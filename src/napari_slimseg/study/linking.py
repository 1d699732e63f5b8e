"""Finding which stored work belongs to which image, by content, and moving it to that image's name."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.names import STUDY_FOLDER
from napari_slimseg.formats.sources import Source
from napari_slimseg.notices import holding_notices
from napari_slimseg.study.documents import write_document
from napari_slimseg.study.fingerprint import Fingerprint
from napari_slimseg.study.index import read_index
from napari_slimseg.study.layout import Layout
from napari_slimseg.study.slot import Slot, Stored

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Unlinked:
    """A person's work that lies on no case. `name` is the case that it was made on."""

    name: str
    slot: Slot
    stored: Stored
    reason: str


class Links:
    """The work in a study's folder, matched to `sources` by case name.

    Unless `thorough`, a sample of an image's bytes vouches for the work that bears its name, since listing must be
    quick. Opening a case checks the rest.

    Attributes
    ----------
    stored
        What each slot holds.
    slots
        Where each case's work is, for those that have any.
    """

    def __init__(self, layout: Layout, sources: Mapping[str, Source], *, thorough: bool = False) -> None:
        self.layout = layout
        self.sources = sources
        self.stored = {slot: slot.read() for slot in layout.slots()}
        self.slots: dict[str, Slot] = {}
        self._homes = {name: layout.home(name) for name in sources}
        self._sample = _unless_unreadable(sources, Source.sample)
        self._digest = _unless_unreadable(sources, Source.digest)
        self._retagged: dict[str, Fingerprint] = {}
        for name, home in self._homes.items():
            if home in self.stored and self._may_be_of(self.stored[home], name, thorough=thorough):
                self.slots[name] = home
        self._follow_moved_images()
        self._keep_retagged_images()

    def slot_for(self, name: str) -> Slot:
        """Where a case's work is or would go. That is never a slot which still holds another picture's."""
        if name in self.slots:
            return self.slots[name]
        home = self._homes[name]
        return self.layout.home(f"{name} {self._sample(name)}") if home in self.stored else home

    def unlinked(self) -> list[Unlinked]:
        found = []
        for slot in self._strays():
            stored, name = self.stored[slot], self.layout.name_of(slot)
            if not stored.is_a_persons:
                continue
            if name not in self.sources:
                reason = "its image is gone"
            elif self._may_be_of(stored, name, thorough=True):
                reason = "the case has another mask now"
            else:
                reason = "its image has changed"
            found.append(Unlinked(name, slot, stored, reason))
        return found

    def settle(self) -> None:
        """Move work to its image's name. What another window holds, or the disk refuses, stays linked where it is."""
        owners = {slot: name for name, slot in self.slots.items()}
        for name, home in self._homes.items():
            if home in self.stored and self.slots.get(name) != home:
                with suppress(SlimSegError), home.claimed():
                    self._vacate(home, owners.get(home))
        for name, slot in self.slots.items():
            home = self._homes[name]
            if slot != home and home not in self.stored:
                with suppress(SlimSegError), slot.claimed(), home.claimed():
                    slot.move_to(home)
                    self.stored[home] = self.stored.pop(slot)
                    self.slots[name] = home
        for name, fingerprint in self._retagged.items():
            with suppress(SlimSegError):
                self._stamp(self.slots[name], fingerprint)

    def stamp_unknown(self) -> None:
        """Work of format version 1, or without a record, is known by name this once and by content from now on."""
        for name, slot in self.slots.items():
            if self.stored[slot].record.fingerprint is None:
                with suppress(SlimSegError):
                    self._stamp(slot, Fingerprint.of_files(self.sources[name]))

    def _stamp(self, slot: Slot, fingerprint: Fingerprint) -> None:
        with slot.claimed():
            stored = slot.read()
            if stored.problem:
                return
            record = stored.record.changed(fingerprint=fingerprint)
            if stored.state:
                record = record.changed(states=(stored.state.changed(file_checksum=stored.file_checksum),))
            write_document(slot.record_path, record)
            self.stored[slot] = slot.read()

    def take_over_from_neighbours(self, images: Path, *, copy: bool) -> None:
        """Use what a person did on these images in a study of a folder further up or down."""
        subfolders = {folder for name in self.sources if "/" in name for folder in _folders_in(name)}
        for root in [*(images / folder for folder in sorted(subfolders)), *images.parents]:
            neighbour = Layout(root / STUDY_FOLDER)
            if not neighbour.exists():
                continue
            if copy and _is_shared(neighbour):
                log.warning("The study in %s has another rater's work, so none of it is copied; open that one.", root)
                continue
            taken = 0
            for theirs in neighbour.slots():
                their_name = neighbour.name_of(theirs)
                name = Path(os.path.relpath(root / their_name, images)).as_posix()
                if theirs == neighbour.home(their_name) and name in self.sources:
                    taken += self._take_over(theirs, name, copy=copy)
            if taken:
                log.warning("The work on %d cases comes from the study in %s, which stays as it is.", taken, root)

    def _take_over(self, theirs: Slot, name: str, *, copy: bool) -> bool:
        if self._has_a_persons_work(name):
            return False
        stored = theirs.read()
        if not (stored.is_a_persons and self._may_be_of(stored, name, thorough=True)):
            return False
        ours = self.slot_for(name) if copy else theirs
        if copy:
            try:
                with ours.claimed():
                    ours.delete()
                    theirs.copy_to(ours)
            except SlimSegError as error:
                log.warning("The work in %s could not be copied: %s", theirs.base, error)
                return False
        self.slots[name] = ours
        self.stored[ours] = stored
        return True

    def _may_be_of(self, stored: Stored, name: str, *, thorough: bool) -> bool:
        """An image that cannot be read just now keeps its work; it cannot be opened either."""
        known = stored.record.fingerprint
        if known is None:
            return True
        return self._sample(name) in (known.sample, None) and (
            not thorough or self._digest(name) in (known.digest, None)
        )

    def _strays(self) -> list[Slot]:
        linked = set(self.slots.values())
        return [slot for slot in self.stored if slot not in linked]

    def _has_a_persons_work(self, name: str) -> bool:
        return name in self.slots and self.stored[self.slots[name]].is_a_persons

    def _follow_moved_images(self) -> None:
        """A person's work takes the place of a mere prediction. Of identical images, its own name goes first."""
        strays = [slot for slot in self._strays() if self.stored[slot].record.fingerprint]
        if not strays:
            return
        names_by_sample = defaultdict(list)
        for name in self.sources:
            names_by_sample[self._sample(name)].append(name)
        for slot in sorted(strays, key=lambda slot: self.stored[slot].worth, reverse=True):
            stored = self.stored[slot]
            known = stored.record.fingerprint or Fingerprint()
            for name in chain([self.layout.name_of(slot)], names_by_sample[known.sample]):
                is_free = name not in self.slots or stored.worth > self.stored[self.slots[name]].worth
                if name in self.sources and is_free and self._digest(name) == known.digest:
                    self.slots[name] = slot
                    break

    def _keep_retagged_images(self) -> None:
        """New bytes under an old name may still be the same picture."""
        strays = set(self._strays())
        for name, home in self._homes.items():
            if home in strays and name not in self.slots and (known := self.stored[home].record.fingerprint):
                with suppress(FileError), holding_notices():
                    found = Fingerprint.of_files(self.sources[name])
                    if known.fits(found, self.sources[name].open()):
                        self.slots[name] = home
                        self._retagged[name] = found.changed(picture=known.picture)

    def _vacate(self, home: Slot, owner: str | None) -> None:
        stored = home.read()
        if owner is None and not stored.is_a_persons:
            home.delete()
        else:
            aside = self.layout.set_aside(home)
            self.stored[aside] = stored
            if owner is not None:
                self.slots[owner] = aside
        del self.stored[home]


def _unless_unreadable(sources: Mapping[str, Source], read: Callable[[Source], str]) -> Callable[[str], str | None]:
    @cache
    def fingerprint(name: str) -> str | None:
        try:
            return read(sources[name])
        except FileError:
            return None

    return fingerprint


def _is_shared(layout: Layout) -> bool:
    with suppress(FileError):
        index = read_index(layout.index)
        return index is not None and index.is_shared
    return False


def _folders_in(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]
