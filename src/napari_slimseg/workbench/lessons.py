"""What the next run will learn from: the open cases, a study's reviewed ones, or a folder."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from weakref import WeakSet

import numpy as np

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.errors import SlimSegError
from napari_slimseg.formats.datasets import Dataset
from napari_slimseg.images import Image, Mask
from napari_slimseg.images.classes import is_unnamed
from napari_slimseg.images.image import Kind
from napari_slimseg.models.lineage import class_names, companions
from napari_slimseg.models.model import Model
from napari_slimseg.study.lessons import dataset_lessons, labelled_dataset, reviewed_lessons
from napari_slimseg.training.examples import Case as Lesson
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.models import ModelChoice
from napari_slimseg.workbench.tasks import as_job

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench

Source = Literal["open", "reviewed", "folder"]

_STROKE_POLL_SECONDS = 0.3


class Lessons:
    """`left_out` are open cases not to learn from, and `dataset` is the folder's."""

    def __init__(self, bench: "Workbench", on_change: Callable[[], object]) -> None:
        self._bench = bench
        self._on_change = on_change
        self._picked: Source | None = None
        self.dataset: Dataset | None = None
        self.left_out: WeakSet[Case] = WeakSet()
        bench.study_opened.connect(partial(self._pick, None))

    @property
    def source(self) -> Source:
        """Until the user picks one: a study's reviewed cases, unless slices of the scan in hand wait to be learned."""
        review, case = self._bench.review, self._bench.case
        if self._picked:
            return self._picked
        if review is None or (case and case is not review.case):
            return "open"
        return (
            "open" if case and case.annotation.standing.slices and not case.annotation.standing.accepted else "reviewed"
        )

    @property
    def kind(self) -> Kind:
        return self.dataset.cases[0].image.kind if self.dataset else self._bench.kind

    @property
    def choice(self) -> ModelChoice:
        """Whose models the new one is to succeed."""
        return self._bench.need_review().study if self.source == "reviewed" else self._bench.choice

    def use_open_cases(self) -> None:
        self._pick("open")

    def use_reviewed(self) -> None:
        self._bench.need_review()
        self._pick("reviewed")

    def use_folder(self, folder: Path) -> None:
        job = as_job(partial(labelled_dataset, folder), "Reading")
        self._bench.tasks.start(self, "read", job, partial(self._pick, "folder"))

    def _pick(self, source: Source | None, dataset: Dataset | None = None) -> None:
        self._picked, self.dataset = source, dataset
        self._on_change()

    def candidates(self) -> list[Case]:
        """The open cases of the kind in hand that have a mask."""
        bench = self._bench
        return [case for case in bench.cases if case.image.kind == bench.kind and case.annotation.classes]

    def _ticked(self) -> list[Case]:
        return [case for case in self.candidates() if case not in self.left_out]

    def count(self) -> int:
        if self.dataset:
            return len(self.dataset.cases)
        if self.source == "reviewed":
            return len(self._bench.need_review().study.reviewed(self.kind))
        return len(self._ticked())

    @property
    def are_there(self) -> bool:
        """Whether anything is accepted, confirmed or edited."""
        return bool(self.count()) if self.source != "open" else any(case.work.is_a_persons for case in self._ticked())

    def have_new_class(self, model: Model | None) -> bool:
        """Whether they name a class that a model and those beside it lack, as far as can be told at once."""
        if model is None:
            return False
        models = [model, *companions(self.choice.models(self.kind), model)]
        if self.dataset:
            named = tuple(entry for entry in self.dataset.classes if not is_unnamed(entry))
            return not class_names(named) <= set().union(*(class_names(one.card.classes) for one in models))
        if self.source == "reviewed":
            schemas = [self._bench.need_review().study.keeper(self.kind).schema]
        else:
            schemas = [case.annotation.schema for case in self._ticked()]
        return any(
            all(entry.value not in schema.values_for(one.card.classes).values() for one in models)
            for schema in schemas
            for entry in schema.classes()
        )

    def describe(self) -> str:
        count = self.count()
        if self.source == "folder":
            return f"Will learn from the {count} cases of the folder, taking their masks as right."
        if self.source == "reviewed":
            if not count:
                return "No case is reviewed yet. Correct some, and accept them."
            return f"Will learn from {count:,} reviewed case{'s' * (count > 1)}."
        partial_ones = [case.annotation for case in self._ticked() if not case.annotation.standing.accepted]
        painted = sum(int(np.count_nonzero(one.provenance == Provenance.HAND.value)) for one in partial_ones)
        counts = {
            "accepted mask": count - len(partial_ones),
            "confirmed slice": sum(len(annotation.standing.slices) for annotation in partial_ones),
            "pixel": painted,
        }
        parts = [f"{number:,} {name}{'s' * (number > 1)}" for name, number in counts.items() if number]
        if not parts:
            return "Nothing to learn from yet. Correct a slice and confirm it, or accept a whole mask."
        return f"Will learn from {', '.join(parts)}{' painted or erased' if painted else ''}."

    def gather(self, then: Callable[[Sequence[Lesson]], object]) -> None:
        """Hand them over, once a study's files hold the latest edits."""
        if self.dataset:
            then(dataset_lessons(self.dataset)[0])
        elif self.source == "reviewed":
            review, kind = self._bench.need_review(), self.kind

            def listing() -> list[Lesson]:
                review.study.relist()
                if lessons := reviewed_lessons(review.study, kind):
                    return lessons
                raise SlimSegError("No case is reviewed yet; accept some first.")

            review.bulk.run("list reviewed", lambda: as_job(listing, "Listing the cases"), then)
        else:
            for case in self._ticked():
                case.commit_stroke()
            then([partial(_lesson, case.annotation) for case in self._ticked()])


def _lesson(annotation: Annotation) -> tuple[Image, Mask]:
    """Waits for the end of a stroke that has begun since the click."""
    while (snapshot := annotation.snapshot()) is None:
        time.sleep(_STROKE_POLL_SECONDS)
    return annotation.image, snapshot.lesson()
