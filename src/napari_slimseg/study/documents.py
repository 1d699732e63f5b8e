"""Our JSON files. Each has a format version, and an older one is upgraded as it is read."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError
from napari_slimseg.settings import Settings, first_fault

Content = dict[str, Any]


def read_document[Document: Settings](
    path: Path, kind: type[Document], remedy: str, upgrade: Callable[[Content], Content] = dict
) -> Document | None:
    """None if there is no such file. `remedy` says what to do about a damaged one."""
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > kind.model_fields["format_version"].default:
            raise FileError(path, "is from a newer release; upgrade napari-slimseg")
        return kind.model_validate(upgrade(content))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise FileError(path, f"could not be read ({error.strerror}); check its permissions and its drive") from error
    except ValidationError as error:
        raise FileError(path, f"is damaged ({first_fault(error)}); {remedy}") from error
    except (ValueError, LookupError, TypeError) as error:
        raise FileError(path, f"is damaged; {remedy}") from error


def write_document(path: Path, document: Settings) -> None:
    # Unlike pydantic, json can write a path whose name is not valid UTF-8.
    write_bytes(path, json.dumps(document.model_dump(mode="json"), indent=1).encode())
