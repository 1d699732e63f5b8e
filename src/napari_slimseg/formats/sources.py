"""An image that can be opened, found without reading its pixels."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Protocol

import numpy as np

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.fingerprints import as_digest, as_sample, digested, sampled
from napari_slimseg.formats.table import Format
from napari_slimseg.formats.volume import Volume, reading
from napari_slimseg.images import Image, Scan
from napari_slimseg.images.hounsfield import USUAL_INTERCEPT, lacks_intercept, may_be_hounsfield, with_intercept
from napari_slimseg.images.image import Kind

log = logging.getLogger(__name__)


class Content(Protocol):
    """The bytes of one image, wherever they lie."""

    def files(self) -> list[Path]: ...
    def sample(self) -> str: ...
    def digest(self) -> str: ...
    def patient_name(self) -> str: ...
    def read(self) -> Image | Volume: ...


@dataclass(frozen=True)
class ImageFile:
    """An image in one file, or in a header and its data files."""

    path: Path
    format: Format

    def files(self) -> list[Path]:
        return [self.path, *self._parts()[1]]

    def sample(self) -> str:
        return as_sample(self._hashes(sampled))

    def digest(self) -> str:
        return as_digest(self._hashes(digested))

    def patient_name(self) -> str:
        return ""

    def read(self) -> Image | Volume:
        if self.path.stat().st_size == 0:
            raise FileError(self.path, "is empty; copy or export it again")
        assert self.format.reader
        return self.format.reader(self.path)

    def _parts(self) -> tuple[bytes, list[Path]]:
        return self.format.parts(self.path) if self.format.parts else (b"", [])

    def _hashes(self, hashed: Callable[[IO[bytes]], bytes]) -> Iterator[bytes]:
        header, data_files = self._parts()
        if data_files:
            yield header
        for path in data_files or [self.path]:
            with path.open("rb", buffering=0) as stream:
                yield hashed(stream)


@dataclass(frozen=True, eq=False)
class Source:
    """One image that can be opened. Each method raises `FileError` if its files cannot be read.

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
    content: Content
    description: str = ""

    def files(self) -> list[Path]:
        """Every file that holds a part of the image."""
        with reading(self.path):
            return self.content.files()

    def sample(self) -> str:
        """A cheap fingerprint of the content: its size and a few blocks. Names, places and times do not count."""
        with reading(self.path):
            return self.content.sample()

    def digest(self) -> str:
        """A hash of all the bytes that make up the image. Names, places and times do not count."""
        with reading(self.path):
            return self.content.digest()

    def patient_name(self) -> str:
        """As DICOM has it, to keep it out of exports; empty for other formats."""
        with reading(self.path):
            return self.content.patient_name()

    def open(self) -> Image:
        with reading(self.path):
            content = self.content.read()
            return scan_of(self.name, content) if isinstance(content, Volume) else content


def scan_of(name: str, volume: Volume) -> Scan:
    """Turn a volume upright, and check its values."""
    values = volume.values
    if values.dtype.kind == "f" and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        raise SlimSegError("it holds NaN or infinite values; replace them, with -1000 for CT")
    scan = Scan(name, volume.geometry.upright(values), volume.geometry, volume.modality, volume.unit)
    return _calibrated(scan) if scan.is_hounsfield else scan


def _calibrated(scan: Scan) -> Scan:
    """Mend or mark a scan that no header rules out as CT, but whose values are not Hounsfield units."""
    sample = np.ascontiguousarray(scan.thinned())
    if lacks_intercept(sample):
        log.warning(
            "%s looks like CT that was saved without its intercept; %d was added to give Hounsfield units.",
            scan.name,
            USUAL_INTERCEPT,
        )
        return replace(scan, voxels=with_intercept(scan.voxels))
    return replace(scan, unit="unknown") if scan.modality is None and not may_be_hounsfield(sample) else scan
