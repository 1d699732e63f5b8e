"""Folders of images with their masks: Decathlon, nnU-Net, images/masks pairs, FLARE, ISIC and PH2."""

import json
import logging
from dataclasses import dataclass, replace
from pathlib import Path

from napari_slimseg.errors import FileError
from napari_slimseg.formats.cases import Case, survey
from napari_slimseg.formats.opening import open_mask
from napari_slimseg.formats.volume import reading
from napari_slimseg.images import ClassTable, Image, Mask
from napari_slimseg.images.classes import class_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """Labelled cases. `classes` and the `ignore` value come from dataset.json, where there is one."""

    cases: list[Case]
    classes: ClassTable = ()
    ignore: int | None = None

    @classmethod
    def described(cls, root: Path, cases: list[Case]) -> "Dataset":
        """These cases, with what the folder `root` says about their classes."""
        return cls(cases, *read_description(root))

    def open(self, case: Case) -> tuple[Image, Mask]:
        image = replace(case.image.open(), name=case.name)
        return image, self.open_mask(case, image)

    def open_mask(self, case: Case, image: Image) -> Mask:
        mask = open_mask(case.mask, image)
        if self.classes:
            if unlisted := set(mask.values()) - {self.ignore, *(entry.value for entry in self.classes)}:
                raise FileError(case.mask, f"holds the value {min(unlisted)}, which dataset.json lacks; add it there")
            mask = replace(mask, classes=self.classes)
        return mask if self.ignore is None else mask.ignoring(self.ignore)


def find_cases(root: Path) -> tuple[list[Case], list[FileError]]:
    """Find the images below a folder. A mask that belongs to no single one of them is named in a notice.

    Returns
    -------
    cases
        Each image with its own masks.
    problems
        The files and folders that cannot be used.
    """
    if not root.is_dir():
        raise FileError(root, "is not a folder; choose the folder that holds the images")
    found = survey(root)
    if found.unpaired:
        log.warning(
            "%d masks belong to no single image and are left out, such as %s; name and place each like its image.",
            len(found.unpaired),
            found.unpaired[0].relative_to(root),
        )
    return found.cases, found.problems


def read_dataset(root: Path) -> Dataset:
    """The labelled cases below `root`, without its test folder, imagesTs."""
    found, problems = find_cases(root)
    if problems:
        raise problems[0]
    found = [case for case in found if "imagesTs" not in case.image.path.relative_to(root).parts]
    cases, unlabelled = [case for case in found if case.masks], [case for case in found if not case.masks]
    if not cases:
        raise FileError(
            root, "holds no image with a mask; use imagesTr/ and labelsTr/, or images/ and masks/, with equal names"
        )
    second_channels = {f"{case.name}_0001" for case in cases}
    for case in unlabelled:
        if case.name in second_channels:
            raise FileError(case.image.path, "is a second channel; train on a data set with one image a case")
    if unlabelled:
        log.warning("%d images have no mask and are left out, such as %s.", len(unlabelled), unlabelled[0].name)
    return Dataset.described(root, cases)


def read_description(root: Path) -> tuple[ClassTable, int | None]:
    """The classes in dataset.json, and its ignore value. The Decathlon maps values to names, nnU-Net the reverse."""
    path = root / "dataset.json"
    if not path.exists():
        return (), None
    with reading(path):
        names = {}
        for key, value in json.loads(path.read_bytes()).get("labels", {}).items():
            if isinstance(value, list):
                raise FileError(path, f"defines {key!r} as a region of several labels; give each label its own name")
            number, name = (key, value) if key.strip().isdecimal() else (value, key)
            if int(number) in names:
                raise FileError(path, f"gives the value {number} to two classes; give each its own")
            names[int(number)] = str(name)
        ignore = next((value for value, name in names.items() if name == "ignore"), None)
        return class_table({value: name for value, name in names.items() if value not in (0, ignore)}), ignore
