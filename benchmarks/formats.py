"""Time reading each format, small and large, beside SimpleITK or Pillow on the same file; and listing folders.

Usage: python benchmarks/formats.py SCAN PHOTO, with a CT of 512×512 slices and a photo of several megapixels.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
import pydicom
import SimpleITK
import tifffile
from PIL import ImageCms
from pydicom import uid

from napari_slimseg import Mask, open_image, open_mask, save_mask
from napari_slimseg.formats.datasets import find_cases

Timing = tuple[str, Callable[[], object], Callable[[], object] | None]

REPEATS = 3
LAYOUTS = {
    "photos alone": ["ISIC_{:07}.jpg"],
    "images and masks": ["images/{}.jpg", "masks/{}.png"],
    "a folder for each patient": ["p{}/ct.nii.gz", "p{}/ct_seg.nii.gz"],
    "TotalSegmentator": ["s{}/ct.nii.gz", "s{}/segmentations/liver.nii.gz"],
}


def milliseconds(work: Callable[[], object]) -> float:
    """The best of a few runs, in processor time, which other work on the machine disturbs least."""
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def write_series(folder: Path, voxels: np.ndarray) -> None:
    folder.mkdir()
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.CTImageStorage
    dataset.Modality = "CT"
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        setattr(dataset, keyword, uid.generate_uid())
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.PixelSpacing = [1, 1]
    for index, plane in enumerate(voxels):
        dataset.ImagePositionPatient = [0, 0, 2 * index]
        dataset.set_pixel_data(np.ascontiguousarray(plane), "MONOCHROME2", 16)
        dataset.save_as(folder / f"{index}.dcm", enforce_file_format=True)


def itk_series(folder: Path) -> object:
    return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def itk_zipped(archive: Path) -> object:
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(archive, folder)
        return itk_series(Path(folder))


def pillow(path: Path) -> object:
    with PIL.Image.open(path) as picture:
        return np.asarray(picture)


def scans(folder: Path, voxels: np.ndarray) -> Iterator[Timing]:
    for ending in (".nii.gz", ".nii", ".hdr", ".nrrd", ".mha"):
        path = folder / f"scan{ending}"
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(voxels), path, useCompression=ending != ".hdr")
        yield ending, partial(open_image, path), partial(SimpleITK.ReadImage, path)
    write_series(folder / "ct", voxels)
    yield "DICOM", partial(open_image, folder / "ct"), partial(itk_series, folder / "ct")
    archive = Path(shutil.make_archive(str(folder / "ct"), "zip", folder / "ct"))
    yield "zipped DICOM", partial(open_image, archive), partial(itk_zipped, archive)
    scan = open_image(folder / "ct")
    mask = Mask(organs(scan.shape), (), scan.geometry)
    for name, ending in (("NIfTI mask", ".nii.gz"), ("SEG", ".dcm"), ("RTSTRUCT", ".rtstruct.dcm")):
        path = folder / f"mask{ending}"
        yield f"{name}, writing", partial(save_mask, mask, path, overwrite=True), None
        yield name, partial(open_mask, path, scan), partial(SimpleITK.ReadImage, path) if name != "RTSTRUCT" else None


def organs(shape: tuple[int, ...]) -> np.ndarray:
    """Four ellipsoids in a row."""
    *others, across = np.ogrid[tuple(slice(0, 1, length * 1j) for length in shape)]
    off_centre = sum((axis - 0.5) ** 2 for axis in others)
    labels = np.zeros(shape, np.uint8)
    for value in range(1, 5):
        labels[off_centre / 9 + (across - value / 5) ** 2 < 0.09**2] = value
    return labels


def wide_profile() -> bytes:
    """Any profile but sRGB costs the same, so this one just swaps red and blue."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


def photos(folder: Path, picture: PIL.Image.Image) -> Iterator[Timing]:
    for ending in (".jpg", ".png", ".tif", ".webp", ".avif"):
        picture.save(path := folder / f"photo{ending}")
        yield ending, partial(open_image, path), partial(pillow, path)
    picture.save(path := folder / "wide.jpg", icc_profile=wide_profile())
    yield ".jpg with a profile", partial(open_image, path), partial(pillow, path)
    tifffile.imwrite(path := folder / "deep.tif", np.asarray(picture).astype(np.uint16) * 16)
    yield ".tif of 16 bits", partial(open_image, path), partial(pillow, path)
    photo, labels = open_image(folder / "photo.jpg"), organs(picture.size[::-1])
    masks = {
        "black and white.png": np.uint8([0, 255, 255, 255, 255]),
        "black and white.jpg": np.uint8([0, 255, 255, 255, 255]),
        "colours.png": np.uint8([(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)]),
    }
    for name, paints in masks.items():
        PIL.Image.fromarray(paints[labels]).save(path := folder / name)
        yield f"mask, {name}", partial(open_mask, path, photo), partial(pillow, path)
    yield "COCO, writing", partial(save_mask, Mask(labels), folder / "photo.coco.json", overwrite=True), None
    yield "COCO", partial(open_mask, folder / "photo.coco.json", photo), None


def report(title: str, timings: Callable[[Path], Iterator[Timing]]) -> None:
    print(f"\n{title:32}{'ms':>9}{'peer':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for name, ours, theirs in timings(Path(folder)):
            own, peer = milliseconds(ours), theirs and milliseconds(theirs)
            print(f"{name:32}{own:9.1f}" + (f"{peer:9.1f}{own / peer:7.2f}" if peer else ""), flush=True)


def listing(layout: list[str], cases: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, name.format(case)) for case in range(cases) for name in layout):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        return milliseconds(partial(find_cases, Path(folder)))


def main(scan: str, photo: str) -> None:
    voxels = np.ascontiguousarray(open_image(scan).voxels, np.int16)
    for part in (np.ascontiguousarray(voxels[:16, ::8, ::8]), voxels):
        report("×".join(map(str, part.shape[::-1])), partial(scans, voxels=part))
    picture = PIL.Image.fromarray(open_image(photo).pixels)
    for sized in (picture.resize((256, 192)), picture):
        report("×".join(map(str, sized.size)), partial(photos, picture=sized))
    print(f"\n{'Listing and pairing, ms':32}{500:9}{5000:9}{'ratio':>7}")
    for name, layout in LAYOUTS.items():
        few, many = listing(layout, 500), listing(layout, 5000)
        print(f"{name:32}{few:9.1f}{many:9.1f}{many / few:7.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
