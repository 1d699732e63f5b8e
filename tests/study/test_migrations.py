"""Work of format version 1 opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sitting import Sitting

from napari_slimseg import load_model
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.study.study import Study

VERSION_1 = Path(__file__).with_name("version1")


def writable_copy(folder, target):
    shutil.copytree(folder, target, copy_function=shutil.copyfile)
    for part in [target, *target.rglob("*")]:
        part.chmod(0o755)
    return target


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def voxels_by_name(annotation):
    counts = {entry.name: np.count_nonzero(annotation.labels == entry.value) for entry in annotation.classes}
    return {name: count for name, count in counts.items() if count}


@pytest.mark.parametrize("kind", ["scans", "photos"])
def test_the_released_studies(shared, tmp_path, kind):
    folder = writable_copy(shared / "stored/6654593" / kind, tmp_path / kind)
    expected = json.loads((shared / "stored/6654593/expected/cases.json").read_text())

    def check(study):
        for name, entry in study.entries.items():
            case, annotation = expected[f"{kind}/{name}"], study.open_work(name).annotation
            assert entry.status == case["status"]
            if entry.status == "new":
                continue
            assert {
                str(value): np.count_nonzero(annotation.labels == value) for value in annotation.mask().values()
            } == case["voxels"]
            # One of the two scans renamed the spleen, which now holds for the study.
            assert {value: annotation.name_of(int(value)) for value in case["classes"]} == {
                value: name.replace("spleen", "Milz") for value, name in case["classes"].items()
            }
            assert np.count_nonzero(annotation.provenance == Provenance.HAND) == case["painted"]
            assert np.count_nonzero(annotation.provenance == Provenance.TOOL) == case["set_by_tool"]
            assert sorted(map(list, annotation.standing.slices)) == case["confirmed_slices"]
            assert annotation.standing.accepted == case["confirmed_whole"]

    before = contents(folder)
    check(Study.open(folder, create=False))
    assert contents(folder) == before
    study = Study.open(folder)
    check(study)
    list(study.catching_up())
    assert {json.loads(path.read_text())["format_version"] for path in folder.rglob("*.json")} == {2}
    check(Study.open(folder))


def test_a_model_finds_a_renamed_class_of_a_released_study_again(shared, tmp_path):
    sitting = Sitting(writable_copy(shared / "stored/6654593/scans", tmp_path / "scans"))
    sitting.go_to("site a/first")
    sitting.do(sitting.bench.segmenter.segment)
    assert (sitting.names[7], sitting.names[9], "spleen" in sitting.names.values()) == ("Milz", "vertebra", False)
    assert np.count_nonzero(sitting.labels == 9) == 306
    sitting.quit()


def test_classes_that_shared_a_value_get_one_each(tmp_path, caplog):
    folder = writable_copy(VERSION_1 / "photos", tmp_path / "photos")
    study = Study.open(folder)
    assert "Some cases call lesion scar" in caplog.text
    (folder / "a.png").rename(folder / "z.png")
    study = Study.open(folder)
    assert {name: voxels_by_name(study.open_work(name).annotation) for name in study.entries} == {
        "z": {"lesion": 6, "ink": 4},
        "b": {"lesion": 6, "hair": 4},
        "c": {"scar": 6},
    }
    assert [entry.status for entry in study.entries.values()] == ["reviewed"] * 3
    assert study.model_names("photo") == ("skin-nmode",)


def test_an_autosave(user_folder, monkeypatch):
    user_folder.mkdir(parents=True)
    writable_copy(VERSION_1 / "autosaves", user_folder / "autosaves")
    monkeypatch.chdir(VERSION_1)
    sitting = Sitting()
    sitting.do(sitting.bench.recovery.look)
    sitting.do(sitting.bench.recovery.answer, "Restore")
    annotation = sitting.case.annotation
    assert (sitting.names, voxels_by_name(annotation)) == ({5: "Leber", 6: "cyst"}, {"Leber": 8, "cyst": 3})
    assert np.flatnonzero(annotation.provenance == Provenance.HAND).tolist() == [0, 1, 2]
    assert (annotation.standing.slices, annotation.image.geometry.flipped) == ({(0, 2)}, {2})
    assert annotation.labels[2, 1].tolist() == [0, 0, 5, 5]
    assert annotation.schema.values_for(load_model("ct-organs-d2mlp").card.classes) == {5: 5}
    sitting.quit()
