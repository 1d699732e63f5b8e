"""What the values of a mask mean."""

import colorsys
import re
from collections.abc import Iterable, Mapping
from itertools import count

from pydantic import Field, field_validator

from napari_slimseg.settings import Settings

LARGEST_VALUE = 65535

# Told apart from each other and from both grey CT and brown skin.
_PALETTE = ("#00c8ff", "#ffd400", "#3ddc84", "#4f7cff", "#ff7043", "#f48fff", "#a259ff", "#c6ff4d")


class LabelClass(Settings):
    value: int = Field(ge=1, le=LARGEST_VALUE)
    name: str
    colour: str = Field(pattern=r"^#[0-9a-f]{6}$")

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
    if value <= len(_PALETTE):
        return _PALETTE[value - 1]
    return hex_colour(colorsys.hsv_to_rgb(value * 0.618 % 1, 0.7, 1))


def class_table(names: Mapping[int, str]) -> ClassTable:
    return tuple(LabelClass(value=value, name=names[value], colour=default_colour(value)) for value in sorted(names))


def covering(classes: ClassTable, values: Iterable[int]) -> ClassTable:
    """Add a numbered class for each of `values` that the table lacks."""
    unnamed = set(values) - {0, *(entry.value for entry in classes)}
    added = class_table({value: f"class {value}" for value in unnamed})
    return tuple(sorted(classes + added, key=lambda entry: entry.value))


def name_key(name: str) -> frozenset[str]:
    """Equal for spellings of one name, such as "left kidney" and "Kidney_Left"."""
    return frozenset(re.findall(r"[^\W_]+", name.casefold().replace("tumor", "tumour")))


def merge_by_name(base: ClassTable, other: ClassTable) -> tuple[ClassTable, dict[int, int]]:
    """Extend `base` by the classes of `other` that it lacks, and map each value of `other` into the result.

    A class without a name goes by its number. A new class keeps its number where that is free.
    """
    merged = {entry.value: entry for entry in base}
    value_of = {name_key(entry.name): entry.value for entry in base}
    reserved = {entry.value for entry in base + other}
    free = (value for value in count(1) if value not in reserved)
    mapping = {}
    for entry in other:
        value = value_of.get(name_key(entry.name))
        if value is None:
            unnamed = entry.name == f"class {entry.value}"
            value = entry.value if unnamed or entry.value not in merged else next(free)
            clashes = any(entry.colour == known.colour for known in merged.values())
            merged.setdefault(
                value, entry.changed(value=value, colour=default_colour(value) if clashes else entry.colour)
            )
        mapping[entry.value] = value
    return tuple(merged.values()), mapping
