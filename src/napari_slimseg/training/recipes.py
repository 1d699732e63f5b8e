"""Everything that decides how a network is trained, and the named sets of such choices."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images.image import Kind
from napari_slimseg.models.card import Share
from napari_slimseg.models.grid import Side
from napari_slimseg.settings import Settings

BUDGETS = frozenset({"minutes", "steps", "epochs"})


class Recipe(Settings):
    """How to train. docs/training.md explains each setting."""

    kind: Kind
    architecture: str
    pretrained: bool = True

    size: tuple[Side, Side]
    pixel_mm: float | None = Field(default=None, gt=0)
    window: tuple[float, float] | None = None
    full_range: tuple[float, float] | None = None
    slice_mm: float = Field(default=3, ge=0)
    context_mm: tuple[float, ...] = (-15, -5, 0, 5, 15)

    minutes: float | None = Field(default=None, gt=0)
    steps: int | None = Field(default=None, ge=1)
    epochs: int | None = Field(default=None, ge=1)
    batch: int = Field(default=8, ge=1)
    optimiser: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: float = Field(default=3e-3, gt=0)
    encoder_rate: Share = 1
    head_rate: float = Field(default=6, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    schedule: Literal["linear", "polynomial", "cyclic"] = "linear"
    freeze_statistics: bool = False
    frozen_stages: int = Field(default=0, ge=0)
    dice: Literal["batch", "image"] = "batch"
    output_weights: tuple[float, ...] = (1, 0, 0.3, 0.2)
    seed: int = Field(default=0, ge=0)
    clip_gradients: bool = True
    bfloat16: bool = True
    cuda_graph: bool = False

    foreground: Share = 0.75
    flips: bool = False
    rotation: float = Field(default=15, ge=0, le=180)
    warp: float = Field(default=1, ge=0, le=2)
    lighting: float = Field(default=1, ge=0, le=2)
    artefacts: Share = 0
    decoys: Share = 0
    tumours: Share = 0

    parent_share: Share = 0
    held_back_for: float = Field(default=1, gt=0, le=1)
    remove_islands: bool = True
    protocol: Literal["holdout", "5-fold", "5-repeat"] = "holdout"

    def adjusted(self, **changes: object) -> Self:
        """Like `changed`, but a budget replaces the recipe's own, whatever its unit."""
        cleared = dict.fromkeys(BUDGETS) if BUDGETS & changes.keys() else {}
        return self.changed(**cleared | changes)


_CT = Recipe(
    kind="scan", architecture="d2mlp-compact", size=(160, 192), minutes=30, learning_rate=7e-3, encoder_rate=0.4
)
_PHOTO = Recipe(
    kind="photo", architecture="nmode-compact", size=(192, 192), minutes=20, batch=16, learning_rate=2e-3,
    encoder_rate=0.3, dice="image", flips=True, rotation=180,
)  # fmt: skip
_CT_FINE_TUNE = _CT.adjusted(
    steps=100, batch=4, optimiser="adamw", learning_rate=6e-4, weight_decay=0, freeze_statistics=True, frozen_stages=5,
    warp=1.2, artefacts=0.15, decoys=0.02, parent_share=0.3,
)  # fmt: skip
_PHOTO_FINE_TUNE = _PHOTO.adjusted(
    steps=200, batch=8, optimiser="adamw", learning_rate=7e-4, encoder_rate=1, weight_decay=0, freeze_statistics=True,
    frozen_stages=4, lighting=0.5,
)  # fmt: skip

RECIPES: Mapping[str, Recipe] = {
    "ct": _CT.adjusted(steps=3000),
    "photo": _PHOTO.adjusted(steps=2500),
    "abdomen": _CT.changed(pixel_mm=2, window=(-125, 275), warp=1.3, artefacts=0.25, decoys=0.04),
    "liver": _CT.changed(pixel_mm=2, window=(-40, 160), artefacts=0.1, tumours=0.3, decoys=0.04),
    "skin": _PHOTO.changed(artefacts=0.2, decoys=0.12, tumours=0.15),
    "ct-fine-tune": _CT_FINE_TUNE,
    "photo-fine-tune": _PHOTO_FINE_TUNE,
    "ct-new-class": _CT_FINE_TUNE.changed(
        steps=600, batch=2, learning_rate=1.5e-3, head_rate=20, frozen_stages=2, parent_share=0
    ),
    "photo-new-class": _PHOTO_FINE_TUNE.changed(steps=400, head_rate=20, frozen_stages=2),
    "d2mlp-paper": _CT.changed(
        architecture="d2mlp", size=(512, 512), slice_mm=0, context_mm=(0,), minutes=None, steps=1000 * 250, batch=14,
        optimiser="sgd", learning_rate=1e-3, encoder_rate=1, head_rate=1, weight_decay=3e-5, schedule="polynomial",
        output_weights=(8 / 15, 4 / 15, 2 / 15, 1 / 15), foreground=1 / 3,
        remove_islands=False, protocol="5-fold",
    ),
    # The paper's 300 epochs end at a peak of the cyclic rate. Its last trough is at 250.
    "nmode-paper": _PHOTO.changed(
        architecture="unet-euler", size=(256, 256), minutes=None, epochs=250, batch=8, optimiser="adamw",
        learning_rate=1e-3, encoder_rate=1, head_rate=1, weight_decay=0.01, schedule="cyclic",
        output_weights=(1, 0.5, 0.4, 0.3, 0.2, 0.1), warp=0, lighting=0, seed=42, clip_gradients=False,
        bfloat16=False, remove_islands=False, protocol="5-repeat",
    ),
}  # fmt: skip


def find_recipe(name: str) -> Recipe:
    """The one of `RECIPES` with this name, or an error that lists them."""
    if name not in RECIPES:
        raise SlimSegError(f"There is no recipe named {name!r}; choose from {', '.join(RECIPES)}.")
    return RECIPES[name]


def default_recipe(kind: str, *, fine_tuning: bool, new_class: bool = False) -> Recipe:
    """The usual one for a "scan" or a "photo". A class that the parent lacks takes more than a correction does."""
    purpose = "-new-class" if new_class else "-fine-tune"
    return RECIPES[{"scan": "ct", "photo": "photo"}[kind] + (purpose if fine_tuning else "")]
