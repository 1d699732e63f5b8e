"""A user who prompts a batch of crops, looks at the network's answer, and prompts again where it is most wrong."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from drawing import Canvas, constant, enlarged, mean_pool
from fitting import fit, mixed_precision
from torch import Tensor, nn
from torch.nn import functional

from napari_slimseg.training.recipes import Recipe

INCLUDE, EXCLUDE, BOX, MASK = range(4)
# Of first prompts, and of later ones. The rest are clicks.
_FIRST = {"box": 0.27, "scribble": 0.1, "outline": 0.12}
_LATER = {"box": 0.0, "scribble": 0.12, "outline": 0.02}
_STARTS_FROM_A_FLAWED_MASK = 0.25
_STAYS_ON_ONE_SLICE = 0.25
_CARELESS = 0.3
_FROM_NOTHING, _FROM_THE_FIRST_ANSWER, _NO_NEW_PROMPT = 0.2, 0.25, 0.1
_AXIAL = 0.6
_BOX_IS_3D = 0.1
_MARK_WEIGHT, _ENTROPY_WEIGHT = 0.1, 3
# Crops come back after this many steps, so that the network cannot answer from its last update.
_QUEUES = 5
_FRESH_SHARE = 3 / 8


class Crops(NamedTuple):
    """The network's three inputs, and the share of each cell that is the structure."""

    image: Tensor
    prompts: Tensor
    spacing: Tensor
    truth: Tensor


def canvas_of(maps: Tensor) -> Canvas:
    return Canvas(len(maps), maps.shape[-1], maps.ndim - 2, maps.device)


def depth(regions: Tensor) -> Tensor:
    """Rises with the distance from the regions' borders, at a fraction of a distance transform's cost."""
    side = regions.shape[-1]
    half = mean_pool(regions, 2, 2)
    quarter = mean_pool(mean_pool(half, 2, 2), 3)
    coarse = mean_pool(half, 3) + enlarged(quarter + mean_pool(quarter, 3), side // 2)
    return regions * enlarged(half + coarse, side)


def flawed(truth: Tensor, image: Tensor) -> Tensor:
    """A mask as a model leaves it: a little off all round, and with a part missed or a neighbour taken along."""
    canvas = canvas_of(truth)
    soft = enlarged(mean_pool(mean_pool(truth, 2, 2), 3), canvas.side)
    wobble = canvas.field(canvas.side // 6) * canvas.log_uniform(0.03, 0.5) + canvas.normal(0.07)
    mask = ((soft + truth) / 2 + wobble * (soft > 0.02)) > 0.5
    grey = image.mean(1, keepdim=True)
    space = tuple(range(2, truth.ndim))
    volume = truth.sum(space, keepdim=True) + 1
    difference = (grey - (grey * truth).sum(space, keepdim=True) / volume).abs()
    is_alike = difference < (difference * truth).sum(space, keepdim=True) / volume * canvas.log_uniform(1.5, 12)
    for _ in range(2):
        centre, _ = _highest(soft * (1 - soft) * torch.rand_like(soft))
        radii = (
            volume ** (1 / canvas.dimensions)
            * canvas.log_uniform(0.12, 0.7)
            * canvas.log_uniform(0.6, 1.6, canvas.dimensions)
        )
        part = canvas.shape(centre, radii, wobble) > 0
        mask = torch.where(canvas.happens(0.55), mask & ~part, mask | (part & is_alike))
    return mask.float()


def _highest(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The cell and the channel of each crop's highest score."""
    canvas = canvas_of(scores)
    index = scores.flatten(1).argmax(1)
    cell = torch.stack([index // canvas.side**power % canvas.side for power in range(canvas.dimensions)][::-1], 1)
    return canvas.each(cell.float()), canvas.each(index // canvas.side**canvas.dimensions)


def prompted(crops: Crops, is_first: Tensor, *, clicks_only: bool = False) -> Crops:
    """Add a prompt at the deepest point of each crop's errors."""
    canvas = canvas_of(crops.truth)
    marks, box, mask = crops.prompts.split([2, 1, 1], 1)
    truth = crops.truth > 0.5
    sides = torch.cat([truth, ~truth], 1)
    errors = sides & (truth != (mask > 0))
    scores = depth(errors.float())
    if not clicks_only:
        whim = enlarged(canvas.noise(side=canvas.side // 4), canvas.side) * (0.03 + 0.5 * canvas.happens(_CARELESS))
        scores = scores * whim.exp()
    if canvas.dimensions == 3 and not clicks_only:
        is_marked = (marks[:, :1] + box).amax((3, 4), keepdim=True) > 0
        scores = scores * (1 + 20 * (is_marked & canvas.happens(_STAYS_ON_ONE_SLICE)))
    cell, side = _highest(scores)
    offsets = canvas.offsets(cell)
    chosen = errors & (side == canvas.each(constant((INCLUDE, EXCLUDE), canvas.device).expand(canvas.count, 2)))
    new = chosen & (sum(offset.abs() for offset in offsets) == 0)
    if not clicks_only:
        new, box = _other_prompts(new, box, chosen, sides, offsets, is_first)
    return crops._replace(prompts=torch.cat([torch.maximum(marks, new), box, mask], 1))


def _other_prompts(
    click: Tensor, box: Tensor, error: Tensor, sides: Tensor, offsets: list[Tensor], is_first: Tensor
) -> tuple[Tensor, Tensor]:
    """Put a scribble, a box or outlined slices in the place of some clicks, in any plane through them."""
    canvas = canvas_of(click)
    lot, kinds = canvas.uniform(0, 1), {}
    for name in _FIRST:
        share = torch.where(is_first, _FIRST[name], _LATER[name])
        kinds[name] = (lot >= 0) & (lot < share)
        lot = lot - share

    marks = click
    if canvas.dimensions == 3:
        axis = torch.where(canvas.happens(_AXIAL), 0, canvas.uniform(1, 3).long())
        from_plane = sum(offset * (axis == index) for index, offset in enumerate(offsets))
        period = torch.where(canvas.happens(0.4), canvas.side, canvas.log_uniform(4, 40).round())
        marks = torch.where(kinds["outline"], sides & (from_plane % period == 0), marks)
        plane = from_plane == 0
        first, second = torch.where(axis == 0, offsets[1], offsets[0]), torch.where(axis == 2, offsets[1], offsets[2])
    else:
        plane = torch.ones_like(click[:, :1])
        first, second = offsets

    angle = canvas.uniform(0, torch.pi)
    along, across = first * angle.cos() + second * angle.sin(), first * angle.sin() - second * angle.cos()
    across = across - canvas.normal(2) * (along * canvas.uniform(0, 0.4)).sin()
    curve = (across.abs() < canvas.log_uniform(0.6, 2)) & (along.abs() < canvas.side * canvas.log_uniform(0.04, 0.3))
    marks = marks | (kinds["scribble"] & plane & curve & error)

    plane = plane | canvas.happens(_BOX_IS_3D)
    around = _loose_box(sides[:, :1] & plane) & plane
    return marks & ~kinds["box"], torch.where(kinds["box"], around, box)


def _loose_box(region: Tensor) -> Tensor:
    canvas = canvas_of(region)
    box = torch.ones_like(region)
    slack = canvas.log_uniform(0.01, 0.15)
    for axis in range(canvas.dimensions):
        holds = region.any([2 + other for other in range(canvas.dimensions) if other != axis], keepdim=True)
        index = canvas.along(axis)
        low = torch.where(holds, index, canvas.side).amin(2 + axis, keepdim=True)
        high = torch.where(holds, index, -1).amax(2 + axis, keepdim=True)
        before, after = (canvas.uniform(-0.4, 1.5, 2) * slack * (high - low + 4)).round().split(1, 1)
        box = box & (index >= low - before) & (index <= high + after)
    return box


def with_mask(crops: Crops, mask: Tensor) -> Crops:
    return crops._replace(prompts=torch.cat([crops.prompts[:, :MASK], mask], 1))


def unprompted(image: Tensor, spacing: Tensor, truth: Tensor) -> Crops:
    return Crops(image, truth.new_zeros(len(truth), MASK + 1, *truth.shape[2:]), spacing, truth)


class Rounds:
    """Batches in which most crops were there before, now with the network's answer and one more prompt.

    So the network learns from its own mistakes, over any number of rounds, without a pass that teaches nothing.

    Parameters
    ----------
    new_crops
        Draws so many unprompted crops.
    batch, fresh
        How many crops a batch has, and how many of them are new.
    """

    def __init__(self, network: nn.Module, new_crops: Callable[[int], Crops], batch: int, fresh: int) -> None:
        self._network = network
        self._new_crops = new_crops
        self._fresh = fresh
        self._waiting = deque((crops := new_crops(batch), crops.truth * 0) for _ in range(_QUEUES))
        self._latest, self._first_answer = self._waiting.pop()
        self._answer = torch.zeros_like(self._first_answer)

    @torch.no_grad()
    def draw(self) -> Crops:
        fresh = self._fresh
        self._first_answer[:fresh] = self._answer[:fresh]
        self._waiting.append((with_mask(self._latest, self._answer), self._first_answer))
        old, first_answer = self._waiting.popleft()
        staying = torch.rand(len(first_answer), device=first_answer.device).argsort()[fresh:]
        old, first_answer = Crops(*(part[staying] for part in old)), first_answer[staying]

        new = self._new_crops(fresh)
        is_flawed = canvas_of(new.truth).happens(_STARTS_FROM_A_FLAWED_MASK)
        new = with_mask(new, flawed(new.truth, new.image) * is_flawed)
        crops = Crops(*map(torch.cat, zip(new, old, strict=True)))
        is_first = functional.pad(~is_flawed, (0, 0) * (is_flawed.ndim - 1) + (0, len(staying)))
        self._latest = prompted(crops, is_first)
        self._first_answer = torch.cat([new.truth * 0, first_answer])

        # The viewer answers all of a structure's prompts at once, and then looks at that answer again.
        lot = canvas_of(first_answer).uniform(0, 1)
        prompts = self._latest.prompts[fresh:]
        is_pointed_at = canvas_of(prompts).each((prompts[:, INCLUDE] + prompts[:, BOX]).flatten(1).amax(1) > 0)
        earlier = first_answer * ~(is_pointed_at & (lot < _FROM_NOTHING))
        prompts[:, MASK:] = torch.where(lot < _FROM_NOTHING + _FROM_THE_FIRST_ANSWER, earlier, prompts[:, MASK:])
        prompts.copy_(torch.where(lot > 1 - _NO_NEW_PROMPT, old.prompts, prompts))
        return self._latest

    def loss(self, image: Tensor, prompts: Tensor, spacing: Tensor, truth: Tensor) -> Tensor:
        """Dice and cross-entropy, with more weight where the user has pointed."""
        with mixed_precision():
            logits = self._network(image, prompts, spacing).float()[:, None]
        self._answer.copy_(logits.detach() > 0)
        entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").flatten(1)
        marked = (prompts[:, INCLUDE] + prompts[:, EXCLUDE]).flatten(1)
        at_marks = (entropy * marked).sum(1) / marked.sum(1).clamp(min=1)
        return (_ENTROPY_WEIGHT * entropy.mean(1) + _MARK_WEIGHT * at_marks + 1 - dice(logits.sigmoid(), truth)).mean()


def dice(found: Tensor, truth: Tensor) -> Tensor:
    return (2 * (found * truth).flatten(1).sum(1) + 1) / ((found + truth).flatten(1).sum(1) + 1)


@torch.no_grad()
def dice_by_click(network: nn.Module, crops: Crops, clicks: int) -> Tensor:
    """``(crops, clicks)``: each crop's Dice after each click, from an empty mask."""
    scores = []
    for _ in range(clicks):
        crops = prompted(crops, torch.ones(()), clicks_only=True)
        with mixed_precision():
            found = (network(*crops[:3])[:, None] > 0).float()
        crops = with_mask(crops, found)
        scores.append(dice(found, (crops.truth > 0.5).float()))
    return torch.stack(scores, 1)


def train_promptable(
    network: nn.Module, new_crops: Callable[[int], Crops], checks: dict[str, Crops], recipe: Recipe, out: Path
) -> None:
    """Train a network on this user's prompts, and report its Dice on each of the `checks`."""
    rounds = Rounds(network, new_crops, recipe.batch, round(recipe.batch * _FRESH_SHARE))

    def validate() -> str:
        scores = {name: dice_by_click(network, crops, 3).mean(0).tolist() for name, crops in checks.items()}
        return "Dice at 1 and 3 clicks: " + ", ".join(f"{name} {by[0]:.3f} {by[2]:.3f}" for name, by in scores.items())

    fit(network, rounds.draw, rounds.loss, recipe, out, validate)
