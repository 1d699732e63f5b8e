"""Which class of a prediction is which class of its reference."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from napari_slimseg.images import ClassTable, Mask
from napari_slimseg.images.classes import covering, is_unnamed, merge_by_name, name_key

log = logging.getLogger(__name__)


def named_classes(mask: Mask) -> ClassTable:
    return tuple(entry for entry in mask.classes if not is_unnamed(entry))


class ClassMatching:
    """Matches classes by name where two masks share any, and else by number; and remembers what was in doubt."""

    def __init__(self, fixed: dict[int, int] | None = None) -> None:
        self._fixed = fixed
        self._ours: set[int] = set()
        self._theirs: set[int] = set()
        self._both_named = False
        self._by_number = False
        self._one_sided: dict[str, None] = {}
        self._listed: set[str] = set()
        self._reference_is_named = False
        self._skipped: dict[str, None] = {}
        self._overlaps = Counter[tuple[int, int]]()

    def renumbered(self, ours: Mask, truth: Mask) -> Mask:
        """The prediction in the reference's numbers, with the classes of both."""
        if self._fixed:
            classes = tuple(
                entry.changed(value=self._fixed[entry.value])
                for entry in named_classes(ours)
                if entry.value in self._fixed
            )
            return ours.renumbered(self._fixed, named_classes(truth) or classes)
        present = ours.values(), truth.values()
        self._ours.update(present[0])
        self._theirs.update(present[1])
        our_names, their_names = ({name_key(entry.name) for entry in named_classes(mask)} for mask in (ours, truth))
        self._both_named |= bool(our_names and their_names)
        self._reference_is_named |= bool(their_names)
        self._listed.update(entry.name for entry in covering(truth.classes, present[1]))
        if our_names & their_names:
            for mask, values, others in zip((ours, truth), present, (their_names, our_names), strict=True):
                lone = (entry for entry in covering(mask.classes, values) if name_key(entry.name) not in others)
                self._one_sided |= {entry.name: None for entry in lone if entry.value in values}
            classes, mapping = merge_by_name(truth.classes, ours.classes)
            return ours.renumbered(mapping, classes)
        self._by_number = True
        self._count_overlaps(ours.labels, truth.labels)
        return replace(ours, classes=named_classes(truth) or ours.classes)

    def is_scored(self, name: str) -> bool:
        """A class that references with named classes never list is one that nobody drew, and so no mistake."""
        if self._reference_is_named and name_key(name) not in set(map(name_key, self._listed)):
            self._skipped[name] = None
        return name not in self._skipped

    def _count_overlaps(self, ours: np.ndarray, theirs: np.ndarray) -> None:
        both = np.logical_and(ours, theirs)
        pairs, counts = np.unique(ours[both].astype(np.uint32) << 16 | theirs[both], return_counts=True)
        self._overlaps.update(
            {divmod(pair, 1 << 16): count for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)}
        )

    def of_single_structures(self) -> dict[int, int] | None:
        """Where all the masks of each side hold one structure, the two are the same whatever their values."""
        if len(self._ours) == len(self._theirs) == 1 and self._ours != self._theirs and not self._both_named:
            return {min(self._ours): min(self._theirs)}
        return None

    def report(self) -> None:
        if self._fixed:
            log.warning(
                "Each side holds one structure, so the value %d was scored against %d.",
                *next(iter(self._fixed.items())),
            )
        elif self._by_number and (self._both_named or len(self._ours | self._theirs) > 1):
            likeliest = {ours: theirs for (ours, theirs), _ in reversed(self._overlaps.most_common())}
            elsewhere = [f"{ours} on {theirs}" for ours, theirs in sorted(likeliest.items()) if ours != theirs]
            log.warning(
                "The two sides share no class names, so classes were compared by number and may not correspond%s. "
                "Name them in the masks, a label file or dataset.json.",
                f" (predicted values lie mostly on other ones: {', '.join(elsewhere)})" if elsewhere else "",
            )
        if self._skipped:
            log.warning(
                "The reference never lists these classes, so they are not scored: %s.", ", ".join(self._skipped)
            )
        if one_sided := [name for name in self._one_sided if name not in self._skipped]:
            log.warning("Only one side names these classes, which therefore score 0: %s.", ", ".join(one_sided))
