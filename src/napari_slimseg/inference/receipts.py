"""Hidden notes of what made each mask, so that a repeated command skips it but never mistakes another file for it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_slimseg.atomic import write_bytes
from napari_slimseg.formats.fingerprints import as_sample
from napari_slimseg.formats.sources import Source
from napari_slimseg.formats.volume import reading

_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError)


class Receipt:
    """For the mask `output` of `source`. `method` is whatever else decides its content."""

    def __init__(self, source: Source, output: Path, method: list[object]) -> None:
        self.source = source
        self.output = output
        self.path = output.parent / ".slimseg" / f"{output.name}.json"
        with reading(source.path):
            stamps = as_sample([json.dumps([_stamp(path) for path in source.files()]).encode()])
        self.origin = {"format_version": 2, "method": method, "source": source.sample(), "stamps": stamps}

    def write(self, files: list[Path] | None) -> None:
        """None announces the mask, so that a kill between saving it and the full receipt loses nothing."""
        stamps = None if files is None else {path.name: _stamp(path) for path in files}
        write_bytes(self.path, json.dumps({"origin": self.origin, "files": stamps}).encode())

    def shows_done(self) -> bool:
        """Whether this method made the mask from this source, and neither has changed since."""
        with suppress(*_UNREADABLE):
            origin = self._noted()["origin"]
            return (origin == self.origin or self._fits_version_1(origin)) and self.shows_untouched()
        return False

    def shows_untouched(self) -> bool:
        """Whether we wrote the mask, by any method, and nobody has changed it since."""
        with suppress(*_UNREADABLE):
            files = self._noted()["files"]
            if files is None:
                return self.output.stat().st_mtime_ns >= self.path.stat().st_mtime_ns
            return all(_stamp(self.output.with_name(name)) == stamp for name, stamp in files.items())
        return False

    def _noted(self) -> Any:
        return json.loads(self.path.read_bytes())

    def _fits_version_1(self, origin: object) -> bool:
        """It stamped only the folder of a series, so the files themselves must be older than the receipt."""
        if origin != {"format_version": 1, "method": self.origin["method"], "source": _stamp(self.source.path)}:
            return False
        written = self.path.stat().st_mtime_ns
        return all(path.stat().st_mtime_ns <= written for path in self.source.files() if path != self.source.path)


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
