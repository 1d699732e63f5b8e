"""Single files: opening an image or a mask, and saving the mask in hand or its measurements."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari_slimseg.analysis.measurements import measure
from napari_slimseg.analysis.tables import Row
from napari_slimseg.editing.importing import imported
from napari_slimseg.errors import FileError, UnsuitableImageError
from napari_slimseg.formats import open_mask, save_mask
from napari_slimseg.formats.opening import list_images
from napari_slimseg.formats.sources import Source
from napari_slimseg.images import Image, Mask
from napari_slimseg.study.autosaves import LoneWork
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench


def refuse_input(path: Path, images: Iterable[Path | None]) -> None:
    if any(image and image.resolve() == path.resolve() for image in images):
        raise FileError(path, "is an open image, which is never overwritten; choose another name")


class Files:
    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench

    def open_image(
        self,
        path: Path,
        choose: Callable[[Sequence[Source]], Sequence[Source]] = list,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        """Open a file or a DICOM folder. Where that holds several images, `choose` picks among them."""
        bench = self._bench

        def read(sources: list[Source]) -> None:
            chosen = choose(sources) if len(sources) > 1 else sources
            for source in chosen:
                bench.tasks.start(source, "open", as_job(source.open, "Opening"), partial(show, source.path))

        def show(origin: Path, image: Image) -> None:
            bench.add_image(image, origin)
            then()

        bench.say("")
        bench.tasks.start(path, "list", as_job(partial(list_images, [path.absolute()]), "Opening"), read)

    def open_mask(self, path: Path, case: Case | None = None) -> None:
        case = case or self._bench.need_case()
        job = as_job(partial(open_mask, path, case.image), "Opening")
        self._bench.say("")
        self._bench.tasks.start(case, "segment", job, partial(self.use_mask, case))

    def use_mask(self, case: Case, mask: Mask) -> None:
        """Make a mask on the case's grid its mask, in place of the one that it has, as one undo step."""
        case.commit_stroke()
        is_blank = case.annotation.is_blank
        case.replace_mask(imported(case.image, mask, case.annotation.keeper, case.annotation.labels))
        if is_blank and isinstance(case.work, LoneWork):
            case.work.superseded(case.annotation.revision)  # It is no edit, and exists elsewhere.
        elif not is_blank:
            self._bench.add_notice("That is this case's mask now. Undo brings the earlier one back.")

    def save_mask(self, path: Path, case: Case | None = None) -> None:
        """The user has agreed to replace the file that `path` names, and no other."""
        write = self.mask_writer(case or self._bench.need_case(), path)

        def done(written: list[Path]) -> None:
            self._bench.add_notice(f"Saved {', '.join(file.name for file in written)}.")

        self._bench.say("")
        self._bench.tasks.start(path, "save", as_job(write, "Saving"), done)

    def mask_writer(self, case: Case, path: Path) -> Callable[[], list[Path]]:
        """Copy the mask now, and return the function that writes it, on any thread."""
        refuse_input(path, (other.path for other in self._bench.cases))
        case.commit_stroke()
        snapshot = case.annotation.copy()

        def write() -> list[Path]:
            written = save_mask(snapshot.exported_mask(), path, overwrite=path.exists())
            if isinstance(case.work, LoneWork) and path.suffix.lower() != ".stl":
                case.work.superseded(snapshot.revision)
            return written

        return write

    def measure(self, then: Callable[[list[Row]], object], *, force: bool = False) -> None:
        """Measure the mask in hand as it is when the job starts. Ask again after each edit."""
        if (case := self._bench.case) is None:
            self._bench.tasks.cancel(self, "measure")
            then([])
            return

        def work() -> list[Row] | None:
            snapshot = case.annotation.snapshot()
            if snapshot is None:
                return None
            scale, rule = case.work.scale, snapshot.schema.lesion_rule(case.image.kind)
            rows = measure(case.image, snapshot.mask, scale.pixel_mm if scale else None, force=force, rule=rule)
            return [{**row, **scale.columns} for row in rows] if scale else rows

        def failed(error: Exception) -> None:
            then([])
            self._bench.report(error)
            if isinstance(error, UnsuitableImageError):
                self._bench.say(str(error), {"Measure anyway": partial(self.measure, then, force=True)})

        job = as_job(work)
        self._bench.tasks.start(
            self, "measure", job, lambda rows: rows is None or then(rows), quiet=True, failed=failed
        )

    def stop_measuring(self) -> None:
        self._bench.tasks.cancel(self, "measure")
