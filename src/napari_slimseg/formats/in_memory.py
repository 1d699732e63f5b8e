"""Images and masks that other libraries hold in memory, and the way back to them.

No library is imported to recognise its objects: whoever has one has imported it already.
"""

import sys
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL.ExifTags
import PIL.Image
from numpy.typing import ArrayLike

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.opening import mask_of, open_image, open_mask, without_white
from napari_slimseg.formats.sources import scan_of
from napari_slimseg.formats.volume import Target, Volume, checked_shape, explaining, native
from napari_slimseg.images import Geometry, Image, Mask, Photo, Scan
from napari_slimseg.images.alignment import aligned
from napari_slimseg.images.geometry import LPS_TO_RAS
from napari_slimseg.images.mask import as_labels

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage
    from SimpleITK import Image as ItkImage

type Foreign = str | PathLike[str] | SpatialImage | ItkImage | PIL.Image.Image | ArrayLike | tuple[ArrayLike, ArrayLike]

_MOST_CHANNELS = 4


def as_image(image: Image | Foreign, affine: ArrayLike | None = None) -> Image:
    """Make a `Scan` or a `Photo` of what another library holds.

    Parameters
    ----------
    image
        A path; a nibabel, SimpleITK or PIL image; a photo's array of (rows, columns) or (rows, columns, channels);
        or a scan's as ``(array, affine)``. It is not changed.
    affine
        For a 3D array: the 4×4 matrix from its indices to RAS millimetres, as nibabel has it.

    Returns
    -------
    Scan or Photo

    Examples
    --------
    >>> as_image(np.zeros((64, 64, 20)), np.diag([0.8, 0.8, 2.5, 1])).geometry.spacing
    (2.5, 0.8, 0.8)
    """
    if affine is not None:
        if not isinstance(image, np.ndarray):
            raise SlimSegError(f"An affine goes with a NumPy array, not with a {type(image).__name__}; leave it out.")
        image = image, affine
    if isinstance(image, Image):
        return image
    if isinstance(image, str | PathLike):
        return open_image(image)
    with explaining("The image"):
        if isinstance(image, PIL.Image.Image):
            from napari_slimseg.formats import photo, pictures

            return photo.from_picture("photo", pictures.picture_of(image, in_place=False))
        content = _content(image)
        if isinstance(content, Volume):
            return scan_of("scan", content)
        if content.ndim == 3 and content.shape[2] > _MOST_CHANNELS:
            raise SlimSegError(f"an array of shape {content.shape} is no photo, and as a scan it needs its affine")
    return Photo.from_array("photo", content)


def as_mask(mask: Mask | Foreign, image: Image | Foreign | None = None) -> Mask:
    """Make a `Mask` of what another library holds.

    Parameters
    ----------
    mask
        Any type that `as_image` takes. A bare array has the shape and the axis order of `image`, as that is given.
    image
        What to lay the mask on. One that does not fit is refused.

    Returns
    -------
    Mask
        On the grid of `image`, or else on its own.
    """
    return mask_on(mask, None if image is None else as_image(image), image)


def mask_on(mask: Mask | Foreign, target: Image | Mask | None, original: object) -> Mask:
    """`as_mask`, for a `target` that was made of the caller's `original`."""
    if isinstance(mask, str | PathLike):
        return open_mask(Path(mask), target)
    if not isinstance(mask, Mask):
        with explaining("The mask"):
            mask = _foreign_mask(mask, target, original)
    mask = without_white(mask)
    return mask if target is None else aligned(mask, target, "The mask")


def _foreign_mask(mask: Foreign, target: Image | Mask | None, original: object) -> Mask:
    if isinstance(mask, PIL.Image.Image):
        from napari_slimseg.formats import photo, pictures

        return photo.mask_from_picture("The mask", pictures.picture_of(mask, in_place=False), Target(target))
    content = _content(mask)
    if isinstance(content, Volume):
        return mask_of(content)
    if target is None or isinstance(original, Image | Mask):
        return Mask(as_labels(content))
    if isinstance(target, Photo) and isinstance(original, PIL.Image.Image):
        from napari_slimseg.formats.pictures import turned

        return Mask(turned(as_labels(content), target.exif_orientation))
    if target.geometry is None:
        return Mask(as_labels(content))
    stored = content.T if _is_itk(original) else content
    if stored.shape != target.geometry.stored_shape:
        raise SlimSegError(f"its shape, {content.shape}, is not that of its image's array")
    return mask_of(Volume(stored, target.geometry))


def convert_like(result: Mask | np.ndarray, image: Image | Foreign) -> Any:
    """Give a result back in the type and the axis order that its image came in.

    Parameters
    ----------
    result
        A mask, or one class's map from `probabilities`.
    image
        What was passed to get it.

    Returns
    -------
    object
        For a nibabel, SimpleITK or PIL image, another on the same grid. For anything else a NumPy array, which for a
        scan's file has nibabel's order of axes.

    Examples
    --------
    >>> array, affine = np.zeros((64, 64, 20)), np.eye(4)
    >>> convert_like(Mask(np.zeros((20, 64, 64), bool)), (array, affine)).shape
    (64, 64, 20)
    """
    ours = as_image(image)
    values = aligned(result, ours, "The mask").labels if isinstance(result, Mask) else result
    if np.shape(values) != ours.shape:
        raise SlimSegError(f"The result has shape {np.shape(values)}, not {ours.shape}; give the image that it is of.")
    if isinstance(image, Image):
        return values
    if isinstance(ours, Scan):
        values = ours.geometry.as_stored(values)
    elif isinstance(image, PIL.Image.Image):
        from napari_slimseg.formats.pictures import turned_back

        picture = PIL.Image.fromarray(turned_back(values, ours.exif_orientation))
        picture.getexif()[PIL.ExifTags.Base.Orientation] = ours.exif_orientation
        return picture
    return _wrapped(values, image, is_scan=isinstance(ours, Scan))


def _wrapped(stored: np.ndarray, original: Any, *, is_scan: bool) -> Any:
    if _is_nibabel(original):
        wrapped = type(original)(stored.reshape(original.shape), original.affine, original.header)
        wrapped.set_data_dtype(stored.dtype)
        return wrapped
    if _is_itk(original):
        wrapped = sys.modules["SimpleITK"].GetImageFromArray(stored.T if is_scan else stored)
        wrapped.CopyInformation(original)
        return wrapped
    return stored.copy("K")  # Without the negative strides of a flip, which torch refuses.


def _is_nibabel(value: object) -> bool:
    return "nibabel" in sys.modules and isinstance(value, sys.modules["nibabel"].spatialimages.SpatialImage)


def _is_itk(value: object) -> bool:
    return "SimpleITK" in sys.modules and isinstance(value, sys.modules["SimpleITK"].Image)


def _content(source: Any) -> Volume | np.ndarray:
    """A volume with its place in the patient, or a bare array."""
    if _is_nibabel(source):
        from napari_slimseg.formats import nifti

        return nifti.from_nibabel(source)
    if _is_itk(source):
        return _from_itk(source)
    if isinstance(source, tuple) and len(source) == 2:
        values, affine = map(_array, source)
        if values.ndim != 3 or affine.shape != (4, 4):
            raise SlimSegError(f"a scan is a 3D array with a 4×4 affine, not {values.shape} with {affine.shape}")
        return Volume(values, Geometry(checked_shape(values.shape), affine.astype(float)))
    return _array(source)


def _from_itk(image: Any) -> Volume | np.ndarray:
    values = _array(sys.modules["SimpleITK"].GetArrayFromImage(image))
    if image.GetDimension() == 2:
        return values
    if values.ndim != 3:
        raise SlimSegError("it has several frames or channels; extract the one that you want")
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return Volume(values.T, Geometry(values.T.shape, LPS_TO_RAS @ affine))


def _array(source: object) -> np.ndarray:
    values = np.asarray(source)
    if values.dtype.kind not in "biuf" or values.ndim < 2:
        raise SlimSegError(
            f"it is a {type(source).__name__}; give a path, a nibabel, SimpleITK or PIL image, or an array of numbers"
        )
    return native(values)
