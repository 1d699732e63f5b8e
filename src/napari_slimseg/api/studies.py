"""A study's results, from a script. Nothing here changes a study's masks."""

import logging
from os import PathLike
from pathlib import Path
from typing import Literal

from napari_slimseg.analysis.tables import Row
from napari_slimseg.errors import SlimSegError
from napari_slimseg.jobs import finish
from napari_slimseg.study import tables
from napari_slimseg.study.exports import Request, exporting
from napari_slimseg.study.naming import Naming, exported_names
from napari_slimseg.study.study import Study
from napari_slimseg.study.visiting import Export, listing

log = logging.getLogger(__name__)


def measure_study(
    study: str | PathLike[str],
    table: Literal["patients", "measurements", "lesions"] = "patients",
    *,
    rater: str | None = None,
    pixel_mm: float | None = None,
    force: bool = False,
) -> list[Row]:
    """Give one of a study's tables, under the cases' own names. A case that cannot be measured gets a notice.

    Parameters
    ----------
    study
        Its folder, or that of a data set.
    table
        With a row for each case, for each class of each case, or for each lesion.
    rater
        Whose masks. By default the first rater's.
    pixel_mm, force
        As for `measure`. The scale is for photos that have none.

    Returns
    -------
    list of dict
        Ready for ``pandas.DataFrame``.
    """
    if table not in tables.TABLES:
        raise SlimSegError(f"There is no table {table!r}; choose from {', '.join(tables.TABLES)}.")
    opened = Study.open(Path(study), create=False, rater=rater)
    finish(listing(opened))
    cases = _noted(finish(tables.measuring(opened, pixel_mm, force=force)))
    return tables.TABLES[table](opened, cases, exported_names(opened, "files"))


def export_study(
    study: str | PathLike[str],
    output: str | PathLike[str],
    file_format: str = "masks",
    *,
    names: Naming | None = None,
    rater: str | None = None,
    against: str | None = None,
    pixel_mm: float | None = None,
    force: bool = False,
    overwrite: bool = False,
) -> list[Path]:
    """Do what ``slimseg export`` does. A case that cannot be exported gets a notice.

    Parameters
    ----------
    study, output
        The study's folder, and the one to write into.
    file_format
        ``masks``, a format of masks such as ``nrrd``, ``nnunet``, ``tables`` or ``report``.
    names
        ``files``, ``codes``, or ``safe``: files' names unless they hold a DICOM patient's name. By default a report
        has codes, and the rest is safe.
    rater, against
        Whose masks, by default the first rater's; and another rater, whose agreement tables and report then give.
    pixel_mm, force
        As for `measure`. The scale is for photos that have none.
    overwrite
        Replace files that exist.

    Returns
    -------
    list of Path
        The files written.
    """
    request = Request(file_format, names, against, overwrite, pixel_mm, force)
    return _noted(finish(exporting(Study.open(Path(study), create=False, rater=rater), Path(output), request)))


def _noted[T](export: Export[T]) -> T:
    for reason in export.left_out:
        log.warning("%s", reason)
    return export.result
