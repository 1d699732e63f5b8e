"""Segmenting many files into a folder, here or on a Dask cluster. One bad file stops nothing."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_slimseg.errors import FileError, SlimSegError, UnsuitableImageError
from napari_slimseg.formats.cases import survey
from napari_slimseg.formats.listing import list_files, with_unique_names
from napari_slimseg.formats.names import MASK_FORMATS, usual_ending
from napari_slimseg.formats.opening import is_chosen
from napari_slimseg.formats.saving import format_for, refuse_existing, save_mask
from napari_slimseg.formats.sources import Source
from napari_slimseg.images import Scan
from napari_slimseg.inference.receipts import Receipt
from napari_slimseg.inference.segmenting import Options, segmenting
from napari_slimseg.jobs import Progress, finish, in_threads, usable_cores
from napari_slimseg.models.store import default_model, load_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What to do with every case. The model goes by name or folder, so that a cluster's workers find their own."""

    model: str | None = None
    options: Options = Options()
    format: str | None = None
    flips: tuple[int, ...] = ()
    overwrite: bool = False


@dataclass(frozen=True)
class Task:
    source: Source
    output: Path
    request: Request
    among_inputs: bool = False


@dataclass(frozen=True)
class Outcome:
    task: Task
    problem: str | None = None
    skipped: bool = False


def plan(
    inputs: Sequence[Path], folder: Path, request: Request, series: str | None = None
) -> tuple[list[Task], list[FileError]]:
    """Give each image its output, mirroring the inputs' sub-folders. Masks that lie among the images are not images."""
    inputs = list(dict.fromkeys(Path(os.path.abspath(path)) for path in inputs))
    folder = Path(os.path.abspath(folder))
    folders = [path for path in inputs if path.is_dir()]
    listing = list_files((path for path in inputs if path not in folders), strays_allowed=False)
    sources, problems = list(with_unique_names(listing.sources)), listing.problems
    problems += [FileError(path, "is a mask, not an image; choose its image") for path in listing.masks]
    for root in folders:
        found = survey(root, partial(_is_input, root, folder))
        if masks := [mask for case in found.cases for mask in case.masks] + found.unpaired:
            log.warning("Passed over %d masks among the images, such as %s.", len(masks), masks[0].name)
        sources += [case.image for case in found.cases]
        problems += found.problems
        if not found.cases and not found.problems:
            problems.append(FileError(root, "holds no scan or photo; choose another folder"))
    if series is not None:
        if not any(is_chosen(source, series) for source in sources):
            raise SlimSegError(
                f"There is no series {series!r}; choose from {', '.join(source.name for source in sources)}."
            )
        sources = [source for source in sources if not source.description or is_chosen(source, series)]
    if not sources:
        return [], problems
    base = Path(
        os.path.commonpath([*folders, *(source.path.parent for source in sources if source.path not in folders)])
    )
    images = {source.path.resolve() for source in sources}
    tasks: dict[str, Task] = {}
    for source in sources:
        ending = MASK_FORMATS[request.format] if request.format else usual_ending(source.kind)
        output = folder / source.path.relative_to(base).parent / f"{source.name}_seg{ending}"
        among_inputs = output.parent == source.path.parent or any(map(output.is_relative_to, folders))
        rival = tasks.setdefault(str(output).casefold(), Task(source, output, request, among_inputs)).source
        if rival.path != source.path:
            problems.append(FileError(source.path, f"would share its mask with {rival.path}; rename one"))
        elif output.resolve() in images:
            del tasks[str(output).casefold()]
            problems.append(FileError(output, "is an input, and is never overwritten; choose another output folder"))
    return list(tasks.values()), problems


def _is_input(root: Path, output: Path, path: Path) -> bool:
    return root.is_relative_to(output) or not path.is_relative_to(output)


def run_here(tasks: Sequence[Task], watch: Callable[[Task, Progress], object]) -> Iterator[Outcome]:
    """Work on several cases at once, so that one is read or written while another is in the network."""
    at_once = usable_cores() if all(task.source.kind == "photo" for task in tasks) else 2
    return in_threads(lambda task: run_task(task, lambda progress: watch(task, progress)), tasks, at_once)


def run_on_cluster(tasks: Sequence[Task], scheduler: str) -> Iterator[Outcome]:
    """The workers need this package, and the files at the same paths. Dask redoes the case of a worker that dies."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise SlimSegError("A cluster needs Dask's scheduler; install napari-slimseg[cluster].") from error
    try:
        client = Client(scheduler)
    except (OSError, ValueError) as error:
        raise SlimSegError(f"No Dask scheduler answers at {scheduler}; check the address.") from error
    with client:
        task_of = {client.submit(run_task, task, pure=False): task for task in tasks}
        for future in as_completed(task_of):
            task, failure = task_of[future], future.exception()
            yield (
                Outcome(task, f"{task.source.path} failed on the cluster ({failure}).") if failure else future.result()
            )


def run_task(task: Task, watch: Callable[[Progress], object] = lambda _: None) -> Outcome:
    source, request = task.source, task.request
    try:
        model = load_model(request.model) if request.model else default_model(source.kind)
        format_for(task.output, source.kind)
        receipt = Receipt(source.path, task.output, [model.digest, request.options.quality, sorted(request.flips)])
        if not request.overwrite:
            if receipt.shows_done():
                return Outcome(task, skipped=True)
            refuse_existing(task.output)
        elif task.among_inputs and task.output.exists() and not receipt.shows_untouched():
            raise FileError(task.output, "lies among the inputs and is not as we wrote it, so it is kept; move it away")
        image = source.open()
        for axis in request.flips:
            image = image.flip(axis) if isinstance(image, Scan) else image
        mask, _ = finish(segmenting(image, model, request.options), watch)
        receipt.write(None)
        receipt.write(save_mask(mask, task.output, overwrite=request.overwrite))
    except UnsuitableImageError as error:
        return Outcome(task, f"{source.path}: {error} To run anyway, add --force.")
    except SlimSegError as error:
        return Outcome(task, str(error) if isinstance(error, FileError) else f"{source.path}: {error}")
    except MemoryError:
        return Outcome(task, f"{source.path} does not fit in memory; close other programs or crop it.")
    return Outcome(task)
