"""Fine-tuning from Python."""

from collections.abc import Iterable
from functools import partial
from os import PathLike

from napari_slimseg.images import Image, Mask
from napari_slimseg.images.alignment import aligned
from napari_slimseg.jobs import finish
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import load_model
from napari_slimseg.training.job import training
from napari_slimseg.training.request import Request


def fine_tune(
    model: Model | str | PathLike[str],
    cases: Iterable[tuple[Image, Mask]],
    *,
    seconds: float = 20,
    output: str | PathLike[str] | None = None,
    device: str = "auto",
) -> Model:
    """Teach a model some corrections, and return the new model. The old one is not changed.

    Parameters
    ----------
    model
        A model, its name or its folder.
    cases
        Images with their masks. Only where a mask is `vouched` for is it learned from. Classes are matched
        to the model's by name, and a new one extends the model.
    seconds
        How long to train.
    output
        The new model's folder. By default, a new name in the user's store.

    Returns
    -------
    Model
        Its ``card.verdict`` compares it with its parent on labels that were held back; None if there were too few.
    """
    parent = model if isinstance(model, Model) else load_model(model)
    request = Request.of(parent, parent.card.grid.kind, output=output or None, device=device, minutes=seconds / 60)
    return finish(training(request, [partial(_on_one_grid, image, mask) for image, mask in cases]))


def _on_one_grid(image: Image, mask: Mask) -> tuple[Image, Mask]:
    return image, aligned(mask, image, f"The mask of {image.name}")
