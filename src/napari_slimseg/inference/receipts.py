"""Hidden notes of what made each mask, so that a repeated command skips it but never mistakes another file for it."""

import json
from contextlib import suppress
from pathlib import Path

from napari_slimseg.atomic import write_bytes


class Receipt:
    """For the mask `output` of `source`. `method` is whatever else decides its content."""

    def __init__(self, source: Path, output: Path, method: list[object]) -> None:
        self.output = output
        self.path = output.parent / ".slimseg" / f"{output.name}.json"
        self.origin = {"format_version": 1, "method": method, "source": _stamp(source)}

    def write(self, files: list[Path] | None) -> None:
        """None announces the mask, so that a kill between saving it and the full receipt loses nothing."""
        stamps = None if files is None else {path.name: _stamp(path) for path in files}
        write_bytes(self.path, json.dumps({"origin": self.origin, "files": stamps}).encode())

    def shows_done(self) -> bool:
        with suppress(OSError, ValueError, KeyError):
            return json.loads(self.path.read_bytes())["origin"] == self.origin and self.shows_untouched()
        return False

    def shows_untouched(self) -> bool:
        """Whether we wrote the mask, by any method, and nobody has changed it since."""
        with suppress(OSError, ValueError, KeyError):
            noted = json.loads(self.path.read_bytes())
            if noted["files"] is None:
                return self.output.stat().st_mtime_ns >= self.path.stat().st_mtime_ns
            return all(_stamp(self.output.with_name(name)) == stamp for name, stamp in noted["files"].items())
        return False


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
