"""Random numbers, fields and shapes for a batch of crops, in two or three dimensions, on their device."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional


@cache
def constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Copied to the device once, since each copy would wait for all the work before it."""
    return torch.tensor(values, dtype=torch.float32, device=device)


def mean_pool(maps: Tensor, size: int, stride: int = 1) -> Tensor:
    pool = functional.avg_pool3d if maps.ndim == 5 else functional.avg_pool2d
    return pool(maps, size, stride, (size - stride) // 2)


def enlarged(maps: Tensor, side: int) -> Tensor:
    return functional.interpolate(maps, side, mode="trilinear" if maps.ndim == 5 else "bilinear")


@dataclass(frozen=True)
class Canvas:
    """`count` crops of `side` cells along each of their `dimensions`. All it gives broadcasts over such a batch."""

    count: int
    side: int
    dimensions: int
    device: torch.device

    def each(self, values: Tensor) -> Tensor:
        """Shape a value or a vector for each crop as that crop's channels."""
        return values.reshape(self.count, -1, *[1] * self.dimensions)

    def uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self.each(torch.empty(self.count, channels, device=self.device).uniform_(low, high))

    def log_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self.uniform(math.log(low), math.log(high), channels).exp()

    def normal(self, spread: float, channels: int = 1) -> Tensor:
        return self.each(torch.empty(self.count, channels, device=self.device).normal_(0, spread))

    def happens(self, probability: float | Tensor, channels: int = 1) -> Tensor:
        return self.uniform(0, 1, channels) < probability

    def noise(self, channels: int = 1, side: int | None = None) -> Tensor:
        return torch.randn(self.count, channels, *[side or self.side] * self.dimensions, device=self.device)

    def field(self, knots: int, channels: int = 1) -> Tensor:
        """Smooth noise with a spread of about 0.6."""
        return enlarged(self.noise(channels, knots), self.side)

    def along(self, axis: int) -> Tensor:
        """Each cell's index along an axis."""
        shape = [self.side if other == axis else 1 for other in range(self.dimensions)]
        return torch.arange(self.side, device=self.device, dtype=torch.float32).view(1, 1, *shape)

    def offsets(self, centre: Tensor | float) -> list[Tensor]:
        """For each axis, how far a cell is from a `centre` in each crop."""
        centres = centre.split(1, 1) if isinstance(centre, Tensor) else [centre] * self.dimensions
        return [self.along(axis) - at for axis, at in enumerate(centres)]

    def rotation(self, spread: Tensor | float) -> Tensor:
        """``(count, dimensions, dimensions)``. By about `spread` radians; a large one gives any rotation."""
        turns = (self.normal(1, self.dimensions**2) * spread).view(self.count, self.dimensions, self.dimensions)
        axes: list[Tensor] = []
        for axis in (torch.eye(self.dimensions, device=self.device) + turns).unbind(1):
            for earlier in axes:
                axis = axis - (axis * earlier).sum(1, keepdim=True) * earlier
            axes.append(functional.normalize(axis, dim=1))
        return torch.stack(axes, 1)

    def transformed(self, matrix: Tensor, offsets: list[Tensor]) -> Tensor:
        """A matrix for each crop times each cell's offsets, as channels."""
        return sum(self.each(column) * offset for column, offset in zip(matrix.unbind(2), offsets, strict=True))

    def shape(self, centre: Tensor, radii: Tensor, roughness: Tensor) -> Tensor:
        """A bent and dented ellipsoid, as about the depth in cells below its surface.

        One long radius makes it a tube or a stroke, and two make it a sheet.
        """
        local = self.transformed(self.rotation(100) / radii.flatten(1)[..., None], self.offsets(centre))
        length, across = local[:, :1], local[:, 1:]
        slenderness = radii[:, :1] / radii[:, 1:]
        bend, wave = (self.normal(0.25, self.dimensions - 1) * slenderness for _ in range(2))
        across = across + length.square() * (bend + wave * length.clamp(-1, 1))
        distance = (length.square() + across.square().sum(1, keepdim=True)).sqrt()
        return (1 - distance + roughness) * radii.amin(1, keepdim=True)

    def roughness(self) -> Tensor:
        return self.field(self.side // 8) * self.uniform(0, 0.45) + self.field(self.side // 3) * self.uniform(0, 0.15)
