"""Running several models in turn over many images, here or on a Dask cluster. One bad image stops nothing."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.sources import Source
from napari_slimseg.images import Image, Mask
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.runtimes import Runtime
from napari_slimseg.inference.segmenting import Options, segmenting
from napari_slimseg.jobs import Job, Progress, finish, in_threads, usable_cores
from napari_slimseg.models.model import Model
from napari_slimseg.notices import holding_notices

log = logging.getLogger(__name__)

# One scan is read or written while another is in the network. More would only take memory.
_SCANS_AT_ONCE = 2


@dataclass(frozen=True, eq=False)
class Result:
    """What one model made of one image."""

    model: Model
    mask: Mask
    prediction: Prediction


def segmenting_in_turn(
    image: Image,
    models: Sequence[Model],
    options: Options,
    preview: Callable[[Prediction, Runtime], object] | None = None,
) -> Job[list[Result]]:
    """Run each model on the image. Only the first gets the `preview`, which `segmenting` describes."""
    results: list[Result] = []
    for model in models:
        mask, prediction = yield from segmenting(image, model, options, None if results else preview)
        results.append(Result(model, mask, prediction))
    return results


def merged(image: Image, results: Sequence[Result]) -> Mask:
    """Lay the results over each other in their order, as the viewer does."""
    first, *later = results
    if not later:
        return first.mask
    from napari_slimseg.editing.annotation import Annotation

    annotation = Annotation(image, first.mask)
    for result in later:
        annotation.take_result(result.mask, [result.model.name])
    return replace(annotation.mask(), made_by=", ".join(result.model.name for result in results))


class Task(Protocol):
    """One image of a batch, which knows where its mask goes. For a cluster it must pickle."""

    @property
    def source(self) -> Source: ...

    @property
    def options(self) -> Options: ...

    def models(self) -> Sequence[Model]: ...

    def open(self) -> Image | None:
        """The image as the models should see it; None if there is nothing to do."""

    def store(self, image: Image, results: Sequence[Result]) -> None: ...


@dataclass(frozen=True)
class Outcome[AnyTask: Task]:
    task: AnyTask
    error: SlimSegError | None = None
    skipped: bool = False


def run_task[AnyTask: Task](task: AnyTask, watch: Callable[[Progress], object] = lambda _: None) -> Outcome[AnyTask]:
    try:
        image = task.open()
        if image is None:
            return Outcome(task, skipped=True)
        task.store(image, finish(segmenting_in_turn(image, task.models(), task.options), watch))
    except SlimSegError as error:
        return Outcome(task, error)
    except MemoryError:
        return Outcome(task, FileError(task.source.path, "does not fit in memory; close other programs or crop it"))
    return Outcome(task)


def run_here[AnyTask: Task](
    tasks: Sequence[AnyTask], watch: Callable[[AnyTask, Progress], object]
) -> Generator[Outcome[AnyTask], None, None]:
    """Run the tasks on threads, and give their outcomes in order. `watch` is called on those threads."""
    only_photos = all(task.source.kind == "photo" for task in tasks)
    at_once = usable_cores() if only_photos else _SCANS_AT_ONCE
    return in_threads(lambda task: run_task(task, lambda progress: watch(task, progress)), tasks, at_once)


def _run_on_worker[AnyTask: Task](task: AnyTask) -> tuple[Outcome[AnyTask], list[str]]:
    """Nobody reads a worker's log, so its notices travel back with the outcome."""
    with holding_notices() as notices:
        return run_task(task), notices


def run_on_cluster[AnyTask: Task](tasks: Sequence[AnyTask], scheduler: str) -> Iterator[Outcome[AnyTask]]:
    """The workers need this package, and the files at the same paths. Dask redoes the task of a worker that dies."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise SlimSegError("A cluster needs Dask's scheduler; install napari-slimseg[cluster].") from error
    try:
        client = Client(scheduler)
    except (OSError, ValueError) as error:
        raise SlimSegError(f"No Dask scheduler answers at {scheduler}; check the address.") from error
    with client:
        task_of = {client.submit(_run_on_worker, task, pure=False): task for task in tasks}
        for future in as_completed(task_of):
            task = task_of[future]
            if failure := future.exception():
                yield Outcome(task, FileError(task.source.path, f"failed on the cluster ({failure})"))
                continue
            outcome, notices = future.result()
            for notice in notices:
                log.warning("%s", notice)
            yield outcome
