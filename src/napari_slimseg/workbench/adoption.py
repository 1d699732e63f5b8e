"""Putting a new model to work, and going back: to the earlier models, and to the masks that they made."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.editing.provenance import Standing
from napari_slimseg.images import ClassTable, Image, Mask
from napari_slimseg.images.classes import merge_by_name
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.lineage import with_successor, without_superseded
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import loadable_models
from napari_slimseg.notices import holding_notices
from napari_slimseg.study.slot import InUseError
from napari_slimseg.study.study import Study
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.models import ModelChoice
from napari_slimseg.workbench.segmenter import proposing

if TYPE_CHECKING:
    from napari_slimseg.workbench.bench import Workbench


@dataclass(frozen=True, eq=False)
class _Earlier:
    """What the earlier models made of an image.

    A `mask` without classes is a copy of the case's own. Of the `standing`, only the models and what they looked at
    count.
    """

    image: Image
    mask: Mask
    standing: Standing
    predictions: Sequence[Prediction]


class Adoption:
    """Making one puts `model` in its ancestor's place in a `choice`, where `before` was chosen until then."""

    def __init__(self, bench: "Workbench", model: Model, choice: ModelChoice) -> None:
        self._bench = bench
        self._choice = choice
        self._kind = model.card.grid.kind
        self._earlier: WeakKeyDictionary[Case, _Earlier] = WeakKeyDictionary()
        self.before = choice.models(self._kind)
        after = with_successor(self.before, model)
        bench.choose_models(after, self._kind, choice)
        self._classes: ClassTable = ()
        for one in after:
            self._classes, _ = merge_by_name(self._classes, one.card.classes)
        # A study may have given its copy another name, and the user may rename it.
        self.names = {choice.model_names(self._kind)[after.index(model)]}

    def repredict(self) -> None:
        """Run the models on what nobody vouched for in the case in hand, and offer that for a study's others."""
        case = self._bench.case
        if case and self._governs(case) and not case.annotation.standing.accepted:
            case.commit_stroke()
            copy = case.annotation.copy()
            self._earlier[case] = _Earlier(case.image, Mask(copy.mask.labels), copy.standing, case.predictions)
            self._bench.segmenter.segment()
        review = self._bench.review
        if review and review.study is self._choice:
            waiting = (entry for entry in review.study.entries.values() if entry.name != review.position)
            if any(entry.status == "predicted" for entry in waiting):
                text = "Other cases still have the earlier model's masks."
                self._bench.say(text, {"Re-predict them": review.bulk.repredict})

    def revert(self) -> None:
        """Each mask that the model has had a part in and nobody has accepted goes back. Edits stay."""
        bench, review = self._bench, self._bench.review
        bench.choose_models(self.before, self._kind, self._choice)
        for case in filter(self._governs, bench.cases):
            bench.tasks.cancel(case, "segment")
            bench.tasks.cancel(case, "probabilities")
            case.commit_stroke()
            earlier = self._earlier.get(case)
            if not self._has_made(case.annotation.standing):
                continue
            if earlier and earlier.image is case.image:
                self._restore_case(case, earlier)
            else:
                job = self._predicting(case.image, case.annotation.standing)
                bench.tasks.start(case, "segment", job, partial(self._restore_case, case))
        if review and review.study is self._choice:
            review.bulk.run("segment", partial(self._reverting, review.study), lambda _: None)

    def _governs(self, case: Case) -> bool:
        return case.image.kind == self._kind and self._bench.choice_for(case) is self._choice

    def _has_made(self, standing: Standing) -> bool:
        return not standing.accepted and not self.names.isdisjoint(standing.models)

    def _predicting(self, image: Image, standing: Standing) -> Job[_Earlier]:
        """Run again what made the mask before, or else what would have."""
        known = self.names.union(model.name for model in self.before)
        makers = loadable_models(name for name in standing.models if name not in known)
        options = replace(self._bench.options, force=True)
        with holding_notices():
            proposal = yield from proposing(image, without_superseded([*makers, *self.before]), options)
        return _Earlier(image, proposal.mask, Standing(models=proposal.models), proposal.predictions)

    def _reverting(self, study: Study) -> Job[None]:
        entries = [
            entry
            for entry in study.entries.values()
            if (state := entry.stored.state) and not state.confirmed_whole and self.names.intersection(state.models)
        ]
        open_slots = {case.work.slot for case in self._bench.cases}
        for done, entry in enumerate(entries):
            yield Progress("Going back", done / len(entries))
            if entry.slot not in open_slots:
                work = study.open_work(entry.name)
                annotation = work.annotation
                self._restore(annotation, (yield from self._predicting(annotation.image, annotation.standing)))
                with suppress(InUseError):
                    work.save_unless_changed()

    def _restore_case(self, case: Case, earlier: _Earlier) -> None:
        self._restore(case.annotation, earlier)
        case.predictions = earlier.predictions
        case.note_shown()
        self._bench.tools.refresh_doubt()

    def _restore(self, annotation: Annotation, earlier: _Earlier) -> None:
        """As one undo step. A class that only the new model looked for counts as not looked for again."""
        if not self._has_made(annotation.standing):
            return
        restored = Annotation(annotation.image, Mask(annotation.map.own().copy()), annotation.keeper)
        restored.provenance[...] = annotation.provenance
        restored.standing = standing = annotation.standing
        predicted = annotation.keeper.adopt(earlier.mask.classes, predicted=True)
        schema = annotation.keeper.schema
        ours = set(schema.values_for(self._classes).values())
        classes = tuple(schema[value] for value in sorted(ours.union(predicted.values())))
        restored.take_result(earlier.mask.renumbered(predicted, classes), ())
        makers = [name for name in standing.models if name not in self.names.union(earlier.standing.models)]
        looked_at = earlier.standing.looked_at.union(
            standing.looked_at - ours, predicted.values(), restored.mask().values()
        )
        restored.standing = replace(standing, models=(*makers, *earlier.standing.models), looked_at=looked_at)
        annotation.replace_with(restored)
