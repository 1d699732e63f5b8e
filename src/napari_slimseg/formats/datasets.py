"""Folders of images with their masks: Decathlon, nnU-Net, images/masks pairs, FLARE, ISIC and PH2."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from napari_slimseg.errors import FileError
from napari_slimseg.formats.names import format_by_name, stem, visible_files
from napari_slimseg.formats.opening import open_mask
from napari_slimseg.formats.sources import Source, find_sources
from napari_slimseg.formats.volume import reading
from napari_slimseg.images import ClassTable, Image, Mask
from napari_slimseg.images.classes import class_table

log = logging.getLogger(__name__)

_MASK_SUFFIX = re.compile(r"[_-](seg|segmentation|lesion|mask|label|labels|gt)$", re.IGNORECASE)
_MASK_WORD = re.compile(r"label|mask|seg|ground_?truth|annotation|(^|_)gt", re.IGNORECASE)
_MASK_FOLDER = re.compile(r"(training)?(labels?|masks?)(Tr|Ts|Val?)?|.*_(GroundTruth|roi)", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    name: str
    image: Source
    masks: tuple[Path, ...]

    @property
    def mask(self) -> Path:
        """Of equally named masks, the one that shares the most folders with the image."""
        folders = set(enumerate(self.image.path.parent.parts))
        shared = [len(folders & set(enumerate(mask.parent.parts))) for mask in self.masks]
        best = [mask for mask, count in zip(self.masks, shared, strict=True) if count == max(shared)]
        if len(best) > 1:
            raise FileError(self.image.path, f"has two masks, {best[0]} and {best[1]}; keep one")
        return best[0]


@dataclass(frozen=True)
class Dataset:
    """Labelled cases. `classes` and the `ignore` value come from dataset.json, where there is one."""

    cases: list[Case]
    classes: ClassTable = ()
    ignore: int | None = None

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


def case_name(mask: Path) -> str:
    """A mask's name without the word that marks it as one."""
    return _MASK_SUFFIX.sub("", stem(mask))


def is_companion(path: Path) -> bool:
    """ISIC's superpixel maps, and the resampled images that we save beside some masks, are neither case nor mask."""
    return stem(path).endswith(("_superpixels", "_seg_image"))


def split_masks(files: Iterable[Path], root: Path) -> tuple[list[Path], list[Path]]:
    """Split the files below `root` into the rest and the masks.

    A name such as arm_lesion.jpg or for_segmentation/arm.jpg makes a mask only where there is an image for it, so
    no image is lost to its name. Only the usual folders, such as labelsTr, are taken at their word.
    """
    listed = [path for path in files if not is_companion(path)]

    def folders(path: Path) -> tuple[str, ...]:
        return path.parts[len(root.parts) : -1] if format_by_name(path) else ()

    rest = [path for path in listed if not any(map(_MASK_FOLDER.fullmatch, folders(path)))]
    hinted = {path for path in rest if any(map(_MASK_WORD.search, folders(path)))}

    def names_of(images: Iterable[Path]) -> set[str]:
        return {name for path in images for name in (stem(path), stem(path).removesuffix("_0000"), path.parent.name)}

    names, plain_names = names_of(rest), names_of(path for path in rest if path not in hinted)
    paired = {path for path in hinted if stem(path) in plain_names} | {
        path for path in rest if format_by_name(path) and case_name(path) != stem(path) and case_name(path) in names
    }
    kept = set(rest) - paired or set(listed)
    return [path for path in listed if path in kept], [path for path in listed if path not in kept]


def find_cases(root: Path) -> tuple[list[Case], list[FileError]]:
    """Return each image below `root` with the masks of its name, and the files that cannot be used."""
    if not root.is_dir():
        raise FileError(root, "is not a folder; choose the folder that holds the images")
    others, masks = split_masks(visible_files(root), root)
    sources, problems = find_sources(others, strays_allowed=True)
    masks_of = defaultdict(list)
    for mask in masks:
        for name in {stem(mask), case_name(mask)}:
            masks_of[name].append(mask)
    cases = []
    for source in sources:
        name = next(
            (name for name in (source.name, source.name.removesuffix("_0000")) if name in masks_of), source.name
        )
        cases.append(Case(name, source, tuple(masks_of.get(name, ()))))
    return cases, problems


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
    return Dataset(cases, *read_description(root))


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
