"""Training and fine-tuning from a script."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path

from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.in_memory import Foreign, as_image, mask_on
from napari_slimseg.images import Image, Mask
from napari_slimseg.inference.devices import check_device
from napari_slimseg.jobs import Progress, finish
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import load_model
from napari_slimseg.study.lessons import lessons_in
from napari_slimseg.training.examples import Case
from napari_slimseg.training.job import training
from napari_slimseg.training.request import Request

type Cases = Iterable[tuple[Image | Foreign, Mask | Foreign]] | str | PathLike[str]


def fine_tune(
    model: Model | str | PathLike[str],
    cases: Cases,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    settings: Mapping[str, object] | None = None,
    progress: Callable[[Progress], object] | None = None,
    output: str | PathLike[str] | None = None,
    device: str = "auto",
) -> Model:
    """Teach a model some corrections, and return the new model. The old one is not changed.

    Parameters
    ----------
    model
        A model, its name or its folder.
    cases
        Pairs of an image and its mask, as `as_image` and `as_mask` take them, or the folder of a study or a data set.
        Only where a mask is `vouched` for is it learned from. Classes are matched to the model's by name, or else by
        number, and a new one extends it.
    steps, seconds
        How much to train. By default, the recipe's steps, which teach as much on any machine.
    settings
        Changes to the recipe, by the keys of ``slimseg train --list-settings``.
    progress
        Is called with the `stage` and the share of it that is `done`. In the stage "Training" that also has the
        step's `number` and `loss`, the `seconds_left`, and now and then the held-back Dice as `score`.
    output
        The new model's folder. By default, a new name in the user's store.
    device
        "auto", "cpu", "cuda" or "mps".

    Returns
    -------
    Model
        Its ``card.verdict`` compares it with `model` on labels that were held back.
    """
    parent = load_model(model)
    settings = _with_budget(settings, steps, seconds)
    request = Request.from_settings(parent, parent.card.grid.kind, None, settings, output or None, device)
    return _trained(request, _lessons(cases), progress)


def train(
    cases: Cases,
    *,
    recipe: str | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    settings: Mapping[str, object] | None = None,
    progress: Callable[[Progress], object] | None = None,
    output: str | PathLike[str] | None = None,
    device: str = "auto",
) -> Model:
    """Train a new model. If that is cut short, the same call with the same `output` resumes it.

    Parameters
    ----------
    cases, steps, seconds, progress, output, device
        As for `fine_tune`.
    recipe
        A named way to train. By default "ct" or "photo", by the first image.
    settings
        Changes to the recipe or the network, such as ``{"architecture": "unet-euler", "batch": 4}``.

    Returns
    -------
    Model
    """
    lessons = _lessons(cases)
    kind = lessons[0]()[0].kind
    request = Request.from_settings(None, kind, recipe, _with_budget(settings, steps, seconds), output or None, device)
    return _trained(request, lessons, progress)


def _with_budget(settings: Mapping[str, object] | None, steps: int | None, seconds: float | None) -> dict[str, object]:
    changes = dict(settings or {})
    if steps is not None:
        changes["steps"] = steps
    if seconds is not None:
        if not seconds > 0:
            raise SlimSegError(f"Training cannot take {seconds} seconds; give more than 0.")
        changes["minutes"] = seconds / 60
    return changes


def _lessons(cases: Cases) -> list[Case]:
    if isinstance(cases, str | PathLike):
        return lessons_in(Path(cases))[0]
    pairs = list(cases)
    if not (pairs and all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs)):
        raise SlimSegError("Each case is an image with its mask; write even a single one as [(image, mask)].")
    return [partial(_on_one_grid, image, mask) for image, mask in pairs]


def _trained(request: Request, lessons: list[Case], progress: Callable[[Progress], object] | None) -> Model:
    check_device(request.device)
    return finish(training(request, lessons), progress or (lambda _: None))


def _on_one_grid(image: Image | Foreign, mask: Mask | Foreign) -> tuple[Image, Mask]:
    ours = as_image(image)
    return ours, mask_on(mask, ours, image)
