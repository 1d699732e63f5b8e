"""Seeded random numbers in the shapes that a batch needs."""

import torch
from torch import Tensor
from torch.nn import functional


class Randomness:
    """Draws for a `batch` of shape (samples, channels, rows, columns), on its device."""

    def __init__(self, batch: Tensor, seed: int) -> None:
        self.count, _, *self.size = batch.shape
        self.device = batch.device
        self.generator = torch.Generator(batch.device).manual_seed(seed)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high, generator=self.generator)

    def each(self, low: float, high: float, channels: int = 1) -> Tensor:
        """One number for each sample, shaped to broadcast over it."""
        return self.uniform(low, high, self.count, channels, 1, 1)

    def around(self, spread: float, channels: int = 1) -> Tensor:
        """Like `each`, within ±`spread` and most often near 0."""
        return (self.each(-spread, spread, channels) + self.each(-spread, spread, channels)) / 2

    def happens(self, probability: float) -> Tensor:
        return self.each(0, 1) < probability

    def some(self, probability: float) -> list[int]:
        """The samples to which something of this probability happens."""
        return self.happens(probability).flatten().nonzero().flatten().tolist()

    def field(self, spread: float, knots: int, channels: int = 1) -> Tensor:
        """A smooth random map for each sample."""
        coarse = self.uniform(-spread, spread, self.count, channels, knots, knots)
        return functional.interpolate(coarse, self.size, mode="bilinear", align_corners=True)

    def coordinates(self) -> tuple[Tensor, Tensor]:
        """The pixel centres' y and x, from -1 to 1, as a column and a row."""
        y, x = ((torch.arange(length, device=self.device) + 0.5) * 2 / length - 1 for length in self.size)
        return y[:, None], x[None]
