"""The lesions of the case in hand, as a list to go through."""

from functools import partial
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_slimseg.analysis.lesion_rule import LesionRule
from napari_slimseg.analysis.lesions import Findings, Lesion, find_lesions
from napari_slimseg.analysis.tables import Row
from napari_slimseg.editing import operations
from napari_slimseg.editing.change import Change
from napari_slimseg.editing.operations import Structure
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Scan
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench


class Lesions:
    """The list follows the mask in the background, from the first call of `watch`.

    Attributes
    ----------
    selected
        The lesion that the user went to. It stays selected while it is edited, for as long as its middle is in it.
    changed
        `findings` or `selected` has.
    """

    changed = Signal()

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self.findings = Findings()
        self.selected: Lesion | None = None
        self._is_watching = False
        self._listed_for: object = None
        self._case: Case | None = None
        self._next_place = 0
        bench.switched.connect(self._on_switch)
        bench.edited.connect(self._refresh)

    def watch(self) -> None:
        self._is_watching = True
        self._refresh()

    @property
    def rule(self) -> LesionRule:
        """Of the case in hand."""
        case = self._bench.case
        return case.annotation.schema.lesion_rule(case.image.kind) if case else LesionRule.by_name((), self._bench.kind)

    def figures(self, lesion: Lesion) -> Row:
        """Its size, diameter and mean value, each under its unit. A scan whose header gives no spacing has no sizes."""
        assert self._case is not None
        image, length = self._case.image, lesion.diameter.length
        if isinstance(image, Scan):
            sizes = {"mL": lesion.size, "mm": length} if image.geometry.oriented else {}
            return {**sizes, "HU" if image.is_hounsfield else "mean": lesion.mean}
        if scale := self._case.work.scale:
            return {"mm²": lesion.size * scale.pixel_mm**2, "mm": length * scale.pixel_mm}
        return {"px²": int(lesion.size), "px": length}

    def summary(self) -> str:
        if self._case is None:
            return ""
        if not self.rule.values:
            return "No class is counted as lesions."
        if self._listed_for is None:
            return "Looking for lesions…"
        lesions, specks = len(self.findings.lesions), self.findings.specks
        return f"{lesions} lesion{'s' * (lesions != 1)}" + (
            f", and {specks} speck{'s' * (specks != 1)}" if specks else ""
        )

    def caption(self, lesion: Lesion) -> str:
        """For the line of its diameter."""
        return next(
            (f"{length:.1f} {unit}" for unit, length in self.figures(lesion).items() if unit in ("mm", "px")), ""
        )

    def go_to(self, lesion: Lesion) -> None:
        """Show it where it is widest, with its class in hand."""
        case = self._bench.need_case()
        self.selected = lesion
        self._next_place = self.findings.lesions.index(lesion) + 1
        self._bench.classes.select(lesion.entry.value)
        case.look_at_point.emit(lesion.point)
        self.changed.emit()

    def next(self) -> None:
        self._step(self._next_place)

    def previous(self) -> None:
        self._step(self._next_place - (2 if self.selected else 1))

    def delete(self) -> None:
        """Nothing is selected afterwards, so that a second press cannot take a lesion unseen."""
        case = self._bench.need_case()
        labels, lesion = case.annotation.labels, self.selected
        if lesion is None or labels[lesion.point] != lesion.entry.value:
            raise SlimSegError("Go to a lesion of the list first.")
        case.check_on_screen()
        place = self.findings.lesions.index(lesion)
        self._bench.tools.make(
            operations.remove_island(labels, lesion.point, case.annotation.classes), lesion.entry.value
        )
        if labels[lesion.point] != lesion.entry.value:
            self.findings = Findings(
                tuple(one for one in self.findings.lesions if one is not lesion), self.findings.specks
            )
            self.selected, self._next_place = None, place
            self.changed.emit()

    def remove_specks(self) -> None:
        case = self._bench.need_case()
        annotation, rule, change = case.annotation, self.rule, Change.nothing()
        for value in sorted(rule.values):
            structure = Structure.of(value, annotation.classes)
            change += operations.remove_specks(annotation.labels, structure, rule.fewest_voxels(case.image))
        self._bench.tools.make(change, min(rule.values, default=0))

    def _step(self, place: int) -> None:
        self._bench.need_case()
        if not (lesions := self.findings.lesions):
            raise SlimSegError("No lesion is listed.")
        self.go_to(lesions[place % len(lesions)])

    def _on_switch(self) -> None:
        if self._case is not self._bench.case:
            self._bench.tasks.cancel(self)
            self._case, self._listed_for = self._bench.case, None
            self.findings, self.selected, self._next_place = Findings(), None, 0
            self.changed.emit()
        self._refresh()

    def _state(self, case: Case) -> object:
        return case.annotation.revision, case.annotation.schema

    def _refresh(self) -> None:
        """One search runs at a time, however fast the edits come."""
        case = self._case
        if not (self._is_watching and case) or self._bench.tasks.find(self, "list"):
            return
        if (state := self._state(case)) != self._listed_for:
            job = as_job(partial(_search, case, self.rule))
            self._bench.tasks.start(self, "list", job, partial(self._land, case, state), quiet=True)

    def _land(self, case: Case, state: object, findings: Findings | None) -> None:
        if findings is None or state != self._state(case):
            self._refresh()
            return
        self._listed_for, self.findings = state, findings
        if self.selected:
            point = self.selected.point
            self.selected = next((lesion for lesion in findings.lesions if lesion.holds(point)), None)
        if self.selected:
            self._next_place = findings.lesions.index(self.selected) + 1
        self.changed.emit()


def _search(case: Case, rule: LesionRule) -> Findings | None:
    """None while a stroke is open."""
    if not rule.values:
        return Findings()
    snapshot = case.annotation.snapshot()
    return find_lesions(case.image, snapshot.mask, rule) if snapshot else None
