"""The cases in a folder: each image with its own masks."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from napari_slimseg.errors import FileError
from napari_slimseg.formats.guessing import is_mask, may_be_mask
from napari_slimseg.formats.listing import Listing, list_files, with_unique_names
from napari_slimseg.formats.names import stem, visible_files
from napari_slimseg.formats.pairing import Images, Place, case_name, holds_only_masks, is_bare
from napari_slimseg.formats.sources import ImageFile, Source
from napari_slimseg.formats.table import NIFTI, ending, format_by_name
from napari_slimseg.formats.volume import reading

_MOST_FILES_OF_A_PATIENT = 200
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
    scenes = [path for path in files if path.name.lower().endswith(".mrml")]
    thumbnails = {scene.with_suffix(".png") for scene in scenes}
    listing = list_files((path for path in files if path not in thumbnails), strays_allowed=True)
    images, masks = _split(listing, root)
    images = list(with_unique_names(images))
    pairs = _Pairs(images, root)
    by_name = [mask for mask, uids in listing.masks.items() if not pairs.add_by_content(mask, uids, listing)]
    unpaired = pairs.add_by_name(masks + by_name, {scene.parent for scene in scenes})
    cases = [_case(image, pairs.masks_of.get(image, [])) for image in images]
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
        if not isinstance(source.content, ImageFile):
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
    certain.update(_unnamed_masks([source for source in listing.sources if source not in certain]))
    images = [source for source in listing.sources if source not in certain]
    return images, [source.path for source in listing.sources if source in certain]


def _unnamed_masks(sources: list[Source]) -> Iterator[Source]:
    """Masks such as liver.nii.gz or Untitled.nrrd, which other programs leave beside a scan."""
    scans: dict[Path, list[Source]] = defaultdict(list)
    for source in sources:
        if source.kind == "scan":
            scans[source.path.parent].append(source)
            if source.description:
                scans[source.path].append(source)
    for beside in scans.values():
        if 1 < len(beside) <= _MOST_FILES_OF_A_PATIENT:
            masks = [scan for scan in beside if not scan.description and may_be_mask(scan.path) and is_mask(scan.path)]
            if len(masks) < len(beside):
                yield from masks


def _is_plainly_named(path: Path, place: Place) -> bool:
    """Beside arm.jpg, arm_lesion.jpg may well be a close-up."""
    return place.in_mask_folder or ending(path) in (".png", ".bmp") or not place.name.casefold().endswith("lesion")


class _Pairs:
    """Gives masks to these images."""

    def __init__(self, images: list[Source], root: Path) -> None:
        self.masks_of: dict[Source, list[Path]] = defaultdict(list)
        self._root = root
        self._index = _indexes(images, root)
        self._with_content = {id(image.content): image for image in images}

    def add_by_content(self, mask: Path, uids: set[str], listing: Listing) -> bool:
        """Pair a DICOM mask by the UIDs that it refers to, and COCO by the photos that it lists; say if it is done."""
        if _kind(mask) == "photo":
            return self._add_coco(mask, listing)
        votes = Counter(id(content) for uid in uids for content in listing.by_uid.get(uid, ()))
        # An anonymiser may give all patients the same UIDs, and then the nearest folder decides.
        ranked = sorted(
            (count, len(Path(os.path.commonpath([mask, self._with_content[key].path])).parts), key)
            for key, count in votes.items()
        )
        if not ranked or (len(ranked) > 1 and ranked[-1][:2] == ranked[-2][:2]):
            return False
        self.masks_of[self._with_content[ranked[-1][2]]].append(mask)
        return True

    def _add_coco(self, mask: Path, listing: Listing) -> bool:
        from napari_slimseg.formats.annotations import coco_images

        try:
            with reading(mask):
                photos = coco_images(mask)
        except FileError as error:
            listing.problems.append(error)
            return True
        found: set[Source] = set()
        for photo in photos or ():
            places = _place(mask, self._root).listed(photo.parts[:-1], stem(Path(photo.name)))
            candidates = map(self._index("photo").owners, places)
            found.update(next((owners for owners in candidates if len(owners) == 1), ()))
        for image in found:
            self.masks_of[image].append(mask)
        return bool(found) or photos == []

    def add_by_name(self, masks: list[Path], scenes: set[Path]) -> list[Path]:
        """Return the masks that belong to no single image. `scenes` are the folders that 3D Slicer saved."""
        left: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        paired_folders = set()
        for mask in masks:
            place = _place(mask, self._root)
            owners = self._index(_kind(mask)).owners(place)
            if not owners and ending(mask) == ".seg.nrrd" and not scenes.isdisjoint(mask.parents[:2]):
                owners = self._index("scan").owners(Place(place.folders, "segmentation"))
            if len(owners) == 1:
                self.masks_of[owners[0]].append(mask)
                paired_folders.add(place.folders)
            else:
                left[place.folders].append(mask)
        return [
            mask
            for folders, files in left.items()
            if folders in paired_folders or not self._add_class_folder(folders, files)
            for mask in files
        ]

    def _add_class_folder(self, folders: tuple[str, ...], files: list[Path]) -> bool:
        """A folder with one file for each class counts where its image has no other mask."""
        if not Place(folders, "").in_mask_folder or any(format_by_name(file) is not NIFTI for file in files):
            return False
        owners = self._index("scan").owners_of_folder(folders)
        if len(owners) == 1:
            self.masks_of.setdefault(owners[0], [files[0].parent])
        return len(owners) == 1


def _case(image: Source, masks: list[Path]) -> Case:
    if len(masks) > 1:
        ranks = [_rank(mask, image) for mask in masks]
        masks = [mask for mask, rank in zip(masks, ranks, strict=True) if rank == min(ranks)]
    name = image.name
    if masks and name.endswith("_0000") and name not in (stem(masks[0]), case_name(stem(masks[0]))):
        name = name.removesuffix("_0000")
    return Case(name, image, tuple(masks))


def _rank(mask: Path, image: Source) -> tuple[bool, ...]:
    """Lower for the mask of which another is a draft or a copy."""
    is_monai_labels_draft = mask.parts[-3:-1] == ("labels", "original")
    is_slicers_export = stem(mask).endswith("-label")
    is_gathered = ending(mask) == ".coco.json" and case_name(stem(mask)) != image.name
    return is_monai_labels_draft, is_slicers_export, is_gathered
