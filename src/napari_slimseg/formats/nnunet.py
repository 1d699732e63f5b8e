"""Writing a data set for nnU-Net. No name of a case, file or folder goes into it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.names import usual_ending
from napari_slimseg.formats.saving import save_plain
from napari_slimseg.formats.volume import reading
from napari_slimseg.images import ClassTable, Image, Mask
from napari_slimseg.images.image import Kind

_LAYOUTS: dict[Kind, dict[str, object]] = {
    # nnU-Net's default reader is ITK, which refuses a tilted or skewed grid.
    "scan": {"channel_names": {"0": "CT"}, "overwrite_image_reader_writer": "NibabelIOWithReorient"},
    "photo": {"channel_names": {"0": "R", "1": "G", "2": "B"}},
}


class DatasetWriter:
    """Add cases one by one, and then finish.

    Parameters
    ----------
    folder
        New or empty.
    classes
        Of all the masks. They are numbered from 1 without gaps in this order, as nnU-Net demands.
    """

    def __init__(self, folder: Path, classes: ClassTable) -> None:
        with reading(folder):
            if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
                raise FileError(folder, "is not empty; choose a new folder")
        if not classes:
            raise SlimSegError("An nnU-Net data set needs at least one class; label something first.")
        self._folder = folder
        self._classes = classes
        self._numbers = {entry.value: number for number, entry in enumerate(classes, 1)}
        self._ignore = len(classes) + 1
        self._ignores = False
        self._kind: Kind | None = None
        self._count = 0

    def add(self, image: Image, mask: Mask) -> str:
        """Write one case, with the ignore label where `mask.vouched` is false. Return its anonymous name."""
        if self._kind not in (None, image.kind):
            raise SlimSegError("An nnU-Net data set holds either scans or photos; keep them in two studies.")
        if mask.shape != image.shape:
            raise SlimSegError(f"The mask has shape {mask.shape}, not {image.shape}; use the mask of this image.")
        if unlisted := set(mask.values()) - self._numbers.keys():
            raise SlimSegError(f"The mask holds the value {min(unlisted)}, which is no class; add or remove it.")
        labels = mask.renumbered(self._numbers, ()).labels.astype(np.min_scalar_type(self._ignore))
        if mask.vouched is not None and not mask.vouched.all():
            labels[~mask.vouched] = self._ignore
            self._ignores = True
        name, ending = f"case_{self._count:04d}", usual_ending(image.kind)
        save_plain(image, self._folder / "imagesTr" / f"{name}_0000{ending}")
        save_plain(replace(mask, labels=labels, geometry=image.geometry), self._folder / "labelsTr" / f"{name}{ending}")
        self._kind = image.kind
        self._count += 1
        return name

    def finish(self) -> None:
        """Write dataset.json."""
        if self._kind is None:
            raise SlimSegError("An nnU-Net data set needs at least one case; review some first.")
        labels = {"background": 0}
        for number, entry in enumerate(self._classes, 1):
            name = entry.name or f"class {number}"
            while name in labels or name == "ignore":
                name = f"{name} (class {number})"
            labels[name] = number
        if self._ignores:
            labels["ignore"] = self._ignore
        counts = {"labels": labels, "numTraining": self._count, "file_ending": usual_ending(self._kind)}
        write_bytes(self._folder / "dataset.json", json.dumps(_LAYOUTS[self._kind] | counts, indent=1).encode())
