"""The classes in a picture that another program saved as a mask: which colours are meant, and which is background."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import PIL.Image

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.paints import Paints, find_paints
from napari_slimseg.formats.pictures import DEEP_MODES, Picture, turned
from napari_slimseg.images import Image, LabelClass, Mask, Photo
from napari_slimseg.images.alignment import same_aspect
from napari_slimseg.images.mask import as_labels

log = logging.getLogger(__name__)

VOID = 255
# Below this, a grey is a class's number, and no one's choice of a visible paint.
_FIRST_VISIBLE_GREY = 64
_BLACK = 24
_LEAST_BLACK_BORDER = 0.02
_LEAST_BORDER = 2 / 3
_PIXELS_TO_COMPARE = 256
_SAME_PLACEMENT = 0.97
_OUTLINE_WIDTH = 11
# In levels of 255.
_LEAST_CONTRAST = 5
_CLEARLY_BETTER = 1.05


def painted_mask(picture: Picture, name: str, numbers: Collection[int] = ()) -> Mask:
    """Read a picture, which notices call `name`. Its greys are taken as they are where they are all known `numbers`."""
    image = picture.image
    if image.mode == "P" and (mask := _from_palette(image, name, numbers)):
        return mask
    values, visible = _channels(image)
    if visible is not None:
        return _from_transparent(values, visible, picture, name)
    if values.ndim == 2 and not picture.is_lossy:
        present = set(Mask(values).values())
        if present <= set(numbers):
            return Mask(values)
        if (
            len(present) == 1
            and min(present) >= _FIRST_VISIBLE_GREY
            and (_border(values) == 0).mean() >= _LEAST_BLACK_BORDER
        ):
            return Mask(values > 0)
        if present != {VOID} and all(value < _FIRST_VISIBLE_GREY for value in present - {VOID}):
            return _with_void(Mask(values), name) if VOID in present else Mask(values)
    paints = find_paints(values, is_lossy=picture.is_lossy)
    if paints is None:
        raise SlimSegError("it has no even patches of colour, as a mask has; choose the mask, not the image")
    return _labelled(paints, _background(paints, name), name)


def _channels(image: PIL.Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """Greys, or colours where there are any; and which pixels are visible, unless all are."""
    if image.mode in DEEP_MODES:
        return as_labels(np.asarray(image)), None
    visible = None
    if image.mode not in ("1", "L", "RGB") or (image.mode == "RGB" and image.has_transparency_data):
        image = image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
        if alpha.min() < alpha.max() / 2:
            visible = alpha > alpha.max() / 2
    if image.mode in ("1", "L"):
        return np.asarray(image if image.mode == "L" else image.convert("L")), None
    red, green, blue = (np.asarray(image.getchannel(band)) for band in "RGB")
    is_grey = np.array_equal(red, green) and np.array_equal(red, blue)
    return (red if is_grey else np.dstack([red, green, blue])), visible


def _from_palette(image: PIL.Image.Image, name: str, numbers: Collection[int]) -> Mask | None:
    """A palette's indices are class numbers, unless a paint program merely reduced the colours."""
    mask = Mask(np.asarray(image))
    palette = np.frombuffer(bytes(image.getpalette() or ()).ljust(768, b"\0"), np.uint8).reshape(-1, 3)
    present = mask.values()
    if not np.ptp(palette[[0, *present]], axis=1).any() and not set(present) <= set(numbers):
        return None
    least_border = _LEAST_BORDER if palette[0].any() else _LEAST_BLACK_BORDER * (len(present) == 1)
    if (_border(mask.labels) == 0).mean() < least_border:
        return None
    if len(present) > 2 and VOID not in present:
        paints = find_paints(palette[mask.labels], is_lossy=False)
        if paints is None or paints.is_soft:
            return None
    if VOID in present and len(present) > 1 and VOID not in numbers:
        mask = _with_void(mask, name)
        present.remove(VOID)
    classes = (LabelClass(value=value, name=f"class {value}", colour=_hex(palette[value])) for value in present)
    return replace(mask, classes=tuple(classes))


def _from_transparent(values: np.ndarray, visible: np.ndarray, picture: Picture, name: str) -> Mask:
    """What is transparent counts as one more colour. A lesion that was cut out of its photo is one class."""
    is_black = np.atleast_3d(values).max(2) < _BLACK
    if is_black[visible].all():
        is_hole = _border(~visible).mean() < _LEAST_BLACK_BORDER
        return Mask(~visible if is_hole else visible)
    shown = np.where(visible if values.ndim == 2 else visible[..., None], values, 0).astype(values.dtype)
    paints = find_paints(shown, is_lossy=picture.is_lossy)
    if paints is None or not np.isin(shown[visible], paints.colours).mean() > _LEAST_BORDER:
        return Mask(visible)
    return _labelled(paints, int(paints.colours.sum(1).argmin()), name)


def _with_void(mask: Mask, name: str) -> Mask:
    log.warning("%s has the void value %d; those pixels belong to no class, and are not scored or learnt.", name, VOID)
    return mask.ignoring(VOID)


def _border(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _hex(colour: np.ndarray) -> str:
    return "#" + bytes(colour.astype(np.uint8)).hex()


def _background(paints: Paints, name: str) -> int | None:
    """Black, unless another colour surrounds it; and else the colour that runs along most of the border."""
    shares = np.bincount(_border(paints.indices), minlength=len(paints.colours)) / len(_border(paints.indices))
    brightness = paints.colours.max(1)
    darkest, widest = int(brightness.argmin()), int(shares.argmax())
    has_black = brightness[darkest] < _BLACK
    if has_black and shares[darkest] >= _LEAST_BLACK_BORDER:
        return darkest
    if len(paints.colours) == 1 and paints.colours.shape[1] == 1:
        return None
    if shares[widest] < _LEAST_BORDER:
        if has_black:
            return darkest
        if paints.colours.shape[1] == 1 and len(paints.colours) > 2:
            return None
        raise SlimSegError("none of its colours runs around the border, so any may be the background; paint that black")
    if has_black:
        log.warning("%s is black within a lighter ground; the ground is taken for the background.", name)
    return widest


def _labelled(paints: Paints, background: int | None, name: str) -> Mask:
    """One grey is class 1, several keep their numbers, and colours are classes named after them."""
    if paints.is_soft:
        log.warning("%s has soft edges; each such pixel goes to the nearest colour beside it.", name)
    drawn = [index for index in range(len(paints.colours)) if index != background]
    table = np.zeros(len(paints.colours), int)
    table[drawn] = range(1, len(drawn) + 1)
    classes = []
    if paints.colours.shape[1] == 3:
        for value, colour in enumerate(map(_hex, paints.colours[drawn]), 1):
            classes.append(LabelClass(value=value, name=colour if len(drawn) > 1 else "class 1", colour=colour))
    elif len(drawn) > 1:
        table[drawn] = paints.colours[drawn, 0].clip(1)
    is_in_order = np.array_equal(table, range(len(table)))
    return Mask(paints.indices if is_in_order else as_labels(table)[paints.indices], tuple(classes))


def as_shown(mask: Mask, photo: Image | Mask | None, name: str) -> Mask:
    """Turn a mask that was drawn on the pixels as they are stored, by a program that ignored the photo's EXIF tag."""
    if not isinstance(photo, Photo) or photo.exif_orientation == 1:
        return mask
    vouched = None if mask.vouched is None else turned(mask.vouched, photo.exif_orientation)
    other = replace(mask, labels=turned(mask.labels, photo.exif_orientation), vouched=vouched)
    if not same_aspect(other.shape, photo.shape):
        return mask
    if same_aspect(mask.shape, photo.shape) and not _fits_better(other, mask, photo):
        return mask
    log.warning("%s was drawn on the photo's pixels as they are stored, and was turned as the photo is.", name)
    return other


def _fits_better(first: Mask, second: Mask, photo: Photo) -> bool:
    """Where the shapes cannot tell, the placement that better divides the photo's colours is the true one."""

    def thinned(values: np.ndarray) -> np.ndarray:
        rows, columns = (
            np.linspace(0, length - 1, _PIXELS_TO_COMPARE).round().astype(int) for length in values.shape[:2]
        )
        return values[np.ix_(rows, columns)]

    regions = [thinned(mask.labels) > 0 for mask in (first, second)]
    if np.count_nonzero(regions[0] & regions[1]) >= _SAME_PLACEMENT * np.count_nonzero(regions[0] | regions[1]):
        return False
    colours = thinned(photo.pixels).astype(float)
    ours, theirs = (_contrasts(colours, region) for region in regions)
    if (ours > _CLEARLY_BETTER * theirs).all() and ours[0] > _LEAST_CONTRAST:
        return True
    if (theirs > _CLEARLY_BETTER * ours).all() and theirs[0] > _LEAST_CONTRAST:
        return False
    raise SlimSegError(
        "its photo is turned by an EXIF tag, and it may have been drawn before or after the turn; "
        "save the photo without that tag, lying as the mask does"
    )


def _contrasts(colours: np.ndarray, region: np.ndarray) -> np.ndarray:
    """How far the mean colours inside and outside a region lie apart: over the whole photo, and along its outline."""
    from scipy import ndimage

    if region.all() or not region.any():
        return np.zeros(2)
    outline = ndimage.maximum_filter(region, _OUTLINE_WIDTH) & ~ndimage.minimum_filter(region, _OUTLINE_WIDTH)
    pairs = ((region, ~region), (outline & region, outline & ~region))
    return np.array([np.linalg.norm(colours[inside].mean(0) - colours[outside].mean(0)) for inside, outside in pairs])
