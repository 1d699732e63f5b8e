"""A faster allocator setting for training. It holds for the whole process, so only our own commands ask for it."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MEBIBYTE = 1 << 20


def keep_freed_memory() -> None:
    """glibc would give a step's maps back to the system, and getting them again takes a tenth of the next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 * _MEBIBYTE)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MEBIBYTE)
