import json
import shutil

import numpy as np
import pytest
from scipy import ndimage

from napari_slimseg import SlimSegError, load_model, open_image, open_mask, segment
from napari_slimseg.models.card import IslandRule
from napari_slimseg.models.migration import CardVersion1, card_from

LIVER_VERSION_1 = {
    "format_version": 1,
    "architecture": {"family": "D2-MLP"},
    "grid": {"kind": "scan", "size": [64, 64], "pixel_mm": 2, "slice_mm": 3, "context_mm": [0], "window": [-40, 160]},
    "classes": [
        {"value": 1, "name": "tumour", "colour": "#00ffd5"},
        {"value": 2, "name": "liver", "colour": "#ff7043"},
        {"value": 3, "name": "rib", "colour": "#ffffff"},
    ],
    "bodies": [[2, 1]],
    "sketched": [3],
    "hounsfield": True,
}


@pytest.mark.parametrize(
    ("model", "image", "expected"),
    [
        ("organs-and-vertebra", "scans/second.nii.gz", "second_by_organs-and-vertebra.nii.gz"),
        ("skin-tuned", "photos/ISIC_0000004.jpg", "ISIC_0000004_by_skin-tuned.png"),
    ],
)
def test_a_version_1_model_gives_the_masks_that_it_gave(shared, model, image, expected):
    stored = shared / "stored" / "6654593"
    image = open_image(stored / image)
    labels = segment(image, stored / "models" / model, device="cpu").labels
    released = open_mask(stored / "expected" / expected, image).labels
    # The release left gaps where classes meet.
    several_meet = sum(ndimage.maximum_filter(labels == value, 5) for value in np.unique(labels)[1:]) > 1
    assert np.array_equal(labels[released > 0], released[released > 0])
    assert np.array_equal(labels[~several_meet], released[~several_meet])
    assert np.count_nonzero(labels) <= 1.001 * np.count_nonzero(released)


def test_a_version_1_card_states_what_was_assumed():
    card = card_from(LIVER_VERSION_1)
    assert (card.format_version, card.modality, card.sketched) == (2, "CT", (3,))
    assert [entry.inside for entry in card.classes] == [2, None, None]
    assert card.cleanup[1:] == (
        IslandRule(value=2, min_share=0.2, min_probability=185 / 255, speck_cells=250),
        IslandRule(value=1, min_probability=220 / 255),
    )
    assert card_from(json.loads(card.model_dump_json())) == card
    assert CardVersion1.of(card) == CardVersion1.model_validate(LIVER_VERSION_1)


def test_the_liver_models_tumour_lies_inside_its_liver():
    liver, tumour = load_model("ct-liver-d2mlp").card.classes
    assert (liver.inside, tumour.inside) == (None, liver.value)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 3}, "newer release"),
        ({"cleanup": [{"rule": "islands", "value": 9}]}, "a class that the model lacks"),
        ({"classes": [{"value": 1, "name": "lesion", "colour": "#ffffff", "inside": 1}]}, "inside another class"),
    ],
)
def test_a_card_that_cannot_be_followed_is_refused(tmp_path, changes, cause):
    shipped = load_model("skin-nmode")
    folder = shutil.copytree(shipped.folder, tmp_path / "mine")
    (folder / "card.json").write_text(json.dumps(shipped.card.model_dump() | changes))
    with pytest.raises(SlimSegError, match=cause):
        load_model(folder)
