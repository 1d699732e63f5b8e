"""What the other rooms log for the user, shown in the window."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from napari.utils.notifications import show_warning

LOGGER = logging.getLogger("napari_slimseg")


class NoticeHandler(logging.Handler):
    """Passes on each notice, on the thread that logged it."""

    def __init__(self, show: Callable[[str], object]) -> None:
        super().__init__(logging.WARNING)
        self.show = show

    def emit(self, record: logging.LogRecord) -> None:
        self.show(record.getMessage())


@contextmanager
def notices_as_notifications() -> Iterator[None]:
    """For readers and writers, which work without the dock. Each notice is shown once."""
    notices: list[str] = []
    handler = NoticeHandler(notices.append)
    thread = threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread)
    LOGGER.addHandler(handler)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
    for notice in dict.fromkeys(notices):
        show_warning(notice)
