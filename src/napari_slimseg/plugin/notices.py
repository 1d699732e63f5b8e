"""Notices for readers and writers, which work without the dock."""

from collections.abc import Iterator
from contextlib import contextmanager

from napari.utils.notifications import show_warning

from napari_slimseg.notices import holding_notices


@contextmanager
def notices_as_notifications() -> Iterator[None]:
    with holding_notices() as notices:
        yield
    for notice in notices:
        show_warning(notice)
