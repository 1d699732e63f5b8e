"""Finding the images in files and folders, without reading their pixels."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.names import ending, readable_format, stem
from napari_slimseg.formats.volume import Volume, reading
from napari_slimseg.images import Image, Scan
from napari_slimseg.images.image import Kind

log = logging.getLogger(__name__)

UNKNOWN_FORMAT = "is not NIfTI, DICOM, NRRD, MetaImage, JPEG, PNG, BMP or TIFF; convert it to one of these"


@dataclass(frozen=True, eq=False)
class Source:
    """One image that can be opened.

    Attributes
    ----------
    path
        Its file, or its DICOM folder.
    name
        Unique among the sources that were found beside it.
    description
        For a DICOM series, what helps a person to choose. It is free text, so only for the screen.
    """

    path: Path
    name: str
    kind: Kind
    read: Callable[[], Image | Volume]
    description: str = ""

    def open(self) -> Image:
        with reading(self.path):
            content = self.read()
            if not isinstance(content, Volume):
                return content
            values = content.values
            if values.dtype.kind == "f" and not (np.isfinite(values.min()) and np.isfinite(values.max())):
                raise SlimSegError("it holds NaN or infinite values; replace them, with -1000 for CT")
            return Scan(self.name, content.geometry.upright(values), content.geometry, content.modality)


def find_sources(files: Iterable[Path], *, strays_allowed: bool) -> tuple[list[Source], list[FileError]]:
    """Return the images in these files, DICOM slices gathered into series, and what is wrong with the rest."""
    sources, problems, slices = [], [], []
    for path in files:
        try:
            with reading(path):
                path.stat()
                module = readable_format(path)
        except FileError as error:
            problems.append(error)
            continue
        if module == "dicom":
            slices.append(path)
        elif module:
            kind: Kind = "photo" if module == "photo" else "scan"
            sources.append(Source(path, stem(path), kind, partial(read_file, module, path)))
        elif not strays_allowed:
            problems.append(FileError(path, UNKNOWN_FORMAT))
    if slices:
        from napari_slimseg.formats.dicom.series import find_series
        from napari_slimseg.formats.dicom.stack import read_series

        found, damaged = find_series(slices)
        homes = Counter(series.home for series in found)
        for series in found:
            name = stem(series.home.absolute()) + (f"_{series.label}" if homes[series.home] > 1 else "")
            sources.append(Source(series.home, name, "scan", partial(read_series, series), series.description))
        problems += damaged
        if strays_allowed:
            sources = _without_previews(sources, slices)
    return list(_with_unique_names(sources)), problems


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


def read_file(module: str, path: Path) -> Image | Volume:
    if path.stat().st_size == 0:
        raise FileError(path, "is empty; copy or export it again")
    content: Image | Volume = import_module(f"napari_slimseg.formats.{module}").read(path)
    return content


def _with_unique_names(sources: Sequence[Source]) -> Iterator[Source]:
    """Tell a.jpg from a.png by the ending, and what is still equal, in any letter case, by a number."""

    def place(source: Source) -> tuple[Path, str]:
        return source.path.parent, source.name.casefold()

    sharing, used = Counter(map(place, sources)), Counter[object]()
    for source in sources:
        named = source
        if sharing[place(source)] > 1:
            named = replace(source, name=source.name + ending(source.path).replace(".", "_"))
        used[place(named)] += 1
        yield replace(named, name=f"{named.name}_{used[place(named)]}") if used[place(named)] > 1 else named
