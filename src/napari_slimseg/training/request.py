"""What to train: one request for the viewer, the command line and Python. Importing it loads no torch."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from napari_slimseg.errors import SlimSegError
from napari_slimseg.models.card import Card
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import folder_for_new_model
from napari_slimseg.networks.architectures import Architecture, find_architecture, name_of
from napari_slimseg.training.recipes import Recipe, default_recipe, find_recipe

_GRID_SETTINGS = {"architecture", "size", "pixel_mm", "window", "full_range", "slice_mm", "context_mm"}


@dataclass(frozen=True)
class Request:
    """What to train.

    Attributes
    ----------
    start
        A model to fine-tune, or an architecture to train from scratch.
    output
        The new model's folder.
    new_class_recipe
        Takes the place of `recipe` if the labels turn out to bring a class that the parent lacks.
    validate
        Patterns for the names of the validation cases. None leaves the choice to `hold_back`.
    in_use
        The models that make the masks now, in their order, for the verdict. By default, the parent alone.
    command
        How the run was asked for, for the card.
    stop
        Set it to end early and keep what is learned. Closing the job leaves the run to be resumed.
    """

    start: Model | Architecture
    recipe: Recipe
    output: Path
    device: str = "auto"
    validate: Sequence[str] | None = None
    new_class_recipe: Recipe | None = None
    in_use: Sequence[Model] = ()
    command: str = ""
    stop: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def of(
        cls,
        start: Model | Architecture,
        kind: str,
        *,
        name: str = "",
        output: str | PathLike[str] | None = None,
        device: str = "auto",
        recipe: Recipe | None = None,
        **recipe_changes: object,
    ) -> "Request":
        """Make a request with the usual recipe and folder.

        Parameters
        ----------
        start
            A model to fine-tune, or an architecture to train from scratch.
        kind
            "scan" or "photo": what the cases are.
        name
            The new model's name in the user's store. By default, that of `start` with a number.
        output
            A folder to use in place of the store.
        device
            "auto", "cpu", "cuda" or "mps".
        recipe
            One to use in place of the default for `start` and `kind`.
        **recipe_changes
            Settings of the recipe, such as ``steps=200``. A budget replaces the recipe's own.

        Returns
        -------
        Request
        """
        for_new_class = None
        if recipe is None:
            recipe = default_recipe(kind, fine_tuning=isinstance(start, Model))
            for_new_class = default_recipe(kind, fine_tuning=True, new_class=True).adjusted(**recipe_changes)
        if output is None:
            output = folder_for_new_model(start.name if isinstance(start, Model) else name_of(start), name)
        return cls(start, recipe.adjusted(**recipe_changes), Path(output), device, new_class_recipe=for_new_class)

    @classmethod
    def from_settings(
        cls,
        parent: Model | None,
        kind: str,
        recipe: str | None,
        settings: Mapping[str, object],
        output: str | PathLike[str] | None,
        device: str,
    ) -> "Request":
        """Like `of`, with a recipe's name, and `settings` that may be the recipe's or a new network's."""
        base = find_recipe(recipe) if recipe else default_recipe(kind, fine_tuning=bool(parent))
        of_recipe: dict[str, Any] = {key: value for key, value in settings.items() if key in Recipe.model_fields}
        of_network = {key: value for key, value in settings.items() if key not in of_recipe}
        if parent and (fixed := [*of_network, *(of_recipe.keys() & _GRID_SETTINGS)]):
            raise SlimSegError(f"{fixed[0]} is no setting that fine-tuning can change; leave it out, or the parent.")
        start = parent or find_architecture(base.adjusted(**of_recipe).architecture).changed(**of_network)
        return cls.of(start, kind, output=output, device=device, recipe=base if recipe else None, **of_recipe)

    def settled(self, card: Card) -> "Request":
        """With the recipe for a model of this card. Only a parent that knows every class is worth staying near."""
        if self.parent is None or len(card.classes) == len(self.parent.card.classes):
            return self
        recipe = self.new_class_recipe or self.recipe
        return replace(self, recipe=recipe.changed(parent_share=0), new_class_recipe=None)

    @property
    def parent(self) -> Model | None:
        """The model to fine-tune, if there is one."""
        return self.start if isinstance(self.start, Model) else None
