"""Data sets: folders of images with their masks, and what their dataset.json says of the classes."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.cases import Case, survey
from napari_slimseg.formats.description import Description, describe
from napari_slimseg.formats.listing import UnreadFileError
from napari_slimseg.formats.opening import open_mask, read_mask
from napari_slimseg.formats.volume import Target
from napari_slimseg.images import ClassTable, Image, Mask
from napari_slimseg.images.classes import is_unnamed
from napari_slimseg.notices import holding_notices

log = logging.getLogger(__name__)

_MASKS_TO_LOOK_AT = 20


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
        """A case's mask on its image, numbered as the data set is."""
        description = Description(self.classes, self.ignore)
        greys, goes_by_colour = self._paints if image.kind == "photo" else (frozenset(), False)
        mask = read_mask(case.mask, Target(image, case.image.path, description.values or greys))
        if goes_by_colour and len(mask.classes) == 1 and is_unnamed(only := mask.classes[0]):
            mask = replace(mask, classes=(only.changed(name=only.colour),))
        return description.applied(mask, case.mask)

    @cached_property
    def _paints(self) -> tuple[frozenset[int], bool]:
        """The values in those masks of photos that have several, and whether any has several colours.

        A mask with only one of them is then not simply of the first class.
        """
        paths = [mask for case in self.cases if case.image.kind == "photo" for mask in case.masks]
        paths = [path for path in paths if path.suffix.lower() != ".json"]
        greys: set[int] = set()
        by_colour = False
        for path in paths[:: 1 + len(paths) // _MASKS_TO_LOOK_AT]:
            with suppress(SlimSegError), holding_notices():
                mask = open_mask(path)
                if not mask.classes and len(values := mask.values()) > 1:
                    greys.update(values)
                by_colour |= any(entry.name == entry.colour for entry in mask.classes)
        return frozenset(greys), by_colour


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
    for problem in problems:
        if not isinstance(problem, UnreadFileError):
            raise problem
        log.warning("%s", problem)
    found = [case for case in found if "imagesTs" not in case.image.path.relative_to(root).parts]
    cases = [case for case in found if case.masks]
    unlabelled = [case for case in found if not case.masks]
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
    return Dataset.described(root, _named_apart(cases, root))


def _named_apart(cases: list[Case], root: Path) -> list[Case]:
    """Every case of KiTS is called "imaging", so where names repeat, the folders join them."""
    repeats = Counter(case.name for case in cases)
    return [
        replace(case, name="_".join([*case.image.path.relative_to(root).parts[:-1], case.name]))
        if repeats[case.name] > 1
        else case
        for case in cases
    ]


def read_description(root: Path) -> tuple[ClassTable, int | None]:
    """The classes in a folder's dataset.json, and its ignore value."""
    description = describe(root)
    return description.classes, description.ignore
