"""A model's card: all that is known about it, apart from its weights."""

from statistics import fmean
from typing import Literal, Self

from pydantic import Field, model_validator

from napari_slimseg.images import ClassTable
from napari_slimseg.models.grid import Grid
from napari_slimseg.networks.architectures import Architecture
from napari_slimseg.settings import Settings

MOST_CLASSES = 254


class Score(Settings):
    """A mean over cases of `metric`, overall and by class name, and the `data` it was measured on."""

    metric: Literal["Dice", "IoU"]
    data: str
    mean: float
    by_class: dict[str, float] = Field(default_factory=dict)


class Verdict(Settings):
    """Dice by class name of a model (`after`) and its parent (`before`), on `held_back` labels."""

    held_back: str
    before: dict[str, float] = Field(min_length=1)
    after: dict[str, float] = Field(min_length=1)

    @property
    def means(self) -> tuple[float, float]:
        return fmean(self.before.values()), fmean(self.after.values())

    @property
    def is_better(self) -> bool:
        return self.means[1] > self.means[0]


class Card(Settings):
    """Format version 1.

    Attributes
    ----------
    classes
        The network has one output for each, in this order. Background's logit is always 0.
    bodies
        Groups of class values that form one connected body, so that stray islands of them are noise.
    sketched
        Classes learned from a few slices only. The network has not seen what else in a body looks like them.
    hounsfield
        Whether it was trained on CT in Hounsfield units, and so expects them.
    scores
        The first is the headline.
    priority
        Among the shipped models that suit an image, the highest is the default.
    """

    format_version: Literal[1] = 1
    summary: str = ""
    architecture: Architecture
    grid: Grid
    classes: ClassTable = Field(min_length=1, max_length=MOST_CLASSES)
    bodies: tuple[tuple[int, ...], ...] = ()
    sketched: tuple[int, ...] = ()
    hounsfield: bool = False
    parent: str | None = None
    data: str = ""
    terms: str = ""
    command: str = ""
    scores: tuple[Score, ...] = ()
    verdict: Verdict | None = None
    limits: str = ""
    priority: int = 0

    @property
    def headline(self) -> str:
        if self.scores:
            return f"{self.scores[0].metric} {self.scores[0].mean:.3f} on {self.scores[0].data}"
        if self.verdict:
            before, after = self.verdict.means
            return f"Dice {after:.3f} on held-back labels, against {before:.3f} for {self.parent}"
        return "not scored"

    @model_validator(mode="after")
    def _values_are_consistent(self) -> Self:
        values = {entry.value for entry in self.classes}
        if len(values) < len(self.classes):
            raise ValueError("two classes have the same value")
        if not (all(self.bodies) and values.issuperset(sum(self.bodies, self.sketched))):
            raise ValueError("bodies and sketched must be lists of class values")
        return self
