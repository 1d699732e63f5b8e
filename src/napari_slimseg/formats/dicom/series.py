"""Sorting DICOM files, as they were exported, into the volumes that they hold."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom import Dataset

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.dicom.frames import Frame, depths, frames_of, read_dataset
from napari_slimseg.formats.volume import reading

log = logging.getLogger(__name__)

SAME_PLACE_MM = 0.01
_NOT_SCANS = ("SEG", "RTDOSE", "RTSTRUCT", "RTPLAN", "SR", "PR", "KO", "REG", "DOC")


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel frames in order of depth, no two in one place."""

    frames: list[Frame]
    phase: int | None = None

    @property
    def label(self) -> str:
        """Tells it from its neighbours in a file name, so it must hold no free text."""
        number = self.frames[0].header.get("SeriesNumber") or 0
        return f"series{number}" + (f"_phase{self.phase}" if self.phase else "")

    @property
    def description(self) -> str:
        header, (columns, rows) = self.frames[0].header, self.frames[0].size
        words = f"{header.get('Modality', '')} {header.get('SeriesDescription', '')}".strip()
        return f"{words}, {columns}×{rows}×{len(self.frames)}"

    @cached_property
    def home(self) -> Path:
        """Its file, or the folder that holds all its files."""
        return Path(os.path.commonpath([frame.path for frame in self.frames]))


def find_series(paths: Sequence[Path]) -> tuple[list[Series], list[Path], list[FileError]]:
    """Return the volumes in these files, the masks, and the damaged files. Reports and localizers are passed over."""
    groups: dict[object, list[Frame]] = defaultdict(list)
    masks, damaged, passed_over = [], [], []
    for path in paths:
        try:
            with reading(path):
                header = read_dataset(path, pixels=False)
                if header.get("Modality") == "SEG":
                    masks.append(path)
                    continue
                frames = _scan_frames(path, header, alone=len(paths) == 1)
        except FileError as error:
            damaged.append(error)
            continue
        passed_over += [] if frames else [path]
        for frame in frames:
            groups[_series_key(frame)].append(frame)
    found = []
    for frames in groups.values():
        stacks = _parallel_stacks(_without_copies(frames))
        volumes = [stack for stack in stacks if len(stack) > 1] or stacks
        passed_over += [stack[0].path for stack in stacks if stack not in volumes]
        found += [series for stack in volumes for series in _phases(stack)]
    if passed_over:
        names = ", ".join(path.name for path in passed_over[:5]) + (", …" if len(passed_over) > 5 else "")
        log.warning("Passed over %d DICOM files that are not slices of a scan: %s", len(passed_over), names)
    return found, masks, damaged


def _scan_frames(path: Path, header: Dataset, *, alone: bool) -> list[Frame]:
    """The frames that belong in a volume. A file that was asked for `alone` is not passed over in silence."""
    modality = header.get("Modality")
    if alone and modality in _NOT_SCANS:
        raise SlimSegError(f"it is a DICOM {modality}, not a scan; open the scan that it belongs to")
    storage = getattr(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID"), "name", None)
    cut_short = "Rows" not in header and (storage is None or "Image Storage" in storage)
    placed = "ImagePositionPatient" in header or "PerFrameFunctionalGroupsSequence" in header
    is_slice = placed and modality not in _NOT_SCANS and "LOCALIZER" not in (header.get("ImageType") or ())
    return (
        [frame for frame in frames_of(path, header) if alone or frame.placed] if alone or cut_short or is_slice else []
    )


def _series_key(frame: Frame) -> object:
    """Anonymisers may empty the UID; then the folder and the other tags must do."""
    header = frame.header
    return header.get("SeriesInstanceUID") or (
        frame.path.parent,
        *(str(header.get(keyword)) for keyword in ("SeriesNumber", "FrameOfReferenceUID", "SeriesDescription")),
    )


def _without_copies(frames: Iterable[Frame]) -> list[Frame]:
    unique: dict[object, Frame] = {}
    for frame in frames:
        unique.setdefault((frame.header.get("SOPInstanceUID") or frame.path, frame.index, *frame.position), frame)
    return list(unique.values())


def _parallel_stacks(frames: Iterable[Frame]) -> list[list[Frame]]:
    stacks: list[list[Frame]] = []
    for frame in frames:
        for stack in stacks:
            if stack[0].size == frame.size and np.abs(stack[0].steps - frame.steps).max() < 1e-3:
                stack.append(frame)
                break
        else:
            stacks.append([frame])
    return stacks


def is_even(positions: np.ndarray) -> bool:
    """Whether sorted depths are evenly spaced, give or take the rounding in headers."""
    even, step = np.linspace(positions[0], positions[-1], len(positions), retstep=True)
    return len(positions) < 2 or bool(step > SAME_PLACE_MM and np.abs(positions - even).max() < 0.1 * step)


def _phases(stack: list[Frame]) -> list[Series]:
    """Split a stack that passes through the same part of the body more than once."""
    depth = dict(zip(stack, depths(stack).tolist(), strict=True))
    if is_even(np.sort(list(depth.values()))):
        return [Series(sorted(stack, key=depth.__getitem__))]
    phases: list[list[Frame]] = []
    for sweep in _sweeps(stack, depth):
        low, high = min(map(depth.__getitem__, sweep)), max(map(depth.__getitem__, sweep))
        for phase in phases:
            shared = [frame for frame in phase if low - SAME_PLACE_MM < depth[frame] < high + SAME_PLACE_MM]
            # Sweeps that continue each other may repeat a slice or two where they meet.
            if not shared or (len(shared) <= 2 and 2 * len(shared) < min(len(sweep), len(phase))):
                phase[:] = [frame for frame in phase if frame not in shared] + sweep
                break
        else:
            phases.append(sweep)
    return [
        Series(sorted(phase, key=depth.__getitem__), number if len(phases) > 1 else None)
        for number, phase in enumerate(phases, 1)
    ]


def _sweeps(stack: list[Frame], depth: dict[Frame, float]) -> Iterator[list[Frame]]:
    """Runs of frames from one acquisition that visit no place twice, in the order they were taken."""

    def acquisition(frame: Frame) -> tuple[int, int]:
        moment = frame.value("FrameContentSequence", "TemporalPositionIndex")
        return int(frame.header.get("AcquisitionNumber") or 0), int(moment or 0)

    visits = Counter[object]()
    sweeps: dict[tuple[tuple[int, int], int], list[Frame]] = defaultdict(list)
    for frame in sorted(stack, key=lambda frame: (int(frame.header.get("InstanceNumber") or 0), frame.index)):
        place = acquisition(frame), round(depth[frame] / SAME_PLACE_MM)
        sweeps[acquisition(frame), visits[place]].append(frame)
        visits[place] += 1
    return (sweeps[key] for key in sorted(sweeps))
