"""What the CT networks learn from: warped planes for a first pass, and warped 3D patches for a refiner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from packs import IGNORE, TUMOUR, VALUES
from rough_tumours import LIVER_OR_TUMOUR
from torch import Tensor
from torch.nn import functional
from volumes import ANYWHERE, Volumes, choice, lattice, swollen

from napari_slimseg.models.card import Card
from napari_slimseg.training.augment import vary_scans
from napari_slimseg.training.augment.batch import Batch
from napari_slimseg.training.augment.contrast import LIVER_WINDOW
from napari_slimseg.training.losses import IGNORED
from napari_slimseg.training.recipes import Recipe

LIVER = VALUES["liver"]
_PATCH = (48, 96, 112)
_SWELLING = [VALUES[name] for name in ("spleen", "spleen", "liver", "stomach", "left kidney", "right kidney")]
_OFF_CENTRE_MM, _PATCH_OFF_CENTRE, _POSITION_NOISE = 14, 0.35, 0.035
_SWOLLEN, _TILTED, _THICK, _THICK_MM = 0.4, 0.4, 0.15, 3
# A scan may end anywhere. On each side, this share of samples is cut off.
_CUT_SHORT = 0.1


@dataclass(frozen=True)
class Subject:
    """What sets one model's lessons apart. All classes are values of the pack.

    Attributes
    ----------
    draws
        How often a patient of each data set is drawn.
    values
        The card's value for each class. Any others are background.
    focus, patch_focus
        How often a plane, and a patch, lies on each class.
    lesions
        The organs that get drawn lumps, and the class of those.
    unchecked_liver
        The class of liver in which nobody looked for tumours.
    clipped
        The share of samples that is clipped as our copy of LiTS is, besides what any recipe clips.
    """

    draws: dict[str, float]
    values: dict[int, int]
    focus: dict[int, float]
    patch_focus: dict[int, float]
    lesions: tuple[tuple[int, int], ...]
    unchecked_liver: int = LIVER
    clipped: float = 0


_ORGAN_FOCUS = dict.fromkeys(VALUES.values(), 1)
_SMALL_ORGAN_FOCUS = {
    "gallbladder": 2, "pancreas": 3, "stomach": 2.5, "duodenum": 1.5, "left adrenal gland": 0.5,
    "right adrenal gland": 0.5, "liver": 0.7, "spleen": 0.3,
}  # fmt: skip
ORGANS = Subject(
    # People drew eight of BTCV's organs, and only the liver of LiTS.
    draws={"btcv": 1.4, "lits": 0.6, "LIDC": 0.4, "LUNG1": 0.4},
    values={value: value for value in VALUES.values()} | {TUMOUR: LIVER},
    focus=_ORGAN_FOCUS | {ANYWHERE: 5, TUMOUR: 0.5},
    patch_focus={VALUES[name]: rate for name, rate in _SMALL_ORGAN_FOCUS.items()} | {ANYWHERE: 0.5, TUMOUR: 0.3},
    lesions=tuple((VALUES[name],) * 2 for name in ("liver", "left kidney", "right kidney")),
)
LIVER_AND_TUMOURS = Subject(
    draws={"btcv": 0.35, "HCC": 1.6, "LIDC": 0.3, "LUNG1": 0.3},
    values={LIVER: 1, TUMOUR: 2, LIVER_OR_TUMOUR: LIVER_OR_TUMOUR},
    focus={LIVER: 3, TUMOUR: 4, ANYWHERE: 2.5, VALUES["gallbladder"]: 0.5},
    patch_focus={LIVER: 4, TUMOUR: 5, VALUES["stomach"]: 0.5, VALUES["gallbladder"]: 0.5},
    lesions=((LIVER, TUMOUR), (LIVER_OR_TUMOUR, TUMOUR)),
    unchecked_liver=LIVER_OR_TUMOUR,
    clipped=0.25,
)


class Lessons:
    """Draws batches of inputs and targets for a `card`'s first pass or, `in_3d`, its refiner."""

    def __init__(self, volumes: Volumes, subject: Subject, card: Card, recipe: Recipe, *, in_3d: bool) -> None:
        self.volumes, self.subject, self.recipe, self.in_3d = volumes, subject, recipe, in_3d
        grid, refinement = card.grid, card.refinement
        self.field_mm = volumes.constant(grid.size) * grid.pixel_mm
        heights = lattice(_PATCH[0], refinement.slice_mm) if in_3d else grid.context_mm
        self.grid = grid.model_copy(update={"context_mm": heights})
        self.axes = [heights, *(lattice(cells, grid.pixel_mm) for cells in (_PATCH[1:] if in_3d else grid.size))]
        focus = subject.patch_focus if in_3d else subject.focus
        self.focus = volumes.constant([focus.get(value, 0) for value in range(TUMOUR + 1)])
        self.swelling = volumes.constant([_SWELLING.count(value) for value in range(TUMOUR + 1)])
        self.targets = self._targets_for(refinement.classes if in_3d else [entry.value for entry in card.classes])
        self.random = np.random.default_rng(recipe.seed)

    def _targets_for(self, outputs: Sequence[int]) -> Tensor:
        target_of = {value: target for target, value in enumerate(outputs, 1)} | {LIVER_OR_TUMOUR: LIVER_OR_TUMOUR}
        targets = [target_of.get(self.subject.values.get(value), 0) for value in range(LIVER_OR_TUMOUR + 1)]
        targets[IGNORE] = IGNORED
        return self.volumes.constant(targets).byte()

    def __call__(self) -> tuple[Tensor, Tensor]:
        volumes, count = self.volumes, self.recipe.batch
        scans = volumes.pick(count)
        points = self._points(scans)
        ends = self._ends(points)
        seen = points.clone()
        seen[..., 0].clamp_(*ends)
        hounsfield, labels = volumes.look_up(scans, seen)
        if thick := self.random.binomial(count, _THICK):
            shift = volumes.constant((_THICK_MM, 0, 0))
            above, below = (volumes.look_up(scans[:thick], seen[:thick] + step)[0] for step in (-shift, shift))
            hounsfield[:thick] = (above + hounsfield[:thick] + below) / 3

        batch = Batch.seeded(self.grid.normalised(hounsfield), labels, int(self.random.integers(2**63)))
        vary_scans(batch, self.grid, self.recipe, self.subject.lesions)
        batch.some(self.subject.clipped).inputs.clamp_(*map(self.grid.level, LIVER_WINDOW))
        targets = self.targets.take(labels.long())
        if not self.in_3d:
            return batch.inputs.contiguous(memory_format=torch.channels_last), targets[:, self.axes[0].index(0)]
        targets.masked_fill_(volumes.beyond_the_ends(scans, points) | (points[..., 0] != seen[..., 0]), IGNORED)
        position = points[..., 1:] / self.field_mm + 0.5 + self._normal(1, 1, 1, 2) * _POSITION_NOISE
        return torch.cat([batch.inputs[..., None], position], -1).movedim(-1, 1), targets

    def _points(self, scans: Tensor) -> Tensor:
        volumes, count = self.volumes, len(scans)
        centres = volumes.points_on(scans, choice(self.focus, count))
        if self.in_3d:
            sides = volumes.constant([axis[-1] - axis[0] for axis in self.axes])
            centres += torch.empty_like(centres).uniform_(-_PATCH_OFF_CENTRE, _PATCH_OFF_CENTRE) * sides
        else:
            centres[:, 1:] = self._normal(2) * _OFF_CENTRE_MM
        points = volumes.warped(centres, self.axes, self.recipe.warp)
        if some := self.random.binomial(count, _SWOLLEN):
            points[-some:] = swollen(points[-some:], volumes.points_on(scans[-some:], choice(self.swelling, some)))
        if not self.in_3d:
            # Between thick slices the labels are a guess, so most planes stay in one.
            level = centres[:, 0].view(-1, 1, 1, 1) + volumes.constant(self.axes[0]).view(-1, 1, 1)
            points[..., 0] = torch.where(self._uniform() < _TILTED, points[..., 0], level)
        return points

    def _ends(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The heights beyond which each sample repeats a slice, as it does at the ends of a scan."""
        middle = points[:, points.shape[1] // 2, None, ..., 0]
        reaches = (self._uniform() / _CUT_SHORT for _ in range(2))
        up, down = (torch.where(reach < 1, reach * self.axes[0][-1], torch.inf) for reach in reaches)
        return middle - up, middle + down

    def _uniform(self) -> Tensor:
        return torch.rand(self.recipe.batch, 1, 1, 1, device=self.volumes.device)

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(self.recipe.batch, *shape, device=self.volumes.device)


def where_tumours_are_unknown(outputs: list[Tensor], targets: Tensor) -> tuple[list[Tensor], Tensor]:
    """Where the targets are `LIVER_OR_TUMOUR`, make both count as liver."""
    unknown = targets == LIVER_OR_TUMOUR
    folded = []
    for logits in outputs:
        either = functional.interpolate(unknown[:, None].byte(), logits.shape[2:], mode="nearest-exact").bool()
        liver, tumour = logits.float().split(1, 1)
        folded.append(torch.cat([torch.where(either, liver.logaddexp(tumour), liver), tumour - 100 * either], 1))
    return folded, targets.masked_fill(unknown, 1)
