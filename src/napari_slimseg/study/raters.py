"""The people who review a study, each with masks of their own."""

import getpass
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, Field

from napari_slimseg.errors import SlimSegError
from napari_slimseg.settings import Settings

Start = Literal["prediction", "nothing"]

# Of one's own outline and another's. They differ from each other, from grey and from skin for colour-blind eyes too.
RATER_COLOURS = ("#00e0ff", "#ffe100")
_LONGEST_NAME = 60


class Rater(Settings):
    """One reader of a study. The first has the number 1, and decides the protocol.

    Attributes
    ----------
    login
        Of the account from which they first opened a case.
    starts_from
        What a case shows when they first open it.
    """

    number: int = Field(default=1, ge=1)
    name: str
    login: str = ""
    starts_from: Start = "prediction"
    last_case: str = ""

    @classmethod
    def at_this_computer(cls) -> "Rater":
        return cls(name=_login(), login=_login())

    @property
    def is_first(self) -> bool:
        return self.number == 1


class Signature(Settings):
    """Who accepted a case or found it unusable, and when. It is `blind` unless they had seen another's mask of it."""

    rater: str
    login: str
    time: AwareDatetime
    blind: bool = True

    @classmethod
    def now(cls, rater: Rater, *, blind: bool) -> "Signature":
        time = datetime.now().astimezone().replace(microsecond=0)
        return cls(rater=rater.name, login=_login(), time=time, blind=blind)


def _login() -> str:
    """A container may run under a number that no account has."""
    try:
        return getpass.getuser()
    except OSError:
        return "unknown"


def find_rater(raters: tuple[Rater, ...], name: str) -> Rater:
    for rater in raters:
        if rater.name.casefold() == name.strip().casefold():
            return rater
    raise SlimSegError(f"The study has no rater {name!r}; choose from {', '.join(rater.name for rater in raters)}.")


def checked_name(name: str, others: tuple[Rater, ...]) -> str:
    name = " ".join(name.split())
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise SlimSegError(f"A rater's name has 1 to {_LONGEST_NAME} letters; type one.")
    if name.casefold() in {rater.name.casefold() for rater in others}:
        raise SlimSegError(f"{name} is a rater of this study already; choose them, or type another name.")
    return name
