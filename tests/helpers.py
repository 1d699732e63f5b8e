"""What several test modules share."""

import csv
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from napari_slimseg.images import Geometry, Scan
from napari_slimseg.images.geometry import affine_from_axes
from napari_slimseg.inference.devices import resolve_device

ROOT = Path(__file__).parents[1]
SLIMSEG = (sys.executable, "-m", "napari_slimseg")
SECRET = "Musterfrau^Erika"
needs_gpu = pytest.mark.skipif(resolve_device("auto") != "cuda", reason="needs a GPU")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, **options)


def capped(gigabytes):
    return lambda: resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * 2**30),) * 2)


def rows_in(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def upright_scan(voxels, spacing=(1, 1, 1)):
    return Scan("scan", voxels, Geometry(voxels.shape, affine_from_axes("IPL", spacing)))


def ball(shape, centre, radius, spacing=(1, 1, 1)):
    grids = np.ogrid[tuple(slice(length) for length in shape)]
    return (
        sum(((grid - middle) * step) ** 2 for grid, middle, step in zip(grids, centre, spacing, strict=False))
        <= radius**2
    )


def deepest(region):
    return np.array(np.unravel_index(ndimage.distance_transform_edt(region).argmax(), region.shape))


def centre_in_patient(mask, value):
    """In RAS millimetres."""
    return (mask.geometry.affine @ [*np.argwhere(mask.labels == value).mean(0), 1])[:3]


def assert_organs_in_place(mask):
    """Of the sample CT. The liver and kidneys are where TotalSegmentator's mask of the same scan has them."""
    value = {entry.name: entry.value for entry in mask.classes}
    liver, spleen, left, right = (
        centre_in_patient(mask, value[name]) for name in ("liver", "spleen", "left kidney", "right kidney")
    )
    assert 45 < liver[0] < 85
    assert -130 < spleen[0] < -95
    assert 45 < right[0] < 85
    assert -95 < left[0] < -55
    assert liver[2] > right[2] + 20
    assert liver[1] > right[1] + 20
    assert 900 < np.count_nonzero(mask.labels == value["liver"]) * 0.027 < 1500


def write_series(
    folder, planes, positions, *, cosines=(1, 0, 0, 0, 1, 0), spacing=(1, 1), preamble=True, each=None, **tags
):
    """Write CT slices under names that do not sort by position. `each` maps a keyword to one value a slice."""
    from pydicom import Dataset, FileMetaDataset, uid  # The GPU tests run where it is missing.

    folder.mkdir(parents=True, exist_ok=True)
    common = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "PatientName": SECRET,
        "PatientID": "4711",
        "InstitutionName": "Secret Hospital",
        "PatientAge": "061Y",
        "SeriesDescription": "Musterfrau abdomen",
        "SeriesNumber": 2,
        "ImageOrientationPatient": [f"{cosine:.8f}" for cosine in cosines],
        "PixelSpacing": [f"{step:.6f}" for step in spacing],
        "SliceThickness": 1,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
        **{keyword: uid.generate_uid() for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")},
    }
    paths = []
    for index, (plane, position) in enumerate(zip(planes, positions, strict=True)):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
        dataset.set_pixel_data((np.maximum(plane, -1024) + 1024).astype(np.uint16), "MONOCHROME2", 16)
        own = {"InstanceNumber": index + 1, "ImagePositionPatient": [f"{mm:.5f}" for mm in position]}
        dataset.update(common | own | tags | {keyword: values[index] for keyword, values in (each or {}).items()})
        paths.append(folder / dataset.SOPInstanceUID[-12:].replace(".", ""))
        if not preamble:
            del dataset.file_meta
        dataset.save_as(paths[-1], enforce_file_format=preamble, implicit_vr=True)
    return paths


def axial(heights):
    return [(0, 0, height) for height in heights]
