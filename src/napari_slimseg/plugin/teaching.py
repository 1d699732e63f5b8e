"""What a training run in the viewer starts from, and what it says of itself. Only `warm_up` imports torch."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import numpy as np

from napari_slimseg.editing.annotation import Annotation, Maker
from napari_slimseg.errors import SlimSegError
from napari_slimseg.models.model import Model


def warm_up(model: Model) -> None:
    """Pay for torch's import and its first optimiser now, so that the first step follows the click at once."""
    try:
        import torch
    except OSError as error:
        raise SlimSegError(
            f"torch could not be loaded ({error}). On Windows it must load before Qt; start napari with slimseg view."
        ) from error

    import_module("napari_slimseg.training.job")
    weights = list(model.network().parameters())
    torch.optim.AdamW(weights, fused=True).step()


def describe_lessons(annotations: Sequence[Annotation]) -> str:
    whole = sum(annotation.confirmed.whole for annotation in annotations)
    partial = [annotation for annotation in annotations if not annotation.confirmed.whole]
    slices = sum(len(annotation.confirmed.slices) for annotation in partial)
    painted = sum(int(np.count_nonzero(annotation.makers == Maker.HAND.value)) for annotation in partial)
    counts = {"confirmed mask": whole, "confirmed slice": slices, "pixel": painted}
    parts = [f"{count:,} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]
    if not parts:
        return "Nothing to learn from yet. Correct a slice and confirm it (C), or confirm the whole mask."
    return f"Will learn from {', '.join(parts)}{' painted or erased' if painted else ''}, and nothing else."


def with_renamed_classes(model: Model, annotations: Sequence[Annotation]) -> Model:
    """A class of the model that the user renamed or recoloured in its result is still that class."""
    classes = model.card.classes
    for annotation in annotations:
        classes = annotation.as_renamed(classes)
    return replace(model, card=model.card.changed(classes=classes))
