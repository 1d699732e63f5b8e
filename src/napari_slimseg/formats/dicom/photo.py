"""A dermoscopy or clinical photo in a DICOM file."""

from dataclasses import dataclass, replace
from pathlib import Path

import PIL.Image
from pydicom.pixels import apply_color_lut

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.archives import File, on_disk, shown
from napari_slimseg.formats.colour import in_srgb
from napari_slimseg.formats.dicom.frames import decode, read_dataset
from napari_slimseg.formats.fingerprints import as_digest, as_sample, digested, sampled
from napari_slimseg.formats.names import stem
from napari_slimseg.formats.pictures import check_size
from napari_slimseg.images import Photo


@dataclass(frozen=True)
class PhotoContent:
    """The `Content` of a DICOM photo."""

    file: File

    def files(self) -> list[Path]:
        return [on_disk(self.file)]

    def sample(self) -> str:
        with self.file.open("rb") as stream:
            return as_sample([sampled(stream)])

    def digest(self) -> str:
        with self.file.open("rb") as stream:
            return as_digest([digested(stream)])

    def patient_name(self) -> str:
        return str(read_dataset(self.file, pixels=False).get("PatientName") or "")

    def read(self) -> Photo:
        dataset, name = read_dataset(self.file, pixels=True), stem(shown(self.file))
        check_size(dataset.Columns, dataset.Rows)
        if int(dataset.get("NumberOfFrames") or 1) > 1:
            raise SlimSegError("it is a video; save the one frame that you want")
        values = decode(dataset)
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, dataset)
        pixels = Photo.from_array(name, values).pixels
        if dataset.PhotometricInterpretation == "MONOCHROME1":
            pixels = ~pixels
        photo = Photo.from_array(name, in_srgb(PIL.Image.fromarray(pixels), dataset.get("ICCProfile"), name))
        camera = (str(dataset.get(keyword) or "") for keyword in ("Manufacturer", "ManufacturerModelName"))
        return replace(photo, camera=" ".join(camera).strip())
