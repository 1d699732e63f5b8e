"""Where a prediction is worked out. One piece of code does that with numpy on the CPU, and with torch on a GPU."""

from types import ModuleType
from typing import Any

import numpy as np

type Array = Any  # numpy's or torch's


class Arrays:
    """numpy in the host's memory. `inference.transfers` has the counterpart for a GPU.

    Attributes
    ----------
    xp
        The library, of which only what numpy and torch share is used.
    device
        For its functions that make arrays.
    planes_at_once, pixels_at_once
        How much of the grid and of the image one operation takes: on a CPU, about what stays in its cache.
    """

    xp: ModuleType = np
    device = "cpu"
    planes_at_once = 1
    pixels_at_once = 1 << 22

    def from_host(self, array: np.ndarray) -> Array:
        return array

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def floats(self, array: np.ndarray) -> Array:
        """A float32 copy."""
        return array.astype(np.float32, order="C")

    def zeros(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self.xp.zeros(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def cast(self, array: Array, dtype: str) -> Array:
        return self.xp.asarray(array, dtype=getattr(self.xp, dtype))


HOST = Arrays()
