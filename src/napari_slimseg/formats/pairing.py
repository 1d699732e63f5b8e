"""Which mask belongs to which image, by names and folders alone.

A path names a patient or a case, and says what role the file has. A mask belongs to the image whose path has the same
words once those for the role are gone: ``train/masks/7`` to ``train/images/7``, and never to ``test/images/7``.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby

Words = tuple[str, ...]

_WORD = re.compile(r"[A-Z]+(?=[A-Z][a-z]{2})|[A-Z]?[^\W\dA-Z_]+|[A-Z]+|\d+|[+]")
_JOINED = re.compile(r"(?i)(ground)[ _-]?(truth)")
_CHALLENGE_PART = re.compile(r"(?i)(?<=_)(part_?\d|task\d(-\d)?)(?=_|$)")
_MASK_WORDS = frozenset({
    "seg", "segs", "segm", "segmentation", "segmentations", "mask", "masks", "label", "labels", "labelmap",
    "gt", "groundtruth", "annotation", "annotations",
})  # fmt: skip
_MODALITIES = frozenset({"ct", "mr", "mri", "pet"})
_IMAGE_WORDS = _MODALITIES | {
    "image", "images", "img", "imgs", "imaging", "volume", "volumes", "vol", "scan", "scans", "photo", "photos",
    "data", "input", "inputs", "raw", "dicom", "dicoms", "dermoscopic", "jpeg",
}  # fmt: skip
# Folders that say how a mask was made or stored, not whose it is.
_NEUTRAL_WORDS = frozenset({
    "lesion", "final", "original", "class", "out", "output", "outputs", "predictions", "results", "derivatives",
    "nifti", "nii",
})  # fmt: skip
_COCO_WORDS = frozenset({"coco", "instances", "default"})
_SPLITS = {"tr": "train", "training": "train", "ts": "test", "testing": "test", "va": "val", "validation": "val"}
_ONLY_MASKS = re.compile(r"(training)?(labels?|masks?)(Tr|Ts|Val?)?|.*_GroundTruth", re.IGNORECASE)


def _words(text: str) -> Words:
    return tuple(word.casefold() for word in _WORD.findall(_JOINED.sub("Groundtruth", text)))


@lru_cache(maxsize=4096)
def _folder_words(folder: str) -> Words:
    words = _words(_CHALLENGE_PART.sub("", folder))
    return tuple(_SPLITS.get(word, word) for word in words)


def _without(words: Words, unwanted: frozenset[str]) -> Words:
    return tuple(word for word in words if word not in unwanted)


def _key(parts: Iterable[Words]) -> Words:
    """A file may repeat its folder's name, as ``p1/p1_seg`` does."""
    return tuple(chain.from_iterable(part for part, _ in groupby(filter(None, parts))))


def is_mask_folder(folder: str) -> bool:
    """Whether a folder's name speaks of masks."""
    return not _MASK_WORDS.isdisjoint(_folder_words(folder))


def is_bare(name: str) -> bool:
    """Whether a name, such as "segmentations", says nothing but that it is for masks."""
    return _MASK_WORDS.issuperset(_words(name))


def holds_only_masks(folder: str) -> bool:
    """Whether it is one of the usual folders, such as labelsTr, which are taken at their word."""
    return bool(_ONLY_MASKS.fullmatch(folder))


@dataclass(frozen=True)
class Place:
    """A file's `folders` below the root, and its `name` without the ending."""

    folders: tuple[str, ...]
    name: str

    @property
    def has_mask_name(self) -> bool:
        words = _words(self.name)
        return not _MASK_WORDS.isdisjoint(words) or words[-1:] == ("lesion",)

    @property
    def in_mask_folder(self) -> bool:
        return any(map(is_mask_folder, self.folders))

    def folder_words(self, unwanted: frozenset[str] = frozenset()) -> list[Words]:
        unwanted = unwanted | _MASK_WORDS | _NEUTRAL_WORDS
        return [_without(_folder_words(folder), unwanted) for folder in self.folders]

    def listed(self, folders: tuple[str, ...], name: str) -> list["Place"]:
        """Where a mask of its own would lie for a photo that this COCO file lists, the likeliest first.

        The file's name may say which photos it is about, as instances_train does.
        """
        words = _without(_folder_words(self.name), _COCO_WORDS)
        own = [" ".join(("annotations", *words))]
        if {*_SPLITS.values()}.isdisjoint(words):
            own.append("annotations")
        return [Place((*self.folders, folder, *folders), name) for folder in own]

    def names_as_mask(self) -> list[str]:
        """What its image may be called, the likeliest first."""
        unmarked = _MASK_SUFFIX.sub("", self.name)
        names = [self.name] if self.in_mask_folder else []
        return [*names, unmarked] if unmarked != self.name else names


_MASK_SUFFIX = re.compile(rf"[ _.-]({'|'.join(sorted(_MASK_WORDS))}|lesion)$", re.IGNORECASE)


def case_name(name: str) -> str:
    """A mask's name without the word that marks it as one."""
    return _MASK_SUFFIX.sub("", name)


class Images[T]:
    """Images by their places, indexed so that finding one takes the same time however many there are."""

    def __init__(self, images: Iterable[tuple[Place, T]]) -> None:
        self._place: dict[T, Place] = {}
        self._by_name: dict[tuple[tuple[str, ...], str], list[T]] = defaultdict(list)
        self._below: dict[tuple[tuple[str, ...], str], list[T]] = defaultdict(list)
        self._by_words: dict[Words, list[T]] = defaultdict(list)
        self._by_plain_words: dict[Words, list[T]] = defaultdict(list)
        self._by_folder: dict[Words, list[T]] = defaultdict(list)
        for place, image in images:
            self._add(place, image)

    def _add(self, place: Place, image: T) -> None:
        self._place[image] = place
        folders, plain_folders = place.folder_words(), place.folder_words(_IMAGE_WORDS)
        for key in {_key(folders), _key(plain_folders)}:
            self._by_folder[key].append(image)
        keys, plain_keys = set(), set()
        # nnU-Net numbers the channel in an image's name, but not in its mask's.
        for name in {place.name, place.name.removesuffix("_0000")}:
            words = _words(name)
            keys |= {_key([*folders, words]), _key([*plain_folders, words])}
            plain_keys.add(_key([*plain_folders, _without(words, _IMAGE_WORDS)]))
        for key in keys:
            self._by_words[key].append(image)
        for key in plain_keys:
            self._by_plain_words[key].append(image)
        for name in {place.name.casefold(), place.name.casefold().removesuffix("_0000")}:
            self._by_name[place.folders, name].append(image)
        plain_name = " ".join(_without(_words(place.name), _IMAGE_WORDS))
        for name in {place.name.casefold(), place.name.casefold().removesuffix("_0000"), plain_name} - {""}:
            for depth in range(len(place.folders) + 1):
                self._below[place.folders[:depth], name].append(image)

    def owners(self, mask: Place) -> Sequence[T]:
        """Up to two images that a mask may belong to. It is paired only where there is exactly one."""
        return _first_two(next(filter(None, self._candidates(mask)), []))

    def owners_of_folder(self, folders: tuple[str, ...]) -> Sequence[T]:
        """The images that a folder with one file for each class may belong to."""
        key = _key(Place(folders, "").folder_words())
        return _first_two(self._by_words.get(key) or self._by_plain_words.get(key, []))

    def _candidates(self, mask: Place) -> Iterable[list[T]]:
        """From the surest rule to the loosest."""
        names, folders = mask.names_as_mask(), mask.folder_words()
        for name in names:
            yield self._by_name.get((mask.folders, name.casefold()), [])
        for name in names:
            yield self._spelled(self._by_words.get(_key([*folders, _words(name)]), []), name)
        words = _without(_words(mask.name), _MASK_WORDS)
        if words:
            yield self._by_words.get(_key([*folders, words]), [])
            yield self._by_plain_words.get(_key([*folders, words]), [])
        else:
            # A file that is only called "segmentation" belongs to the one image that its folder is about.
            yield self._by_folder.get(_key(folders), [])
            yield self._by_words.get(_key(folders), [])
        if mask.in_mask_folder:
            depth = next(depth for depth, folder in enumerate(mask.folders) if is_mask_folder(folder))
            for name in (*names, " ".join(words)):
                nearby = self._below.get((mask.folders[:depth], name.casefold()), [])
                if len(nearby) != 1 or _agree(self._place[nearby[0]], mask):
                    yield nearby

    def _spelled(self, images: list[T], name: str) -> list[T]:
        """Of a-1 and a_1, the one that is spelled like the mask."""
        return [image for image in images[:8] if self._place[image].name == name] or images


def _first_two[T](images: list[T]) -> list[T]:
    """An image with two names may be listed twice."""
    return list(dict.fromkeys(images[:3]))[:2]


def _agree(image: Place, mask: Place) -> bool:
    """Whether the folders of one only say more than those of the other, such as who drew the masks."""

    def words(place: Place, unwanted: frozenset[str]) -> set[str]:
        return set(chain.from_iterable(place.folder_words(unwanted)))

    modalities = [words(place, frozenset()) & _MODALITIES for place in (image, mask)]
    if all(modalities) and modalities[0] != modalities[1]:
        return False
    ours, theirs = words(image, _IMAGE_WORDS), words(mask, _IMAGE_WORDS)
    return ours <= theirs or theirs <= ours
