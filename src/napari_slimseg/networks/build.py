"""From settings to a network."""

import sys
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_slimseg.networks.architectures import Architecture, Base, BaselineSettings, D2MLPSettings
from napari_slimseg.networks.baselines import base_decoder, base_encoder
from napari_slimseg.networks.d2mlp import D2MLP
from napari_slimseg.networks.layers import Head, crop_like, pad_to_multiple
from napari_slimseg.networks.nmode import NmODEDecoder


class EncoderDecoder(nn.Module):
    """Any encoder that returns a list of feature maps, finest first, under a decoder of that list."""

    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, images: Tensor) -> list[Tensor]:
        outputs: list[Tensor] = self.decoder(self.encoder(images), images.shape[-2:])
        return outputs


class Segmenter(nn.Module):
    """Gives any of the networks inputs from 0 to 1, of any size."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, images: Tensor) -> list[Tensor]:
        padded = (pad_to_multiple(images, 32, 32) - 0.5) * 4
        outputs: list[Tensor] = self.body(padded)
        return outputs if padded.shape == images.shape else [crop_like(logits, images, padded) for logits in outputs]

    def heads(self) -> dict[str, Head]:
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, Head)}

    @torch.no_grad()
    def grow(self, outputs: int) -> None:
        """Add outputs that start out silent. The old ones keep their weights and their order."""
        for name, old in self.heads().items():
            head = Head(old.in_channels, outputs)
            head.weight.zero_()[: old.out_channels] = old.weight
            head.bias.fill_(-6)[: old.out_channels] = old.bias
            self.set_submodule(name, head)


class Probabilities(nn.Module):
    """A segmenter as inference runs it: probabilities from 0 to 255, background first."""

    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, images: Tensor) -> Tensor:
        return (with_background(self.segmenter(images)[0]).softmax(1) * 255 + 0.5).to(torch.uint8)


def with_background(logits: Tensor) -> Tensor:
    """Put background's fixed logit of 0 first. With one class, the softmax of that is its sigmoid."""
    return functional.pad(logits.float().contiguous(), (0, 0, 0, 0, 1, 0))


def build_network(
    architecture: Architecture, inputs: int, outputs: int, size: tuple[int, int], *, pretrained: bool = False
) -> Segmenter:
    """Build a network with `inputs` channels and `outputs` logits, for images that are usually of `size`."""
    _keep_triton_from_mesa()
    if isinstance(architecture, D2MLPSettings):
        return Segmenter(D2MLP(architecture, inputs, outputs, size))
    if isinstance(architecture, BaselineSettings):
        encoder, _ = base_encoder(architecture.network, inputs)
        return Segmenter(EncoderDecoder(encoder, base_decoder(architecture, outputs)))
    if architecture.encoder.startswith("timm/"):
        from napari_slimseg.networks.encoders import timm_encoder

        encoder, widths = timm_encoder(architecture.encoder.removeprefix("timm/"), inputs, pretrained=pretrained)
    else:
        encoder, widths = base_encoder(cast("Base", architecture.encoder), inputs)
    return Segmenter(EncoderDecoder(encoder, NmODEDecoder(widths, outputs, architecture)))


def _keep_triton_from_mesa() -> None:
    """Triton crashes the process if it loads after Mesa's LLVM, which draws napari's canvas on many Linux machines.

    torch's optimisers and timm import it, though nothing here uses it, and they do without when it is missing.
    """
    if sys.platform == "linux" and "triton" not in sys.modules and b"libLLVM" in Path("/proc/self/maps").read_bytes():
        sys.modules["triton"] = None  # type: ignore[assignment]
