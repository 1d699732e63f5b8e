"""Filling in a structure between slices on which it is known."""

from collections.abc import Sequence
from itertools import pairwise

from napari_slimseg.editing.operations import morph
from napari_slimseg.editing.patch import Patch
from napari_slimseg.editing.prompts import Outline
from napari_slimseg.images.boxes import along, enclosing
from napari_slimseg.inference.prompting.prompter import INCLUDE, Prompter, pieces_at, prompt_maps
from napari_slimseg.jobs import Job, Progress

# The network overrules the shapes only where it is this sure, since they are finer than its cells.
_SURE_LOGIT = 1


def filling_between(prompter: Prompter, known: Patch, axis: int, keys: Sequence[int]) -> Job[Patch]:
    """Follow a structure through the image from each key slice to the next.

    Parameters
    ----------
    prompter
        Of a scan.
    known
        The structure from the first key slice to the last. What it has between them is not used.
    axis, keys
        The key slices' axis, and their sorted indices.
    """
    outlines = [Outline.of(known, axis, key) for key in keys]
    morphed = Patch(known.box, known.values.copy())
    morph(morphed.values, axis, [key - keys[0] for key in keys], prompter.spacing.tolist())
    filled = [outline.region for outline in outlines]
    for done, (first, last) in enumerate(pairwise(outlines)):
        box = enclosing([first.box, last.box])
        if box is None or last.index == first.index + 1:
            continue
        yield Progress("Filling between slices", done / (len(outlines) - 1))
        crop = prompter.fitted(along(box, axis, first.index, last.index + 1))
        # The two ends come last, so that they win where several slices share a plane of cells.
        look = prompter.look(crop, [*outlines, first, last], morphed.within)
        joined = pieces_at(look.logits > 0, prompt_maps(crop, [first, last])[INCLUDE])
        look = look.only(joined)
        sure, possible = (crop.region(look.logits + shift) for shift in (-_SURE_LOGIT, _SURE_LOGIT))
        gap = along(possible.box, axis, first.index + 1, last.index)
        filled.append(Patch(gap, sure.within(gap) | (possible.within(gap) & morphed.within(gap))))
    return Patch.union(filled, len(known.box))
