"""What every reader of volumes returns, and the checks and conversions that they share."""

import json
import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.names import stem
from napari_slimseg.formats.table import ending
from napari_slimseg.images import ClassTable, Geometry, Image, Mask

log = logging.getLogger(__name__)

Writers = dict[Path, Callable[[BinaryIO], None]]

MOST_VOXELS = 2**32
LONGEST_SIDE = 16384
_READ_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class Volume:
    """Values in their stored axis order. `is_labelled` if the file says that they are class numbers."""

    values: np.ndarray
    geometry: Geometry
    classes: ClassTable = ()
    modality: str | None = None
    unit: str | None = None
    is_labelled: bool = False

    @classmethod
    def of(cls, mask: Mask) -> "Volume":
        assert mask.geometry
        return cls(mask.geometry.as_stored(mask.labels), mask.geometry, mask.classes, is_labelled=True)


@dataclass(frozen=True)
class Target:
    """What a mask is read for.

    Attributes
    ----------
    image
        What it is to lie on.
    path
        That image's file, by which it is found in a file that holds the masks of many.
    values
        Those that the data set gives a meaning, and that are thus taken as they are.
    """

    image: Image | Mask | None = None
    path: Path | None = None
    values: frozenset[int] = frozenset()


def grid_writers(write: Callable[[Volume, BinaryIO], None], mask: Mask, path: Path) -> Writers:
    """For a format that holds an even grid. A mask of uneven slices fits no file on disk, so its image goes with it."""
    volume = Volume.of(mask)
    writers: Writers = {}
    resampled = getattr(volume.geometry.header, "resampled", None)
    if resampled is not None:
        beside = path.with_name(f"{stem(path)}_image{ending(path).removeprefix('.seg')}")
        writers[beside] = partial(write, Volume(resampled, volume.geometry))
        log.warning(
            "The source slices are uneven, so %s is the evenly resampled image that the mask fits.", beside.name
        )
    return writers | {path: partial(write, volume)}


def numbered_files(name: str) -> list[str]:
    """The data files that a header names: one, or one a slice as in ``slice%03d.raw 1 40 1``."""
    pattern = re.fullmatch(r"(.*%\d{0,2}d.*?)\s+(\d+)\s+(\d+)\s+(-?\d+)(\s+\d)?", name)
    if pattern is None:
        return [name]
    first, last, step = map(int, pattern.group(2, 3, 4))
    numbers = range(first, last + (1 if step > 0 else -1), step)
    return [pattern[1] % number for number in numbers[:LONGEST_SIDE]]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library raises about a file into one sentence that names it.

    Readers raise `SlimSegError` with a clause about "it", which becomes the cause.
    """
    try:
        yield
    except FileError:
        raise
    except SlimSegError as error:
        raise FileError(path, f"cannot be used: {error}") from error
    except FileNotFoundError as error:
        missing = "does not exist" if not path.exists() else f"refers to {error.filename}, which does not exist"
        raise FileError(path, f"{missing}; check the path") from error
    except PermissionError as error:
        raise FileError(path, "may not be read; check its permissions") from error
    except MemoryError as error:
        raise FileError(path, "does not fit in memory; close other programs or crop it") from error
    except json.JSONDecodeError as error:
        raise FileError(path, f"is not valid JSON in line {error.lineno} ({error.msg}); mend that line") from error
    except KeyError as error:
        raise FileError(path, f"lacks {error!s:.80}, or has it where it cannot be; export it again") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise FileError(path, f"is damaged or not what its name says ({cause}); copy or export it again") from error


@contextmanager
def explaining(subject: str) -> Iterator[None]:
    """Like `reading`, for something in memory."""
    try:
        yield
    except SlimSegError as error:
        raise SlimSegError(f"{subject} cannot be used: {error}.") from error


def checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the three axes of a volume. Call it on the header, before allocating anything."""
    sides = [int(side) for side in shape]
    written = "×".join(map(str, sides))
    if len(sides) < 2 or min(sides) < 1:
        raise SlimSegError(f"its size, {written}, is not that of a volume; export it again")
    if math.prod(sides[3:]) > 1:
        raise SlimSegError(f"it is 4D ({written}); save the one frame that you want as a 3D file")
    if math.prod(sides) > MOST_VOXELS or max(sides) > LONGEST_SIDE:
        raise SlimSegError(f"it claims {written} voxels, over the limit of 2³² or {LONGEST_SIDE} a side; crop it")
    return (*sides, 1)[:3]


def rescaled(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Apply a linear scale, keeping the usual whole Hounsfield units in 16 bits. May reuse `stored`."""
    if (slope, intercept) == (1, 0):
        return stored
    if stored.dtype.kind in "iu" and slope == 1 and float(intercept).is_integer():
        extremes = (int(stored.min()) + intercept, int(stored.max()) + intercept, intercept)
        if all(-(2**15) <= extreme < 2**15 for extreme in extremes):
            shifted = stored.view(np.int16) if stored.dtype == np.uint16 else stored.astype(np.int16, copy=False)
            shifted += int(intercept)
            return shifted
    scaled = stored.astype(np.float32)
    scaled *= slope
    scaled += intercept
    return scaled


def read_exactly(stream: BinaryIO, size: int) -> np.ndarray:
    """The bytes that end a stream, read in parts so that no second copy is held."""
    content = np.empty(size, np.uint8)
    for start in range(0, size, _READ_BYTES):
        part = content[start : start + _READ_BYTES]
        if stream.readinto(part) < len(part):  # type: ignore[attr-defined]
            raise EOFError("it is shorter than its header says")
    stream.read(1)  # Reaching the end makes gzip verify its checksum.
    return content


def native(values: np.ndarray) -> np.ndarray:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def file_order_bytes(stored: np.ndarray) -> Iterator[bytes]:
    """The values with the first axis running fastest, one plane at a time to bound memory."""
    return (plane.tobytes() for plane in stored.T)
