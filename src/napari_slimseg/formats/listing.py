"""Sorting files into the images that they hold, without reading any pixels."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_slimseg.errors import FileError
from napari_slimseg.formats.names import stem
from napari_slimseg.formats.sources import ImageFile, Source
from napari_slimseg.formats.table import DICOM, ending, format_of, image_titles
from napari_slimseg.formats.volume import reading

log = logging.getLogger(__name__)

UNKNOWN_FORMAT = f"is not {image_titles()}; convert it to one of these"


@dataclass
class Listing:
    """What some files hold.

    Attributes
    ----------
    sources
        The images, and the masks that only a name or a place tells from an image.
    masks
        Files that can only be masks.
    problems
        What is wrong with the other files.
    """

    sources: list[Source] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    problems: list[FileError] = field(default_factory=list)


def list_files(files: Iterable[Path], *, strays_allowed: bool) -> Listing:
    """Find the images in these files, with DICOM slices gathered into series.

    Parameters
    ----------
    files
        In the order that the sources are to have.
    strays_allowed
        Whether the files are a folder's, where notes and tables may lie too, and not chosen one by one.
    """
    listing, dicom_files = Listing(), []
    for path in files:
        try:
            with reading(path):
                path.stat()
                found = format_of(path)
        except FileError as error:
            listing.problems.append(error)
            continue
        if found is DICOM:
            dicom_files.append(path)
        elif found and found.reader:
            listing.sources.append(Source(path, stem(path), found.kind, ImageFile(path, found)))
        elif not strays_allowed:
            listing.problems.append(FileError(path, UNKNOWN_FORMAT))
    if dicom_files:
        _add_dicom(listing, dicom_files)
        if strays_allowed:
            listing.sources = _without_previews(listing.sources, dicom_files)
    return listing


def _add_dicom(listing: Listing, files: list[Path]) -> None:
    from napari_slimseg.formats.dicom.series import find_series
    from napari_slimseg.formats.dicom.stack import SeriesContent

    found, listing.masks, damaged = find_series(files)
    homes = Counter(series.home for series in found)
    for series in found:
        name = stem(series.home.absolute()) + (f"_{series.label}" if homes[series.home] > 1 else "")
        listing.sources.append(Source(series.home, name, "scan", SeriesContent(series), series.description))
    listing.problems += damaged


def _without_previews(sources: list[Source], dicom_files: list[Path]) -> list[Source]:
    """Pictures beside DICOM slices, or anywhere on an exported disc, are previews and a viewer's icons."""
    folders = {path.parent for path in dicom_files}
    discs = [path.parent for path in dicom_files if path.name.upper() == "DICOMDIR"]
    previews = {
        source
        for source in sources
        if source.kind == "photo" and (source.path.parent in folders or any(map(source.path.is_relative_to, discs)))
    }
    if previews:
        log.warning("Passed over %d pictures among the DICOM files.", len(previews))
    return [source for source in sources if source not in previews]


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
