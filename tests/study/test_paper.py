"""What leaves a study for a paper: the table of patients, the masks and the report."""

import json
from html.parser import HTMLParser

import numpy as np
import PIL.Image
import pytest
from helpers import SECRET, axial, ball, rows_in, upright_scan, write_series

from napari_slimseg import Mask, export_study, measure_study, open_image, open_mask, save_mask
from napari_slimseg.formats.saving import save_plain
from napari_slimseg.images.classes import class_table
from napari_slimseg.study.exports import Request
from napari_slimseg.study.study import Study

SHAPE, SPACING = (12, 40, 40), (2.5, 1, 1)
LIVER, TUMOUR = ball(SHAPE, (6, 20, 20), 12, SPACING), ball(SHAPE, (6, 20, 18), 5, SPACING)
VOXELS = np.select([TUMOUR, LIVER], [40, 100], -100).astype(np.int16)
HOSTILE = '=<script>alert("x")</script> ü 肝'
_liver, _tumour = class_table({1: "liver", 2: "liver tumour"})
CLASSES = (_liver, _tumour.changed(inside=1))


@pytest.fixture
def study(tmp_path):
    """A DICOM patient with a tumour, and NIfTI ones: without any, never searched for one, unusable and new."""
    folder = tmp_path / "study"
    write_series(folder / "Musterfrau_1950", VOXELS, axial(range(0, -30, -2)[:12]))
    for number, name in enumerate(("healthy", "organs only", "unusable", "waiting")):
        save_plain(upright_scan(VOXELS + number, SPACING), folder / f"{name}.nii.gz")
    opened, sick = Study.open(folder), LIVER.astype(np.uint8) + TUMOUR
    sick[6, 28, 20] = 2
    results = {"Musterfrau_1950": Mask(sick, CLASSES), "healthy": Mask(LIVER, CLASSES)}
    for name, mask in (results | dict.fromkeys(["organs only", "unusable"], Mask(LIVER, CLASSES[:1]))).items():
        work = opened.open_work(name)
        work.annotation.take_result(mask, ["model"])
        work.annotation.accept()
        work.note(signature=work.signature(), unusable=name == "unusable", comment=HOSTILE * (name == "healthy"))
        work.save()
        work.release()
    return folder


def test_the_table_has_every_patient_and_tells_none_from_never_looked(study, slimseg, tmp_path):
    assert slimseg("export", study, "-o", tmp_path / "out", "--format", "tables")[0] == 0
    sick, healthy, organs_only, unusable, waiting = rows_in(tmp_path / "out/patients.csv")
    columns = ["liver_with_liver_tumour_ml", "liver_without_liver_tumour_ml"]
    columns += [f"liver_tumour_{figure}" for figure in ("ml", "count", "specks", "largest_mm", "burden_percent")]
    liver, tumour = LIVER.sum() / 500, TUMOUR.sum() / 500
    expected = [liver, liver - tumour - 0.002, tumour + 0.002, 1, 1, 11, 100 * tumour / liver]
    assert [float(sick[column]) for column in columns] == pytest.approx(expected, abs=1e-4)
    assert [float(healthy[column]) for column in columns] == pytest.approx([liver * 1.25] * 2 + [0] * 5)
    assert [organs_only[column] for column in columns] == [healthy[columns[0]]] + [""] * 6
    assert {row[column] for row in (unusable, waiting) for column in columns} == {""}
    assert (unusable["status"], waiting["status"], healthy["comment"]) == ("unusable", "new", f"'{HOSTILE}")
    assert [row["measured"] for row in (organs_only, unusable, waiting)] == ["yes", "no", "no"]
    assert (sick["slice_thickness_mm"], healthy["slice_thickness_mm"], sick["model"]) == ("2.0000", "2.5000", "model")
    (lesion,) = rows_in(tmp_path / "out/lesions.csv")
    assert (lesion["case"], lesion["mean_hu"]) == (sick["case"], "40.0000")
    long = rows_in(tmp_path / "out/measurements.csv")
    assert (long[0]["class"], long[0]["part"], long[0]["without"]) == ("liver", "all", "liver tumour")


def test_the_share_that_was_edited(sit, study):
    sitting = sit(study)
    sitting.go_to("healthy")
    sitting.bench.classes.select(1)
    sitting.paint(LIVER & (np.arange(40) < 20), 0)
    sitting.statuses()
    sick, healthy, *_ = measure_study(study)
    assert (sick["edited_percent"], healthy["edited_percent"]) == (0, 100 * LIVER[..., :20].sum() / LIVER.sum())


@pytest.mark.parametrize("export_format", ["masks", "nrrd", "stl", "nnunet", "tables", "report"])
def test_no_patients_name_leaves_unasked(study, tmp_path, export_format):
    written = export_study(study, tmp_path / "out", export_format)
    assert sorted(written) == sorted((tmp_path / "out").rglob("*.*"))
    family_name = SECRET.partition("^")[0]
    assert not [path for path in written if family_name in path.name or family_name.encode() in path.read_bytes()]
    (key,) = (study / "slimseg-study/exports").iterdir()
    assert "Musterfrau_1950" in [row["case"] for row in rows_in(key)]


def test_reviewed_masks_go_out_under_their_names_and_replace_nothing(sit, study, slimseg, tmp_path):
    command = "export", study, "-o", tmp_path / "out", "--names", "files"
    assert slimseg(*command)[0] == 0
    names = ["Musterfrau_1950_seg.nii.gz", "healthy_seg.nii.gz", "organs only_seg.nii.gz"]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == names
    mask = open_mask(tmp_path / "out" / names[0], open_image(study / "Musterfrau_1950"))
    assert ([entry.name for entry in mask.classes], (mask.labels[TUMOUR] == 2).all()) == (
        ["liver", "liver tumour"],
        True,
    )
    status, _, errors = slimseg(*command)
    assert (status, "exists already" in errors, slimseg(*command, "--overwrite")[0]) == (1, True, 0)
    for inside in (study / "masks", study / "slimseg-study/masks"):
        assert "choose another folder" in slimseg("export", study, "-o", inside, "--overwrite")[2]

    status, written, errors = slimseg("export", study, "-o", tmp_path / "seg", "--format", "dicom-seg")
    assert (status, written.count(".dcm"), errors.count("is left out")) == (1, 1, 2)
    sitting = sit(study)
    sitting.review.queue.filter(search=written.split("/")[-1].removesuffix("_seg.dcm\n"))
    assert sitting.review.queue.names == ["Musterfrau_1950"]


def test_photos_masks_have_one_numbering_whatever_each_holds(sit, photos, tmp_path):
    sitting = sit(photos)
    sitting.accept()
    sitting.bench.classes.add("ink")
    sitting.paint(np.s_[:], 2)
    sitting.accept(), sitting.statuses()
    first, second = (np.asarray(PIL.Image.open(path)) for path in export_study(photos, tmp_path / "png"))
    assert (np.unique(first).tolist(), np.unique(second).tolist()) == ([0, 1], [2])
    gathered = json.loads(export_study(photos, tmp_path / "coco", "coco")[-1].read_text())
    assert [image["file_name"] for image in gathered["images"]] == ["case0.png", "case1.png"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data)

    def all(self, tag):
        return [attributes for found, attributes in self.tags if found == tag]


def test_the_report_needs_nothing_else_and_keeps_text_text(sit, study, tmp_path):
    (study / "healthy.nii.gz").rename(study / "<b onload=x>.nii.gz")
    sitting = sit(study)
    sitting.do(sitting.bench.classes.rename, 2, f"tumour {HOSTILE}")
    sitting.do(sitting.bench.raters.rename, "<script>")
    page = Page(*export_study(study, tmp_path / "out", "report", names="files"))
    assert HOSTILE in page.text
    assert "<b onload=x>" in "".join(page.text)
    assert not page.all("script")
    assert not [name for _, attributes in page.tags for name in attributes if name.startswith(("on", "src"))]
    assert all(attributes.get("href", "#").startswith(("#", "data:")) for _, attributes in page.tags)
    assert "organs only" not in export_study(study, tmp_path / "coded", "report")[0].read_text("utf-8")


def test_the_reports_outline_lies_on_the_lesions_border(tmp_path):
    labels = np.zeros((1000, 1800), np.uint8)
    labels[200:600, 800:1400] = 1
    (tmp_path / "data").mkdir()
    PIL.Image.fromarray(labels * 200 + 20).convert("RGB").save(tmp_path / "data/a.jpg")
    save_mask(Mask(labels), tmp_path / "data/a_seg.png")
    page = Page(*export_study(tmp_path / "data", tmp_path / "out", "report"))
    (picture,), (outline,), (diameter,) = page.all("image"), page.all("path"), page.all("line")
    points = np.array([point.split(",") for point in outline["d"][1:].split()], float)
    assert (picture["width"], points.min(0).tolist(), points.max(0).tolist()) == ("900", [400, 100], [700, 300])
    assert sorted(float(diameter[end]) for end in ("x1", "x2")) == pytest.approx([400, 700], abs=0.5)


def test_the_dock_never_replaces_an_earlier_export(sit, study, tmp_path):
    sitting = sit(study)
    for _ in range(2):
        sitting.do(sitting.review.bulk.export, tmp_path / "out", Request("tables"))
    assert len(list((tmp_path / "out").rglob("patients.csv"))) == 2
    assert "named after their patients" in sitting.bench.message
