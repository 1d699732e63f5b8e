"""dataset.json, as the Decathlon and nnU-Net write it, and numbering a mask as it says."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from napari_slimseg.errors import FileError
from napari_slimseg.formats.volume import reading
from napari_slimseg.images import ClassTable, Mask
from napari_slimseg.images.classes import class_table, covering, is_unnamed, merge_by_name

_NAMES = ("dataset.json", "Dataset.json", "dataset.JSON", "DATASET.JSON")
_SLICERS_OWN_NAME = re.compile(r"Segment_\d+")


@dataclass(frozen=True)
class Description:
    """What a data set says of its masks. `regions` are nnU-Net's: named sets of values that are scored together."""

    classes: ClassTable = ()
    ignore: int | None = None
    regions: dict[str, list[int]] = field(default_factory=dict)

    @property
    def values(self) -> frozenset[int]:
        return frozenset(filter(None, (self.ignore, *(entry.value for entry in self.classes))))

    def applied(self, mask: Mask, path: Path) -> Mask:
        """Number and name the mask from `path` as the data set does. Its own names outrank the data set's numbers."""
        named = tuple(
            entry for entry in mask.classes if not is_unnamed(entry) and not _SLICERS_OWN_NAME.fullmatch(entry.name)
        )
        if self.ignore is not None:
            ignored = next((entry.value for entry in named if entry.name.casefold() == "ignore"), self.ignore)
            named = tuple(entry for entry in named if entry.name.casefold() != "ignore")
            if ignored not in {entry.value for entry in named}:
                mask = mask.ignoring(ignored)
        if not self.classes:
            return mask
        present = set(mask.values())
        if len(self.classes) == 1 and len(present) == 1 and all(entry.name == entry.colour for entry in named):
            return mask.renumbered({present.pop(): self.classes[0].value}, self.classes)
        if any(entry.name == entry.colour for entry in named):
            raise FileError(path, "has colours, and dataset.json has numbers; name each colour in a labelmap.txt")
        if unlisted := present - self.values - {entry.value for entry in named}:
            raise FileError(path, f"holds the value {min(unlisted)}, which dataset.json lacks; add it there")
        classes, mapping = merge_by_name(self.classes, named)
        return mask.renumbered(mapping, classes) if mapping else replace(mask, classes=classes)


def describe(root: Path) -> Description:
    """Read the dataset.json in a folder, if there is one. The Decathlon maps values to names, nnU-Net the reverse."""
    with reading(root):
        path = next((root / name for name in _NAMES if (root / name).exists()), None)
    if path is None:
        return Description()
    with reading(path):
        content = {key.casefold(): value for key, value in json.loads(path.read_bytes()).items()}
        labels = dict(map(_name_and_values, content.get("labels", {}).items()))
        if len(labels) < len(content.get("labels", {})):
            raise FileError(path, "gives one name to two classes; give each its own")
        ignore = next((values[0] for name, values in labels.items() if name.casefold() == "ignore"), None)
        regions = {name: values for name, values in labels.items() if values not in ([0], [ignore])}
        if any(len(values) > 1 for values in regions.values()):
            return Description(_region_classes(path, regions, content.get("regions_class_order")), ignore, regions)
        names: dict[int, str] = {}
        for name, (value,) in regions.items():
            if names.setdefault(value, name) != name:
                raise FileError(path, f"gives the value {value} to two classes; give each its own")
        return Description(class_table(names), ignore)


def _name_and_values(label: tuple[str, Any]) -> tuple[str, list[int]]:
    key, value = label
    if key.strip().isdecimal() and isinstance(value, str):
        return value.strip(), [int(key)]
    return key.strip(), [int(number) for number in (value if isinstance(value, list) else [value])]


def _region_classes(path: Path, regions: dict[str, list[int]], order: list[int] | None) -> ClassTable:
    """Each region names the value that nnU-Net paints it in, and lies inside the smallest region that holds it."""
    if not order or len(set(order)) != len(regions):
        raise FileError(path, "has regions, but not one value for each in regions_class_order; add that list")
    region_of = {int(value): set(values) for value, values in zip(order, regions.values(), strict=True)}
    classes = []
    for entry in class_table(dict(zip(region_of, regions, strict=True))):
        hosts = [value for value, region in region_of.items() if region > region_of[entry.value]]
        classes.append(entry.changed(inside=min(hosts, key=lambda value: len(region_of[value]), default=None)))
    return covering(tuple(classes), set().union(*region_of.values()))
