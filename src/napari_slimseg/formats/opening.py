"""The one way in for images, and the one for masks."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.names import format_by_name, readable_format, stem, visible_files
from napari_slimseg.formats.segments import merge_segments
from napari_slimseg.formats.sources import UNKNOWN_FORMAT, Source, find_sources, read_file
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
    sources, problems = find_sources(
        visible_files(paths[0]) if is_folder else paths, strays_allowed=len(paths) > 1 or is_folder
    )
    if problems:
        raise problems[0]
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
    module = None if path.is_dir() else readable_format(path)
    if path.is_dir():
        volume = _read_class_folder(path)
    elif module == "photo":
        from napari_slimseg.formats import photo

        return photo.read_mask(path)
    elif module == "dicom":
        from napari_slimseg.formats.dicom import seg

        volume = seg.read(path, image.geometry if image else None)
    elif module:
        volume = _read_volume(module, path)
    else:
        raise FileError(path, UNKNOWN_FORMAT)
    try:
        return Mask(volume.geometry.upright(as_labels(volume.values)), volume.classes, volume.geometry)
    except SlimSegError as error:
        raise SlimSegError(f"{error}; choose the mask, not the image") from error


def _read_volume(module: str, path: Path) -> Volume:
    with reading(path):
        volume = read_file(module, path)
    assert isinstance(volume, Volume)
    return volume


def _read_class_folder(folder: Path) -> Volume:
    """TotalSegmentator's layout. It writes empty classes too, so their alphabetical numbers hold across cases."""
    files = [path for path in visible_files(folder) if path.parent == folder and format_by_name(path) == "nifti"]
    if not files:
        raise SlimSegError("it holds no NIfTI file; choose a mask file, or a folder with one file per class")
    geometry = _read_volume("nifti", files[0]).geometry

    def regions() -> Iterator[np.ndarray]:
        for path in files:
            volume = _read_volume("nifti", path)
            if not volume.geometry.matches(geometry) or volume.values.min() < 0 or 1 < volume.values.max() != 255:
                raise FileError(path, f"is not one class on the grid of {files[0].name}; move it out of the folder")
            yield geometry.as_stored(volume.geometry.upright(volume.values > 0.5))

    classes = class_table(dict(enumerate(map(stem, files), 1)))
    return Volume(merge_segments(folder.name, geometry.stored_shape, classes, regions()), geometry, classes)
