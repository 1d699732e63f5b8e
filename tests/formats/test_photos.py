import numpy as np
import PIL.Image
import pytest
from PIL import ImageFilter

from napari_slimseg import Mask, SlimSegError, open_image, open_mask, save_mask
from napari_slimseg.images.classes import class_table

GREY = np.add.outer(np.arange(0, 200, 10), np.arange(30)).astype(np.uint8)
REGION = GREY > 100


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
