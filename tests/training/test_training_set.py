from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers import ball, dice, upright_scan

from napari_slimseg import Mask, SlimSegError, load_model, segment
from napari_slimseg.images import Photo
from napari_slimseg.images.classes import class_table
from napari_slimseg.jobs import finish
from napari_slimseg.models.card import IslandRule
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.training.job import training
from napari_slimseg.training.request import Request
from napari_slimseg.training.training_set import preparing

SHAPE = (1, 80, 80)
NEW = ARCHITECTURES["unext-s"]


def prepared(start, *lessons):
    return finish(preparing(Request.of(start, lessons[0][0].kind), [partial(tuple, lesson) for lesson in lessons]))


def largest_or_sure(value):
    return IslandRule(value=value, min_share=1, keep_sure=True)


def test_nesting_and_clean_up_are_found_in_the_labels():
    """Class 1 is scattered in the organ 2. Class 3 is scattered too, and only touches it."""
    tumours = ball(SHAPE, (0, 30, 22), 3) | ball(SHAPE, (0, 30, 38), 3)
    neighbours = ball(SHAPE, (0, 30, 53), 3) | ball(SHAPE, (0, 53, 30), 3)
    labels = np.select([tumours, ball(SHAPE, (0, 30, 30), 20), neighbours], [1, 2, 3])
    lesson = upright_scan(labels * 50, (3, 2, 2)), Mask(labels)
    card = prepared(NEW, *[lesson] * 5).card
    assert [entry.inside for entry in card.classes] == [2, None, None]
    assert card.cleanup == (largest_or_sure(2),)
    assert prepared(NEW, lesson, lesson).card.cleanup == ()


def test_a_taught_class_loses_its_parents_thresholds_and_the_others_keep_theirs(ct, ct_mask):
    parent = load_model("ct-organs-d2mlp")
    spleen = Mask((ct_mask.labels == 7).astype(np.uint8), class_table({1: "spleen"}), ct.geometry)
    expected = [largest_or_sure(7) if rule.value == 7 else rule for rule in parent.card.cleanup]
    assert list(prepared(parent, (ct, spleen)).card.cleanup) == expected


def test_a_new_class_that_no_label_holds_is_not_claimed(lesion):
    photo, truth = lesion
    mask = Mask(truth.astype(np.uint8), class_table({1: "lesion", 2: "scar"}))
    assert [entry.name for entry in prepared(load_model("skin-nmode"), (photo, mask)).card.classes] == ["lesion"]


def test_a_card_states_the_modality_that_it_learned_from(ct, ct_mask):
    mr = replace(ct, voxels=ct.voxels.clip(0), modality="MR")
    assert [prepared(NEW, (scan, ct_mask)).card.modality for scan in (ct, mr)] == ["CT", "MR"]
    with pytest.raises(SlimSegError, match="is not CT"):
        prepared(load_model("ct-organs-d2mlp"), (mr, ct_mask))


def test_of_a_new_class_in_many_pieces_none_is_taken_for_a_look_alike(ct, ct_mask):
    vouched = np.zeros(ct.shape, bool)
    vouched[[8, 13, 18]] = True
    labels = np.select([ct_mask.labels == 7, ct.voxels > 250], [1, 2]).astype(np.uint8)
    mask = Mask(labels, class_table({1: "spleen", 2: "bone"}), ct.geometry, vouched)
    card = prepared(load_model("ct-liver-d2mlp"), (ct, mask)).card
    assert [entry.name for entry in card.classes if entry.value in card.sketched] == ["spleen"]


def test_a_notice_says_what_a_mask_without_names_teaches(ct, ct_mask, caplog):
    prepared(load_model("ct-organs-d2mlp"), (ct, Mask(ct_mask.labels == 5, geometry=ct.geometry)))
    assert "teach 1 as aorta" in caplog.text


def test_masks_without_names_speak_of_every_class():
    photo = Photo.from_array("a", np.zeros((40, 40), np.uint8))
    lessons = [(photo, Mask(np.full(photo.shape, value, np.uint8))) for value in (1, 2)]
    assert [example.annotated for example in prepared(NEW, *lessons).examples] == [{1, 2}, {1, 2}]


@pytest.mark.usefixtures("no_export")
def test_a_class_that_a_case_does_not_list_is_unknown_there_and_not_background():
    """Every photo shows both spots. Five in six are from a data set that labels only the red one."""
    red, blue = ball((32, 32), (10, 10), 6), ball((32, 32), (22, 22), 6)
    photo = Photo("spots", np.stack([red, 0 * red, blue], -1).astype(np.uint8) * 200 + 30)
    only_red = photo, Mask(red.astype(np.uint8), class_table({1: "red"}))
    only_blue = photo, Mask(blue.astype(np.uint8), class_table({1: "blue"}))
    network = ARCHITECTURES["d2mlp-compact"].changed(widths=[8] * 5, encoder_depths=[0] * 5, decoder_depths=[0] * 4)
    request = Request.of(network, "photo", size=(32, 32), steps=120, batch=6, learning_rate=0.02, lighting=0)
    cases = [partial(tuple, lesson) for lesson in [only_red] * 5 + [only_blue]]
    labels = segment(photo, finish(training(replace(request, validate=()), cases))).labels
    assert dice(labels == 1, red) > 0.9
    assert dice(labels == 2, blue) > 0.9
