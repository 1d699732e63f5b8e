import numpy as np
import pytest
from helpers import upright_scan

from napari_slimseg import Mask, SlimSegError
from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.change import Change
from napari_slimseg.editing.importing import imported
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.editing.schema import Schema, SchemaKeeper
from napari_slimseg.images.classes import class_table

ORGANS = class_table({1: "spleen", 2: "liver", 3: "kidney"})
SCAN = upright_scan(np.zeros((1, 1, 4)))


def mask(*labels, classes=ORGANS):
    return Mask(np.array([[labels]], np.uint8), classes)


def edited(annotation, change):
    annotation.keeper.edit(change)
    annotation.follow_schema()
    return annotation.labels.ravel().tolist()


def test_merges_and_deletions_are_taken_back_voxel_for_voxel():
    annotation = Annotation(SCAN, mask(1, 1, 2, 3))
    assert edited(annotation, lambda schema: schema.merged(1, 2)) == [2, 2, 2, 3]
    annotation.apply(Change(np.array([0]), np.array([3], np.uint8)), Provenance.HAND)
    assert edited(annotation, lambda schema: schema.deleted(2)) == [3, 0, 0, 3]
    assert edited(annotation, Schema.taken_back) == [3, 2, 2, 3]
    assert edited(annotation, Schema.taken_back) == [3, 1, 2, 3]
    annotation.undo()
    assert annotation.labels.ravel().tolist() == [1, 1, 2, 3]
    with pytest.raises(SlimSegError, match="no change"):
        annotation.schema.taken_back()


def test_a_models_result_follows_renamed_merged_and_deleted_classes():
    annotation = Annotation.blank(SCAN)
    annotation.take_result(mask(0, 0, 0, 0), ["model"])
    edited(annotation, lambda schema: schema.renamed(2, "Leber").merged(1, 2).deleted(3))
    annotation.take_result(mask(1, 2, 3, 0), ["model"])
    assert (annotation.labels.ravel().tolist(), [entry.name for entry in annotation.classes]) == (
        [2, 2, 0, 0],
        ["Leber"],
    )


def test_a_deleted_tumour_goes_back_to_its_liver():
    annotation = Annotation(SCAN, mask(2, 3, 0, 0))
    assert edited(annotation, lambda schema: schema.nested(3, 2).deleted(3)) == [2, 2, 0, 0]


def test_a_value_is_never_given_to_a_second_class():
    schema = Schema().added("ink").deleted(1).added("hair")
    assert [(entry.value, entry.name) for entry in schema.classes()] == [(2, "hair")]
    assert [(entry.value, entry.name) for entry in schema.added("Ink").classes()] == [(1, "Ink"), (2, "hair")]


def test_an_added_class_that_was_taken_back_does_not_silence_a_model():
    schema = Schema().added("liver").taken_back().extended(ORGANS, predicted=True)
    assert {entry.name for entry in schema.classes()} == {"spleen", "liver", "kidney"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda schema: schema.added("Liver"), "names another class"),
        (lambda schema: schema.renamed(1, " "), "is empty"),
        (lambda schema: schema.merged(1, 1), "another class"),
        (lambda schema: schema.nested(1, 2).nested(2, 1), "one level"),
        (lambda schema: schema.with_switch(2, locked=True).merged(1, 2), "liver is locked"),
    ],
)
def test_refused_edits(change, cause):
    with pytest.raises(SlimSegError, match=cause):
        change(Schema().extended(ORGANS))


def test_a_class_beyond_255_widens_the_labels():
    annotation = Annotation(SCAN, mask(1, 0, 0, 255, classes=class_table({1: "a", 255: "b"})))
    edited(annotation, lambda schema: schema.added("c"))
    annotation.apply(Change(np.array([1]), np.array([256], np.uint16)), Provenance.HAND)
    assert annotation.labels.ravel().tolist() == [1, 256, 0, 255]


def test_values_without_names_are_only_recognised_on_evidence():
    keeper = SchemaKeeper(Schema().extended(ORGANS, predicted=True))
    current = mask(1, 2, 2, 0).labels
    assert imported(SCAN, mask(1, 2, 0, 0, classes=()), keeper, current).labels.ravel().tolist() == [1, 2, 0, 0]
    other = imported(SCAN, mask(0, 1, 1, 0, classes=()), keeper, current)
    assert other.name_of(other.labels.max()) == "class 1"
