"""Sorting DICOM files, as they were exported, into the volumes that they hold."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from napari_slimseg.errors import FileError
from napari_slimseg.formats.archives import File, shown
from napari_slimseg.formats.dicom.frames import Frame, depths, read_dataset
from napari_slimseg.formats.volume import reading

SAME_PLACE_MM = 0.01
SAME_STEP_MM = 1e-3
_OFF_THE_LINE_MM = 0.5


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

    @property
    def uids(self) -> set[str]:
        """By which a mask may refer to it."""
        return {uid for frame in self.frames for uid in _texts(frame, "SeriesInstanceUID", "SOPInstanceUID") if uid}

    @cached_property
    def home(self) -> Path:
        """Its file, or the folder that holds all its files."""
        return Path(os.path.commonpath([frame.path for frame in self.frames]))


def find_series(frames: Iterable[Frame]) -> tuple[list[Series], list[File]]:
    """Return the volumes among these frames, and the lone slices that lie across one, as a localizer does."""
    groups: dict[object, list[Frame]] = defaultdict(list)
    for frame in frames:
        groups[_series_key(frame)].append(frame)
    found, strays = [], []
    for group in _reunited(list(groups.values())):
        stacks = _parallel_stacks(_without_copies(group))
        volumes = [stack for stack in stacks if len(stack) > 1] or stacks
        strays += [stack[0].file for stack in stacks if stack not in volumes]
        found += [series for stack in volumes for series in _phases(_without_repeats(stack))]
    return found, strays


def _texts(frame: Frame, *keywords: str) -> tuple[str, ...]:
    return tuple(str(frame.header.get(keyword) or "") for keyword in keywords)


def _series_key(frame: Frame) -> object:
    """Anonymisers may empty the UID, or give every patient the same; then the folder and the other tags must do."""
    if frame.header.get("SeriesInstanceUID"):
        return _texts(frame, "SeriesInstanceUID", "PatientID")
    return frame.path.parent, _texts(frame, "PatientID", "SeriesNumber", "FrameOfReferenceUID", "SeriesDescription")


def _reunited(groups: list[list[Frame]]) -> Iterator[list[Frame]]:
    """Join what an anonymiser or a second send split by giving new UIDs, where all else shows one volume."""
    spaces = Counter(_texts(group[0], "FrameOfReferenceUID") for group in groups)
    alike: dict[tuple[object, object], list[list[Frame]]] = defaultdict(list)
    for group in groups:
        first = group[0]
        space = _texts(first, "FrameOfReferenceUID")
        home = space if all(space) and spaces[space] > 1 else first.path.parent
        tags = _texts(first, "PatientID", "Modality", "SeriesNumber", "SeriesDescription", "ConvolutionKernel")
        alike[home, tags].append(group)
    for (shared, _), members in alike.items():
        joined = list(chain.from_iterable(members))
        are_slices = all(len(member) == 1 for member in members)
        shares_space = not isinstance(shared, Path)
        # Any two slices make an even stack, so it takes three to show that they belong together.
        may_belong = len(members) > 1 if shares_space else are_slices and len(members) > 2
        if may_belong and _is_one_volume(joined, loosely=are_slices and shares_space):
            yield joined
        else:
            yield from members


def _is_one_volume(frames: list[Frame], *, loosely: bool) -> bool:
    """Whether the frames make an even stack; or `loosely`, lie along one line with any gaps and phases."""
    stack = max(_parallel_stacks(frames), key=len)
    positions = np.array([frame.position for frame in stack])
    if len(stack) < 2 or np.linalg.matrix_rank(positions - positions[0], _OFF_THE_LINE_MM) > 1:
        return False
    return loosely or is_even(np.sort(depths(_without_repeats(stack))))


def _without_copies(frames: Iterable[Frame]) -> list[Frame]:
    unique: dict[object, Frame] = {}
    for frame in frames:
        unique.setdefault((frame.header.get("SOPInstanceUID") or frame.file, frame.index, *frame.position), frame)
    return list(unique.values())


def _without_repeats(stack: list[Frame]) -> list[Frame]:
    """Drop slices that were sent again under new UIDs: the same pixels in the same place.

    Two phases may be equal in a slice of air, so repeats are dropped only if all of them are equal. For true phases,
    the first comparison ends the search.
    """
    pixels_of = cache(_pixel_digest)
    for tags in (("InstanceNumber", "AcquisitionNumber"), ()):
        places: dict[object, list[Frame]] = defaultdict(list)
        for frame, depth in zip(stack, depths(stack).tolist(), strict=True):
            places[round(depth / SAME_PLACE_MM), _texts(frame, *tags)].append(frame)
        repeated = (frames for frames in places.values() if len(frames) > 1)
        if all(len({(pixels_of(frame.file), frame.index) for frame in frames}) == 1 for frames in repeated):
            stack = [min(frames, key=lambda frame: _texts(frame, "SOPInstanceUID")) for frames in places.values()]
    return stack


def _pixel_digest(file: File) -> object:
    """A file that cannot be read equals no other. Opening its series will name it."""
    with suppress(FileError), reading(shown(file)):
        return hashlib.sha256(read_dataset(file, pixels=True).PixelData).digest()
    return file


def _parallel_stacks(frames: Iterable[Frame]) -> list[list[Frame]]:
    stacks: list[list[Frame]] = []
    for frame in frames:
        for stack in stacks:
            if stack[0].size == frame.size and np.abs(stack[0].steps - frame.steps).max() < SAME_STEP_MM:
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
