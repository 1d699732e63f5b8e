"""Where each frame of a DICOM file lies, and its pixels, whether the file holds one frame or many."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder, pixel_array
from pydicom.tag import Tag

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.archives import File, shown
from napari_slimseg.formats.volume import checked_shape, native
from napari_slimseg.images.geometry import LPS_TO_RAS

# Asking for a missing keyword costs pydicom an exception, and each slice is asked many times.
_PER_FRAME = Tag("PerFrameFunctionalGroupsSequence")
_SHARED = Tag("SharedFunctionalGroupsSequence")
_LEAST_PIXEL_MM2 = 1e-12


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice.

    Attributes
    ----------
    position
        The centre of its first pixel, in LPS millimetres.
    steps
        From one pixel to the next along a row, and down a column, as the columns of a matrix.
    placed
        False for an image without a position, such as a radiograph or a screenshot.
    """

    file: File
    header: Dataset
    index: int
    position: np.ndarray
    steps: np.ndarray
    placed: bool = True

    @property
    def path(self) -> Path:
        return shown(self.file)

    @property
    def size(self) -> tuple[int, int]:
        return self.header.Columns, self.header.Rows

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(*self.steps.T)
        return normal / float(np.linalg.norm(normal))

    def value(self, group: str, keyword: str) -> Any:
        return frame_value(self.header, self.index, group, keyword)

    @property
    def thickness(self) -> float:
        stated = (self.value("PixelMeasuresSequence", name) for name in ("SpacingBetweenSlices", "SliceThickness"))
        return next((abs(float(millimetres)) for millimetres in stated if millimetres), 1)

    def affine(self, slice_step: np.ndarray) -> np.ndarray:
        """Maps (column, row, slice) to RAS, for a stack that starts with this frame."""
        affine = np.eye(4)
        affine[:3] = np.column_stack([self.steps, slice_step, self.position])
        return LPS_TO_RAS @ affine


def read_dataset(file: File, *, pixels: bool) -> Dataset:
    with file.open("rb") as stream:
        dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=not pixels)
    # It would keep a closed stream, which a cluster could not pickle.
    dataset.buffer = dataset.filename = None
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    return dataset


def frame_value(header: Dataset, index: int, group: str, keyword: str) -> Any:
    """Look in the frame's own functional `group`, then in the shared one, then at the top level."""
    own = header[_PER_FRAME].value[index : index + 1] if _PER_FRAME in header else ()
    shared = header[_SHARED].value if _SHARED in header else ()
    for groups in (*own, *shared):
        if groups.get(group) and keyword in groups.get(group)[0]:
            return groups.get(group)[0].get(keyword)
    return header.get(keyword)


def frames_of(file: File, header: Dataset) -> list[Frame]:
    if "Rows" not in header:
        raise SlimSegError("it holds no image, or is cut short; choose the folder with the slices")
    count = int(header.get("NumberOfFrames") or 1)
    checked_shape((header.Columns, header.Rows))
    if count != len(header.get("PerFrameFunctionalGroupsSequence", [header])):
        raise SlimSegError("its frames have no positions, so it is not a volume; choose a CT series")
    return [_frame(file, header, index) for index in range(count)]


def _frame(file: File, header: Dataset, index: int) -> Frame:
    position = frame_value(header, index, "PlanePositionSequence", "ImagePositionPatient")
    cosines = frame_value(header, index, "PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = frame_value(header, index, "PixelMeasuresSequence", "PixelSpacing")
    if not (position and cosines and spacing):
        if "PerFrameFunctionalGroupsSequence" in header:
            raise SlimSegError("its frames have no positions, so it is not a volume; choose a CT series")
        return Frame(file, header, index, np.zeros(3), np.eye(3, 2), placed=False)
    # PixelSpacing gives the distance between rows first.
    steps = np.array(cosines, float).reshape(2, 3).T * np.array(spacing, float)[::-1]
    if not np.linalg.det(steps.T @ steps) > _LEAST_PIXEL_MM2**2:
        raise SlimSegError("its pixel spacing or orientation is zero; export it again")
    return Frame(file, header, index, np.array(position, float).reshape(3), steps)


def decode(dataset: Dataset, index: int | None = None) -> np.ndarray:
    """The stored values of one frame, or of all."""
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        plugins = get_decoder(syntax).available_plugins
    except NotImplementedError:
        plugins = ()
    if syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8:
        plugins = tuple({"pylibjpeg"}.intersection(plugins))
    if not plugins and (not syntax.is_transfer_syntax or syntax.is_compressed):
        raise SlimSegError(f"there is no decoder for its compression, {syntax.name}; export it uncompressed")
    # GDCM comes last, since it can end the process on damaged data; only it reads JPEG Lossless.
    plugin = next((name for name in ("pylibjpeg", "pyjpegls", "pydicom", "pillow", "gdcm") if name in plugins), "")
    return native(pixel_array(dataset, index=index, decoding_plugin=plugin))


def depths(frames: list[Frame]) -> np.ndarray:
    """Each frame's distance along the normal of the first."""
    return np.array([frame.position for frame in frames]) @ frames[0].normal
