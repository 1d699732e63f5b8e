import threading
import time

import nibabel
import numpy as np
import PIL.Image
import pytest
from helpers import assert_organs_in_place, axial, dice, write_series
from qtpy.QtWidgets import QInputDialog

from napari_slimseg import SlimSegError, open_mask, save_mask
from napari_slimseg.inference.runtimes import GraphRuntime
from napari_slimseg.plugin.launch import open_paths
from napari_slimseg.plugin.samples import SAMPLE_CT


def test_the_sample_opens_segmented_as_a_radiologist_expects(user, tmp_path):
    open_paths(user.viewer, [])
    user.wait(lambda: user.layer)
    image, labels = user.viewer.layers
    assert_organs_in_place(user.case.annotation.mask())
    assert (image.contrast_limits, image.scale.tolist(), f"{labels.units[0]:~}") == ([-160, 240], [3, 3, 3], "mm")
    colours = {entry.name: entry.rgb for entry in user.case.annotation.classes}
    assert [user.dock.legend.list.item(row).text() for row in range(len(colours))] == list(colours)
    assert user.dock.window().minimumSizeHint().height() <= 740
    assert user.dock.window().width() <= 1366

    assert user.letters == "APRL"
    assert user.centre_on_screen(colours["liver"])[1] < 0.45 < 0.6 < user.centre_on_screen(colours["spleen"])[1]
    user.pick(user.dock.view.plane, "coronal")
    assert user.letters == "SIRL"
    assert (user.centre_on_screen(colours["liver"]) < 0.4).all()
    user.pick(user.dock.view.plane, "sagittal")
    assert user.letters == "SIAP"
    user.pick(user.dock.view.preset, "lung")
    assert image.contrast_limits == [-1350, 150]

    user.will_choose(tmp_path / "mine")
    user.choose(user.dock.segment.more, "Save mask")
    assert_organs_in_place(open_mask(tmp_path / "mine.nii.gz"))
    assert np.array_equal(nibabel.load(tmp_path / "mine.nii.gz").affine, nibabel.load(SAMPLE_CT).affine)


def test_a_photo_gets_a_skin_model_and_a_ct_model_only_on_request(user, lesion, tmp_path):
    user.viewer.open_sample("napari-slimseg", "synthetic_lesion")
    panel = user.dock.segment
    assert user.pages.models.pickers[0].values[1:3] == ["skin-nmode", "skin-d2mlp"]
    assert "nmODE" in user.pages.models.about.text()
    assert "IoU 0." in user.pages.models.about.text()
    user.click(panel.segment)
    assert dice(user.layer.data == 1, lesion[1]) > 0.9
    assert user.letters == ""
    user.viewer.layers.save(str(tmp_path / "mask.png"), selected=True, plugin="napari-slimseg")
    assert np.array_equal(PIL.Image.open(tmp_path / "mask.png"), user.layer.data * 255)

    user.pick(user.pages.models.pickers[0], "ct-organs")
    user.click(panel.segment)
    assert "is a photo, but ct-organs" in user.message
    user.click(user.dock.status.answers.buttons["Run anyway"])
    assert len(user.case.annotation.standing.models) == 2


def test_one_slice_then_the_rest_then_a_second_model(user, ct_mask):
    user.viewer.open(SAMPLE_CT, plugin="napari-slimseg")
    user.stage.need_view().slicer.go_to(0, 15)
    panel = user.dock.segment
    user.choose(panel.more, "Segment this slice")
    labels = user.layer.data
    assert np.flatnonzero(labels.any((1, 2))).tolist() == [15]
    assert dice(labels[15] == 5, ct_mask.labels[15] == 5) > 0.95  # One slice gets no second stage.
    user.click(panel.segment)
    assert np.array_equal(labels, ct_mask.labels)
    user.pick(user.pages.models.pickers[1], "ct-liver-d2mlp")
    user.click(panel.segment)
    assert np.array_equal(labels == 7, ct_mask.labels == 7)
    assert user.dock.legend.list.item(len(ct_mask.classes)).text() == "liver tumour"
    assert len(user.viewer.layers) == 2


def test_a_layer_from_the_console_is_asked_about_and_run_through_its_transform(user, ct_mask):
    """It is stored as (right, front, head); the transform mirrors the last axis and is in centimetres."""
    stored = np.asarray(nibabel.load(SAMPLE_CT).dataobj)
    affine = np.diag([1, 1, -2.0, 1])
    image = user.viewer.add_image(stored, scale=(0.3, 0.3, 0.15), translate=(5, 6, 7), affine=affine, units=("cm",) * 3)
    user.click(user.dock.segment.segment)
    form = user.dock.banners.axes_form
    assert form.isVisible()
    assert [size.value for size in form.sizes] == pytest.approx([3, 3, 3])
    user.click(form.done)
    assert "Give each axis" in user.message
    for box, letter in zip(form.directions, "RAI", strict=True):
        box.value = letter
    user.click(form.done)
    layer = user.layer
    assert np.mean(layer.data == ct_mask.geometry.as_stored(ct_mask.labels)) > 0.9999
    assert layer.data_to_world((1, 2, 3)) == pytest.approx(image.data_to_world((1, 2, 3)))
    assert user.letters == "APRL"

    layer.brush_size, axis_and_index = 1, user.case.slice
    layer.paint((0, 0, 111 - axis_and_index[1]), 2)
    assert user.case.annotation.labels[axis_and_index[1], -1, -1] == 2
    assert np.count_nonzero(user.case.annotation.provenance) == 1


def test_a_layer_without_a_scale_has_no_size_filled_in(user):
    user.viewer.add_image(np.zeros((5, 9, 9)))
    user.click(user.dock.segment.segment)
    assert [size.value for size in user.dock.banners.axes_form.sizes] == [0, 0, 0]


@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_a_run_ends_early_and_cleanly(user, monkeypatch, ending):
    user.viewer.open(SAMPLE_CT, plugin="napari-slimseg")
    calls, run = [], GraphRuntime.__call__

    def slowly(self, placement, planes):
        calls.append(threading.current_thread())
        time.sleep(0.05)
        return run(self, placement, planes)

    monkeypatch.setattr(GraphRuntime, "__call__", slowly)
    user.click(user.dock.segment.segment, wait=False)
    user.qtbot.waitUntil(lambda: len(user.viewer.layers) == 2 and user.dock.status.cancel.native.isVisible())
    if ending == "cancel":
        user.click(user.dock.status.cancel)
        assert not user.layer.data.any()
    else:
        user.close()
    assert len(calls) < 100
    assert threading.main_thread() not in calls


def test_a_bad_file_and_a_name_like_html_are_shown_as_text(user, tmp_path):
    (tmp_path / "<b>x.nii").write_text("no")
    user.will_choose(tmp_path / "<b>x.nii")
    user.click(user.pages.open.file)
    assert "<b>x.nii is damaged" in user.message
    assert user.dock.status.message.textFormat().name == "PlainText"


def test_a_dropped_dicom_folder_asks_which_series_and_a_dropped_mask_lands_by_position(
    user, ct, ct_mask, tmp_path, monkeypatch
):
    corner = (ct.geometry.affine @ [0, 0, 0, 1])[:3] * (-1, -1, 1)
    write_series(tmp_path / "case", ct.voxels[:3], axial([0, 3, 6]), SeriesNumber=1)
    write_series(tmp_path / "case", ct.voxels[:20], [corner - (0, 0, 3 * index) for index in range(20)], spacing=(3, 3))
    monkeypatch.setattr(
        QInputDialog, "getItem", lambda _, __, ___, labels, *____: (next(one for one in labels if "×20" in one), True)
    )
    user.drop(tmp_path / "case")
    user.viewer.open(*save_mask(ct_mask, tmp_path / "theirs.seg.nrrd"), plugin="napari-slimseg")
    user.wait(lambda: user.layer)
    assert user.layer_names == ["case_series2", "case_series2_seg"]
    assert np.array_equal(user.layer.data, ct_mask.labels[:20])
    assert user.case.annotation.classes == ct_mask.classes


def test_a_dropped_mask_of_a_photo_is_used(user, photo_folder):
    user.open_file(photo_folder / "images/case0.png")
    user.drop(photo_folder / "masks/case0.png")
    user.wait(lambda: user.layer)
    assert np.array_equal(user.layer.data, open_mask(photo_folder / "masks/case0.png").labels)


@pytest.mark.parametrize("docked", [True, False])
def test_a_hand_made_layer_is_saved_on_its_images_grid(user, ct, tmp_path, docked):
    if not docked:
        user.close_dock()
    (image,) = user.viewer.open(SAMPLE_CT, plugin="napari-slimseg")
    layer = user.viewer.add_labels(
        np.zeros(ct.shape, int), scale=image.scale, translate=image.translate, units=image.units
    )
    layer.brush_size = 1
    layer.paint((3, 4, 5), 2)
    user.viewer.layers.save(str(tmp_path / "hand.nii.gz"), selected=True, plugin="napari-slimseg")
    saved = nibabel.load(tmp_path / "hand.nii.gz")
    assert np.argwhere(saved.dataobj).tolist() == [[122 - 1 - 5, 101 - 1 - 4, 112 - 1 - 3]]
    assert np.array_equal(saved.affine, nibabel.load(SAMPLE_CT).affine)


def test_the_open_image_is_never_overwritten(user, lesion, tmp_path):
    PIL.Image.fromarray(lesion[0].pixels).save(tmp_path / "a.png")
    user.open_and_segment(tmp_path / "a.png")
    user.choose(user.dock.segment.more, "Save mask")
    assert "never overwritten" in user.message
    with pytest.raises(SlimSegError, match="never overwritten"):
        user.viewer.layers.save(str(tmp_path / "a.png"), selected=True, plugin="napari-slimseg")


def test_surfaces_that_no_dialog_asked_about_are_not_replaced(user, tmp_path):
    user.open_and_segment()
    (tmp_path / "a_5_liver.stl").write_text("mine")
    user.will_choose(tmp_path / "a.stl")
    user.choose(user.dock.segment.more, "Save mask")
    assert "a_5_liver.stl exists already" in user.message
    assert [file.read_text() for file in tmp_path.glob("*.stl")] == ["mine"]


def test_a_second_image_is_shown_without_the_first_ones_mask(user, lesion, tmp_path):
    first = user.open_and_segment()
    PIL.Image.fromarray(lesion[0].pixels).save(tmp_path / "a.png")
    user.open_and_segment(tmp_path / "a.png")
    assert [layer.visible for layer in user.viewer.layers] == [False, False, True, True]
    assert user.centre_on_screen(user.case.annotation.classes[0].rgb) == pytest.approx((0.5, 0.5), abs=0.05)
    user.pick(user.pages.open.image, "example_ct")
    assert (user.case, user.letters, user.bench.kind) == (first, "APRL", "scan")


def test_a_flip_is_undone_on_saving(user, ct_mask, tmp_path):
    user.open_and_segment()
    user.choose(user.dock.view.flip, "left-right")
    assert np.array_equal(user.layer.data, ct_mask.labels[..., ::-1])
    user.will_choose(tmp_path / "mask.nii.gz")
    user.choose(user.dock.segment.more, "Save mask")
    assert np.array_equal(open_mask(tmp_path / "mask.nii.gz").labels, ct_mask.labels)


def test_the_device_menu_says_why_a_gpu_is_not_in_use(user, monkeypatch):
    monkeypatch.setattr("napari_slimseg.plugin.panels.running.is_installed", lambda gpu: gpu == "cuda")
    monkeypatch.setattr("napari_slimseg.plugin.panels.running.obstacle", lambda _: "this torch is for the CPU only")
    user.close_dock()
    user.open_dock()
    menu = user.pages.running.device
    assert menu.itemText(2) == "cuda (not in use: this torch is for the CPU only)"
    user.pick(menu, "cuda")
    assert user.bench.options.device == "cuda"
