"""What every format must do, checked against SimpleITK, highdicom and nibabel."""

import gzip

import highdicom
import nibabel
import numpy as np
import pytest
import SimpleITK
from helpers import SECRET, axial, write_series
from scipy.spatial.transform import Rotation

from napari_slimseg import Mask, SlimSegError, open_image, open_mask, save_mask
from napari_slimseg.formats.saving import encode_mask
from napari_slimseg.images import LabelClass, Photo
from napari_slimseg.images.geometry import LPS_TO_RAS

SOURCES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", "dicom")
TARGETS = (".nii.gz", ".nii", ".seg.nrrd", ".dcm")
CLASSES = (
    LabelClass(value=2, name="左肾 <b>&:=é", colour="#ff7043"),
    LabelClass(value=7, name="absent", colour="#00c8ff"),
    LabelClass(value=300, name="=liver", colour="#3ddc84"),
)
MARKS = {2: 1500, 300: 1800}


def write_source(folder, kind, seed):
    """A scan with a random shape and affine and two marked voxels; return its path and their RAS positions."""
    random = np.random.default_rng(seed)
    values = random.integers(-1000, 500, random.integers(3, 12, 3)).astype(np.int16)
    spots = random.choice(values.size, 2, replace=False)
    values.flat[spots] = list(MARKS.values())
    direction = Rotation.random(rng=random).as_matrix() * random.choice([-1, 1], 3)
    spacing, origin = random.uniform(0.4, 5, 3), random.uniform(-300, 300, 3)
    indices = np.transpose(np.unravel_index(spots, values.shape))[:, ::-1]
    positions = (indices * spacing @ direction.T + origin) * (-1, -1, 1)
    path = folder / f"scan{kind}"
    if kind == "dicom":
        slices = [origin + direction[:, 2] * spacing[2] * index for index in range(len(values))]
        write_series(path, values, slices, cosines=direction.T[:2].ravel(), spacing=spacing[1::-1])
    else:
        image = SimpleITK.GetImageFromArray(values)
        image.SetSpacing(spacing), image.SetOrigin(origin), image.SetDirection(direction.ravel())
        image.SetMetaData("ITK_FileNotes", SECRET)
        SimpleITK.WriteImage(image, path, useCompression=bool(seed % 2))
    return path, dict(zip(MARKS, positions, strict=True))


def marked(scan):
    labels = np.zeros(scan.shape, np.uint16)
    for value, mark in MARKS.items():
        labels[scan.voxels == mark] = value
    return Mask(labels, CLASSES, scan.geometry)


def positions_by_another_library(path):
    if path.suffix == ".dcm":
        volume = highdicom.seg.segread(path).get_volume(combine_segments=True)
        to_ras = LPS_TO_RAS @ volume.affine
        return {
            value: (to_ras @ [*np.argwhere(volume.array == number)[0], 1])[:3] for value, number in ((2, 1), (300, 2))
        }
    image = SimpleITK.ReadImage(path)
    indices = {value: np.argwhere(SimpleITK.GetArrayFromImage(image) == value)[0, ::-1].tolist() for value in MARKS}
    return {
        value: np.multiply(image.TransformIndexToPhysicalPoint(index), (-1, -1, 1)) for value, index in indices.items()
    }


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("source", SOURCES)
def test_a_mask_lands_on_the_same_place_in_the_patient(tmp_path, source, seed):
    path, positions = write_source(tmp_path, source, seed)
    scan = open_image(path)
    scan = scan.flip(seed % 3) if seed > 3 else scan
    mask = marked(scan)
    for target in TARGETS if source == "dicom" else TARGETS[:-1]:
        (saved,) = save_mask(mask, tmp_path / f"mask{target}")
        for value, position in positions_by_another_library(saved).items():
            assert position == pytest.approx(positions[value], abs=0.01)
        back = open_mask(saved, scan)
        assert np.array_equal(back.labels, mask.labels)
        kept = CLASSES[::2] if target == ".dcm" else CLASSES
        assert [(entry.value, entry.name) for entry in back.classes] == [(entry.value, entry.name) for entry in kept]
        assert np.abs(np.subtract([entry.rgb for entry in back.classes], [entry.rgb for entry in kept])).max() <= 1
        assert np.array_equal(open_mask(saved, open_mask(tmp_path / "mask.nii.gz")).values(), list(MARKS))


@pytest.mark.parametrize("source", SOURCES)
def test_no_tag_of_the_patient_reaches_a_mask(tmp_path, source):
    scan = open_image(write_source(tmp_path, source, 0)[0])
    for target in (".nii.gz", ".seg.nrrd", ".stl"):
        for saved in save_mask(marked(scan), tmp_path / "out" / f"{scan.name}{target}"):
            content = gzip.decompress(saved.read_bytes()) if target == ".nii.gz" else saved.read_bytes()
            assert b"Musterfrau" not in content + saved.name.encode()


def test_a_dicom_seg_carries_only_what_it_must_and_refers_to_its_slices(tmp_path):
    path, _ = write_source(tmp_path, "dicom", 0)
    (saved,) = save_mask(marked(open_image(path)), tmp_path / "seg.dcm")
    seg = highdicom.seg.segread(saved)
    assert seg.PatientName == SECRET
    assert not any(text in saved.read_bytes() for text in (b"Secret Hospital", b"061Y", b"Musterfrau abdomen"))
    sources = {highdicom.imread(file).SOPInstanceUID for file in path.iterdir()}
    assert {instance for *_, instance in seg.get_source_image_uids()} == sources


@pytest.mark.parametrize("source", [".nii.gz", ".nrrd", ".mha", "dicom"])
def test_any_path_works(tmp_path, source):
    path, _ = write_source(tmp_path, source, 1)
    folder = tmp_path / "Größe 扫描 [1]"
    folder.mkdir()
    scan = open_image(path.rename(folder / f"Ünï 图{source.upper()}"))
    (saved,) = save_mask(marked(scan), folder / "маска.NII.GZ")
    assert open_mask(saved, scan).values() == list(MARKS)


@pytest.mark.parametrize("damage", ["empty", "truncated", "header only", "text"])
@pytest.mark.parametrize("source", [".nii.gz", ".nii", ".nrrd", ".mha", "dicom"])
def test_damage_gets_one_sentence_that_names_the_file(tmp_path, source, damage):
    path, _ = write_source(tmp_path, source, 1)
    file = path if path.is_file() else next(path.iterdir()).rename(path / "slice.dcm")
    content = file.read_bytes()
    file.write_bytes(
        {"empty": b"", "truncated": content[:-20], "header only": content[:300], "text": b"hello\n" * 99}[damage]
    )
    with pytest.raises(SlimSegError, match=file.name) as error:
        open_image(path)
    assert "\n" not in str(error.value)
    assert "; " in str(error.value)


@pytest.mark.parametrize("seed", range(4))
def test_a_surface_is_closed_faces_outwards_and_lies_in_the_patient(tmp_path, seed):
    scan = open_image(write_source(tmp_path, ".nrrd", seed)[0])
    (saved,) = save_mask(Mask(np.full(scan.shape, 2), CLASSES, scan.geometry), tmp_path / "mask.stl")
    corners = np.frombuffer(saved.read_bytes(), [("", "<f4", 3), ("corners", "<f4", (3, 3)), ("", "<u2")], offset=84)[
        "corners"
    ]
    centre = (LPS_TO_RAS @ scan.geometry.affine @ [*(np.array(scan.shape) - 1) / 2, 1])[:3]
    assert corners.mean((0, 1)) == pytest.approx(centre, abs=0.3)
    volume = np.linalg.det(corners - centre).sum() / 6
    assert volume == pytest.approx(scan.voxels.size * np.prod(scan.geometry.spacing), rel=0.12)


def test_saving_never_replaces_a_file_unasked_or_leaves_half_of_one(tmp_path, ct_mask, monkeypatch):
    path = tmp_path / "out" / "mask.nii.gz"
    save_mask(ct_mask, path)
    before = path.read_bytes()
    with pytest.raises(SlimSegError, match="exists already"):
        save_mask(ct_mask, path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(SlimSegError, match="No space left"):
        save_mask(Mask(ct_mask.labels * 0, (), ct_mask.geometry), path, overwrite=True)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]
    assert nibabel.load(path).get_data_dtype() == np.uint8


@pytest.mark.parametrize(("name", "remedy"), [("mask.png", "use .nii.gz"), ("mask.dcm", "save it as NIfTI")])
def test_a_format_that_cannot_hold_the_mask_is_refused(tmp_path, ct_mask, name, remedy):
    with pytest.raises(SlimSegError, match=remedy):
        save_mask(ct_mask, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_dicom_seg_has_no_segment_without_frames(tmp_path):
    """3D Slicer names segments by their position among those that have frames."""
    (saved,) = save_mask(marked(open_image(write_source(tmp_path, "dicom", 0)[0])), tmp_path / "seg.dcm")
    seg = highdicom.seg.segread(saved)
    frames = seg.PerFrameFunctionalGroupsSequence
    assert {frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber for frame in frames} == {1, 2}
    assert [segment.SegmentLabel for segment in seg.SegmentSequence] == [CLASSES[0].name, CLASSES[2].name]


@pytest.mark.parametrize("kind", ["scan", "uneven scan", "photo"])
@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([0], ()),
        ([0], CLASSES[:1]),
        ([0, 2], CLASSES[:1]),
        ([300], CLASSES[2:]),
        ([0, 255], ()),
        ([0, 2, 9], CLASSES[:1]),
        ([0, 2, 300], (CLASSES[2], CLASSES[0].changed(inside=300))),
        (range(256), ()),
    ],
)
def test_an_encoded_mask_comes_back_exactly(tmp_path, kind, values, classes):
    if kind == "photo":
        image, ending = Photo("a", np.zeros((20, 30, 3), np.uint8)), ".png"
    else:
        write_series(tmp_path / "ct", np.zeros((4, 9, 9)), axial([0, 1, 2, 3 if kind == "scan" else 4]))
        image, ending = open_image(tmp_path / "ct").flip(2), ".nii.gz"
    mask = Mask(np.resize(values, image.shape), classes, image.geometry)
    (tmp_path / f"mask{ending}").write_bytes(encode_mask(mask, ending))
    back = open_mask(tmp_path / f"mask{ending}", image)
    assert np.array_equal(back.labels, mask.labels)
    assert back.classes == classes
    assert encode_mask(back, ending) == encode_mask(mask, ending)
