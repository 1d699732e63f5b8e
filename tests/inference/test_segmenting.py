import json
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from helpers import assert_organs_in_place, centre_in_patient, dice, upright_scan

from napari_slimseg import SlimSegError, load_model, open_image, save_mask, segment
from napari_slimseg.analysis.measurements import measure
from napari_slimseg.errors import UnsuitableImageError
from napari_slimseg.images import Photo
from napari_slimseg.images.classes import class_table
from napari_slimseg.inference.comparison import comparing
from napari_slimseg.inference.ensemble import Ensemble
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.runtimes import GraphRuntime, TorchRuntime, runtime_for
from napari_slimseg.inference.segmenting import Options
from napari_slimseg.jobs import finish
from napari_slimseg.models.store import shipped_models
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.shipped import SHIPPED

NAMES = [model.name for model in shipped_models()]


@pytest.fixture
def own_model(tmp_path):
    return shutil.copytree(SHIPPED / "skin-nmode", tmp_path / "mine")


def test_five_small_models_are_shipped_with_complete_cards():
    assert sorted(NAMES) == ["ct-liver-d2mlp", "ct-organs-d2mlp", "ct-organs-nmode", "skin-d2mlp", "skin-nmode"]
    assert sum(file.stat().st_size for file in SHIPPED.rglob("*")) < 45e6
    for model in shipped_models():
        card = model.card
        assert all((card.data, card.terms, card.command, card.scores, card.limits))
        assert ("non-commercial research only" in card.terms) == (card.grid.kind == "scan")


@pytest.mark.parametrize("quality", ["fast", pytest.param("best", marks=pytest.mark.slow)])
@pytest.mark.parametrize("model", ["ct-organs-d2mlp", "ct-organs-nmode"])
def test_organs_land_where_they_are(ct, model, quality):
    assert_organs_in_place(segment(ct, model, quality=quality))


@pytest.mark.parametrize("model", ["ct-organs-d2mlp", "ct-organs-nmode"])
def test_the_further_organs_lie_beside_their_neighbours(ct, model):
    mask = segment(ct, model)
    at = {entry.name: centre_in_patient(mask, entry.value) for entry in mask.classes if entry.value in mask.values()}
    assert [entry.value for entry in mask.classes] == list(range(1, 14))
    assert at["inferior vena cava"][0] > at["aorta"][0] + 15
    assert at["stomach"][2] > at["duodenum"][2]
    for side in ("left", "right"):
        offset = at[f"{side} adrenal gland"] - at[f"{side} kidney"]
        assert offset[2] > 10
        assert np.linalg.norm(offset) < 100


def test_the_liver_model_finds_the_same_liver(ct, ct_mask):
    assert dice(segment(ct, "ct-liver-d2mlp").labels > 0, ct_mask.labels == 5) > 0.8


@pytest.mark.parametrize("model", ["skin-nmode", "skin-d2mlp"])
def test_a_lesion_is_found_and_bare_skin_has_none(lesion, model, caplog):
    photo, truth = lesion
    assert dice(segment(photo, model).labels == 1, truth) > 0.9
    assert not segment(Photo("bare", photo.pixels[:100, :130]), model).labels.any()
    assert "found nothing in bare" in caplog.text


@pytest.mark.parametrize("series", ["ge_tilt_uneven", "philips_tilt"])
@pytest.mark.parametrize("model", [name for name in NAMES if name.startswith("ct")])
def test_a_head_has_no_liver_and_at_most_a_speck_of_anything(formats, model, series):
    head = open_image(formats / "dicom" / series)
    rows = measure(head, segment(head, model))
    assert not [row for row in rows if "liver" in row["class"] or row["volume_ml"] > 1]


def test_all_48_axis_orders_give_one_mask(tmp_path):
    source = nibabel.load(SAMPLE_CT).slicer[:, :, 92:96]
    masks = []
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        stored = source.as_reoriented(np.transpose([order, signs]))
        nibabel.save(stored, tmp_path / "scan.nii")
        mask = nibabel.load(*save_mask(segment(open_image(tmp_path / "scan.nii")), tmp_path / f"{len(masks)}.nii"))
        assert mask.shape == stored.shape
        assert np.array_equal(mask.affine, stored.affine)
        masks.append(np.asarray(nibabel.as_closest_canonical(mask).dataobj))
    assert np.count_nonzero(masks[0] == 5) > 3000
    assert all(np.array_equal(mask, masks[0]) for mask in masks)


@pytest.mark.parametrize("name", ["ct-organs-nmode", "skin-nmode"])
def test_the_best_quality_is_the_same_in_torch(name, ct, lesion, tmp_path):
    image = upright_scan(ct.voxels[20:24], (3, 3, 3)) if name.startswith("ct") else lesion[0]
    graph = shutil.copytree(SHIPPED / name, tmp_path / "graph")
    eager = shutil.copytree(SHIPPED / name, tmp_path / "eager", ignore=shutil.ignore_patterns("*.onnx"))
    fast, slow = (segment(image, folder, device="cpu", quality="best").labels for folder in (graph, eager))
    assert np.mean((fast == slow)[slow > 0]) > 0.999


@pytest.mark.parametrize("name", NAMES)
def test_the_graph_agrees_with_eager_torch(name, ct, lesion, tmp_path):
    model = load_model(name)
    eager = load_model(shutil.copytree(model.folder, tmp_path / name, ignore=shutil.ignore_patterns("*.onnx")))
    assert isinstance(runtime_for(model, "cpu"), GraphRuntime)
    assert isinstance(runtime_for(eager, "cpu"), TorchRuntime)
    image = upright_scan(ct.voxels[:30], (3, 3, 3)) if name.startswith("ct") else lesion[0]
    fast, slow = (segment(image, one, device="cpu").labels for one in (model, eager))
    assert np.mean((fast == slow)[slow > 0]) > 0.999


def test_thin_slices_an_off_centre_patient_and_clipped_values_change_little(ct, ct_mask):
    top, expected = ct.voxels[:45], segment(upright_scan(ct.voxels[:45], (3, 3, 3))).labels
    thin = segment(upright_scan(top.repeat(3, 0), (1, 3, 3))).labels[1::3]
    moved = segment(upright_scan(np.pad(top, ((0, 0), (60, 0), (0, 70)), constant_values=-1000), (3, 3, 3))).labels[
        :, 60:, :-70
    ]
    assert min(dice(thin == 5, expected == 5), dice(moved == 5, expected == 5)) > 0.96
    clipped = segment(replace(ct, voxels=ct.voxels.clip(-125, 275))).labels
    assert np.mean((clipped == ct_mask.labels)[ct_mask.labels > 0]) > 0.96


def test_a_flip_mends_a_wrong_header_and_is_undone_on_saving(ct, ct_mask):
    mask = segment(replace(ct, voxels=ct.voxels[..., ::-1]).flip(2))
    assert np.array_equal(mask.geometry.as_stored(mask.labels), ct.geometry.as_stored(ct_mask.labels[..., ::-1]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda ct: replace(ct, voxels=(ct.voxels.clip(-1000, 1000) + 1000) / 2000), "Hounsfield"),
        (lambda ct: replace(ct, voxels=(ct.voxels.clip(-200, 310) // 2 + 100).astype(np.uint8)), "Hounsfield"),
        (lambda ct: replace(ct, voxels=(ct.voxels - ct.voxels.mean()) / ct.voxels.std()), "Hounsfield"),
        (lambda ct: replace(ct, voxels=ct.voxels + 1024), "Hounsfield"),
        (lambda ct: replace(ct, modality="MR"), "modality MR"),
        (lambda ct: replace(ct, unit="mg/mL"), "a map in mg/mL"),
        (lambda ct: upright_scan(ct.voxels, (0.003,) * 3), "voxel spacing"),
        (lambda ct: Photo.from_array("slice", ct.voxels[20].clip(0, 255)), "is a photo"),
    ],
)
def test_an_unsuitable_image_gets_a_message_and_can_be_run_anyway(ct, change, cause):
    image = change(upright_scan(ct.voxels[16:24], (3, 3, 3)) if cause != "is a photo" else ct)
    with pytest.raises(UnsuitableImageError, match=cause):
        segment(image, "ct-organs-d2mlp")
    assert segment(image, "ct-organs-d2mlp", force=True).shape == image.shape


def test_an_mr_without_a_modality_is_noticed(formats):
    with pytest.raises(UnsuitableImageError, match="Hounsfield"):
        segment(open_image(formats / "nifti/anatomical.nii"))


def test_a_second_lesion_is_kept(lesion):
    photo, truth = lesion
    labels = segment(Photo("two", np.hstack([photo.pixels, photo.pixels[::-1]]))).labels
    assert min(dice(labels[:, :800] > 0, truth), dice(labels[::-1, 800:] > 0, truth)) > 0.7


def test_a_sure_second_lesion_is_kept_however_small(lesion):
    photo, truth = lesion
    pixels = photo.pixels.copy()
    pixels[:200, :267] = pixels[::3, ::3]
    labels = segment(Photo("two", pixels)).labels
    assert dice(labels[:200, :267] > 0, truth[::3, ::3]) > 0.7


def test_two_models_disagree_only_on_classes_that_both_know(ct, ct_mask):
    organs, liver = load_model("ct-organs-d2mlp"), load_model("ct-liver-d2mlp")
    ours, theirs = segment(ct, organs).labels, segment(ct, liver).labels
    expected = (ours == 5) & (theirs == 0) | (ours == 0) & (theirs == 1)
    assert expected.any()
    assert np.array_equal(finish(comparing(ct, organs, liver, Options())), expected)


def edit_card(folder, **changes):
    (folder / "card.json").write_text(json.dumps(json.loads((folder / "card.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "card.json").unlink(), "is not a SlimSeg model"),
        (lambda folder: (folder / "card.json").write_text("{"), "not a valid model card"),
        (
            lambda folder: edit_card(folder, grid={"kind": "photo", "size": [10**6, 10**6]}),
            "less than or equal to 2048",
        ),
        (
            lambda folder: edit_card(folder, architecture={"family": "D2-MLP", "widths": [16384] * 5}),
            "do not fit its card",
        ),
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"\x80\x04pickle"), "is damaged"),
        (lambda folder: shutil.copy(SHIPPED / "ct-organs-nmode/weights.safetensors", folder), "do not fit its card"),
    ],
)
def test_a_damaged_or_foreign_model(own_model, lesion, damage, cause):
    damage(own_model)
    with pytest.raises(SlimSegError, match=f"mine.*{cause}"):
        segment(lesion[0], own_model)


def test_a_damaged_graph_costs_only_speed(own_model, lesion, caplog):
    load_model(own_model).graph.write_bytes(b"nonsense")
    assert dice(segment(lesion[0], own_model).labels == 1, lesion[1]) > 0.9
    assert "does not fit its model" in caplog.text


def test_touching_classes_leave_no_background_where_three_meet():
    random = np.random.default_rng(0)
    card = load_model("skin-nmode").card.changed(
        classes=class_table({value: f"part {value}" for value in range(1, 21)})
    )
    prediction = Prediction.empty(Photo.from_array("photo", np.zeros((1000, 1000))), card)
    cells = np.moveaxis(np.indices(card.grid.size), 0, -1)
    nearest = np.linalg.norm(cells - random.random((20, 1, 1, 2)) * card.grid.size, axis=-1).argmin(0)
    prediction.probabilities[0, 1:] = 255 * (nearest == np.arange(20)[:, None, None])
    labels = prediction.blank(1)
    prediction.paint(range(1), labels)
    rows, columns = prediction.placement.rows.enlarging(), prediction.placement.columns.enlarging()
    assert labels.all()
    assert np.mean(labels[0] == (rows @ prediction.probabilities[0] @ columns.T).argmax(0)) > 0.9999


@pytest.mark.parametrize(
    "code",
    [
        "from npe2 import PluginManager; m = PluginManager(); m.discover(); assert m.get_manifest('napari-slimseg')",
        "from napari_slimseg.cli import app; app(['--help'], standalone_mode=False)",
        f"from napari_slimseg import open_image, segment; segment(open_image({str(SAMPLE_CT)!r}), device='cpu')",
    ],
    ids=["discovery", "help", "segmenting"],
)
def test_torch_is_not_imported(code):
    subprocess.run([sys.executable, "-c", f"{code}; import sys; assert 'torch' not in sys.modules"], check=True)


def test_the_best_quality_mixes_only_models_that_were_made_for_the_same_images():
    members = {name: len(Ensemble(load_model(name), "cpu").members) for name in ("ct-organs-d2mlp", "skin-nmode")}
    assert members == {"ct-organs-d2mlp": 2, "skin-nmode": 1}
