"""Where planes are made. One piece of code resamples with numpy on the CPU, and with torch on any device."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # numpy's or torch's


@dataclass(frozen=True, eq=False)
class Arrays:
    """`xp` is numpy or torch, and `floats` gives a float32 copy of a numpy array in that library's memory."""

    xp: ModuleType
    floats: Callable[[np.ndarray], Array]


HOST = Arrays(np, lambda array: array.astype(np.float32, order="C"))
