"""Reading cards of every format version."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from napari_slimseg.images import ClassTable
from napari_slimseg.models.card import MOST_CLASSES, Card, IslandRule, LookAlikeRule, Rule, Score, Verdict
from napari_slimseg.models.grid import Grid
from napari_slimseg.networks.architectures import Architecture
from napari_slimseg.settings import Settings

# The clean-up that version 1 applied to every model.
_MIN_SHARE = 0.2
_SPECK_CELLS = 250
_SURE_ORGAN, _SURE_TUMOUR, _SURE_LESION = 185 / 255, 220 / 255, 175 / 255
_NEARLY_AS_SURE = 8 / 255


def card_from(fields: Any) -> Card:
    """Check a card's JSON, of any version, and bring it up to date.

    Parameters
    ----------
    fields
        The parsed JSON.

    Returns
    -------
    Card

    Raises
    ------
    pydantic.ValidationError
        If it is no valid card.
    """
    if isinstance(fields, dict) and fields.get("format_version", 1) == 1:
        return CardVersion1.model_validate(fields).upgraded()
    return Card.model_validate(fields)


def shipped_in_version_1(name: str) -> Card | None:
    """The card that a shipped model had then, as far as a run took anything from it."""
    cards = json.loads(Path(__file__).with_name("version_1_cards.json").read_text())
    return card_from(cards[name]) if name in cards else None


class CardVersion1(Settings):
    """Format version 1. Its checkpoints hold a hash of this JSON, so the fields keep their order.

    Attributes
    ----------
    bodies
        Component groups: a class, then those that lie inside it.
    sketched
        Classes learned from a few slices only.
    hounsfield
        Whether it expects CT in Hounsfield units.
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

    @model_validator(mode="after")
    def _groups_hold_classes(self) -> Self:
        values = {entry.value for entry in self.classes}
        if not (all(self.bodies) and values.issuperset(sum(self.bodies, self.sketched))):
            raise ValueError("bodies and sketched must be lists of class values")
        return self

    @classmethod
    def of(cls, card: Card) -> "CardVersion1":
        """The card that version 1 planned for the same run."""
        hosts = [rule.value for rule in card.cleanup if isinstance(rule, IslandRule) and rule.min_share]
        grid = card.grid.model_dump(exclude={"least_body_mm"})
        shared: dict[str, Any] = _shared_fields(card) | {"grid": grid, "limits": ""}
        return cls(
            **shared,
            classes=tuple(entry.changed(inside=None) for entry in card.classes),
            bodies=tuple(map(card.component_group, hosts)),
            sketched=card.sketched,
            hounsfield=card.modality == "CT",
        )

    def upgraded(self) -> Card:
        """The card that gives the same masks."""
        rules: list[Rule] = [LookAlikeRule(value=value, max_gap=_NEARLY_AS_SURE) for value in self.sketched]
        host_of: dict[int, int] = {}
        for host, *parts in self.bodies:
            if self.grid.kind == "scan":
                rules.append(
                    IslandRule(value=host, min_share=_MIN_SHARE, min_probability=_SURE_ORGAN, speck_cells=_SPECK_CELLS)
                )
            else:
                rules.append(IslandRule(value=host, min_share=_MIN_SHARE, min_probability=_SURE_LESION))
            rules += [IslandRule(value=part, min_probability=_SURE_TUMOUR) for part in parts]
            host_of |= dict.fromkeys(parts, host)
        return Card(
            **_shared_fields(self),
            modality="CT" if self.hounsfield else None,
            classes=tuple(entry.changed(inside=host_of.get(entry.value)) for entry in self.classes),
            cleanup=tuple(rules),
        )


def _shared_fields(card: Card | CardVersion1) -> dict[str, Any]:
    names = (Card.model_fields.keys() & CardVersion1.model_fields.keys()) - {"format_version", "classes"}
    return {name: getattr(card, name) for name in names}
