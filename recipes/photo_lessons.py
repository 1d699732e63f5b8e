"""What the skin networks learn from: dermoscopy and phone photos, and how they score on the choose split."""

import numpy as np
import torch
from packs import PackedPhotos
from torch import Tensor, nn
from torch.nn import functional
from volumes import choice

from napari_slimseg.models.grid import FULL_SCALE, PhotoGrid
from napari_slimseg.training.augment import augment
from napari_slimseg.training.recipes import Recipe

_PHONE = "PAT"
# How often a photo is drawn. ISIC's later photos are paler, and harder, than the 2016 challenge's.
_PHONE_RATE, _LATER_RATE, _FIRST_LATER = 3.5, 2, "ISIC_0012000"


class PhotoLessons:
    """Draws batches of inputs and targets on a `grid`."""

    def __init__(self, photos: PackedPhotos, grid: PhotoGrid, recipe: Recipe, device: torch.device) -> None:
        self.grid, self.recipe = grid, recipe
        pixels = torch.tensor(photos.pixels, device=device).permute(0, 3, 1, 2) / FULL_SCALE
        self.pixels = functional.interpolate(pixels, grid.size, mode="bicubic", antialias=True).clamp(0, 1).contiguous()
        self.masks = torch.tensor(photos.masks, device=device)
        names = np.array(photos.names)
        self.by_phone = torch.tensor(np.strings.startswith(names, _PHONE), device=device)
        rates = torch.tensor(np.where(names < _FIRST_LATER, 1.0, _LATER_RATE), device=device)
        self.rates = rates.masked_fill(self.by_phone, _PHONE_RATE)
        self.random = np.random.default_rng(recipe.seed)

    def __call__(self) -> tuple[Tensor, Tensor]:
        picks = choice(self.rates, self.recipe.batch)
        seed = int(self.random.integers(2**63))
        inputs, targets = augment(self.pixels[picks], self.masks[picks], self.grid, self.recipe, seed)
        return inputs.contiguous(memory_format=torch.channels_last), targets

    def scores(self, network: nn.Module) -> str:
        logits = torch.cat([network(part)[0] for part in self.pixels.split(self.recipe.batch)])
        found = functional.interpolate(logits, self.masks.shape[1:], mode="bilinear")[:, 0] > 0
        overlap = (found & (self.masks > 0)).sum((1, 2)) / (found | (self.masks > 0)).sum((1, 2))
        return f"IoU {overlap[~self.by_phone].mean():.3f} on dermoscopy, {overlap[self.by_phone].mean():.3f} by phone"
