import numpy as np
import pytest
from skimage.color import deltaE_ciede2000, rgb2lab

from napari_slimseg.images.classes import class_table, default_colour, distinct_colour, merge_by_name, name_key


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("left kidney", "Kidney_Left"),
        ("liver-tumor", "Liver tumour"),
        ("kidney (right)", "right kidney"),
        ("é", "e\u0301"),
    ],
)
def test_spellings_of_one_name(one, other):
    assert name_key(one) == name_key(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Gleason 3+4", "Gleason 4+3"),
        ("margin+", "margin-"),
        ("margin-", "margin"),
        ("L1-2", "L2-1"),
        (">5 mm", "<5 mm"),
        ("cyst in tumour", "tumour in cyst"),
        ("left kidney", "right kidney"),
    ],
)
def test_different_names_stay_two_classes(one, other):
    classes, mapping = merge_by_name(class_table({1: one}), class_table({1: other}))
    assert ([entry.name for entry in classes], mapping) == ([one, other], {1: 2})


def test_a_nested_class_follows_its_host_to_another_value():
    liver, tumour = class_table({1: "liver", 2: "liver tumour"})
    classes, mapping = merge_by_name(class_table({1: "aorta", 5: "liver"}), (liver, tumour.changed(inside=1)))
    assert mapping == {1: 5, 2: 2}
    assert classes[-1].inside == 5


def differences(first, second):
    """2 is barely seen, and 10 is plain."""
    labs = (
        rgb2lab(np.array([list(bytes.fromhex(one[1:])) for one in colours], np.uint8)) for colours in (first, second)
    )
    return deltaE_ciede2000(*np.broadcast_arrays(*labs))


def test_117_classes_have_117_colours_and_neighbours_differ_plainly():
    colours = [default_colour(value) for value in range(1, 118)]
    assert len(set(colours)) == 117
    for step in (1, 2):
        assert differences(colours[step:], colours[:-step]).min() > 12


def test_a_new_class_gets_a_colour_unlike_those_in_use():
    taken = ["#00c0f8", "#ffd000", "#40e080", "#ff0000"]
    for _ in range(12):
        colour = distinct_colour(taken)
        assert differences([colour], taken).min() > 8
        taken.append(colour)
