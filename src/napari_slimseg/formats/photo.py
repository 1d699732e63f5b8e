"""JPEG, PNG, BMP and TIFF. Photos and their masks are both turned as their EXIF tag says."""

import logging
import warnings
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import PIL.Image
from PIL import ImageOps, PngImagePlugin
from pydantic import TypeAdapter

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.names import stem
from napari_slimseg.formats.volume import Writers
from napari_slimseg.images import ClassTable, Image, LabelClass, Mask, Photo
from napari_slimseg.images.classes import default_colour
from napari_slimseg.images.mask import as_labels

log = logging.getLogger(__name__)

MOST_PIXELS = 170_000_000
_CLASSES_KEY = "slimseg classes 1"
_DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "F")

# Pillow warns from 89 megapixels, which cameras exceed; MOST_PIXELS takes the place of that.
warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning, append=True)


def _load_upright(path: Path) -> PIL.Image.Image:
    too_large = SlimSegError(f"it claims more than {MOST_PIXELS // 10**6} megapixels; scale it down")
    try:
        # Given a name, Pillow maps an uncompressed TIFF into memory, and then turns it wrongly.
        with path.open("rb") as stream, PIL.Image.open(stream, formats=("JPEG", "PNG", "BMP", "TIFF")) as picture:
            size = picture.size
            if size[0] * size[1] > MOST_PIXELS:
                raise too_large
            if picture.format == "TIFF" and getattr(picture, "is_animated", False):
                picture.seek(1)
                if picture.size == size:
                    raise SlimSegError("it is a stack of pages; save one page, or save a scan as NIfTI")
                picture.seek(0)
            ImageOps.exif_transpose(picture, in_place=True)
            return picture
    except PIL.Image.DecompressionBombError as error:
        raise too_large from error
    except PIL.UnidentifiedImageError as error:
        raise ValueError("it is not a JPEG, PNG, BMP or TIFF picture") from error


def read(path: Path) -> Photo:
    picture = _load_upright(path)
    plain = picture.mode in ("RGB", *_DEEP_MODES)
    return Photo.from_array(stem(path), np.asarray(picture if plain else picture.convert("RGBA")))


def read_mask(path: Path, _target: Image | Mask | None) -> Mask:
    picture = _load_upright(path)
    classes = TypeAdapter(ClassTable).validate_json(picture.info.get(_CLASSES_KEY, "[]"))
    if _CLASSES_KEY in picture.info and picture.mode in ("P", *_DEEP_MODES):
        return Mask(as_labels(np.asarray(picture)), classes)
    if picture.mode in _DEEP_MODES:
        values = as_labels(np.asarray(picture))
        return Mask(values if classes else _binary_or_classes(path, values), classes)
    if picture.mode == "P" and (classes or _has_colour(picture)):
        values = np.asarray(picture)
        return Mask(values, classes or _palette_classes(picture, Mask(values).values()))
    if picture.mode not in ("1", "L") and _has_colour(picture):
        if picture.convert("RGB").getcolors(2) is None:
            raise SlimSegError("it has several colours but no class numbers; save it as a grey or palette PNG")
        return Mask((np.asarray(picture.convert("RGB")).max(2) > 0).astype(np.uint8))
    values = _binary_or_classes(path, np.asarray(picture.convert("L")))
    return Mask(as_labels(values.astype(np.uint16) * classes[0].value) if len(classes) == 1 else values, classes)


def _has_colour(picture: PIL.Image.Image) -> bool:
    return picture.convert("RGBA").convert("RGB").convert("HSV").getchannel("S").getbbox() is not None


def _palette_classes(picture: PIL.Image.Image, values: list[int]) -> ClassTable:
    palette = bytes(picture.getpalette() or ()).ljust(768, b"\0")
    return tuple(
        LabelClass(value=value, name=f"class {value}", colour="#" + palette[3 * value : 3 * value + 3].hex())
        for value in values
    )


def _binary_or_classes(path: Path, grey: np.ndarray) -> np.ndarray:
    """Black and white means one class, even with soft edges. A few other greys are class numbers."""
    white, present = np.iinfo(grey.dtype).max, Mask(grey).values()
    soft = len(present) > 8 and present[-1] > 0.95 * white
    if soft:
        log.warning("%s has soft edges; it is cut at mid-grey.", path.name)
    return (grey > white // 2).astype(np.uint8) if soft or present == [white] else grey


def writers(mask: Mask, path: Path) -> Writers:
    return {path: partial(write_mask, mask)}


def write_mask(mask: Mask, stream: BinaryIO) -> None:
    """Write one class as 0/255, and several as a palette of their numbers."""
    values = {entry.value for entry in mask.classes}.union(mask.values())
    if len(values) == len(mask.classes) <= 1:
        picture = PIL.Image.fromarray((mask.labels > 0).view(np.uint8) * np.uint8(255))
    elif max(values) > 255:
        picture = PIL.Image.fromarray(mask.labels.astype(np.uint16))
    else:
        picture = PIL.Image.fromarray(mask.labels.astype(np.uint8))
        colours = {entry.value: entry.colour for entry in mask.classes}
        palette = "".join(colours.get(value, default_colour(value))[1:] for value in range(1, 256))
        picture.putpalette(bytes.fromhex("000000" + palette))
    text = PngImagePlugin.PngInfo()
    text.add_itxt(_CLASSES_KEY, TypeAdapter(ClassTable).dump_json(mask.classes).decode())
    picture.save(stream, "PNG", pnginfo=text, compress_level=1)
