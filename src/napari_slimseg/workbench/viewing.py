"""How the mask is being looked at: which classes are on view, whether they are filled, and how wide the brush is."""

from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from napari_slimseg.images.image import Kind

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench

BRUSH_WIDTHS = (0.5, 999)
_BRUSH_STEP = 1.25


class Viewing:
    """Nothing here is saved, or changes a mask.

    Attributes
    ----------
    is_solo
        Only the class in hand is on view, whichever that is.
    changed
        Other classes are on view, or they are drawn otherwise.
    """

    changed = Signal()
    brush_changed = Signal()

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self.is_solo = False
        self._hidden: set[int] = set()
        self._schema_id = ""
        # A fill would tint the skin by which a lesion's border is judged.
        self._fills: dict[Kind, bool] = {"scan": True, "photo": False}
        # A photo's is a share of its longer side, so that the brush looks the same on photos of any size.
        self._brush_widths: dict[Kind, float] = {"scan": 8, "photo": 0.02}
        bench.switched.connect(self._follow_case)
        bench.classes.selected.connect(self._show_selected)

    @property
    def hidden(self) -> frozenset[int]:
        """The values of the classes of the case in hand that are not on view."""
        case = self._bench.case
        values = frozenset(entry.value for entry in case.annotation.classes) if case else frozenset()
        return values - {self._bench.classes.value} if self.is_solo else values & self._hidden

    def toggle_hidden(self, value: int) -> None:
        self._hidden = set(self.hidden ^ {value})
        self.is_solo = False
        self.changed.emit()

    def toggle_solo(self) -> None:
        self._bench.classes.need_selected()
        self.is_solo = not self.is_solo
        self.changed.emit()

    def show_all(self) -> None:
        self._hidden.clear()
        self.is_solo = False
        self.changed.emit()

    @property
    def fills(self) -> bool:
        """Whether regions are tinted within their outlines."""
        return self._fills[self._bench.kind]

    def toggle_fill(self) -> None:
        self._fills[self._bench.kind] = not self.fills
        self.changed.emit()

    @property
    def brush_width(self) -> float:
        """In mm, or in a photo's pixels."""
        return float(np.clip(self._brush_widths[self._bench.kind] * self._brush_unit, *BRUSH_WIDTHS))

    def set_brush_width(self, width: float) -> None:
        self._brush_widths[self._bench.kind] = float(np.clip(width, *BRUSH_WIDTHS)) / self._brush_unit
        self.brush_changed.emit()

    def widen_brush(self) -> None:
        self.set_brush_width(self.brush_width * _BRUSH_STEP)

    def narrow_brush(self) -> None:
        self.set_brush_width(self.brush_width / _BRUSH_STEP)

    @property
    def _brush_unit(self) -> int:
        case = self._bench.case
        return max(case.image.shape) if case and case.image.kind == "photo" else 1

    def _follow_case(self) -> None:
        """Under another schema the same values are other classes."""
        case = self._bench.case
        if case and case.annotation.schema.id != self._schema_id:
            self._schema_id = case.annotation.schema.id
            self.show_all()

    def _show_selected(self) -> None:
        """Nobody means to paint what they cannot see."""
        if self.is_solo or self._bench.classes.value in self._hidden:
            self._hidden.discard(self._bench.classes.value)
            self.changed.emit()
