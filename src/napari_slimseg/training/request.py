"""What to train: one request for the viewer, the command line and Python. Importing it loads no torch."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from napari_slimseg.models.model import Model
from napari_slimseg.models.store import folder_for_new_model
from napari_slimseg.networks.architectures import Architecture, name_of
from napari_slimseg.training.recipes import Recipe, default_recipe


@dataclass(frozen=True)
class Request:
    """What to train.

    Attributes
    ----------
    start
        A model to fine-tune, or an architecture to train from scratch.
    output
        The new model's folder.
    validate
        Patterns for the names of the validation cases. None leaves the choice to `validation_split`.
    command
        How the run was asked for, for the card.
    stop
        Set it to end early and keep the best weights so far. Closing the job leaves the run to be resumed.
    """

    start: Model | Architecture
    recipe: Recipe
    output: Path
    device: str = "auto"
    validate: Sequence[str] | None = None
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
            Settings of the recipe, such as ``minutes=2``. A budget replaces the recipe's own.

        Returns
        -------
        Request
        """
        recipe = recipe or default_recipe(kind, fine_tuning=isinstance(start, Model))
        if output is None:
            output = folder_for_new_model(start.name if isinstance(start, Model) else name_of(start), name)
        return cls(start, recipe.adjusted(**recipe_changes), Path(output), device)

    @property
    def parent(self) -> Model | None:
        """The model to fine-tune, if there is one."""
        return self.start if isinstance(self.start, Model) else None
