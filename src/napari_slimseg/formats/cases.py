"""The cases in a folder: each image with its own masks."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from napari_slimseg.errors import FileError
from napari_slimseg.formats.guessing import is_mask
from napari_slimseg.formats.listing import Listing, list_files, with_unique_names
from napari_slimseg.formats.names import stem, visible_files
from napari_slimseg.formats.pairing import Images, Place, case_name, holds_only_masks, is_bare
from napari_slimseg.formats.sources import Source
from napari_slimseg.formats.table import NIFTI, ending, format_by_name

_COMPANION = re.compile(r"(_superpixels|_seg_image|^IMD\d+_R\d+_Label\d+|_instance-\d+_annotation-\d+)$")


@dataclass(frozen=True)
class Case:
    """An image, and the files or class folders that hold a mask of it."""

    name: str
    image: Source
    masks: tuple[Path, ...]

    @property
    def mask(self) -> Path:
        if len(self.masks) > 1:
            raise FileError(self.image.path, f"has two masks, {self.masks[0]} and {self.masks[1]}; keep one")
        return self.masks[0]


@dataclass(frozen=True)
class Survey:
    """All that a folder holds. `unpaired` are the masks that belong to no single image."""

    cases: list[Case]
    unpaired: list[Path]
    problems: list[FileError]


def is_companion(path: Path) -> bool:
    """Whether a file is neither case nor mask.

    Such are ISIC's superpixel maps, PH2's colour regions, KiTS's single annotations, and the resampled images that we
    save beside some masks.
    """
    return bool(_COMPANION.search(stem(path)))


def survey(root: Path, wanted: Callable[[Path], bool] = lambda _: True) -> Survey:
    """Find the images below `root` and pair each with its masks, among the files that are `wanted`."""
    unlisted: list[FileError] = []
    files = [path for path in visible_files(root, unlisted.append) if wanted(path) and not is_companion(path)]
    listing = list_files(files, strays_allowed=True)
    images, masks = _split(listing, root)
    images = list(with_unique_names(images))
    masks_of, unpaired = _pair(images, masks, root)
    cases = [_case(image, masks_of.get(image, [])) for image in images]
    return Survey(cases, unpaired, unlisted + listing.problems)


def _place(path: Path, root: Path, name: str | None = None) -> Place:
    return Place(path.parts[len(root.parts) : -1], stem(path) if name is None else name)


def _indexes(images: Iterable[Source], root: Path) -> Callable[[str], Images[Source]]:
    """A photo's mask is never a scan's, so each kind has its own index, built when it is first needed."""

    def places(kind: str) -> Iterator[tuple[Place, Source]]:
        for image in images:
            if image.kind == kind:
                yield _place(image.path, root, image.name), image
                if not image.description and stem(image.path) != image.name:
                    yield _place(image.path, root), image

    return cache(lambda kind: Images(places(kind)))


def _kind(mask: Path) -> str:
    found = format_by_name(mask)
    return found.kind if found else "scan"


def _split(listing: Listing, root: Path) -> tuple[list[Source], list[Path]]:
    """Tell the masks from the images.

    A name such as arm_lesion.jpg or for_segmentation/arm.jpg makes a mask only where there is an image for it, or
    where the content is a mask's. So no image is lost to its name.
    """
    certain, hinted = set(), {}
    for source in listing.sources:
        if source.description:
            continue
        place = _place(source.path, root)
        if ending(source.path) == ".seg.nrrd" or any(map(holds_only_masks, place.folders)):
            certain.add(source)
        elif place.in_mask_folder or place.has_mask_name:
            hinted[source] = place
    others = [source for source in listing.sources if source not in certain]
    plain = _indexes([source for source in others if source not in hinted], root)
    # Below a folder such as liver_segmentation, the images are hinted at as well.
    unmarked = _indexes([source for source in others if source in hinted and not hinted[source].has_mask_name], root)
    verdicts: dict[object, bool] = {}
    for source, place in hinted.items():
        owned = plain(source.kind).owners(place) or (place.has_mask_name and unmarked(source.kind).owners(place))
        if not owned and source.kind == "scan" and place.folders and is_bare(place.folders[-1]):
            owned = plain("scan").owners_of_folder(place.folders)
        if owned and _is_plainly_named(source.path, place):
            certain.add(source)
            continue
        # Reading is slow, so one file speaks for those of its format that only their folder hints at.
        alike = (place.folders, ending(source.path), place.name if place.has_mask_name else "")
        if alike not in verdicts:
            verdicts[alike] = is_mask(source.path)
        if verdicts[alike]:
            certain.add(source)
    images = [source for source in listing.sources if source not in certain]
    return images, [source.path for source in listing.sources if source in certain] + listing.masks


def _is_plainly_named(path: Path, place: Place) -> bool:
    """Beside arm.jpg, arm_lesion.jpg may well be a close-up."""
    return place.in_mask_folder or ending(path) in (".png", ".bmp") or not place.name.casefold().endswith("lesion")


def _pair(images: list[Source], masks: list[Path], root: Path) -> tuple[dict[Source, list[Path]], list[Path]]:
    index = _indexes(images, root)
    masks_of: dict[Source, list[Path]] = defaultdict(list)
    left: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    paired_folders = set()
    for mask in masks:
        place = _place(mask, root)
        owners = index(_kind(mask)).owners(place)
        if len(owners) == 1:
            masks_of[owners[0]].append(mask)
            paired_folders.add(place.folders)
        else:
            left[place.folders].append(mask)
    unpaired = []
    for folders, files in left.items():
        is_class_folder = (
            folders not in paired_folders
            and Place(folders, "").in_mask_folder
            and all(format_by_name(file) is NIFTI for file in files)
        )
        owners = index("scan").owners_of_folder(folders) if is_class_folder else []
        if len(owners) != 1:
            unpaired += files
        elif owners[0] not in masks_of:
            masks_of[owners[0]].append(files[0].parent)
    return masks_of, unpaired


def _case(image: Source, masks: list[Path]) -> Case:
    if len(masks) > 1:
        best = min(map(_rank, masks))
        masks = [mask for mask in masks if _rank(mask) == best]
    name = image.name
    if masks and name.endswith("_0000") and name not in (stem(masks[0]), case_name(stem(masks[0]))):
        name = name.removesuffix("_0000")
    return Case(name, image, tuple(masks))


def _rank(mask: Path) -> tuple[bool, bool]:
    """MONAI Label keeps its model's mask as labels/original, and 3D Slicer exports a segmentation as NAME-label."""
    return mask.parts[-3:-1] == ("labels", "original"), stem(mask).endswith("-label")
