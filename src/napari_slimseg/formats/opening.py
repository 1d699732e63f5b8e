"""The one way in for images, and the one for masks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.label_files import with_names
from napari_slimseg.formats.listing import UNKNOWN_FORMAT, UnreadFileError, list_files, with_unique_names
from napari_slimseg.formats.names import meant, stem, visible_files
from napari_slimseg.formats.segments import merge_segments
from napari_slimseg.formats.sources import ImageFile, Source
from napari_slimseg.formats.table import NIFTI, ZIP, Format, format_by_name, format_of
from napari_slimseg.formats.volume import Target, Volume, reading
from napari_slimseg.images import Image, Mask
from napari_slimseg.images.alignment import aligned
from napari_slimseg.images.classes import class_table
from napari_slimseg.images.mask import as_labels

_CHOICES_TO_NAME = 30
_WHITES = (255, 65535)


def open_image(path: str | PathLike[str], series: str | None = None) -> Image:
    """Open a scan or a photo.

    Parameters
    ----------
    path
        A file, or DICOM files as a folder, a zip file or a disc's DICOMDIR.
    series
        Where that holds several volumes: the name of one, or how its name ends, such as "series3".
        The error that you get without it lists them.

    Returns
    -------
    Scan or Photo
    """
    sources = list_images([Path(path)])
    chosen = [source for source in sources if series is None or is_chosen(source, series)]
    if len(chosen) != 1:
        choices = (f"{source.name} ({source.description or source.kind})" for source in sources[:_CHOICES_TO_NAME])
        raise FileError(Path(path), f"holds {len(sources)} images; choose one with series=: {'; '.join(choices)}")
    return chosen[0].open()


def is_chosen(source: Source, choice: str) -> bool:
    """Whether `choice` is a source's name, or how that ends."""
    return f"_{source.name}".endswith(f"_{choice}")


def list_images(paths: Sequence[Path]) -> list[Source]:
    """The images in one folder or some files. Where there is a DICOM series, only those."""
    paths = list(dict.fromkeys(map(meant, paths)))
    problems: list[FileError] = []
    with reading(paths[0]):
        is_folder = paths[0].is_dir()
    files = visible_files(paths[0], problems.append) if is_folder else paths
    listing = list_files(files, strays_allowed=is_folder or len(paths) > 1)
    sources = list(with_unique_names(listing.sources))
    for problem in problems + listing.problems:
        if not (sources and isinstance(problem, UnreadFileError)):
            raise problem
    if listing.masks and not sources:
        raise FileError(next(iter(listing.masks)), "is a mask, not an image; open the image that it belongs to")
    if not sources:
        raise FileError(paths[0], "holds no scan or photo; choose the folder with the slices")
    return [source for source in sources if source.description] or sources


def open_mask(path: str | PathLike[str], image: Image | Mask | None = None) -> Mask:
    """Open a mask.

    Parameters
    ----------
    path
        A file, or a folder with one NIfTI file per class.
    image
        What to lay the mask on. A scan's mask is matched by position in the patient; one that does not fit is refused.

    Returns
    -------
    Mask
        On the grid of `image`, or else on its own.
    """
    return read_mask(Path(path), Target(image))


def read_mask(path: Path, target: Target) -> Mask:
    """`open_mask`, for a caller that knows more about the image or the data set."""
    path = meant(path)
    with reading(path):
        mask = _read_class_folder(path) if path.is_dir() else with_names(_read_file(path, target), path)
    return mask if target.image is None else aligned(mask, target.image, str(path))


def _read_file(path: Path, target: Target) -> Mask:
    found = format_of(path)
    if found is None:
        raise FileError(path, UNKNOWN_FORMAT)
    if found is ZIP:
        raise FileError(path, "is an archive; unpack it, and choose the mask in it")
    content = found.mask_reader(path, target) if found.mask_reader else _read_volume(found, path)
    return content if isinstance(content, Mask) else mask_of(content, target.values)


def mask_of(content: Volume, known: Collection[int] = ()) -> Mask:
    """Turn a volume of class numbers upright. The `known` values are taken as they are."""
    try:
        labels = content.geometry.upright(as_labels(content.values))
    except SlimSegError as error:
        inside = content.values != 0
        if inside.all() or np.ptp(content.values[inside]) != 0:
            raise SlimSegError(f"{error}; choose the mask, not the image") from error
        labels = content.geometry.upright(inside)  # One structure, whatever its value.
    mask = Mask(labels, content.classes, content.geometry)
    return mask if content.is_labelled else without_white(mask, known)


def without_white(mask: Mask, known: Collection[int] = ()) -> Mask:
    """Unnamed white on black is one structure, and not the class of that number."""
    if mask.classes:
        return mask
    white = int(mask.labels.max())
    if white in _WHITES and white not in known and mask.values() == [white]:
        return replace(mask, labels=mask.labels > 0)
    return mask


def _read_volume(found: Format, path: Path) -> Volume:
    with reading(path):
        volume = ImageFile(path, found).read()
    assert isinstance(volume, Volume)
    return volume


def _read_class_folder(folder: Path) -> Mask:
    """TotalSegmentator's layout. It writes empty classes too, so their alphabetical numbers hold across cases."""
    files = [path for path in visible_files(folder) if path.parent == folder and format_by_name(path) is NIFTI]
    if not files:
        raise SlimSegError("it holds no NIfTI file; choose a mask file, or a folder with one file per class")
    geometry = _read_volume(NIFTI, files[0]).geometry

    def regions() -> Iterator[np.ndarray]:
        for path in files:
            volume = _read_volume(NIFTI, path)
            highest = volume.values.max()
            region = volume.values > 0.5
            is_one_class = highest <= 1 or (volume.values.T[region.T] == highest).all()
            if not volume.geometry.matches(geometry) or volume.values.min() < 0 or not is_one_class:
                raise FileError(path, f"is not one class on the grid of {files[0].name}; move it out of the folder")
            yield geometry.as_stored(volume.geometry.upright(region))

    named = class_table(dict(enumerate(map(stem, files), 1)))
    labels, classes = merge_segments(folder.name, geometry.stored_shape, named, regions())
    return Mask(geometry.upright(labels), classes, geometry)
