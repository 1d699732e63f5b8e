"""Where a fine-tuned model belongs among models that run in turn."""

from collections.abc import Sequence

from napari_slimseg.images import ClassTable
from napari_slimseg.images.classes import name_key
from napari_slimseg.models.card import Card
from napari_slimseg.models.model import Model


def class_names(classes: ClassTable) -> set[tuple[str, ...]]:
    return {name_key(entry.name) for entry in classes}


def without_superseded(models: Sequence[Model]) -> list[Model]:
    """A model adds nothing if a later one knows all its classes."""
    names = [class_names(model.card.classes) for model in models]
    return [model for at, model in enumerate(models) if not any(names[at] <= later for later in names[at + 1 :])]


def successor_place(models: Sequence[Model], card: Card) -> int:
    """The index of the model that a new one with this card descends from, or else the end."""
    return next((at for at, model in enumerate(models) if model.name in card.lineage), len(models))


def with_successor(models: Sequence[Model], new: Model) -> list[Model]:
    """The models once a `new` one is adopted. One that was trained from scratch takes the place of all."""
    if not new.card.parent:
        return [new]
    at = successor_place(models, new.card)
    return [*without_superseded([*models[:at], new]), *models[at + 1 :]]


def companions(models: Sequence[Model], parent: Model) -> list[Model]:
    """The others, if a parent or its ancestor runs among them. A child of it leaves their classes to them."""
    others = [model for model in models if model.name not in (parent.name, *parent.card.lineage)]
    return others if len(others) < len(models) else []
