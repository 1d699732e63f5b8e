"""The one way in for images, and the one for masks."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.listing import UNKNOWN_FORMAT, list_files, with_unique_names
from napari_slimseg.formats.names import stem, visible_files
from napari_slimseg.formats.segments import merge_segments
from napari_slimseg.formats.sources import ImageFile, Source
from napari_slimseg.formats.table import NIFTI, Format, format_by_name, format_of
from napari_slimseg.formats.volume import Volume, reading
from napari_slimseg.images import Image, Mask
from napari_slimseg.images.alignment import aligned
from napari_slimseg.images.classes import class_table
from napari_slimseg.images.mask import as_labels


def open_image(path: str | PathLike[str], series: str | None = None) -> Image:
    """Open a scan or a photo.

    Parameters
    ----------
    path
        A file, or a folder of DICOM files.
    series
        Where the folder holds several volumes: the name of one, or how its name ends, such as "series3".
        The error that you get without it lists them.
    """
    sources = list_images([Path(path)])
    chosen = [source for source in sources if series is None or is_chosen(source, series)]
    if len(chosen) != 1:
        choices = "; ".join(f"{source.name} ({source.description or source.kind})" for source in sources[:30])
        raise FileError(Path(path), f"holds {len(sources)} images; choose one with series=: {choices}")
    return chosen[0].open()


def is_chosen(source: Source, choice: str) -> bool:
    return f"_{source.name}".endswith(f"_{choice}")


def list_images(paths: Sequence[Path]) -> list[Source]:
    """The images in one folder or some files. Where there is a DICOM series, stray pictures are passed over."""
    is_folder = paths[0].is_dir()
    problems: list[FileError] = []
    files = visible_files(paths[0], problems.append) if is_folder else paths
    listing = list_files(files, strays_allowed=len(paths) > 1 or is_folder)
    if problems := problems + listing.problems:
        raise problems[0]
    sources = list(with_unique_names(listing.sources))
    if listing.masks and not sources:
        raise FileError(listing.masks[0], "is a DICOM SEG, not a scan; open the scan that it belongs to")
    if not sources:
        raise FileError(paths[0], "holds no scan or photo; choose the folder with the slices")
    return [source for source in sources if source.description] or sources


def open_mask(path: str | PathLike[str], image: Image | Mask | None = None) -> Mask:
    """Open a mask file, or a folder with one NIfTI file per class.

    With `image`, the mask is returned on that image's grid, matched by position in the patient.
    """
    path = Path(path)
    with reading(path):
        mask = _read_mask(path, image)
    return mask if image is None else aligned(mask, image, str(path))


def _read_mask(path: Path, image: Image | Mask | None) -> Mask:
    if path.is_dir():
        volume = _read_class_folder(path)
    elif (found := format_of(path)) is None:
        raise FileError(path, UNKNOWN_FORMAT)
    elif found.mask_reader:
        volume = found.mask_reader(path, image)
    else:
        volume = _read_volume(found, path)
    if isinstance(volume, Mask):
        return volume
    try:
        return Mask(volume.geometry.upright(as_labels(volume.values)), volume.classes, volume.geometry)
    except SlimSegError as error:
        raise SlimSegError(f"{error}; choose the mask, not the image") from error


def _read_volume(found: Format, path: Path) -> Volume:
    with reading(path):
        volume = ImageFile(path, found).read()
    assert isinstance(volume, Volume)
    return volume


def _read_class_folder(folder: Path) -> Volume:
    """TotalSegmentator's layout. It writes empty classes too, so their alphabetical numbers hold across cases."""
    files = [path for path in visible_files(folder) if path.parent == folder and format_by_name(path) is NIFTI]
    if not files:
        raise SlimSegError("it holds no NIfTI file; choose a mask file, or a folder with one file per class")
    geometry = _read_volume(NIFTI, files[0]).geometry

    def regions() -> Iterator[np.ndarray]:
        for path in files:
            volume = _read_volume(NIFTI, path)
            if not volume.geometry.matches(geometry) or volume.values.min() < 0 or 1 < volume.values.max() != 255:
                raise FileError(path, f"is not one class on the grid of {files[0].name}; move it out of the folder")
            yield geometry.as_stored(volume.geometry.upright(volume.values > 0.5))

    classes = class_table(dict(enumerate(map(stem, files), 1)))
    return Volume(merge_segments(folder.name, geometry.stored_shape, classes, regions()), geometry, classes)
