"""Segmenting files and folders into a folder of masks: which mask goes where, and what may be replaced."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path

from napari_slimseg.atomic import unwritable
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.cases import survey
from napari_slimseg.formats.listing import list_files, with_unique_names
from napari_slimseg.formats.names import meant, some_names, usual_ending
from napari_slimseg.formats.opening import is_chosen
from napari_slimseg.formats.saving import format_for, refuse_existing, save_maps, save_mask
from napari_slimseg.formats.sources import Source
from napari_slimseg.formats.table import Format
from napari_slimseg.images import Image, Scan
from napari_slimseg.inference.batch import Result, merged
from napari_slimseg.inference.maps import ProbabilityMaps
from napari_slimseg.inference.receipts import Receipt
from napari_slimseg.inference.runtimes import runtime_for
from napari_slimseg.inference.segmenting import Options
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import default_model, load_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What to do with every case.

    Attributes
    ----------
    models
        To run in turn; by default the best for each image. Names or folders, so that workers find their own.
    format
        By default the usual one for each image.
    flips
        Upright axes along which the scans' headers are wrong.
    probabilities
        Whether to save them beside each mask.
    """

    models: tuple[str, ...] = ()
    options: Options = Options()
    format: Format | None = None
    flips: tuple[int, ...] = ()
    overwrite: bool = False
    probabilities: bool = False


@dataclass(frozen=True)
class FileTask:
    """The `batch.Task` that writes one image's mask to `output`, which may lie `among_inputs`."""

    source: Source
    output: Path
    request: Request
    among_inputs: bool = False

    @property
    def options(self) -> Options:
        return self.request.options

    def models(self) -> Sequence[Model]:
        return [load_model(name) for name in self.request.models] or [default_model(self.source.kind)]

    @cached_property
    def _receipt(self) -> Receipt:
        """Made before the image is read, so that a file which changes meanwhile is not taken for done."""
        digests = "+".join(model.digest for model in self.models())
        method: list[object] = [digests, self.options.quality, sorted(self.request.flips)]
        return Receipt(self.source, self.output, [*method, "probabilities"] if self.request.probabilities else method)

    @property
    def _probabilities(self) -> Path:
        return self.output.with_name(f"{self.source.name}_probabilities.npz")

    def open(self) -> Image | None:
        format_for(self.output, self.source.kind)
        receipt = self._receipt
        if not self.request.overwrite:
            if receipt.shows_done():
                return None
            refuse_existing(self.output)
            if self.request.probabilities:
                refuse_existing(self._probabilities)
        elif self.among_inputs and self.output.exists() and not receipt.shows_untouched():
            raise FileError(self.output, "lies among the inputs and is not as we wrote it, so it is kept; move it away")
        with ThreadPoolExecutor(1) as beside:
            for model in self.models():
                beside.submit(runtime_for, model, self.options.device)  # If that fails, so does running it.
            image = self.source.open()
        if isinstance(image, Scan):
            for axis in self.request.flips:
                image = image.flip(axis)
        return image

    def store(self, image: Image, results: Sequence[Result]) -> None:
        mask = replace(merged(image, results), made_by=" + ".join(result.model.name for result in results))
        beside = []
        if self.request.probabilities:
            maps = ProbabilityMaps(image.shape, [result.prediction for result in results])
            save_maps(maps, image.geometry, self._probabilities)
            beside.append(self._probabilities)
        self._receipt.write(None)
        self._receipt.write(save_mask(mask, self.output, overwrite=self.request.overwrite) + beside)


def plan(
    inputs: Sequence[Path], folder: Path, request: Request, series: str | None = None
) -> tuple[list[FileTask], list[FileError]]:
    """Give each image its output, mirroring the inputs' sub-folders.

    Parameters
    ----------
    inputs
        Files and folders. Masks that lie among a folder's images are not images.
    folder
        For the masks.
    series
        Of several DICOM series, the only one to do.

    Returns
    -------
    tasks, problems
        What can be done, and why the rest cannot.
    """
    inputs = list(dict.fromkeys(meant(Path(os.path.abspath(path))) for path in inputs))
    folder = Path(os.path.abspath(folder))
    _check_output(folder)
    roots = [path for path in inputs if path.is_dir()]
    sources, problems = _find_sources([path for path in inputs if path not in roots], roots, folder)
    if series is not None:
        sources = _of_series(sources, series)
    places = [*roots, *(source.path.parent for source in sources if source.path not in roots)]
    shared = _shared_depth(places)
    images = {os.path.realpath(source.path) for source in sources}
    tasks: dict[str, FileTask] = {}
    for source in sources:
        # Inputs on two of Windows's drives share no folder, so the drive's letter becomes one.
        below = [part.strip(":\\") if part == source.path.anchor else part for part in source.path.parts[shared:-1]]
        ending = request.format.ending if request.format else usual_ending(source.kind)
        output = folder.joinpath(*below, f"{source.name}_seg{ending}")
        among_inputs = _is_among(output, source, roots)
        if os.path.realpath(output) in images:
            problems.append(FileError(output, "is an input, and is never overwritten; choose another output folder"))
            continue
        rival = tasks.setdefault(str(output).casefold(), FileTask(source, output, request, among_inputs)).source
        if rival.path != source.path:
            problems.append(FileError(source.path, f"would share its mask with {rival.path}; rename one"))
    return list(tasks.values()), problems


def gather(done: Sequence[FileTask], folder: Path) -> Path:
    """Write one COCO file for all the masks that are `done`, as most programs want it; return its path."""
    from napari_slimseg.formats.annotations import gather_coco

    folder = Path(os.path.abspath(folder))
    masks = {(task.output.parent.relative_to(folder) / task.source.path.name).as_posix(): task.output for task in done}
    path = folder / "annotations.coco.json"
    gather_coco(masks, path)
    return path


def _shared_depth(folders: list[Path]) -> int:
    levels = zip(*(folder.parts for folder in folders), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _check_output(folder: Path) -> None:
    try:
        os.scandir(folder).close()
    except FileNotFoundError:
        return
    except OSError as error:
        raise unwritable(folder, error) from error


def _find_sources(files: list[Path], roots: list[Path], output: Path) -> tuple[list[Source], list[FileError]]:
    listing = list_files(files, strays_allowed=False)
    sources, problems = list(with_unique_names(listing.sources)), listing.problems
    problems += [FileError(path, "is a mask, not an image; choose its image") for path in listing.masks]
    for root in roots:
        found = survey(root, partial(_is_input, root, output))
        if masks := [mask for case in found.cases for mask in case.masks] + found.unpaired:
            log.warning("Passed over %d masks among the images: %s", len(masks), some_names(masks))
        sources += [case.image for case in found.cases]
        problems += found.problems
        if not found.cases and not found.problems:
            problems.append(FileError(root, "holds no scan or photo; choose another folder"))
    return sources, problems


def _is_input(root: Path, output: Path, path: Path) -> bool:
    return root.is_relative_to(output) or not path.is_relative_to(output)


def _is_among(output: Path, source: Source, roots: list[Path]) -> bool:
    place = Path(os.path.realpath(output.parent))
    return place == source.path.parent.resolve() or any(place.is_relative_to(root.resolve()) for root in roots)


def _of_series(sources: list[Source], series: str) -> list[Source]:
    if not any(is_chosen(source, series) for source in sources):
        names = ", ".join(source.name for source in sources)
        raise SlimSegError(f"There is no series {series!r}; choose from {names}.")
    return [source for source in sources if not source.description or is_chosen(source, series)]
