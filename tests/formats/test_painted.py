"""Masks of photos as other programs save them."""

import json

import numpy as np
import PIL.Image
import pytest
from helpers import ball

from napari_slimseg import Mask, SlimSegError, open_image, open_mask, save_mask
from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.images import Photo
from napari_slimseg.images.classes import class_table

SHAPE = (120, 160)
DISC = ball(SHAPE, (45.3, 60.6), 30)
LABELS = (DISC + 2 * ball(SHAPE, (90, 125), 18)).astype(np.uint8)
PHOTO = Photo.from_array("a", np.uint8([(222, 175, 150), (110, 65, 45)])[DISC * 1])
BLACK, WHITE, RED, BLUE = (0, 0, 0), (255, 255, 255), (250, 50, 83), (50, 183, 250)


def painted(labels, *paints):
    return PIL.Image.fromarray(np.uint8(paints)[labels * 1])


def opened(folder, picture, name="mask.png", **options):
    picture.save(folder / name, **options)
    return open_mask(folder / name, PHOTO)


def blurred(picture, how):
    return picture.resize((113, 85), how).resize(picture.size, how)


SAVERS = {
    "exact": lambda folder, picture: opened(folder, picture),
    "reduced to a palette": lambda folder, picture: opened(folder, picture.quantize()),
    "bilinear": lambda folder, picture: opened(folder, blurred(picture, PIL.Image.Resampling.BILINEAR)),
    "lanczos": lambda folder, picture: opened(folder, blurred(picture, PIL.Image.Resampling.LANCZOS)),
    "soft palette": lambda folder, picture: opened(folder, blurred(picture, PIL.Image.Resampling.BILINEAR).quantize()),
    "jpeg 100": lambda folder, picture: opened(folder, picture, "mask.jpg", quality=100),
    "jpeg 60": lambda folder, picture: opened(folder, picture, "mask.jpg", quality=60),
    "webp": lambda folder, picture: opened(folder, picture, "mask.webp"),
    "once jpeg": lambda folder, picture: (
        picture.save(folder / "a.jpg") or opened(folder, PIL.Image.open(folder / "a.jpg"))
    ),
}


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize(
    "paints",
    [
        (0, 255),
        (0, 128),
        (255, 0),
        (30, 215),
        (BLACK, RED),
        (WHITE, RED),
        (BLUE, BLACK),
        ((68, 1, 84), (253, 231, 36)),
        ((120, 70, 30), (128, 0, 0)),
    ],
    ids=str,
)
def test_any_two_colours_are_one_class_however_they_were_saved(tmp_path, paints, saver):
    mask = SAVERS[saver](tmp_path, painted(DISC, *paints))
    assert mask.values() == [1]
    assert np.mean(mask.labels != DISC) < (0.006 if saver != "exact" else 1e-9)


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("paints", [(0, 255, 128), (BLACK, RED, BLUE), (WHITE, RED, BLUE)], ids=str)
def test_several_colours_are_classes_however_they_were_saved(tmp_path, paints, saver):
    mask = SAVERS[saver](tmp_path, painted(LABELS, *paints))
    first, second = mask.labels[45, 60], mask.labels[90, 125]
    assert mask.values() == sorted([first, second])
    assert np.mean(mask.labels != np.array([0, first, second])[LABELS]) < (0.012 if saver != "exact" else 1e-9)


def test_a_small_spot_in_a_jpeg_is_a_class_of_its_own(tmp_path):
    labels = DISC + 2 * ball(SHAPE, (90, 125), 5)
    mask = opened(tmp_path, painted(labels, BLACK, RED, BLUE), "mask.jpg")
    assert sorted(np.bincount(mask.labels.ravel())[1:]) == pytest.approx([81, DISC.sum()], rel=0.1)


def test_a_line_one_pixel_wide_keeps_its_colour(tmp_path):
    labels = DISC * 1
    labels[100, 10:150] = 2
    mask = opened(tmp_path, painted(labels, BLACK, RED, BLUE))
    assert {entry.name: (mask.labels == entry.value).sum() for entry in mask.classes} == {
        "#fa3253": DISC.sum(),
        "#32b7fa": 140,
    }


@pytest.mark.parametrize(
    "paints",
    [
        ((0, 0, 0, 0), (0, 0, 0, 255)),
        ((255, 255, 255, 0), (255, 255, 255, 255)),
        ((9, 200, 9, 0), (255, 0, 0, 100)),
        ((0, 0, 0, 255), (0, 0, 0, 0)),
        ((255, 0), (255, 255)),
    ],
    ids=str,
)
def test_transparency(tmp_path, paints):
    assert np.array_equal(opened(tmp_path, painted(DISC, *paints)).labels, DISC)


def test_colours_on_a_transparent_ground_and_a_lesion_cut_out_of_its_photo(tmp_path):
    assert len(opened(tmp_path, painted(LABELS, (0, 0, 0, 0), (*RED, 255), (*BLUE, 255))).values()) == 2
    noise = np.random.default_rng(0).integers(60, 200, (*SHAPE, 3), np.uint8)
    assert np.array_equal(opened(tmp_path, PIL.Image.fromarray(np.dstack([noise, DISC * np.uint8(255)]))).labels, DISC)


def test_what_cannot_be_told_is_refused(tmp_path, lesion):
    with pytest.raises(SlimSegError, match="any may be the background; paint that black"):
        opened(tmp_path, painted(np.indices(SHAPE)[1] < 80, RED, BLUE))
    for name in ("photo.png", "photo.jpg"):
        with pytest.raises(SlimSegError, match="choose the mask, not the image"):
            opened(tmp_path, PIL.Image.fromarray(lesion[0].pixels), name)


@pytest.mark.parametrize("palette", [False, True])
def test_a_void_value_beside_ten_classes(tmp_path, palette):
    values = np.uint8([*range(11), 255, 255, 0, 0, 0]).repeat(10)[None].repeat(120, 0)
    picture = PIL.Image.fromarray(values)
    if palette:
        picture.putpalette([0, 0, 0, *np.random.default_rng(0).integers(0, 256, 765).tolist()])
    mask = opened(tmp_path, picture)
    assert np.array_equal(mask.labels, values % 255)
    assert np.array_equal(mask.vouched, values != 255)


@pytest.mark.parametrize("size", [(80, 60), (53, 40), (480, 360)])
def test_another_size_of_the_same_aspect_is_scaled(tmp_path, size, caplog):
    mask = opened(tmp_path, PIL.Image.fromarray(DISC).resize(size))
    assert np.argwhere(mask.labels).mean(0) == pytest.approx(np.argwhere(DISC).mean(0), abs=0.75)
    assert mask.labels.sum() == pytest.approx(DISC.sum(), rel=0.03)
    assert "was scaled" in caplog.text
    with pytest.raises(SlimSegError, match="use the mask of this image"):
        opened(tmp_path, PIL.Image.fromarray(DISC[:100]))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_may_be_drawn_before_or_after_the_exif_turn(tmp_path, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(PHOTO.pixels).save(tmp_path / "a.png", exif=exif)
    photo = open_image(tmp_path / "a.png")
    truth = photo.pixels[..., 0] < 150
    for drawn in (DISC, truth):
        PIL.Image.fromarray(drawn).save(tmp_path / "mask.png")
        assert np.array_equal(open_mask(tmp_path / "mask.png", photo).labels, truth)


def test_where_the_photo_cannot_tell_the_turn_only_our_own_mask_is_trusted(tmp_path):
    photo = Photo("a", PHOTO.pixels * 0, exif_orientation=3)
    PIL.Image.fromarray(DISC).save(tmp_path / "mask.png")
    with pytest.raises(SlimSegError, match="before or after the turn"):
        open_mask(tmp_path / "mask.png", photo)
    assert np.array_equal(open_mask(*save_mask(Mask(DISC), tmp_path / "ours.png"), photo).labels, DISC)


def test_our_mask_keeps_its_classes_when_a_paint_program_reorders_its_palette(tmp_path):
    classes = class_table({1: "lesion", 2: "ink"})
    with PIL.Image.open(*save_mask(Mask(LABELS, classes), tmp_path / "ours.png")) as ours:
        text = PIL.PngImagePlugin.PngInfo()
        text.add_itxt(*next(iter(ours.text.items())))
        for edited in (ours.remap_palette([0, 2, 1]), ours.convert("RGB")):
            mask = opened(tmp_path, edited, pnginfo=text)
            assert (mask.classes, mask.labels.tolist()) == (classes, LABELS.tolist())


def data_set(root, *masks):
    for folder in ("images", "masks"):
        (root / folder).mkdir()
    for number, mask in enumerate(masks):
        PIL.Image.fromarray(PHOTO.pixels).save(root / f"images/{number}.png")
        mask.save(root / f"masks/{number}.png")


def areas(root):
    dataset = read_dataset(root)
    masks = [dataset.open(case)[1] for case in dataset.cases]
    return [{entry.name: int((mask.labels == entry.value).sum()) for entry in mask.classes} for mask in masks]


def test_a_colour_is_one_class_in_all_of_a_data_set(tmp_path):
    data_set(tmp_path, painted(LABELS, BLACK, RED, BLUE), painted(DISC, BLACK, RED))
    disc, spot = DISC.sum(), (LABELS == 2).sum()
    assert areas(tmp_path) == [{"#fa3253": disc, "#32b7fa": spot}, {"#fa3253": disc}]
    (tmp_path / "labelmap.txt").write_text(
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\nink:50,183,250::\nmole:250,50,83::\n"
    )
    assert areas(tmp_path) == [{"mole": disc, "ink": spot}, {"mole": disc, "ink": 0}]


def test_a_grey_is_one_class_in_all_of_a_data_set(tmp_path):
    data_set(tmp_path, painted(LABELS, 0, 128, 255), painted(DISC, 0, 255))
    dataset = read_dataset(tmp_path)
    assert [dataset.open(case)[1].values() for case in dataset.cases] == [[128, 255], [255]]


def test_255_is_what_the_data_set_says(tmp_path):
    data_set(tmp_path, painted(LABELS, 0, 1, 255), painted(DISC, 0, 255))
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"mole": 1, "ink": 255}}))
    assert areas(tmp_path) == [{"mole": DISC.sum(), "ink": (LABELS == 2).sum()}, {"mole": 0, "ink": DISC.sum()}]
