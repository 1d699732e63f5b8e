"""A batch that is being changed, and seeded random numbers in the shapes that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True, eq=False)
class Batch:
    """Samples in random order. Nothing here waits for their device.

    Attributes
    ----------
    inputs
        Of shape (samples, channels, rows, columns). A scan's channels are slices.
    targets
        Likewise, with a channel for each slice, or one for the middle slice alone.
    choices, generator
        Draw on the host and on the device.
    """

    inputs: Tensor
    targets: Tensor
    choices: np.random.Generator
    generator: torch.Generator

    @classmethod
    def seeded(cls, inputs: Tensor, targets: Tensor, seed: int) -> "Batch":
        return cls(inputs, targets, np.random.default_rng(seed), torch.Generator(inputs.device).manual_seed(seed))

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def size(self) -> tuple[int, ...]:
        return self.inputs.shape[2:]

    def some(self, probability: float) -> "Batch":
        """The samples to which something of this probability happens. They are neighbours, and so a view."""
        count = self.choices.binomial(len(self), min(probability, 1))
        start = self.choices.integers(len(self) - count + 1)
        return replace(self, inputs=self.inputs[start : start + count], targets=self.targets[start : start + count])

    def constant(self, values: Sequence[float]) -> Tensor:
        """One number for each channel, shaped to broadcast over it."""
        return torch.tensor(values, dtype=torch.float32).view(-1, 1, 1).to(self.inputs.device, non_blocking=True)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """Numbers of this shape for each sample."""
        return torch.empty(len(self), *shape, device=self.inputs.device).uniform_(low, high, generator=self.generator)

    def each(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        """One number for each sample, shaped to broadcast over it."""
        return self.uniform(low, high, channels, 1, 1)

    def around(self, spread: float, channels: int = 1) -> Tensor:
        """Like `each`, within ±`spread` and most often near 0."""
        return (self.each(-spread, spread, channels) + self.each(-spread, spread, channels)) / 2

    def happens(self, probability: float) -> Tensor:
        return self.each() < probability

    def field(self, spread: float, knots: int, channels: int = 1) -> Tensor:
        """A smooth random map for each sample."""
        coarse = self.uniform(-spread, spread, channels, knots, knots)
        return functional.interpolate(coarse, self.size, mode="bilinear", align_corners=True)

    def cloud(self, spread: float, knots: Sequence[int]) -> Tensor:
        """Like `field`, and smooth from one slice to the next too. `knots` are for slices, rows and columns."""
        coarse = self.uniform(-spread, spread, 1, *knots)
        return functional.interpolate(coarse, self.inputs.shape[1:], mode="trilinear", align_corners=True)[:, 0]

    def coordinates(self) -> tuple[Tensor, Tensor]:
        """The pixel centres' y and x, from -1 to 1, as a column and a row."""
        y, x = ((torch.arange(length, device=self.inputs.device) + 0.5) * 2 / length - 1 for length in self.size)
        return y[:, None], x[None]


def blurred(maps: Tensor, width: int = 3) -> Tensor:
    return functional.avg_pool2d(maps, width, 1, width // 2, count_include_pad=False)


def dilated(regions: Tensor, width: int) -> Tensor:
    return functional.max_pool2d(regions.float(), width, 1, width // 2)
