"""Cross-entropy plus Dice, over the pixels that somebody vouched for."""

import torch
from torch import Tensor

from napari_slimseg.networks.build import with_background
from napari_slimseg.training.recipes import Recipe

IGNORED = 255
_DRIFT_WEIGHT = 10


def supervised_loss(outputs: list[Tensor], targets: Tensor, recipe: Recipe) -> Tensor:
    """Sum the weighted losses of all outputs. `targets` holds output numbers, 0 for background, or `IGNORED`."""
    losses = []
    for weight, logits in zip(recipe.output_weights, outputs, strict=False):
        if weight:
            shrunk = torch.nn.functional.interpolate(targets[:, None], logits.shape[-2:], mode="nearest-exact")
            losses.append(weight * _entropy_and_dice(logits, shrunk.flatten(2), per_image=recipe.dice == "image"))
    return torch.stack(losses).sum()


def only_named(logits: Tensor, named: Tensor) -> Tensor:
    """Fold the classes that the labels say nothing about into background: not marking them is not denying them."""
    if named.all():
        return logits
    return logits[:, named] - with_background(logits[:, ~named]).logsumexp(1, keepdim=True)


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


def drift(logits: Tensor, parent_logits: Tensor, unnamed: Tensor, targets: Tensor) -> Tensor:
    """How far the `unnamed` classes have moved from the parent's view, wherever no label overrules it."""
    ours, theirs = (with_background(only_named(one, unnamed)).log_softmax(1) for one in (logits, parent_logits))
    divergence = (theirs.exp() * (theirs - ours)).sum(1)
    return _DRIFT_WEIGHT * (divergence * ((targets == 0) | (targets == IGNORED))).mean()
