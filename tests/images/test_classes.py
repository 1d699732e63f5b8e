import pytest

from napari_slimseg.images.classes import class_table, merge_by_name, name_key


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
