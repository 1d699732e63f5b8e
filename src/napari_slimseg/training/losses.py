"""Cross-entropy plus Dice, over the pixels that somebody vouched for."""

import torch
from torch import Tensor

from napari_slimseg.models.card import Card
from napari_slimseg.networks.build import with_background
from napari_slimseg.training.recipes import Recipe

IGNORED = 255
_DISTILLATION_WEIGHT = 10
# Its exponential is 0, as that of minus infinity is, but products with it stay numbers.
_IMPOSSIBLE_LOGIT = -100


def supervised_loss(outputs: list[Tensor], targets: Tensor, recipe: Recipe) -> Tensor:
    """Sum the weighted losses of a network's outputs.

    Parameters
    ----------
    outputs
        Logit maps, finest first.
    targets
        Output numbers, 0 for background, or `IGNORED`.
    recipe
        Gives the outputs' weights, and how Dice is pooled.

    Returns
    -------
    torch.Tensor
        One number.
    """
    losses = []
    for weight, logits in zip(recipe.output_weights, outputs, strict=False):
        if weight:
            shrunk = torch.nn.functional.interpolate(targets[:, None], logits.shape[-2:], mode="nearest-exact")
            losses.append(weight * _entropy_and_dice(logits, shrunk.flatten(2), per_image=recipe.dice == "image"))
    return torch.stack(losses).sum()


def only_annotated(logits: Tensor, annotated: Tensor) -> Tensor:
    """Fold the classes that the labels say nothing about into background: not marking them is not denying them."""
    if annotated.all():
        return logits
    return logits[:, annotated] - with_background(logits[:, ~annotated]).logsumexp(1, keepdim=True)


def only_annotated_in_each(logits: Tensor, annotated: Tensor) -> Tensor:
    """Like `only_annotated`, where `annotated` has a row for each sample. The outputs keep their places."""
    if annotated.all():
        return logits
    kept = annotated.to(logits.device)[..., None, None]
    background = with_background(logits.masked_fill(kept, _IMPOSSIBLE_LOGIT)).logsumexp(1, keepdim=True)
    return (logits - background).masked_fill(~kept, _IMPOSSIBLE_LOGIT)


def through_refiner(logits: Tensor, refined: Tensor, card: Card) -> Tensor:
    """Weigh a first pass against its second stage, as `inference.refinement.blend` does.

    Training on this teaches the model's final result, so that the second stage cannot undo a lesson.

    Parameters
    ----------
    logits
        The first pass's.
    refined
        The second stage's probabilities. They are all 0 outside its crop.
    card
        A two-stage model's.

    Returns
    -------
    torch.Tensor
        Logits like the first pass's.
    """
    assert card.refinement
    outputs = list(card.refined_outputs)
    first_pass = with_background(logits)
    groups = [outputs.index(output) + 1 if output in outputs else 0 for output in range(first_pass.shape[1])]
    rest = [output for output, group in enumerate(groups) if not group]
    ours = torch.cat([first_pass[:, rest].logsumexp(1, keepdim=True), first_pass[:, outputs]], 1)
    weight = card.refinement.weight * refined.sum(1, keepdim=True)
    shifts = weight * ((refined + card.refinement.floor).log() - ours)
    return first_pass[:, 1:] + (shifts - shifts[:, :1])[:, groups[1:]]


def _entropy_and_dice(logits: Tensor, targets: Tensor, *, per_image: bool) -> Tensor:
    log_probabilities = with_background(logits).flatten(2).log_softmax(1)
    known = (targets != IGNORED).float()
    truth = targets.long() * known.long()
    log_right = log_probabilities.gather(1, truth)
    entropy = -(log_right * known).sum() / known.sum().clamp(min=1)

    # Summing by class avoids one-hot maps, which would be the largest tensors of a small network's step.
    predicted = (log_probabilities.exp() @ known.mT)[..., 0]
    overlap = torch.zeros_like(predicted).scatter_add(1, truth[:, 0], (log_right.exp() * known)[:, 0])
    total = predicted.scatter_add(1, truth[:, 0], known[:, 0])
    if not per_image:
        overlap, total = overlap.sum(0), total.sum(0)
    return entropy + 1 - ((2 * overlap + 1) / (total + 1))[..., 1:].mean()


def distillation_loss(logits: Tensor, teacher_logits: Tensor, unannotated: Tensor, targets: Tensor) -> Tensor:
    """How far the `unannotated` classes have moved from the teacher's view, wherever no label overrules it."""
    ours, theirs = (
        with_background(only_annotated(one, unannotated)).log_softmax(1) for one in (logits, teacher_logits)
    )
    divergence = (theirs.exp() * (theirs - ours)).sum(1)
    return _DISTILLATION_WEIGHT * (divergence * ((targets == 0) | (targets == IGNORED))).mean()
