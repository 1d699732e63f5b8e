"""Colour profiles. Models and measurements take sRGB."""

import io
import logging
from functools import lru_cache
from itertools import product

import numpy as np
import PIL.Image
from PIL import ImageCms

log = logging.getLogger(__name__)

_TEST_COLOURS = np.array([list(product((0, 40, 128, 255), repeat=3))], np.uint8)
# Published sRGB profiles differ from each other by this many levels.
_SAME_COLOUR = 4
_MODE_OF_SPACE = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}


def in_srgb(picture: PIL.Image.Image, profile: bytes | None, name: str) -> np.ndarray:
    """The pixels of an RGB, grey or CMYK picture, which a notice calls `name`. Without a profile they are sRGB."""
    try:
        transform = _to_srgb(profile) if profile else None
    except (ImageCms.PyCMSError, OSError, KeyError):
        log.warning("%s has a damaged colour profile, so its colours are taken as sRGB.", name)
        transform = None
    if transform:
        picture = transform.apply(
            picture if picture.mode == transform.input_mode else picture.convert(transform.input_mode)
        )
    return np.asarray(picture if picture.mode in ("RGB", "L") else picture.convert("RGB"))


@lru_cache(maxsize=8)
def _to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, which most cameras embed, and which would only cost time."""
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    mode = _MODE_OF_SPACE[source.profile.xcolor_space]
    # Without its cache of the last pixel, threads can share a transform.
    transform = ImageCms.buildTransform(
        source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
    )
    if mode != "RGB":
        return transform
    moved = np.asarray(transform.apply(PIL.Image.fromarray(_TEST_COLOURS)), int) - _TEST_COLOURS
    return transform if np.abs(moved).max() > _SAME_COLOUR else None
