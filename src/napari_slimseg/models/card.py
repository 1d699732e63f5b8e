"""A model's card: all that is known about it, apart from its weights."""

from statistics import fmean
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from napari_slimseg.images import ClassTable
from napari_slimseg.models.grid import Grid
from napari_slimseg.networks.architectures import Architecture, PromptableSettings, RefinerSettings
from napari_slimseg.settings import Settings

MOST_CLASSES = 254

Share = Annotated[float, Field(ge=0, le=1)]


class Score(Settings):
    """A mean over cases of `metric`, overall and by class name, and the `data` it was measured on."""

    metric: Literal["Dice", "IoU"]
    data: str
    mean: float
    by_class: dict[str, float] = Field(default_factory=dict)


Finding = Literal["better", "worse", "cannot tell yet"]


class Verdict(Settings):
    """A fine-tuned model against what made the masks before it, on labels that neither has learned.

    Attributes
    ----------
    held_back
        What those labels were.
    before, after
        Dice by class name, where a person corrected or drew the class.
    overall
        The same over all classes, as the finding weighs them.
    accepted, harmed
        How many masks or slices held a class that was accepted as predicted, and in how many the model now strays.
    advice
        What would settle it.
    too_short
        The run ended while the model still had much to learn.
    """

    finding: Finding = "cannot tell yet"
    held_back: str = ""
    before: dict[str, float] = Field(default_factory=dict)
    after: dict[str, float] = Field(default_factory=dict)
    overall: tuple[float, float] | None = None
    accepted: int = 0
    harmed: int = 0
    advice: str = ""
    too_short: bool = False

    @property
    def means(self) -> tuple[float, float] | None:
        if self.overall is None and self.before and self.after:
            return fmean(self.before.values()), fmean(self.after.values())
        return self.overall

    @property
    def is_better(self) -> bool:
        return self.finding == "better"

    def __str__(self) -> str:
        sentences = [f"{self.finding.capitalize()}."]
        if self.held_back:
            sentences.append(f"Judged on {self.held_back}.")
        if means := self.means:
            sentences.append(f"Dice on the corrections: {means[0]:.3f} → {means[1]:.3f}.")
        if self.harmed:
            sentences.append(f"It strays from what was accepted as predicted in {self.harmed} of {self.accepted}.")
        if self.too_short:
            sentences.append("The run was too short.")
        return " ".join([*sentences, self.advice]).strip()


class IslandRule(Settings):
    """Removes small or unsure pieces of the class `value`, taken together with the classes inside it.

    Attributes
    ----------
    min_share
        A piece under this share of the largest is removed.
    keep_sure
        Spares such a piece if it is anywhere as sure as the largest is on average.
    min_probability
        A piece of a lower mean probability is removed, even the largest.
    speck_cells
        Limits `min_probability` to pieces of fewer cells of the grid.
    """

    rule: Literal["islands"] = "islands"
    value: int
    min_share: Share = 0
    keep_sure: bool = False
    min_probability: Share = 0
    speck_cells: int | None = Field(default=None, ge=1)


class LookAlikeRule(Settings):
    """For a class learned from a few slices, whose network has not seen what else in a body looks like it.

    Removes the pieces whose mean probability is more than `max_gap` under that of the surest large one.
    """

    rule: Literal["look-alikes"] = "look-alikes"
    value: int
    max_gap: Share


Rule = Annotated[IslandRule | LookAlikeRule, Field(discriminator="rule")]


class Posture(Settings):
    """When a scan is refused for lying otherwise than its header says.

    The first pass's *certainty* is the share of the cells that it finds of which it is 95% sure.

    Attributes
    ----------
    usual_certainty
        Below this, the scan's mirror images are tried too.
    least_gain, least_cells
        The best of them must be this much more certain, and sure of this many cells in a plane.
    """

    usual_certainty: Share
    least_gain: Share
    least_cells: float = Field(ge=0)


class Refinement(Settings):
    """A second stage: a 3D network on a crop around some classes, on the grid's rows and columns.

    Attributes
    ----------
    classes
        The values of the classes that it refines, in the order of its outputs.
    slice_mm
        The spacing of the crop's slices.
    margin_mm
        How far the crop reaches beyond what the first pass found of those classes.
    weight
        Its share in the geometric mean of both stages.
    floor
        Added to its probabilities, so that a first pass that is sure, as one that was corrected becomes, overrules it.
    first_pass_mm
        The first pass may skip planes, as long as those that it sees are at most this far apart.
    """

    architecture: RefinerSettings
    classes: tuple[int, ...] = Field(min_length=1)
    slice_mm: float = Field(ge=0.5)
    margin_mm: float = Field(ge=0, le=100)
    weight: Share
    floor: float = Field(gt=0, le=1)
    first_pass_mm: float = Field(ge=0)


class Card(Settings):
    """Format version 2. `napari_slimseg.models.migration` reads earlier ones.

    Attributes
    ----------
    modality
        DICOM's code for the scans that it expects, where that is known. "CT" means Hounsfield units.
    grid
        The input's size, spacing and normalisation.
    classes
        The network has one output for each, in this order. Background's logit is always 0.
    refinement
        The second stage, if there is one.
    posture
        If given, a body that is mirrored or upside down is refused.
    cleanup
        All that is done to the networks' result, in this order.
    scores
        The first is the headline.
    ancestors
        The names of the models before its `parent`, oldest first.
    learned
        Digests of the images and slices that it or an ancestor was trained on, so that none of them judges a child.
    priority
        Among the shipped models that suit an image, the highest is the default.
    """

    format_version: Literal[2] = 2
    summary: str = ""
    architecture: Architecture
    modality: str | None = None
    grid: Grid
    classes: ClassTable = Field(min_length=1, max_length=MOST_CLASSES)
    refinement: Refinement | None = None
    posture: Posture | None = None
    cleanup: tuple[Rule, ...] = ()
    parent: str | None = None
    ancestors: tuple[str, ...] = ()
    learned: str = ""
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
        if self.verdict and (means := self.verdict.means):
            return f"{self.verdict.finding}: Dice {means[0]:.3f} → {means[1]:.3f} on held-back corrections"
        return self.verdict.finding if self.verdict else "not scored"

    @property
    def lineage(self) -> tuple[str, ...]:
        """The names of all the models that it descends from."""
        return (*self.ancestors, self.parent) if self.parent else ()

    @property
    def sketched(self) -> tuple[int, ...]:
        """The values of the classes that were learned from a few slices only."""
        return tuple(rule.value for rule in self.cleanup if isinstance(rule, LookAlikeRule))

    @property
    def refined_outputs(self) -> tuple[int, ...]:
        """The first pass's output for each class of the second stage. Background's is 0."""
        values = [0, *(entry.value for entry in self.classes)]
        return tuple(map(values.index, self.refinement.classes)) if self.refinement else ()

    def component_group(self, value: int) -> tuple[int, ...]:
        """A class value, followed by those of the classes that lie inside it, however deep."""
        group = [value]
        for host in group:
            group += [entry.value for entry in self.classes if entry.inside == host and entry.value not in group]
        return tuple(group)

    @model_validator(mode="after")
    def _values_are_consistent(self) -> Self:
        values = {entry.value for entry in self.classes}
        if len(values) < len(self.classes):
            raise ValueError("two classes have the same value")
        if not values.issuperset(rule.value for rule in self.cleanup):
            raise ValueError("a clean-up rule is for a class that the model lacks")
        if self.refinement and not (self.grid.kind == "scan" and values.issuperset(self.refinement.classes)):
            raise ValueError("a second stage needs a grid for scans, and classes that the model has")
        if not all(entry.inside in {None, *values} - {entry.value} for entry in self.classes):
            raise ValueError("a class can only lie inside another class of the model")
        return self


class Zoom(Settings):
    """The crops that a promptable network looks at. Lengths are in mm, or in shares of a photo's long side.

    Attributes
    ----------
    cells
        Along each side of a crop, however much it spans.
    first_looks
        What the crops span that are tried around a first click, narrowest first.
    narrowest, widest
        The limits of a crop's span.
    margin, padding
        A crop that is fitted to a structure is so many times as large, and then so much larger.
    most_aspect
        How many times its shortest side its longest may be.
    blur
        The finest detail that the network was trained on.
    reach
        A prompt this close to a structure is always about that structure.
    """

    cells: int = Field(ge=8, le=512)
    first_looks: tuple[PositiveFloat, ...] = Field(min_length=1)
    narrowest: PositiveFloat
    widest: PositiveFloat
    margin: float = Field(ge=1)
    padding: float = Field(ge=0)
    most_aspect: float = Field(ge=1)
    blur: float = Field(ge=0)
    reach: PositiveFloat


class PromptCard(Settings):
    """The card of a promptable model, which knows no classes. Its other fields mean what they do in a `Card`."""

    format_version: Literal[2] = 2
    task: Literal["prompt"] = "prompt"
    summary: str = ""
    architecture: PromptableSettings
    modality: str | None = None
    zoom: Zoom
    data: str = ""
    terms: str = ""
    command: str = ""
    scores: tuple[Score, ...] = ()
    limits: str = ""
