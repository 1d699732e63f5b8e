"""Drawing structures from nothing but prompts."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_slimseg.editing.patch import Patch
from napari_slimseg.editing.prompts import Bounds, Marks, Prompt, excludes, limits_of, obeying, takes_back
from napari_slimseg.images.boxes import bounding_box, enclosing, intersection
from napari_slimseg.inference.prompting.crops import Crop
from napari_slimseg.inference.prompting.prompter import BOX, INCLUDE, Look, Prompter, Region, pieces_at, prompt_maps

_MOST_ZOOMS = 3
_STABLE = 0.7
_LEAP, _VISIBLE_HU = 25, 20
# A crop is looked at again if a fitted one would be this many times finer.
_TOO_COARSE = 1.3
# As a multiple of how far an inclusion may be.
_EXCLUSIONS_REACH = 2


@dataclass(frozen=True, eq=False)
class Instance:
    """One structure: its `prompts`, the region that the first of them gave alone, and the present one.

    That is the network's reply to the prompts in `answered`, which has the exclusions nearby too.
    """

    prompts: tuple[Prompt, ...]
    seed: Patch
    region: Patch
    answered: tuple[Prompt, ...]


@dataclass(frozen=True, eq=False)
class Drawing:
    """What some prompts have drawn from nothing. It does not depend on when each exclusion came.

    A prompt that is far from all before it starts another instance, so two lesions are never joined.
    """

    prompter: Prompter
    instances: tuple[Instance, ...] = ()
    exclusions: tuple[Marks, ...] = ()

    @property
    def prompts(self) -> list[Prompt]:
        return [*(prompt for instance in self.instances for prompt in instance.prompts), *self.exclusions]

    @cached_property
    def region(self) -> Patch:
        shape = self.prompter.image.shape
        return obeying(
            Patch.union([instance.region for instance in self.instances], len(shape)), self.exclusions, shape
        )

    def with_prompts(self, prompts: Iterable[Prompt]) -> "Drawing":
        """The drawing after some more prompts. A click takes back an earlier one at the same place."""
        instances, exclusions = list(self.instances), list(self.exclusions)
        pending = deque(prompts)
        while pending:
            prompt = pending.popleft()
            taken_back = [marks for marks in exclusions if takes_back(prompt, marks)]
            exclusions = [marks for marks in exclusions if marks not in taken_back]
            if isinstance(prompt, Marks) and not prompt.include:
                exclusions.append(prompt)
            elif (owner := self._owner(prompt, instances)) is not None:
                instances[instances.index(owner)] = replace(owner, prompts=(*owner.prompts, prompt))
            else:
                for boxed in [instance for instance in instances if _is_boxed(instance, prompt)]:
                    instances.remove(boxed)
                    pending.extendleft(marks for marks in reversed(boxed.prompts) if isinstance(marks, Marks))
                seed = _outlined(self.prompter, [prompt], self.prompter.first_looks(prompt))
                instances.append(Instance((prompt,), seed, seed, (prompt,)))
        redrawn = (self._redrawn(instance, exclusions) for instance in instances)
        return Drawing(self.prompter, tuple(redrawn), tuple(exclusions))

    def _owner(self, prompt: Prompt, instances: Sequence[Instance]) -> Instance | None:
        if not (instances and isinstance(prompt, Marks)):
            return None
        gaps = [self._gap(prompt, instance) for instance in instances]
        return instances[gaps.index(min(gaps))] if min(gaps) <= 1 else None

    def _gap(self, marks: Marks, instance: Instance) -> float:
        """How far some marks are from an instance, as a share of how far it could plausibly go on."""
        box = enclosing([instance.seed.box, *(prompt.box for prompt in instance.prompts)])
        assert box is not None
        start, stop = np.array([(side.start, side.stop) for side in box]).T
        spacing = self.prompter.spacing
        gaps = np.maximum(np.maximum(start - marks.core, marks.core + 1 - stop), 0) * spacing
        return float(np.linalg.norm(gaps, axis=1).min() / max(self.prompter.zoom.reach, *(stop - start) * spacing))

    def _redrawn(self, instance: Instance, exclusions: Sequence[Marks]) -> Instance:
        wanted = [prompt for prompt in instance.prompts if not any(takes_back(marks, prompt) for marks in exclusions)]
        prompts = (*wanted, *(marks for marks in exclusions if self._gap(marks, instance) <= _EXCLUSIONS_REACH))
        if prompts == instance.answered:
            return instance
        if not wanted:
            region = Patch.empty(instance.seed.values.ndim, bool)
        elif prompts == instance.prompts[:1]:
            region = instance.seed
        else:
            box = enclosing([instance.seed.box, *(prompt.box for prompt in wanted)])
            assert box is not None
            region = _outlined(self.prompter, prompts, [self.prompter.fitted(box)], instance.seed.within)
        return replace(instance, region=region, answered=prompts)


def _is_boxed(instance: Instance, prompt: Prompt) -> bool:
    """Whether a prompt is a box around an instance, which then starts again from that box."""
    if not isinstance(prompt, Bounds):
        return False
    holds_a_prompt = any(enclosing([intersection(other.box, prompt.box)]) for other in instance.prompts)
    return holds_a_prompt or bool(instance.region.at(prompt.centre[None])[0])


def _outlined(
    prompter: Prompter, prompts: Sequence[Prompt], crops: Sequence[Crop], mask: Region | None = None
) -> Patch:
    """The structure under some prompts, from the best of some crops on.

    The crop then zooms out until it holds it all. One that had no rivals may also zoom in, to show its detail.
    """
    wanted = [prompt.box for prompt in prompts if not excludes(prompt)]
    limits = limits_of(prompts, prompter.image.shape)
    look = _steadiest(_look_at(prompter, crop, prompts, mask) for crop in crops)
    may_zoom_in = len(crops) == 1
    for _ in range(_MOST_ZOOMS):
        cells = bounding_box(look.logits > 0)
        box = enclosing([intersection(look.whole_of(cells), limits), *wanted] if cells else wanted)
        assert box is not None
        fitted = prompter.fitted(box)
        if not look.crop.cuts_off(box):
            if not (may_zoom_in and (look.crop.extent / fitted.extent).prod() > _TOO_COARSE ** len(box)):
                break
            mask = look.crop.region(look.logits).within
        may_zoom_in = False
        look = _look_at(prompter, fitted, prompts, mask)
    return obeying(look.crop.region(look.logits), prompts, prompter.image.shape)


def _look_at(prompter: Prompter, crop: Crop, prompts: Sequence[Prompt], mask: Region | None) -> Look:
    """The network's answer, without the pieces that nothing points at."""
    look, maps = prompter.look(crop, prompts, mask), prompt_maps(crop, prompts)
    return look.only(pieces_at(look.logits > 0, maps[INCLUDE] | maps[BOX]))


def _steadiest(looks: Iterator[Look]) -> Look:
    """Of ever wider looks, the first that is stable and more so than the next.

    A wider one may be surer still, but of the organ around a lesion, which it is too coarse to show. So what can
    be seen is never given up for something many times its size.
    """
    best = next(looks)
    for look in looks:
        if look.voxels > _LEAP * best.voxels and best.contrast > _VISIBLE_HU:
            break
        if look.stability > best.stability:
            best = look
        elif best.stability >= _STABLE:
            break
    return best
