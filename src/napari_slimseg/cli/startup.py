"""Ways to start sooner. They hold for the whole process, so only a command that owns it takes them."""

import atexit
import gc
import sys
from importlib import import_module

# Importing makes this many objects that all stay, and Python would search them for garbage again and again.
_OBJECTS_BEFORE_A_COLLECTION = 200_000


def start_sooner() -> None:
    """Call it before importing anything large."""
    _collect_garbage_seldom()
    _import_nibabel_alone()


def _collect_garbage_seldom() -> None:
    gc.set_threshold(_OBJECTS_BEFORE_A_COLLECTION)
    atexit.register(gc.freeze)  # Or ending would search them all once more.


def _import_nibabel_alone() -> None:
    """It would import pydicom, which takes five times as long, for a kind of header extension that we never read."""
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            import_module("nibabel")
        finally:
            del sys.modules["pydicom"]
