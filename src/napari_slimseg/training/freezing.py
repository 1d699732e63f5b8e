"""Leaving a network's first layers as they are, which spares their gradients: they are the costliest."""

import math
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from napari_slimseg.networks.build import Segmenter


def freeze_stages(network: Segmenter, stages: int, images: Tensor) -> None:
    """Freeze what an encoder does until it has halved its maps more than `stages` times.

    The layers are found by running it, since their names differ from one encoder to the next.

    Parameters
    ----------
    network
        Changed in place.
    stages
        With 0 nothing is frozen, and with 5 all of any of our encoders.
    images
        A sample of its input.
    """
    if not stages:
        return
    halvings = 0

    def freeze(layer: nn.Module, _inputs: object, output: Tensor) -> None:
        nonlocal halvings
        # Other convolutions mix along rows, or weigh pooled channels.
        if isinstance(layer, nn.Conv2d) and len(set(layer.kernel_size)) == 1 and output.shape[-1] > 1:
            halvings = max(halvings, round(math.log2(images.shape[-1] / output.shape[-1])))
        if halvings <= stages:
            layer.requires_grad_(False)

    encoder = nn.ModuleList(part for name, part in network.body.named_children() if name in ("down", "encoder"))
    with ExitStack() as hooks, torch.no_grad():
        for layer in encoder.modules():
            hooks.enter_context(layer.register_forward_hook(freeze))
        network.eval()(images)
