"""Fine-tuning from a script."""

from collections.abc import Iterable
from functools import partial
from os import PathLike

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.in_memory import Foreign, as_image, mask_on
from napari_slimseg.images import Image, Mask
from napari_slimseg.inference.devices import check_device
from napari_slimseg.jobs import finish
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import load_model
from napari_slimseg.training.job import training
from napari_slimseg.training.request import Request


def fine_tune(
    model: Model | str | PathLike[str],
    cases: Iterable[tuple[Image | Foreign, Mask | Foreign]],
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
        Pairs of an image and its mask, as `as_image` and `as_mask` take them. Only where a mask is `vouched` for is
        it learned from. Classes are matched to the model's by name, or else by number, and a new one extends it.
    seconds
        How long to train.
    output
        The new model's folder. By default, a new name in the user's store.
    device
        "auto", "cpu", "cuda" or "mps".

    Returns
    -------
    Model
        Its ``card.verdict`` compares it with its parent on labels that were held back; None if there were too few.
    """
    check_device(device)
    if not seconds > 0:
        raise SlimSegError(f"Training cannot take {seconds} seconds; give more than 0.")
    pairs = list(cases)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise SlimSegError("Each case is an image with its mask; write even a single one as [(image, mask)].")
    parent = load_model(model)
    request = Request.of(parent, parent.card.grid.kind, output=output or None, device=device, minutes=seconds / 60)
    return finish(training(request, [partial(_on_one_grid, image, mask) for image, mask in pairs]))


def _on_one_grid(image: Image | Foreign, mask: Mask | Foreign) -> tuple[Image, Mask]:
    ours = as_image(image)
    return ours, mask_on(mask, ours, image)
