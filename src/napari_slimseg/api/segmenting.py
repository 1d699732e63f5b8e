"""Running a model from a script."""

from os import PathLike

from numpy.typing import ArrayLike

from napari_slimseg.formats.in_memory import Foreign, as_image
from napari_slimseg.images import Image, Mask
from napari_slimseg.inference.maps import ProbabilityMaps
from napari_slimseg.inference.segmenting import Options, Quality, segmenting
from napari_slimseg.jobs import finish
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import default_model, load_model


def segment(
    image: Image | Foreign,
    model: Model | str | PathLike[str] | None = None,
    *,
    affine: ArrayLike | None = None,
    device: str = "auto",
    quality: Quality = "fast",
    force: bool = False,
) -> Mask:
    """Segment a scan or a photo.

    Parameters
    ----------
    image
        From `open_image`; or a path, a nibabel, SimpleITK or PIL image, or an array.
    model
        A model, its name or its folder. By default, the best shipped one for this kind of image.
    affine
        For a scan's array: the 4×4 matrix from its indices to RAS millimetres.
    device
        "auto", "cpu", "cuda" or "mps".
    quality
        "best" averages four views and, for a shipped organ model, both families. It is several times slower.
    force
        Run even if the image does not suit the model, in place of raising `UnsuitableImageError`.

    Returns
    -------
    Mask
        On the image's own grid, with the model's classes. `convert_like` gives it the type of `image`.
    """
    options, image = Options(device, quality, force), as_image(image, affine)
    return finish(segmenting(image, _chosen(model, image), options))[0]


def probabilities(
    image: Image | Foreign,
    model: Model | str | PathLike[str] | None = None,
    *,
    affine: ArrayLike | None = None,
    device: str = "auto",
    quality: Quality = "fast",
    force: bool = False,
) -> ProbabilityMaps:
    """Find how likely each class is in each voxel or pixel.

    Parameters
    ----------
    image, model, affine, device, quality, force
        As for `segment`.

    Returns
    -------
    ProbabilityMaps
        A mapping from each class's name to its map.
    """
    options, image = Options(device, quality, force), as_image(image, affine)
    _, prediction = finish(segmenting(image, _chosen(model, image), options))
    return ProbabilityMaps(image.shape, [prediction])


def _chosen(model: Model | str | PathLike[str] | None, image: Image) -> Model:
    return default_model(image.kind) if model is None else load_model(model)
