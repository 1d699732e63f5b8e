"""From format version 1, which knew cases by name only and had a table of classes for each case."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

from napari_slimseg.editing.schema import Schema
from napari_slimseg.images import ClassTable
from napari_slimseg.study.documents import Content

log = logging.getLogger(__name__)

# The classes that a mask names, and the earlier names of those that were renamed in its case, with their values.
CaseClasses = tuple[ClassTable, dict[str, int]]


def upgraded_record(content: Content) -> Content:
    content = {key: value for key, value in content.items() if key != "status"}
    if content["format_version"] != 1:
        return content
    states = []
    for old in content.get("states", ()):
        state = dict(old, flipped=content.get("flipped", ()))
        state["provenance"] = {"data": state.pop("makers")}
        states.append(state)
    name = content.get("image_name")
    return {
        "notes": {"unusable": content.get("unusable", False), "doubt": content.get("doubt")},
        "image": {"name": name, "path": content.get("image", "")} if name else None,
        "states": states,
    }


def upgraded_study(content: Content) -> Content:
    """It has no protocols yet, which tells `Study` to gather them from the masks."""
    return {"images": content["images"]} if content["format_version"] == 1 else content


def common_schema(cases: Sequence[CaseClasses]) -> Schema:
    """One schema in which the classes of every case are found by name.

    A new name that half of the cases or more gave to a class becomes its name. Fewer may have meant something else
    by it, such as one "lesion" that was ink, so theirs stays a class of its own for the user to merge.
    """
    users = Counter[str]()
    new_names: dict[str, Counter[str]] = defaultdict(Counter)
    for classes, former_names in cases:
        for entry in classes:
            first_name = next((name for name, value in former_names.items() if value == entry.value), entry.name)
            users[first_name] += 1
            if first_name != entry.name:
                new_names[first_name][entry.name] += 1
    renamed = {}
    for first_name, names in new_names.items():
        ((name, cases_with_it),) = names.most_common(1)
        if 2 * cases_with_it >= users[first_name] and name not in users:
            renamed[first_name] = name
        for other in names.keys() - {renamed.get(first_name)}:
            log.warning("Some cases call %s %s. If both mean the same, merge the two classes.", first_name, other)

    schema = Schema()
    for classes, _ in sorted(cases, key=lambda case: bool(case[1])):
        schema = schema.extended(tuple(entry.changed(name=renamed.get(entry.name, entry.name)) for entry in classes))
    aliases = {name: (first_name,) for first_name, name in renamed.items()}
    return schema.changed(entries=tuple(entry.changed(aliases=aliases.get(entry.name, ())) for entry in schema.entries))
