import numpy as np
from helpers import ball

from napari_slimseg import load_model
from napari_slimseg.inference.cleanup import clean_up
from napari_slimseg.inference.prediction import winners
from napari_slimseg.models.card import IslandRule

SHAPE = (20, 60, 60)


def cleaned(levels, *rules):
    """Where a model of one class finds it, given its probabilities from 0 to 255."""
    probabilities = np.stack([255 - levels, levels], 1).astype(np.uint8)
    clean_up(probabilities, load_model("skin-nmode").card.changed(cleanup=rules))
    return winners(probabilities) == 1


def test_a_second_tumour_in_the_liver_stays_and_strays_and_faint_specks_go():
    liver, stray = ball(SHAPE, (10, 20, 20), 14), ball(SHAPE, (10, 52, 52), 3)
    tumours = ball(SHAPE, (10, 14, 20), 4) | ball(SHAPE, (10, 28, 20), 1)
    labels = np.select([tumours | stray, liver], [2, 1])
    probabilities = np.stack([np.where(labels == output, 240, 8 - output) for output in range(3)], 1).astype(np.uint8)
    faint = ball(SHAPE, (10, 20, 28), 2)
    probabilities[:, 1][faint], probabilities[:, 2][faint] = 100, 150
    clean_up(probabilities, load_model("ct-liver-d2mlp").card)
    assert np.array_equal(winners(probabilities), labels * ~stray)


def test_nothing_is_removed_that_the_card_does_not_ask_for():
    pieces = ball(SHAPE, (10, 20, 20), 9) | ball(SHAPE, (10, 50, 50), 1)
    assert np.array_equal(cleaned(pieces * 130), pieces)


def test_an_unsure_model_keeps_its_largest_piece_and_a_sure_second_one():
    largest, sure, stray = ball(SHAPE, (10, 20, 20), 9), ball(SHAPE, (10, 50, 50), 2), ball(SHAPE, (10, 10, 50), 4)
    levels = np.select([largest, sure, stray], [150, 160, 140])
    assert np.array_equal(cleaned(levels, IslandRule(value=1, min_share=1, keep_sure=True)), largest | sure)


def test_specks_in_one_row_are_told_apart():
    levels = np.zeros(SHAPE, int)
    levels[3, 5, 10:13] = 240, 0, 140
    rule = IslandRule(value=1, min_share=0, min_probability=0.7)
    assert np.array_equal(cleaned(levels, rule), levels == 240)
