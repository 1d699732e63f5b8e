"""Connections that end together."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


class Links(ExitStack):
    def connect(self, signal: Any, slot: Callable[..., object]) -> None:
        """Connect to one of napari's events, or a signal of psygnal or Qt, until `close`."""
        signal.connect(slot)
        self.callback(signal.disconnect, slot)
