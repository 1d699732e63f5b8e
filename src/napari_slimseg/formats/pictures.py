"""Decoding a picture by its content, whatever its name says, and turning it as its EXIF tag says."""

import struct
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

import numpy as np
import PIL.Image
from PIL import ExifTags, ImageOps

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Photo

MOST_PIXELS = 170_000_000
DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "F")

_PLUGINS = {"JPEG": "Jpeg", "PNG": "Png", "BMP": "Bmp", "TIFF": "Tiff", "WEBP": "WebP", "AVIF": "Avif"}
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# A PNG's bit depth and colour type, for 16-bit RGB and RGBA.
_DEEP_COLOUR_PNG = (b"\x10\x02", b"\x10\x06")
# For each EXIF orientation: whether rows and columns swap, and the axes that are then flipped.
_TURNS = {2: (0, (1,)), 3: (0, (0, 1)), 4: (0, (0,)), 5: (1, ()), 6: (1, (1,)), 7: (1, (0, 1)), 8: (1, (0,))}
# A phone has several lenses under one name, and each gives another scale.
_CAMERA_TAGS = {
    ExifTags.Base.Make: "{}",
    ExifTags.Base.Model: "{}",
    ExifTags.Base.FocalLength: "at {} mm",
    ExifTags.Base.DigitalZoomRatio: "zoomed {}×",
}


@dataclass(frozen=True)
class Picture:
    """An upright `image`, and the `orientation` by which it was turned; None if it had no such tag."""

    image: PIL.Image.Image
    orientation: int | None
    is_lossy: bool
    camera: str = ""


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise SlimSegError(f"it claims more than {MOST_PIXELS // 10**6} megapixels; scale it down")


def turned(stored: np.ndarray, orientation: int) -> np.ndarray:
    """Pixels as a file with this EXIF orientation is shown."""
    swaps, flips = _TURNS.get(orientation, (0, ()))
    return np.flip(stored.swapaxes(0, 1) if swaps else stored, flips)


def turned_back(upright: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `turned`."""
    swaps, flips = _TURNS.get(orientation, (0, ()))
    flipped = np.flip(upright, flips)
    return flipped.swapaxes(0, 1) if swaps else flipped


def load_picture(path: Path) -> Picture:
    # Given a name, Pillow maps an uncompressed TIFF into memory, and then turns it wrongly.
    with path.open("rb") as stream:
        start = stream.read(64)
        stream.seek(0)
        return picture_of(_decode(stream, start), in_place=True)


def picture_of(image: PIL.Image.Image, *, in_place: bool) -> Picture:
    is_lossy = image.format not in ("PNG", "BMP", "TIFF", None) or image.info.get("compression") == "jpeg"
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    camera = _camera(image.getexif())
    upright = ImageOps.exif_transpose(image, in_place=in_place) or image
    return Picture(upright, orientation if orientation in range(1, 9) else None, is_lossy, camera)


def _camera(exif: PIL.Image.Exif) -> str:
    """As `Photo.camera`. Tags that are damaged cost only themselves."""
    words = []
    with suppress(OSError, ValueError, TypeError, struct.error):
        for tag, form in _CAMERA_TAGS.items():
            if value := exif.get(tag) or exif.get_ifd(ExifTags.IFD.Exif).get(tag):
                words += form.format(value).replace("\0", " ").split()
    return " ".join(words)


def _decode(stream: BinaryIO, start: bytes) -> PIL.Image.Image:
    if start[4:8] == b"ftyp" and any(brand in start[8:32] for brand in _HEIC_BRANDS):
        return _decode_heic(stream)
    if start.startswith(_TIFF_STARTS) and (deep := _decode_deep_tiff(stream)):
        return deep
    stream.seek(0)
    image = _open(stream, start)
    check_size(*image.size)
    if image.format == "PNG" and start[24:26] in _DEEP_COLOUR_PNG:
        return _decode_deep_png(stream, image)
    return image


def _open(stream: BinaryIO, start: bytes) -> PIL.Image.Image:
    """`PIL.Image.open` would warn from 89 megapixels, which cameras exceed. `MOST_PIXELS` takes the place of that."""
    for name, plugin in _PLUGINS.items():
        import_module(f"PIL.{plugin}ImagePlugin")
        factory, accepts = PIL.Image.OPEN[name]
        if accepts and accepts(start) is True:
            return factory(stream, "")
    raise ValueError("it is not a JPEG, PNG, BMP, TIFF, WebP, AVIF or HEIC picture")


def _decode_heic(stream: BinaryIO) -> PIL.Image.Image:
    """libheif turns the picture itself."""
    import pi_heif

    container = pi_heif.open_heif(stream)
    check_size(*container.size)
    return container.to_pillow()


def _decode_deep_tiff(stream: BinaryIO) -> PIL.Image.Image | None:
    """Pillow would keep only each colour's high byte, which leaves 12 bits nearly black. None for other TIFFs."""
    import tifffile

    with tifffile.TiffFile(stream, name="picture.tif") as file:
        page, *others = file.pages[:2]
        assert isinstance(page, tifffile.TiffPage)
        check_size(page.imagewidth, page.imagelength)
        if others and others[0].shape == page.shape:
            raise SlimSegError("it is a stack of pages; save one page, or save a scan as NIfTI")
        if page.photometric != tifffile.PHOTOMETRIC.RGB or page.bitspersample == 8:
            return None
        image = _from_deep(np.moveaxis(page.asarray(), page.axes.index("S"), -1))
        image.info["icc_profile"] = page.iccprofile
        if orientation := page.tags.valueof("Orientation"):
            image.getexif()[ExifTags.Base.Orientation] = int(orientation)
        return image


def _decode_deep_png(stream: BinaryIO, shallow: PIL.Image.Image) -> PIL.Image.Image:
    import imagecodecs

    stream.seek(0)
    image = _from_deep(imagecodecs.png_decode(stream.read()))
    image.info = shallow.info
    return image


def _from_deep(values: np.ndarray) -> PIL.Image.Image:
    image = PIL.Image.fromarray(Photo.from_array("", values).pixels)
    if values.shape[2] == 4:
        image.putalpha(PIL.Image.fromarray(Photo.from_array("", values[..., 3]).pixels[..., 0]))
    return image
