"""Saying how much an edit changed."""

import numpy as np

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.change import Change
from napari_slimseg.images import Image

_MOST_CLASSES_NAMED = 2


def amount(image: Image, voxels: int) -> str:
    if image.geometry is None:
        return f"{voxels:,} pixel{'s' * (voxels != 1)}"
    millilitres = voxels * image.geometry.voxel_ml
    return f"{millilitres:,.1f} mL" if millilitres >= 1 else f"{millilitres:.2g} mL"


def summary(annotation: Annotation, before: Change, first: int) -> str:
    """What the classes have gained and lost since they had the values in `before`, starting with the class `first`."""
    now = annotation.labels.take(before.indices)
    differs = now != before.values
    length = max(annotation.map.shown_values) + 1
    gained, lost = (np.bincount(values[differs], minlength=length) for values in (now, before.values))
    involved = [entry for entry in annotation.classes if gained[entry.value] or lost[entry.value]]
    involved.sort(key=lambda entry: (entry.value != first, -gained[entry.value] - lost[entry.value]))
    clauses = []
    for entry in involved[:_MOST_CLASSES_NAMED]:
        counts = {"gained": int(gained[entry.value]), "lost": int(lost[entry.value])}
        news = " and ".join(f"{verb} {amount(annotation.image, voxels)}" for verb, voxels in counts.items() if voxels)
        clauses.append(f"{entry.name} {news}")
    if others := involved[_MOST_CLASSES_NAMED:]:
        clauses.append(f"{len(others)} more changed")
    return f"{'; '.join(clauses)}." if clauses else "That changes nothing."


def spared(annotation: Annotation, wanted: Change, protected: str) -> str:
    """A sentence to follow the `summary`, if some of the `wanted` change was not made. `protected` is its subject."""
    refused = wanted.values[annotation.labels.take(wanted.indices) != wanted.values]
    for value, host in annotation.schema.held_inside().items():
        if value in refused:
            return f" It is held inside {annotation.name_of(host)}."
    return f" {protected} were left as they are." if len(refused) else ""
