"""What the rooms log for the user: shown at once, or held back until what it is about comes on view."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LOGGER = logging.getLogger("napari_slimseg")
_holder: ContextVar[logging.Handler | None] = ContextVar("holder", default=None)


class _Handler(logging.Handler):
    def __init__(self, take: Callable[[str], object]) -> None:
        super().__init__(logging.WARNING)
        self.take = take

    def emit(self, record: logging.LogRecord) -> None:
        self.take(record.getMessage())


@contextmanager
def _attached(handler: logging.Handler) -> Iterator[None]:
    _LOGGER.addHandler(handler)
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)


@contextmanager
def showing_notices(show: Callable[[str], object]) -> Iterator[None]:
    """Pass on every notice that is not held, on the thread that logged it."""
    handler = _Handler(show)
    handler.addFilter(lambda _: _holder.get() is None)
    with _attached(handler):
        yield


@contextmanager
def holding_notices() -> Iterator[list[str]]:
    """Collect this thread's notices, each once, in place of showing them."""
    held: list[str] = []
    handler = _Handler(held.append)
    handler.addFilter(lambda record: _holder.get() is handler and record.getMessage() not in held)
    token = _holder.set(handler)
    try:
        with _attached(handler):
            yield held
    finally:
        _holder.reset(token)
