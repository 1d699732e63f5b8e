"""What the values of a mask mean."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import count, product

import numpy as np
from pydantic import Field, field_validator

from napari_slimseg.settings import Settings

LARGEST_VALUE = 65535

# Told apart from each other and from both grey CT and brown skin.
_PALETTE = ("#00c8ff", "#ffd400", "#3ddc84", "#4f7cff", "#ff7043", "#f48fff", "#a259ff", "#c6ff4d")
_MOST_COLOURS = 256
# In CIELAB. Classes with close values, such as ribs, tend to be neighbours, so the last few are kept further off.
_PLAINLY_ANOTHER = 18
_LATEST = 4
_LATEST_WEIGHT = 0.4
_LEAST_LIGHTNESS = 45
_LEAST_CHROMA = 15
# CIELAB overstates the differences between vivid colours.
_CHROMA_WEIGHT = 0.5


class LabelClass(Settings):
    """A class of a mask. `inside` is the value of the class that it is a part of, as a tumour is of its liver."""

    value: int = Field(ge=1, le=LARGEST_VALUE)
    name: str
    colour: str = Field(pattern=r"^#[0-9a-f]{6}$")
    inside: int | None = Field(default=None, exclude_if=lambda inside: inside is None)

    @field_validator("name")
    @classmethod
    def _on_one_line(cls, name: str) -> str:
        """Control characters would break the headers that names are written into."""
        return re.sub(r"[\x00-\x1f\x7f]+", " ", name).strip()

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.colour[1:]))


ClassTable = tuple[LabelClass, ...]


def hex_colour(fractions: Iterable[float]) -> str:
    return "#" + bytes(round(255 * min(max(fraction, 0), 1)) for fraction in fractions).hex()


def default_colour(value: int) -> str:
    return _PALETTE[value - 1] if value <= len(_PALETTE) else _default_colours()[(value - 1) % _MOST_COLOURS]


def distinct_colour(taken: Sequence[str]) -> str:
    """For a class that comes after those of these colours: the vivid colour that is least like them."""
    if not taken:
        return _PALETTE[0]
    colours, points = _candidates()
    distances = np.linalg.norm(points[:, None] - _cielab(taken), axis=2)
    usual = (colour for colour, apart in zip(_PALETTE, distances, strict=False) if apart.min() > _PLAINLY_ANOTHER)
    return next(usual, colours[_furthest(distances.min(1), distances[:, -_LATEST:])])


def _furthest(to_any: np.ndarray, to_latest: np.ndarray) -> int:
    return int(np.minimum(to_any, _LATEST_WEIGHT * to_latest.min(1)).argmax())


@cache
def _default_colours() -> list[str]:
    """Glasbey's way: each is the furthest from those before it."""
    colours, points = _candidates()
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    chosen = list(range(len(_PALETTE)))
    to_any = distances[:, chosen].min(1)
    while len(chosen) < _MOST_COLOURS:
        chosen.append(_furthest(to_any, distances[:, chosen[-_LATEST:]]))
        to_any = np.minimum(to_any, distances[:, chosen[-1]])
    return [colours[index] for index in chosen]


@cache
def _candidates() -> tuple[list[str], np.ndarray]:
    """The palette, and then other colours that stand out on grey; with their points in CIELAB."""
    colours = [*_PALETTE, *map(hex_colour, product(np.linspace(0, 1, 9), repeat=3))]
    points = _cielab(colours)
    is_vivid = (points[:, 0] > _LEAST_LIGHTNESS) & (np.hypot(points[:, 1], points[:, 2]) > _LEAST_CHROMA)
    return [colour for colour, keep in zip(colours, is_vivid, strict=True) if keep], points[is_vivid]


def _cielab(colours: Sequence[str]) -> np.ndarray:
    from skimage.color import rgb2lab  # It takes longer to import than most commands need for their classes.

    return rgb2lab(np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.uint8)) * (
        1,
        _CHROMA_WEIGHT,
        _CHROMA_WEIGHT,
    )


def class_table(names: Mapping[int, str]) -> ClassTable:
    return tuple(LabelClass(value=value, name=names[value], colour=default_colour(value)) for value in sorted(names))


def covering(classes: ClassTable, values: Iterable[int]) -> ClassTable:
    """Add a numbered class for each of `values` that the table lacks."""
    unnamed = set(values) - {0, *(entry.value for entry in classes)}
    added = class_table({value: f"class {value}" for value in unnamed})
    return tuple(sorted(classes + added, key=lambda entry: entry.value))


def name_words(name: str) -> list[str]:
    """A name's words and symbols. Hyphens and underscores between words, and brackets, only separate."""
    plain = unicodedata.normalize("NFKC", name).casefold().replace("tumor", "tumour")
    return re.findall(r"[^\W_]+|\S", re.sub(r"(?<=\w)[-.](?=[^\W\d_])|[_,()\[\]]", " ", plain))


def name_key(name: str) -> tuple[str, ...]:
    """Equal for spellings of one name, such as "left kidney" and "Kidney_Left".

    Only a side may stand anywhere: "Gleason 3+4" is not "Gleason 4+3", nor "margin+" "margin-".
    """
    return tuple(sorted(name_words(name), key=lambda word: word not in ("left", "right")))


def is_unnamed(entry: LabelClass) -> bool:
    return entry.name == f"class {entry.value}"


def merge_by_name(base: ClassTable, other: ClassTable) -> tuple[ClassTable, dict[int, int]]:
    """Extend `base` by the classes of `other` that it lacks, and map each value of `other` into the result.

    A class without a name goes by its number. A new class keeps its number where that is free.
    """
    merged = {entry.value: entry for entry in base}
    value_of = {name_key(entry.name): entry.value for entry in base}
    reserved = {entry.value for entry in base + other}
    free = (value for value in count(1) if value not in reserved)
    mapping, added = {}, []
    for entry in other:
        value = value_of.get(name_key(entry.name))
        if value is None:
            value = entry.value if is_unnamed(entry) or entry.value not in merged else next(free)
        if value not in merged:
            colours = [known.colour for known in merged.values()]
            colour = distinct_colour(colours) if entry.colour in colours else entry.colour
            merged[value] = entry.changed(value=value, colour=colour)
            added.append(value)
        mapping[entry.value] = value
    for value in added:
        if (host := merged[value].inside) is not None:
            merged[value] = merged[value].changed(inside=mapping.get(host))
    return tuple(merged.values()), mapping
