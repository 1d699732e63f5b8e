"""The base of every validated, immutable record: cards, architectures and recipes."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from napari_slimseg.errors import SlimSegError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def changed(self, **changes: object) -> Self:
        """Return a copy with other values, checked like the original."""
        try:
            return self.model_validate(dict(self) | changes)
        except ValidationError as error:
            raise SlimSegError(f"A setting is not valid ({first_fault(error)}).") from error


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    return f"{place}: {fault['msg']}" if place else fault["msg"]
