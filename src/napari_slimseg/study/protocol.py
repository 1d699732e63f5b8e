"""A study's first protocol, and the models that travel with its folder."""

import shutil
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count

from napari_slimseg.atomic import unwritable
from napari_slimseg.editing.schema import Schema
from napari_slimseg.errors import FileError
from napari_slimseg.formats import open_mask
from napari_slimseg.images import ClassTable
from napari_slimseg.models.lineage import without_superseded
from napari_slimseg.models.model import CARD, WEIGHTS, Model
from napari_slimseg.models.store import default_model, load_model, loadable_models
from napari_slimseg.shipped import SHIPPED
from napari_slimseg.study.index import Protocol
from napari_slimseg.study.layout import Layout
from napari_slimseg.study.migrations import CaseClasses, common_schema
from napari_slimseg.study.slot import Slot, Stored


def find_model(layout: Layout, name: str) -> Model:
    own = layout.models / name
    return Model.read(own) if own.exists() else load_model(name)


def keep_model(layout: Layout, model: Model) -> str:
    """Copy a model into the study unless it is shipped, and return the name by which `find_model` finds it."""
    if model.folder.parent in (SHIPPED, layout.models):
        return model.name
    model = Model.read(model.folder)
    for number in count(1):
        name = model.name if number == 1 else f"{model.name}-{number}"
        if (SHIPPED / name).exists():
            continue
        if not (layout.models / name).exists():
            break
        with suppress(FileError):
            if Model.read(layout.models / name).digest == model.digest:
                return name
    draft = layout.models / f".{uuid.uuid4().hex}"
    try:
        draft.mkdir(parents=True)
        for file in (model.folder / CARD, model.folder / WEIGHTS, *model.folder.glob("*.onnx")):
            shutil.copyfile(file, draft / file.name)
        draft.rename(layout.models / name)
    except OSError as error:
        shutil.rmtree(draft, ignore_errors=True)
        raise unwritable(layout.models / name, error) from error
    return name


def first_protocol(
    layout: Layout,
    kind: str,
    work: Mapping[Slot, Stored],
    described: ClassTable,
    chosen: Sequence[Model] | None,
    *,
    create: bool,
) -> Protocol:
    """Gather a protocol from the `work` that a folder has already, and the classes that its data set has `described`.

    Without work, the models are those `chosen`, or else the default.
    """
    schema = common_schema(classes_of(work)).extended(described)
    used = Counter(stored.state.models for stored in work.values() if stored.state and stored.state.models)
    for model in loadable_models({name for names in used for name in names}):
        known = schema.values_for(model.card.classes)
        schema = schema.extended(tuple(entry for entry in model.card.classes if entry.value in known), predicted=True)
    if not create:
        return Protocol(classes=schema)
    usual = without_superseded(loadable_models(used.most_common(1)[0][0])) if used else []
    models = usual or ([default_model(kind)] if chosen is None else chosen)
    if kind == "photo" and not described:
        schema = _with_lesion(schema, models)
    return Protocol(models=tuple(_kept_if_possible(layout, model) for model in models), classes=schema)


def _with_lesion(schema: Schema, models: Sequence[Model]) -> Schema:
    """Photos' masks seldom name their class, so it must be known before the first is read."""
    for model in models:
        if len(model.card.classes) == 1 and [entry.name for entry in schema.classes()] == ["class 1"]:
            schema = schema.renamed(1, model.card.classes[0].name).changed(earlier=())
        schema = schema.extended(model.card.classes, predicted=True)
    return schema


def _kept_if_possible(layout: Layout, model: Model) -> str:
    """A study that cannot be written to can still be looked at."""
    try:
        return keep_model(layout, model)
    except FileError:
        return model.name


def classes_of(work: Mapping[Slot, Stored]) -> list[CaseClasses]:
    found = []
    for slot, stored in work.items():
        if stored.state and (path := slot.existing_mask()):
            with suppress(FileError):
                found.append((open_mask(path).classes, stored.state.former_names))
    return found
