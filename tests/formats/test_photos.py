import io
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image
import pydicom
import pytest
import tifffile
from PIL import ImageCms, ImageFilter

from napari_slimseg import Mask, SlimSegError, open_image, open_mask, save_mask
from napari_slimseg.formats.datasets import find_cases
from napari_slimseg.formats.guessing import is_study
from napari_slimseg.images.classes import class_table

GREY = np.add.outer(np.arange(0, 200, 10), np.arange(30)).astype(np.uint8)
REGION = GREY > 100
COLOURS = np.dstack([GREY, GREY // 2, 255 - GREY])


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        *((f"a.{ending}", PIL.Image.fromarray(GREY).convert("RGB")) for ending in ("png", "bmp", "TIF")),
        *(("a.png", PIL.Image.fromarray(GREY).convert(mode)) for mode in ("L", "LA", "P", "RGBA")),
        ("a.tiff", PIL.Image.fromarray(GREY).convert("CMYK")),
        ("a.png", PIL.Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("a.tif", PIL.Image.fromarray((GREY / 255 * 4095).round().astype(np.uint16))),
        ("a.tif", PIL.Image.fromarray((GREY / 255).astype(np.float32))),
    ],
)
def test_every_way_to_store_a_picture_gives_the_same_pixels(tmp_path, name, picture):
    picture.save(tmp_path / name)
    assert np.array_equal(open_image(tmp_path / name).pixels, np.dstack([GREY] * 3))


@pytest.mark.parametrize("ending", ["jpg", "png", "tif"])
def test_a_mask_matches_the_photo_as_shown_and_carries_no_exif(tmp_path, ending):
    exif = PIL.Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "Musterfrau"
    PIL.Image.fromarray(np.rot90(GREY)).save(
        tmp_path / f"a.{ending}", exif=exif, **({"quality": 100} if ending == "jpg" else {})
    )
    photo = open_image(tmp_path / f"a.{ending}")
    assert np.abs(photo.pixels[..., 0].astype(int) - GREY).max() <= 2
    (saved,) = save_mask(Mask(REGION.astype(np.uint8)), tmp_path / "a_seg.png")
    assert np.array_equal(PIL.Image.open(saved), REGION * 255)
    assert b"Musterfrau" not in saved.read_bytes()


@pytest.mark.parametrize(
    "picture",
    [
        PIL.Image.fromarray(REGION),
        PIL.Image.fromarray(REGION.astype(np.uint8)),
        PIL.Image.fromarray(REGION.astype(np.uint16) * 65535),
        *(PIL.Image.fromarray(REGION).convert("L").convert(mode) for mode in ("L", "P", "RGB", "RGBA")),
        PIL.Image.fromarray(REGION[..., None] * np.uint8([200, 0, 0])),
    ],
)
def test_every_way_to_store_one_class(tmp_path, picture):
    picture.save(tmp_path / "mask.png")
    assert np.array_equal(open_mask(tmp_path / "mask.png").labels, REGION)


def test_soft_edges_are_cut_with_a_notice(tmp_path, caplog):
    PIL.Image.fromarray(REGION).convert("L").filter(ImageFilter.GaussianBlur(1)).save(tmp_path / "mask.png")
    assert np.mean(open_mask(tmp_path / "mask.png").labels == REGION) > 0.99
    assert "soft edges" in caplog.text


@pytest.mark.parametrize("names", [{5: "é"}, {1: "a", 255: "b"}, {2: "a", 9: "absent", 300: "c"}])
def test_names_and_numbers_survive(tmp_path, names):
    labels = np.where(REGION, max(names), min(names) * (GREY > 50))
    back = open_mask(*save_mask(Mask(labels, class_table(names)), tmp_path / "mask.png"))
    assert np.array_equal(back.labels, labels)
    assert back.classes == class_table(names)


def test_a_foreign_palette_gives_class_numbers(tmp_path):
    picture = PIL.Image.fromarray(GREY // 80)
    picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    picture.save(tmp_path / "mask.png")
    mask = open_mask(tmp_path / "mask.png")
    assert np.array_equal(mask.labels, GREY // 80)
    assert mask.classes[1].colour == "#008000"


def test_bad_pictures(tmp_path):
    picture = PIL.Image.fromarray(GREY)
    picture.save(tmp_path / "stack.tif", save_all=True, append_images=[picture])
    picture.save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-40])
    (tmp_path / "page.png").write_text("<html>")
    picture.save(tmp_path / "huge.bmp")
    content = (tmp_path / "huge.bmp").read_bytes()
    (tmp_path / "huge.bmp").write_bytes(content[:18] + (60000).to_bytes(4, "little") * 2 + content[26:])
    causes = {
        "stack.tif": "stack of pages",
        "cut.jpg": "truncated",
        "page.png": "not a JPEG",
        "huge.bmp": "170 megapixels",
    }
    for name, cause in causes.items():
        with pytest.raises(SlimSegError, match=f"{name} .*{cause}"):
            open_image(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "kind"), [("a.webp", "WEBP"), ("a.avif", "AVIF"), ("a.jfif", "JPEG"), ("a.jpg", "WEBP"), ("a", "JPEG")]
)
def test_photos_as_phones_and_browsers_save_them(tmp_path, name, kind):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(GREY)).convert("RGB").save(tmp_path / name, kind, quality=95, exif=exif)
    assert np.abs(open_image(tmp_path / name).pixels - GREY[..., None].astype(int)).mean() < 2


def test_heic_is_turned_once():
    """The file holds skin with a dark square at the top left, stored on its side."""
    pixels = open_image(Path(__file__).with_name("turned.heic")).pixels
    assert pixels.shape == (64, 96, 3)
    assert pixels[[10, 50], 10] == pytest.approx(np.array([(110, 65, 45), (222, 175, 150)]), abs=4)


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("name", ["a.png", "a.tif", "planes.tif"])
def test_colour_of_more_than_8_bits(tmp_path, name, bits):
    deep = (COLOURS / 255 * (2**bits - 1)).round().astype(np.uint16)
    if name == "a.png":
        (tmp_path / name).write_bytes(imagecodecs.png_encode(deep))
    else:
        stored = np.rot90(deep) if name == "a.tif" else np.moveaxis(np.rot90(deep), 2, 0)
        tifffile.imwrite(tmp_path / name, stored, photometric="rgb", compression="lzw", extratags=[(274, "H", 1, 6)])
    assert np.array_equal(open_image(tmp_path / name).pixels, COLOURS)


def test_a_colour_profile_is_applied_and_a_damaged_one_is_named(tmp_path, caplog):
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    PIL.Image.fromarray(COLOURS).save(tmp_path / "plain.png", icc_profile=bytes(profile))
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    profile[red], profile[blue] = profile[blue], profile[red]
    PIL.Image.fromarray(COLOURS[..., ::-1]).save(tmp_path / "swapped.png", icc_profile=bytes(profile))
    PIL.Image.fromarray(COLOURS).save(tmp_path / "damaged.png", icc_profile=b"nonsense")
    for name in ("plain", "swapped", "damaged"):
        assert np.abs(open_image(tmp_path / f"{name}.png").pixels - COLOURS.astype(int)).max() <= 1
    assert caplog.messages == ["damaged.png has a damaged colour profile, so its colours are taken as sRGB."]


@pytest.mark.parametrize(("modality", "jpeg"), [("XC", True), ("DMS", False), ("OT", False)])
def test_each_dicom_photo_in_a_folder_is_a_case(tmp_path, modality, jpeg):
    for name in "ab":
        dataset = pydicom.Dataset()
        dataset.Modality, dataset.SOPClassUID = modality, pydicom.uid.SecondaryCaptureImageStorage
        dataset.set_pixel_data(COLOURS, "RGB", 8)
        if jpeg:
            PIL.Image.fromarray(COLOURS).save(stream := io.BytesIO(), "JPEG", quality=98, subsampling=1)
            dataset.PixelData = pydicom.encaps.encapsulate([stream.getvalue()])
            dataset.PhotometricInterpretation = "YBR_FULL_422"
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
        dataset.save_as(tmp_path / f"{name}.dcm", enforce_file_format=True)
    PIL.Image.fromarray(REGION).save(tmp_path / "b_segmentation.png")
    (first, second), problems = find_cases(tmp_path)
    assert (first.masks, second.masks, problems) == ((), (tmp_path / "b_segmentation.png",), [])
    assert np.abs(first.image.open().pixels - COLOURS.astype(int)).mean() < 2
    assert is_study(tmp_path)
