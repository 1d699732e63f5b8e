"""Photos, upright and in sRGB, and our own PNG masks of them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import PIL.Image
from PIL import PngImagePlugin
from pydantic import TypeAdapter

from napari_slimseg.formats.colour import in_srgb
from napari_slimseg.formats.names import stem
from napari_slimseg.formats.painted import as_shown, painted_mask
from napari_slimseg.formats.pictures import DEEP_MODES, Picture, load_picture
from napari_slimseg.formats.volume import Target, Writers
from napari_slimseg.images import ClassTable, Mask, Photo
from napari_slimseg.images.classes import default_colour
from napari_slimseg.images.mask import as_labels

_CLASSES_KEY = "slimseg classes 1"
_CLASSES = TypeAdapter(ClassTable)
_WHITE = 255


def read(path: Path) -> Photo:
    return replace(from_picture(path.name, load_picture(path)), name=stem(path))


def from_picture(name: str, picture: Picture) -> Photo:
    image = picture.image
    if image.mode in DEEP_MODES:
        values = np.asarray(image)
    else:
        plain = image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGBA").convert("RGB")
        values = in_srgb(plain, image.info.get("icc_profile"), name)
    return Photo(name, Photo.from_array("", values).pixels, picture.orientation or 1, picture.camera)


def read_mask(path: Path, target: Target) -> Mask:
    return mask_from_picture(path.name, load_picture(path), target)


def mask_from_picture(name: str, picture: Picture, target: Target) -> Mask:
    image = picture.image
    if _CLASSES_KEY not in image.info:
        mask = painted_mask(picture, name, target.values)
        return mask if picture.orientation else as_shown(mask, target.image, name)
    classes = _CLASSES.validate_json(image.info[_CLASSES_KEY])
    if image.mode in DEEP_MODES or (image.mode == "P" and _has_our_palette(image, classes)):
        return Mask(as_labels(np.asarray(image)), classes)
    # Another program may have edited it and kept our classes.
    mask = painted_mask(picture, name)
    value_of = {entry.colour: entry.value for entry in classes}
    if len(classes) == 1 and len(mask.values()) <= 1:
        return mask.renumbered(dict.fromkeys(mask.values(), classes[0].value), classes)
    if all(entry.colour in value_of for entry in mask.classes):
        return mask.renumbered({entry.value: value_of[entry.colour] for entry in mask.classes}, classes)
    return mask


def _has_our_palette(image: PIL.Image.Image, classes: ClassTable) -> bool:
    palette = bytes(image.getpalette() or ())
    return all(tuple(palette[3 * entry.value : 3 * entry.value + 3]) == entry.rgb for entry in classes)


def writers(mask: Mask, path: Path) -> Writers:
    return {path: partial(write_mask, mask)}


def write_mask(mask: Mask, stream: BinaryIO) -> None:
    """Write one class as 0/255, and several as a palette of their numbers."""
    values = {entry.value for entry in mask.classes}.union(mask.values())
    if len(values) == len(mask.classes) <= 1:
        picture = PIL.Image.fromarray((mask.labels > 0).view(np.uint8) * np.uint8(_WHITE))
    elif max(values) > _WHITE:
        picture = PIL.Image.fromarray(mask.labels.astype(np.uint16))
    else:
        picture = PIL.Image.fromarray(mask.labels.astype(np.uint8))
        colours = {entry.value: entry.colour for entry in mask.classes}
        palette = "".join(colours.get(value, default_colour(value))[1:] for value in range(1, _WHITE + 1))
        picture.putpalette(bytes.fromhex("000000" + palette))
    text = PngImagePlugin.PngInfo()
    text.add_itxt(_CLASSES_KEY, _CLASSES.dump_json(mask.classes).decode())
    picture.save(stream, "PNG", pnginfo=text, compress_level=1)
