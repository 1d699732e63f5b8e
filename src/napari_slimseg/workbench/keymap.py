"""Which key does what. The user's choices are kept in their data folder, and win over the defaults."""

from pathlib import Path
from typing import Literal

from psygnal import Signal
from pydantic import Field, field_validator

from napari_slimseg.errors import SlimSegError
from napari_slimseg.models.store import user_folder
from napari_slimseg.settings import Settings
from napari_slimseg.study.documents import read_document, write_document


class _Choices(Settings):
    format_version: Literal[1] = 1
    keys: dict[str, str] = Field(default_factory=dict)

    @field_validator("keys")
    @classmethod
    def _each_once(cls, keys: dict[str, str]) -> dict[str, str]:
        spelled = [_spelling(key) for key in keys.values() if key]
        if len(set(spelled)) < len(spelled):
            raise ValueError("two commands have the same key")
        return keys


class Keymap:
    """Commands go by their names. A key is text such as "Shift+N", and empty for none."""

    changed = Signal()

    def __init__(self) -> None:
        self.defaults: dict[str, str] = {}
        self._chosen: dict[str, str] = {}

    def load(self) -> None:
        self._chosen = (read_document(_path(), _Choices, "mend it, or reset the keys") or _Choices()).keys
        self.changed.emit()

    def declare(self, name: str, default: str) -> None:
        assert name not in self.defaults, f"two commands are called {name}"
        assert default not in self.defaults.values(), f"two commands have the key {default}"
        self.defaults[name] = default

    def key_of(self, name: str) -> str:
        if name in self._chosen:
            return self._chosen[name]
        taken = (_spelling(key) for other, key in self._chosen.items() if other in self.defaults)
        return "" if _spelling(self.defaults[name]) in taken else self.defaults[name]

    def command_of(self, key: str) -> str | None:
        return next((name for name in self.defaults if key and _spelling(self.key_of(name)) == _spelling(key)), None)

    def rebind(self, name: str, key: str) -> None:
        if (holder := self.command_of(key)) not in (None, name):
            raise SlimSegError(f'{key} is the key for "{holder}"; change or clear that first.')
        others = {other: chosen for other, chosen in self._chosen.items() if other != name}
        self._save(others if key == self.defaults[name] else others | {name: key})

    def reset(self) -> None:
        self._save({})

    def _save(self, chosen: dict[str, str]) -> None:
        write_document(_path(), _Choices(keys=chosen))
        self._chosen = chosen
        self.changed.emit()


def _spelling(key: str) -> tuple[str, ...]:
    """Equal for the ways in which somebody may type one key into the file."""
    return tuple(sorted(key.casefold().replace(" ", "").split("+")))


def _path() -> Path:
    return user_folder() / "keys.json"
