"""What we write, read by dcmqi and checked by nnU-Net."""

import json
import sysconfig
from pathlib import Path

import nibabel
import numpy as np
import pytest
from helpers import axial, ball, centre_in_patient, run, write_series

from napari_slimseg import Mask, open_image, open_mask, save_mask
from napari_slimseg.formats.nnunet import DatasetWriter
from napari_slimseg.images import Photo
from napari_slimseg.images.classes import class_table

pytestmark = pytest.mark.slow

CLASSES = class_table({1: "aorta", 2: "gallbladder", 5: "liver", 7: "left kidney"})
STRAIGHT, TILTED = (1, 0, 0, 0, 1, 0), (1, 0, 0, 0, 0.9483237, -0.3173047)
EVEN, GAPPED, UNEVEN = range(0, 40, 2), [*range(0, 14, 2), *range(18, 40, 2)], [*range(0, 20, 2), *range(21, 42, 3)]


def labelled(folder, heights, cosines):
    write_series(folder, np.full((len(heights), 40, 48), -100), axial(heights), cosines=cosines)
    scan = open_image(folder)
    labels = 5 * ball(scan.shape, (10, 12, 14), 9) + 7 * ball(scan.shape, (12, 33, 36), 6)
    return scan, Mask(labels, CLASSES, scan.geometry)


@pytest.mark.parametrize(
    "cosines", [STRAIGHT, TILTED, np.multiply(TILTED, (1, 1, 1, 1, 1, -1))], ids=["straight", "back", "forth"]
)
@pytest.mark.parametrize("heights", [EVEN, GAPPED, UNEVEN], ids=["even", "gapped", "uneven"])
def test_dcmqi_converts_a_seg_with_each_organ_in_its_place(tmp_path, heights, cosines):
    _, mask = labelled(tmp_path / "ct", heights, cosines)
    (seg,) = save_mask(mask, tmp_path / "seg.dcm")
    run(Path(sysconfig.get_path("scripts"), "segimage2itkimage"), "--inputDICOM", seg, "--outputDirectory", tmp_path)
    segments = [segment for (segment,) in json.loads((tmp_path / "meta.json").read_text())["segmentAttributes"]]
    assert [segment["SegmentedPropertyTypeCodeSequence"]["CodeMeaning"] for segment in segments] == ["Liver", "Kidney"]
    for number, value in enumerate((5, 7), 1):
        theirs = open_mask(tmp_path / f"{number}.nrrd")
        assert np.count_nonzero(theirs.labels) == pytest.approx(np.count_nonzero(mask.labels == value), rel=0.01)
        assert centre_in_patient(theirs, number) == pytest.approx(centre_in_patient(mask, value), abs=0.5)


def scans(folder):
    yield labelled(folder / "tilted", EVEN, TILTED)
    yield labelled(folder / "gapped", GAPPED, STRAIGHT)
    skewed = np.diag([2.0, 2, 3, 1])
    skewed[0, 1] = 0.01
    for kind, shape in ((nibabel.Nifti1Image, (9, 8, 7, 1)), (nibabel.Nifti2Image, (9, 8, 7))):
        nibabel.save(kind(np.full(shape, -100, np.int16), skewed), folder / "scan.nii")
        scan = open_image(folder / "scan.nii").flip(2)
        yield (
            scan,
            Mask(np.resize([0, 5], scan.shape), CLASSES, scan.geometry, np.resize([True, True, False], scan.shape)),
        )


def photos(_):
    for array in (np.zeros((9, 12)), np.zeros((12, 9, 4))):
        photo = Photo.from_array("a", array)
        yield photo, Mask(np.resize([0, 7], photo.shape), CLASSES)


@pytest.mark.parametrize("cases", [scans, photos])
def test_nnunet_s_own_check_passes_on_an_export(tmp_path, cases):
    from nnunetv2.experiment_planning.verify_dataset_integrity import verify_dataset_integrity

    names = {1: "background", 2: "ignore", 5: "liver", 7: "liver"}
    writer = DatasetWriter(tmp_path / "Dataset001_Export", class_table(names))
    count = len([writer.add(image, mask) for image, mask in cases(tmp_path)])
    writer.finish()
    verify_dataset_integrity(str(tmp_path / "Dataset001_Export"), num_processes=1)
    assert len(list((tmp_path / "Dataset001_Export/labelsTr").iterdir())) == count
