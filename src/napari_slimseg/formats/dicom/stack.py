"""Reading a series as a volume. Its affine comes from the slices' positions, so a gantry tilt becomes a shear."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import IO

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.archives import on_disk, shown
from napari_slimseg.formats.dicom.frames import Frame, depths, read_dataset
from napari_slimseg.formats.dicom.series import Series, is_even
from napari_slimseg.formats.dicom.values import real_values, unit_of
from napari_slimseg.formats.fingerprints import as_digest, as_sample, digested, sampled
from napari_slimseg.formats.volume import Volume, checked_shape, reading
from napari_slimseg.images import Geometry

log = logging.getLogger(__name__)

# Across a wider gap, interpolation would invent anatomy.
_WIDEST_GAP_MM = 25


@dataclass(frozen=True, eq=False)
class SourceSlices:
    """A DICOM volume's `Geometry.header`.

    Attributes
    ----------
    places
        Where each frame lies along the volume's last axis, in slices.
    resampled
        The volume, where the frames were uneven. Masks fit no file on disk then, so it is saved with them.
    """

    frames: list[Frame]
    places: np.ndarray
    resampled: np.ndarray | None


def nearest_places(places: np.ndarray, slices: int) -> np.ndarray:
    """For each of a volume's slices, which of the `places` is nearest to it."""
    return np.abs(np.arange(slices)[:, None] - places).argmin(1)


@dataclass(frozen=True)
class SeriesContent:
    """The `Content` of a series."""

    series: Series

    def files(self) -> list[Path]:
        return list(dict.fromkeys(on_disk(frame.file) for frame in self.series.frames))

    def sample(self) -> str:
        frames = self.series.frames
        positions = np.array([frame.position for frame in frames], "<f8").tobytes()
        return as_sample([positions, *_hashes([frames[0], frames[len(frames) // 2], frames[-1]], sampled)])

    def digest(self) -> str:
        return as_digest(_hashes(self.series.frames, digested))

    def patient_name(self) -> str:
        return str(self.series.frames[0].header.get("PatientName") or "")

    def read(self) -> Volume:
        return read_series(self.series)


def _hashes(frames: list[Frame], hashed: Callable[[IO[bytes]], bytes]) -> Iterator[bytes]:
    """Each file, and which of its frames count."""
    for file, members in groupby(frames, key=lambda frame: frame.file):
        with reading(shown(file)), file.open("rb") as stream:
            yield hashed(stream)
        yield np.array([frame.index for frame in members], "<u4").tobytes()


def read_series(series: Series) -> Volume:
    frames, first = series.frames, series.frames[0]
    along = depths(frames) - depths(frames)[0]
    even = is_even(along)
    if not even:
        _refuse_gaps(frames, np.diff(along))
    count = len(frames) if even else round(along[-1] / np.median(np.diff(along))) + 1
    shape = checked_shape((*first.size, count))
    step = (frames[-1].position - first.position) / (count - 1) if count > 1 else first.normal * first.thickness
    places = np.arange(count, dtype=float) if even else along / along[-1] * (count - 1)
    drift = np.array([frame.position for frame in frames]) - first.position - np.outer(places, step)
    if np.abs(drift @ np.linalg.pinv(first.steps).T).max() > 0.5:
        raise SlimSegError("its slices are shifted sideways against each other; export each part as its own series")
    values = _read_pixels(frames)
    if not even:
        values = _resampled(values, places, count)
        _report_resampling(series, np.diff(along), along[-1] / (count - 1))
    source = SourceSlices(frames, places, None if even else values.T)
    geometry = Geometry(shape, first.affine(step), source, oriented=first.placed)
    return Volume(
        values.T, geometry, modality=first.header.get("Modality") or None, unit=unit_of(first, values[len(values) // 2])
    )


def _widest_step(frames: list[Frame], steps: np.ndarray) -> str:
    widest = int(steps.argmax())
    return f"{steps[widest]:.4g} mm between {frames[widest].path.name} and {frames[widest + 1].path.name}"


def _refuse_gaps(frames: list[Frame], steps: np.ndarray) -> None:
    if steps.max() > max(_WIDEST_GAP_MM, 3 * steps.min()):
        raise SlimSegError(f"it has a gap of {_widest_step(frames, steps)}; export the missing slices too")


def _report_resampling(series: Series, steps: np.ndarray, even_step: float) -> None:
    log.warning(
        "%s has uneven or missing slices (steps from %.4g mm to %s); it is resampled to even steps of %.4g mm.",
        series.home.name, steps.min(), _widest_step(series.frames, steps), even_step,
    )  # fmt: skip


def _read_pixels(frames: list[Frame]) -> np.ndarray:
    columns, rows = frames[0].size
    values = np.empty((len(frames), rows, columns), np.int16)
    for file, members in groupby(enumerate(frames), key=lambda member: member[1].file):
        with reading(shown(file)):
            dataset = read_dataset(file, pixels=True)
            for place, frame in members:
                plane = real_values(frame, dataset)
                if not np.can_cast(plane.dtype, values.dtype) and (plane.astype(values.dtype) != plane).any():
                    values = values.astype(np.float32)
                values[place] = plane
    return values


def _resampled(values: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    even = np.empty((count, *values.shape[1:]), values.dtype)
    for plane, position in zip(even, np.interp(range(count), places, range(len(places))), strict=True):
        below, above = values[int(position)].astype(np.float32), values[int(np.ceil(position))]
        blended = below + (above - below) * (position % 1)
        plane[...] = blended if values.dtype.kind == "f" else blended.round()
    return even
