"""Giving the photo in hand its scale."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Photo
from napari_slimseg.study.scales import Ruler, Scale, setup_of
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.workbench.case import Case

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench

# With a shorter line, one pixel's slip would change every area by a tenth.
_SHORTEST_RULER_PIXELS = 20


class Scaling:
    """`length_mm` is how long the next line is taken to be. It carries over from photo to photo."""

    changed = Signal()

    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self.length_mm = 10.0
        bench.switched.connect(self._on_switch)

    @property
    def scale(self) -> Scale | None:
        return self._bench.case.work.scale if self._bench.case else None

    @property
    def ruler(self) -> Ruler | None:
        return self._bench.case.work.notes.ruler if self._bench.case else None

    def draw_ruler(self, start: Sequence[float], end: Sequence[float]) -> None:
        """Say that `length_mm` lie between two upright indices."""
        case, _ = self.need_photo()
        if math.dist(start, end) < _SHORTEST_RULER_PIXELS:
            raise SlimSegError("That line is too short for a scale; drag along more of the ruler.")
        ruler = Ruler.model_validate({"start": start, "end": end, "mm": self.length_mm})
        self._set(case, ruler.pixel_mm, ruler)

    def set_length(self, mm: float) -> None:
        """Of the photo's line if it has one, and of the next."""
        if not 0 < mm < math.inf:
            raise SlimSegError("A ruler's length is more than 0 mm.")
        self.length_mm = mm
        if (ruler := self.ruler) and ruler.mm != mm:
            self.draw_ruler(ruler.start, ruler.end)

    def set_pixel_mm(self, pixel_mm: float | None) -> None:
        """None takes the photo's own scale away."""
        self._set(self.need_photo()[0], pixel_mm, None)

    def copy_to_alike(self) -> None:
        """Give its scale to the study's photos of the same size and camera that have none of their own."""
        case, photo = self.need_photo()
        study = _study_of(case)
        if case.work.scale is None:
            raise SlimSegError("This photo has no scale to copy; drag along its ruler first.")
        self._share(study, setup_of(photo), case.work.scale.pixel_mm)

    def stop_copying(self) -> None:
        case, photo = self.need_photo()
        self._share(_study_of(case), setup_of(photo), None)

    def _share(self, study: Study, setup: str, pixel_mm: float | None) -> None:
        earlier = study.index.content.copied_scales.get(setup)
        study.copy_scale(setup, pixel_mm)
        self._bench.note_protocol_edit()
        self.changed.emit()
        scale = f"have {pixel_mm:.4g} mm a pixel" if pixel_mm else "have no scale"
        text = f"Photos of {setup} now {scale}, unless they have their own."
        self._bench.say(text, {"Take back": lambda: self._share(study, setup, earlier)})

    def _set(self, case: Case, pixel_mm: float | None, ruler: Ruler | None) -> None:
        earlier = case.work.notes
        case.note(pixel_mm=pixel_mm, ruler=ruler)
        self.changed.emit()
        text = f"A pixel of {case.name} is {pixel_mm:.4g} mm." if pixel_mm else f"{case.name} has no scale of its own."

        def take_back() -> None:
            if case is self._bench.case:
                self._set(case, earlier.pixel_mm, earlier.ruler)

        self._bench.say(text, {"Take back": take_back})

    def need_photo(self) -> tuple[Case, Photo]:
        case = self._bench.need_case()
        if not isinstance(case.image, Photo):
            raise SlimSegError("A scan has its scale in its header; this is for photos.")
        return case, case.image

    def _on_switch(self) -> None:
        if self.ruler:
            self.length_mm = self.ruler.mm
        self.changed.emit()


def _study_of(case: Case) -> Study:
    if not isinstance(case.work, StudyWork):
        raise SlimSegError("Scales are copied within a study; open the photo's folder first.")
    return case.work.study
