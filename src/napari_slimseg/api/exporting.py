"""Handing a model to other programs."""

import logging
from os import PathLike
from pathlib import Path
from typing import Literal

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.saving import refuse_existing
from napari_slimseg.models.bioimageio import bioimageio_package
from napari_slimseg.models.model import Model
from napari_slimseg.models.standalone import standalone_onnx
from napari_slimseg.models.store import load_model

log = logging.getLogger(__name__)

_FORMATS = {"onnx": (".onnx", standalone_onnx), "bioimageio": (".zip", bioimageio_package)}


def export_model(
    model: Model | str | PathLike[str],
    path: str | PathLike[str],
    file_format: Literal["onnx", "bioimageio"] | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write a model as one file that runs without SlimSeg, and that says how to prepare its input.

    Parameters
    ----------
    model
        A model, its name or its folder.
    path
        Ends in ``.onnx``, or for a bioimage.io package in ``.zip``.
    file_format
        By default, the one that the ending stands for.
    overwrite
        Replace the file if it exists.
    """
    model, path = load_model(model), Path(path)
    file_format = file_format or ("bioimageio" if path.suffix == ".zip" else "onnx")
    if file_format not in _FORMATS:
        raise SlimSegError(f"There is no model format {file_format!r}; choose from {', '.join(_FORMATS)}.")
    ending, encode = _FORMATS[file_format]
    if path.suffix != ending:
        raise FileError(path, f"is no name for the format {file_format}; let it end in {ending}")
    if not overwrite:
        refuse_existing(path)
    write_bytes(path, encode(model))
    if model.card.refinement:
        log.warning("%s holds the first pass of %s, without its 3D second stage.", path.name, model.name)
