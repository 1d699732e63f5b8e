"""Sorting files into the images that they hold, without reading any pixels. Nothing like an image goes unnamed."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_slimseg.errors import FileError
from napari_slimseg.formats.archives import Member, members, shown
from napari_slimseg.formats.names import some_names, stem
from napari_slimseg.formats.sources import Content, ImageFile, Source
from napari_slimseg.formats.table import (
    DICOM,
    ZIP,
    Format,
    ending,
    format_by_content,
    format_by_name,
    format_of,
    image_titles,
    unread_kind,
)
from napari_slimseg.formats.volume import reading

if TYPE_CHECKING:
    from napari_slimseg.formats.dicom.series import Series

log = logging.getLogger(__name__)

UNKNOWN_FORMAT = f"is not {image_titles()}; convert it to one of these"
_REMEDIES = {
    "archive": "is an archive of a kind that is not read; unpack it",
    "image": "is an image of a kind that is not read; convert it to NIfTI if it is a scan, or to PNG",
}
_SCREENSHOT = re.compile(
    r"screen[ _-]?(shot|cap)|snapshot|preview|thumbnail|overlay|(^|[ _-])scene|bildschirmfoto|capture d|captura",
    re.IGNORECASE,
)
_JSON_BYTES = 4096
_ANNOTATION_KEYS = re.compile(rb'"(shapes|shape_type|images|annotations|categories|category_id)"', re.IGNORECASE)


class UnreadFileError(FileError):
    """A file looks like an image or an archive, but of a kind that we do not read. The others lose nothing by it."""


@dataclass
class Listing:
    """What some files hold.

    Attributes
    ----------
    sources
        The images, and the masks that only a name or a place tells from an image.
    masks
        Files that can only be masks, each with the DICOM UIDs that it refers to.
    by_uid
        The series that have each UID, for themselves or for a slice; filled only where there are masks.
    problems
        What is wrong with the other files.
    """

    sources: list[Source] = field(default_factory=list)
    masks: dict[Path, set[str]] = field(default_factory=dict)
    by_uid: dict[str, list[Content]] = field(default_factory=lambda: defaultdict(list))
    problems: list[FileError] = field(default_factory=list)


def list_files(files: Iterable[Path], *, strays_allowed: bool) -> Listing:
    """Find the images in these files, with DICOM slices gathered into series.

    Parameters
    ----------
    files
        In the order that the sources are to have.
    strays_allowed
        Whether the files are a folder's, where notes and screenshots may lie too, and not chosen one by one.
    """
    listing, dicom_files = Listing(), []
    for path in files:
        try:
            with reading(path):
                path.stat()
                found = format_of(path)
                if found is DICOM:
                    dicom_files.append(path)
                else:
                    _add_file(listing, path, found, strays_allowed=strays_allowed)
        except FileError as error:
            listing.problems.append(error)
    slice_folders = _add_dicom(listing, dicom_files) if dicom_files else set()
    _drop_data_files(listing)
    if strays_allowed:
        discs = [path.parent for path in dicom_files if path.name.upper() == "DICOMDIR"]
        _drop_previews(listing, slice_folders, discs)
    return listing


def _add_file(listing: Listing, path: Path, found: Format | None, *, strays_allowed: bool) -> None:
    if found is ZIP:
        _add_archive(listing, path)
    elif found and found.reader:
        listing.sources.append(Source(path, stem(path), found.kind, ImageFile(path, found)))
    elif found and peek_keys(path):
        listing.masks[path] = set()
    elif kind := unread_kind(path):
        raise UnreadFileError(path, _REMEDIES[kind])
    elif not strays_allowed:
        raise FileError(path, UNKNOWN_FORMAT)


def peek_keys(path: Path) -> set[str]:
    """The keys of labelme and COCO near either end of a JSON file. Between them may lie a whole photo."""
    with path.open("rb") as stream:
        start = stream.read(_JSON_BYTES)
        stream.seek(max(stream.seek(0, os.SEEK_END) - _JSON_BYTES, 0))
        ends = (start + stream.read()).replace(b"\0", b"")
    return {key.decode().lower() for key in _ANNOTATION_KEYS.findall(ends)}


def _add_dicom(listing: Listing, files: list[Path]) -> set[Path]:
    """Return the folders that hold slices."""
    from napari_slimseg.formats.dicom.files import sort_files
    from napari_slimseg.formats.dicom.photo import PhotoContent

    contents = sort_files(files)
    homes = Counter(series.home for series in contents.series)
    for series in contents.series:
        name = stem(series.home.absolute()) + (f"_{series.label}" if homes[series.home] > 1 else "")
        source = _series_source(series.home, name, series)
        listing.sources.append(source)
        if contents.masks:
            for uid in series.uids:
                listing.by_uid[uid].append(source.content)
    listing.sources += [Source(shown(file), stem(shown(file)), "photo", PhotoContent(file)) for file in contents.photos]
    listing.masks |= {shown(file): uids for file, uids in contents.masks.items()}
    listing.problems += contents.damaged
    return {frame.path.parent for series in contents.series for frame in series.frames}


def _series_source(path: Path, name: str, series: "Series") -> Source:
    from napari_slimseg.formats.dicom.stack import SeriesContent

    return Source(path, name, "scan", SeriesContent(series), series.description)


def _add_archive(listing: Listing, archive: Path) -> None:
    """Each DICOM series or photo in it is a source, named after the archive and the folders that tell them apart."""
    from napari_slimseg.formats.dicom.files import sort_files
    from napari_slimseg.formats.dicom.photo import PhotoContent

    formats = {member: _format_of_member(member) for member in members(archive)}
    contents = sort_files([member for member, found in formats.items() if found is DICOM])
    homes = Counter(series.home for series in contents.series)
    shared = len(Path(os.path.commonpath(list(homes))).parts) if homes else 0
    for series in contents.series:
        label = [series.label] if homes[series.home] > 1 else []
        name = "_".join([stem(archive), *series.home.parts[shared:], *label])
        listing.sources.append(_series_source(archive, name, series))
    for file in contents.photos:
        listing.sources.append(Source(archive, f"{stem(archive)}_{stem(shown(file))}", "photo", PhotoContent(file)))
    listing.problems += contents.damaged
    if contents.masks:
        log.warning(
            "%s holds masks too; unpack it to use them: %s", archive.name, some_names(map(shown, contents.masks))
        )
    # Pictures that come with a series are its previews.
    others = [
        shown(member)
        for member, found in formats.items()
        if found and found is not DICOM and found.reader and not (contents.series and found.kind == "photo")
    ]
    if others:
        raise UnreadFileError(archive, f"holds {some_names(others)}, but only DICOM is read from a zip file; unpack it")
    if not (contents.series or contents.photos or contents.damaged):
        raise UnreadFileError(archive, "holds no DICOM scan or photo; unpack it, or move it away")


def _format_of_member(member: Member) -> Format | None:
    if ending(shown(member)):
        return format_by_name(shown(member))
    with member.open("rb") as stream:
        return format_by_content(stream)


def _drop_data_files(listing: Listing) -> None:
    """The voxels of a header are no image of their own."""
    if not listing.problems:
        return
    owned: set[Path] = set()
    for source in listing.sources:
        if isinstance(source.content, ImageFile) and source.content.format.parts:
            try:
                owned.update(source.files())
            except FileError:
                continue  # Opening it will say so.
    owned = {Path(os.path.normpath(path)) for path in owned}
    listing.problems = [problem for problem in listing.problems if Path(os.path.normpath(problem.path)) not in owned]


def _drop_previews(listing: Listing, slice_folders: set[Path], discs: list[Path]) -> None:
    """Pictures beside DICOM slices or on an exported disc are previews and icons. Beside other scans, names tell."""
    scans = {(source.path.parent, source.name) for source in listing.sources if source.kind == "scan"}
    scan_folders = {folder for folder, _ in scans}

    def is_preview(path: Path) -> bool:
        if path.parent in slice_folders or any(map(path.is_relative_to, discs)):
            return True
        if path.parent in scan_folders:
            return (path.parent, stem(path)) in scans or bool(_SCREENSHOT.search(path.name))
        return path.parent.parent in scan_folders and any(map(_SCREENSHOT.search, path.parts[-2:]))

    if not scans:
        return
    pictures = [
        source for source in listing.sources if source.kind == "photo" and isinstance(source.content, ImageFile)
    ]
    previews = {source.path: None for source in pictures if is_preview(source.path)}
    for problem in listing.problems:
        if isinstance(problem, UnreadFileError) and any(map(problem.path.is_relative_to, discs)):
            previews[problem.path] = None
    if previews:
        log.warning("Passed over %d screenshots or previews beside the scans: %s", len(previews), some_names(previews))
    listing.sources = [source for source in listing.sources if source.path not in previews]
    listing.problems = [problem for problem in listing.problems if problem.path not in previews]


def with_unique_names(sources: Sequence[Source]) -> Iterator[Source]:
    """Tell a.jpg from a.png by the ending, and what is still equal, in any letter case, by a number."""

    def place(source: Source) -> tuple[tuple[str, ...], str]:
        return source.path.parts[:-1], source.name.casefold()

    sharing = Counter(map(place, sources))
    used = Counter[object]()
    for source in sources:
        named = source
        if sharing[place(source)] > 1:
            named = replace(source, name=source.name + ending(source.path).replace(".", "_"))
        used[place(named)] += 1
        yield replace(named, name=f"{named.name}_{used[place(named)]}") if used[place(named)] > 1 else named
