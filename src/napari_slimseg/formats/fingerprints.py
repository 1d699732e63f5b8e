"""Knowing content again, whatever its name, place or time. Studies store these values, so they must never change."""

import hashlib
import os
from collections.abc import Iterable
from typing import IO

_BLOCKS = 5
_BLOCK_BYTES = 2048
_SAMPLE_DIGITS = 32


def sampled(stream: IO[bytes]) -> bytes:
    """A hash of a stream's size and of a few blocks, spread evenly from its start to its end."""
    size = stream.seek(0, os.SEEK_END)
    found = hashlib.sha256(size.to_bytes(8, "little"))
    for block in range(_BLOCKS):
        stream.seek(max(size - _BLOCK_BYTES, 0) * block // (_BLOCKS - 1))
        found.update(stream.read(_BLOCK_BYTES))
    return found.digest()


def digested(stream: IO[bytes]) -> bytes:
    """A hash of all of a stream."""
    return hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]


def as_digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()


def as_sample(parts: Iterable[bytes]) -> str:
    return as_digest(parts)[:_SAMPLE_DIGITS]
