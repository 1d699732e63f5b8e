"""Running a model over an image."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Image, Mask
from napari_slimseg.inference.cleanup import clean_up
from napari_slimseg.inference.devices import check_device, on_device
from napari_slimseg.inference.ensemble import Ensemble
from napari_slimseg.inference.passes import NETWORKS_DONE, STAGE, in_one_stage, in_two_stages
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.runtimes import Runtime, refiner_for, runtime_for
from napari_slimseg.inference.suitability import check_suitable
from napari_slimseg.jobs import Job, Progress, in_threads, usable_cores
from napari_slimseg.models.arrays import HOST
from napari_slimseg.models.model import Model

log = logging.getLogger(__name__)

Quality = Literal["fast", "best"]
Preview = Callable[[Prediction, Runtime], object]


@dataclass(frozen=True)
class Options:
    """How to run; see `napari_slimseg.segment`. `threads` of 0 takes every core."""

    device: str = "auto"
    quality: Quality = "fast"
    force: bool = False
    threads: int = 0

    def __post_init__(self) -> None:
        check_device(self.device)
        if self.quality not in get_args(Quality):
            raise SlimSegError(f"There is no quality {self.quality!r}; choose from {', '.join(get_args(Quality))}.")


def segmenting(
    image: Image, model: Model, options: Options, preview: Preview | None = None
) -> Job[tuple[Mask, Prediction]]:
    """Segment a scan or a photo.

    Parameters
    ----------
    image, model, options
        See `napari_slimseg.segment`.
    preview
        May fill and show a part of the prediction before the rest is begun.

    Returns
    -------
    mask : Mask
    prediction : Prediction
        The probabilities behind it.
    """
    if not options.force:
        check_suitable(image, model)
    return (yield from on_device(options.device, partial(_segmenting_on, image, model, options, preview)))


def _segmenting_on(
    image: Image, model: Model, options: Options, preview: Preview | None, device: str
) -> Job[tuple[Mask, Prediction]]:
    runtime = _runtime(model, options, device)
    threads = (options.threads or usable_cores()) if runtime.arrays is HOST else 1
    prediction = Prediction.empty(image, model.card, runtime.arrays)
    if preview:
        preview(prediction, runtime)
    network_threads = threads if runtime.threaded else 1
    posture = None if options.force else model.card.posture
    if model.card.refinement and image.kind == "scan":
        refiner = refiner_for(model, device)
        every_plane = options.quality == "best"
        yield from in_two_stages(
            prediction, model.card, runtime, refiner, network_threads, every_plane=every_plane, posture=posture
        )
    else:
        yield from in_one_stage(prediction, runtime, network_threads, posture)
    best = clean_up(prediction.probabilities, model.card, runtime.arrays)

    labels = prediction.blank(prediction.placement.slices.length)
    chunks = prediction.chunks()
    painted = in_threads(lambda chunk: prediction.paint(chunk, labels[chunk.start : chunk.stop], best), chunks, threads)
    for done, _ in enumerate(painted, 1):
        yield Progress(STAGE, NETWORKS_DONE + (1 - NETWORKS_DONE) * done / len(chunks))
    if not labels.any():
        log.warning("%s found nothing in %s; the mask is empty.", model.name, image.name)
    mask = Mask(
        prediction.finished(labels).reshape(image.shape), model.card.classes, image.geometry, made_by=model.name
    )
    return mask, prediction.on_host()


def segmenting_slice(image: Image, model: Model, options: Options, index: int) -> Job[Mask]:
    """Like `segmenting`, for the axial slice `index` alone; see `Prediction.one_slice`."""

    def start(device: str) -> Job[Mask]:
        yield Progress(STAGE, 0)
        runtime = _runtime(model, options, device)
        return Mask(Prediction.empty(image, model.card, runtime.arrays).one_slice(runtime, index), model.card.classes)

    if not options.force:
        check_suitable(image, model)
    return (yield from on_device(options.device, start))


def _runtime(model: Model, options: Options, device: str) -> Runtime:
    return Ensemble(model, device) if options.quality == "best" else runtime_for(model, device)
