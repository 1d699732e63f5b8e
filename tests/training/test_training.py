import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import ball, dice, upright_scan
from torch.nn import functional

from napari_slimseg import Mask, SlimSegError, fine_tune, load_model, segment, train
from napari_slimseg.images import Photo
from napari_slimseg.images.classes import class_table
from napari_slimseg.jobs import finish
from napari_slimseg.models.grid import PhotoGrid
from napari_slimseg.models.store import installed_models
from napari_slimseg.networks import build_network
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.shipped import SHIPPED
from napari_slimseg.training import loop
from napari_slimseg.training.augment import augment
from napari_slimseg.training.examples import UNKNOWN, draw_batch, make_example
from napari_slimseg.training.freezing import freeze_stages
from napari_slimseg.training.job import training
from napari_slimseg.training.losses import IGNORED, only_annotated, supervised_loss
from napari_slimseg.training.optimisers import learning_rate
from napari_slimseg.training.protocols import held_out_sets
from napari_slimseg.training.recipes import RECIPES
from napari_slimseg.training.request import Request

pytestmark = pytest.mark.usefixtures("no_export")

TINY = RECIPES["photo"].changed(size=(32, 32), minutes=None, steps=12, batch=4)
ORGAN_GRID = load_model("ct-organs-d2mlp").card.grid


def only_slices(mask, slices, axis=0):
    vouched = np.zeros(mask.shape, bool)
    np.moveaxis(vouched, axis, 0)[slices] = True
    return replace(mask, vouched=vouched)


def test_the_loss_of_one_class_is_the_nmode_papers():
    logits, targets = torch.randn(3, 1, 8, 8), torch.randint(2, (3, 8, 8), dtype=torch.uint8)
    p, t = logits.sigmoid().flatten(1), targets.flatten(1).float()
    expected = functional.binary_cross_entropy(p, t) + 1 - ((2 * (p * t).sum(1) + 1) / (p.sum(1) + t.sum(1) + 1)).mean()
    torch.testing.assert_close(supervised_loss([logits], targets, RECIPES["nmode-paper"]), expected)


def test_ignored_pixels_give_no_gradient():
    logits, targets = torch.randn(2, 3, 8, 8, requires_grad=True), torch.randint(4, (2, 8, 8), dtype=torch.uint8)
    targets[:, :4] = IGNORED
    supervised_loss([logits], targets, RECIPES["ct"]).backward()
    assert not logits.grad[:, :, :4].any()
    assert logits.grad[:, :, 4:].all()


def test_a_class_that_the_labels_do_not_name_counts_as_background():
    logits = torch.randn(1, 3, 2, 2)
    folded = only_annotated(logits, torch.tensor([False, False, True])).sigmoid()
    torch.testing.assert_close(folded[:, 0], functional.pad(logits, (0, 0, 0, 0, 1, 0)).softmax(1)[:, 3])


def test_the_papers_schedules_and_splits():
    assert [learning_rate(RECIPES["nmode-paper"], 0, epoch) for epoch in (0, 50, 100)] == pytest.approx(
        [1e-3, 1e-5, 1e-3]
    )
    assert learning_rate(RECIPES["d2mlp-paper"], 0.5, 0) == pytest.approx(1e-3 * 0.5**0.9)
    assert sorted(index for fold in held_out_sets(23, "5-fold", 0) for index in fold) == list(range(23))
    repeats = held_out_sets(200, "5-repeat", 0)
    assert [len(held) for held in repeats] == [60] * 5
    assert len(set(map(frozenset, repeats))) == 5


@pytest.mark.parametrize("axis", range(3))
def test_only_vouched_labels_reach_an_example(axis):
    scan = upright_scan(np.zeros((6, 400, 400), np.int16), (3, 0.6, 0.6))
    for index in (3, 4):
        mask = only_slices(Mask(np.full(scan.shape, 2, np.uint8)), [index], axis)
        np.moveaxis(mask.labels, axis, 0)[index] = 1
        example = make_example(scan, mask, ORGAN_GRID)
        assert list(example.packed) == ([index] if axis == 0 else list(range(6)))
        assert set(np.unique(example.labels(index))) == ({0, 1} if axis == 0 else {1, UNKNOWN})


@pytest.mark.parametrize("recipe", ["abdomen", "skin"])
def test_augmentation_moves_labels_with_their_image(recipe):
    recipe = RECIPES[recipe].changed(lighting=0, artefacts=0, decoys=0, tumours=0)
    region = ball((200, 240), (80, 150), 40)
    if recipe.kind == "scan":
        image, grid = upright_scan(np.where(region, 275, -125)[None], (3, 1.5, 1.5)), ORGAN_GRID
    else:
        image, grid = Photo.from_array("a", region * 255), PhotoGrid(size=(96, 96))
    example = make_example(image, Mask(region.reshape(image.shape).astype(np.uint8)), grid)
    inputs, labels, _ = draw_batch([example], 8, 1, np.random.default_rng(0))
    changed, targets = augment(torch.tensor(inputs), torch.tensor(labels.astype(np.uint8)), grid, recipe, seed=0)
    assert dice(changed[:, 1].numpy() > 0.5, targets.numpy() == 1) > 0.98
    assert dice(changed[:, 1].numpy() > 0.5, inputs[:, 1] > 0.5) < 0.9


def test_a_copied_lesion_is_dark_where_it_is_labelled():
    recipe = RECIPES["skin"].changed(lighting=0, artefacts=0, decoys=0, warp=0, tumours=1)
    labels = torch.tensor(ball((96, 96), (48, 48), 16)).to(torch.uint8).repeat(8, 1, 1)
    inputs = (0.8 - 0.6 * labels[:, None]).repeat(1, 3, 1, 1)
    changed, targets = augment(inputs, labels, PhotoGrid(size=(96, 96)), recipe, seed=0)
    assert targets.sum() > 1.2 * labels.sum()
    assert dice(changed[:, 1].numpy() < 0.5, targets.numpy() == 1) > 0.97


def test_stopping_keeps_what_is_learned_and_says_that_it_was_too_short(cases, tmp_path):
    request = Request(
        load_model("skin-nmode"), RECIPES["photo-fine-tune"].changed(minutes=None, steps=1000, batch=2), tmp_path / "a"
    )
    steps = []

    def watch(step):
        if isinstance(step, loop.Step):
            steps.append(step.number)
            if step.number == 3:
                request.stop.set()

    model = finish(training(request, cases), watch)
    assert steps == [1, 2, 3]
    assert json.loads((model.folder / "run.json").read_text())["validation_dice"]["lesion"] > 0.8
    assert "too short" in str(model.card.verdict)


def test_fine_tuning_learns_a_correction_and_says_so(ct, ct_mask, tmp_path):
    """The user counts everything within 9 mm of the spleen as spleen."""

    parent = load_model("ct-organs-d2mlp")
    shipped = (parent.folder / "weights.safetensors").read_bytes()
    first = segment(ct, parent).labels
    from napari_slimseg.editing.morphology import isotropic_dilation

    wanted = np.where(isotropic_dilation(first == 7, 9, (30, 3, 3)) & (first == 0), 7, first)
    mask = only_slices(Mask(wanted, parent.card.classes, ct.geometry), [3, 8, 13, 18, 23])
    request = Request(parent, RECIPES["ct-fine-tune"].adjusted(steps=50), tmp_path / "tuned")
    model = finish(training(request, [lambda: (ct, mask)]))
    verdict = model.card.verdict
    assert verdict.after["spleen"] > verdict.before["spleen"] + 0.08
    assert dice(segment(ct, model).labels == 7, wanted == 7) > dice(first == 7, wanted == 7) + 0.08
    assert model.card.parent == parent.name
    assert (parent.folder / "weights.safetensors").read_bytes() == shipped


def test_a_new_class_extends_the_model_and_the_old_ones_stay(ct, ct_mask):
    parent = load_model("ct-liver-d2mlp")
    spleen = Mask((ct_mask.labels == 7).astype(np.uint8), class_table({1: "spleen"}), ct.geometry)
    request = Request.of(parent, "scan", steps=120)
    model = finish(training(request, [lambda: (ct, only_slices(spleen, [3, 8, 13, 18, 23]))]))
    assert [(entry.value, entry.name) for entry in model.card.classes] == [
        (1, "liver"),
        (2, "liver tumour"),
        (3, "spleen"),
    ]
    assert model.card.sketched == (3,)
    assert json.loads((model.folder / "run.json").read_text())["recipe"] == json.loads(
        RECIPES["ct-new-class"].changed(steps=120).model_dump_json()
    )
    labels = segment(ct, model).labels
    assert dice(labels == 3, spleen.labels == 1) > 0.7
    assert dice(labels == 1, segment(ct, parent).labels == 1) > 0.85


def test_fine_tune_puts_a_model_in_the_store_and_cannot_tell_from_one_photo(lesion, tmp_path):
    photo, truth = lesion
    model = fine_tune("skin-nmode", [(photo, Mask(truth.astype(np.uint8)))], seconds=0.5)
    assert (model.name, model.card.verdict.finding) == ("skin-nmode-tuned-1", "cannot tell yet")
    assert "accept a few more" in model.card.verdict.advice
    assert model in installed_models()
    assert dice(segment(photo, shutil.move(model.folder, tmp_path / "shared")).labels == 1, truth) > 0.85


def test_bad_lessons_end_in_a_message_and_leave_nothing(lesion, ct, ct_mask, user_folder):
    photo, truth = lesion
    lessons = {
        "nothing to learn from": (photo, Mask(np.zeros(photo.shape, np.uint8))),
        "has shape": (photo, Mask(truth[1:].astype(np.uint8))),
        "is a scan": (ct, ct_mask),
    }
    for cause, lesson in lessons.items():
        with pytest.raises(SlimSegError, match=cause):
            fine_tune("skin-nmode", [lesson])
    with pytest.raises(SlimSegError, match="never changed"):
        fine_tune("skin-nmode", [lessons["is a scan"]], output=SHIPPED / "skin-nmode")
    assert not user_folder.exists()


def test_drawn_tumours_go_into_the_class_that_they_lie_inside():
    labels = torch.tensor(ball(ORGAN_GRID.size, (80, 90), 40)).to(torch.uint8).repeat(4, 1, 1) * 3
    inputs = labels[:, None].repeat(1, 5, 1, 1) / 6
    recipe = RECIPES["liver"].changed(tumours=1, decoys=0)
    assert augment(inputs, labels, ORGAN_GRID, recipe, 0, [(3, 1)])[1].unique().tolist() == [0, 1, 3]
    assert augment(inputs, labels, ORGAN_GRID, recipe, 0)[1].unique().tolist() == [0, 3]


def test_a_diverging_loss_ends_in_a_message(cases, tmp_path):
    with pytest.raises(SlimSegError, match="diverged"):
        finish(
            training(
                Request(ARCHITECTURES["unext-s"], TINY.changed(optimiser="sgd", learning_rate=1e20), tmp_path / "a"),
                cases,
            )
        )
    assert not (tmp_path / "a").exists()


def test_the_nmode_papers_recipe_ends_at_its_lowest_rate():
    recipe = RECIPES["nmode-paper"]
    assert learning_rate(recipe, 1, recipe.epochs - 1) < 0.02 * recipe.learning_rate


def test_running_out_of_memory_shrinks_the_batch(cases, tmp_path, monkeypatch, caplog):
    forward = loop.Run._forward

    def cramped(self, network, inputs):
        if len(inputs) > 2:
            raise torch.OutOfMemoryError
        return forward(self, network, inputs)

    monkeypatch.setattr(loop.Run, "_forward", cramped)
    model = finish(training(Request(ARCHITECTURES["unext-s"], TINY, tmp_path / "a"), cases))
    assert "batches of 2" in caplog.text
    assert json.loads((model.folder / "card.json").read_text())["format_version"] == 2


def test_train_takes_settings_reports_its_progress_and_leaves_a_record_without_names(photo_folder, tmp_path):
    seen = []
    settings = {"architecture": "unext-s", "size": (32, 32), "batch": 4}
    model = train(photo_folder, steps=10, settings=settings, progress=seen.append, output=tmp_path / "a")
    steps = [step for step in seen if step.stage == "Training"]
    run = json.loads((model.folder / "run.json").read_text())
    assert (run["steps"], run["recipe"]["batch"], len(steps)) == (10, 4, 10)
    curves = list(csv.DictReader((model.folder / "curves.csv").read_text().splitlines()))
    assert [float(row["loss"]) for row in curves] == pytest.approx([step.loss for step in steps], abs=1e-4)
    assert max(float(row["validation_dice"]) for row in curves) == run["validation_dice"]["class 1"]
    with PIL.Image.open(model.folder / "curves.png") as picture:
        assert len(picture.getcolors(10_000)) > 3
    for file in model.folder.iterdir():
        assert not any(secret.encode() in file.read_bytes() for secret in ("case0", str(tmp_path)))
    with pytest.raises(SlimSegError, match="no setting that fine-tuning can change"):
        fine_tune(model, photo_folder, settings={"size": (64, 64)})


@pytest.mark.parametrize("name", ["d2mlp-compact", "nmode-compact", "unet-euler"])
def test_more_frozen_stages_leave_less_to_train_but_never_nothing(name):
    def trained(stages):
        network = build_network(ARCHITECTURES[name], 3, 1, (32, 32))
        freeze_stages(network, stages, torch.zeros(1, 3, 32, 32))
        assert all(head.weight.requires_grad for head in network.heads().values())
        return sum(weight.numel() for weight in network.parameters() if weight.requires_grad)

    assert trained(0) > trained(2) > trained(5)
