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
from napari_slimseg.networks.layers import Head, centred, crop_like, pad_to_multiple
from napari_slimseg.networks.nmode import NmODEDecoder

_STRIDE = 32  # Of every network's coarsest map.
_SILENT_LOGIT = -6
_LARGEST_LOGIT = 80  # The exponentials of 254 such logits still add up within float32.


class EncoderDecoder(nn.Module):
    """Any encoder that returns a list of feature maps, finest first, under a decoder of that list.

    Parameters
    ----------
    encoder
        Maps images to that list.
    decoder
        Maps the list and the images' size to a list of logit maps, as `NmODEDecoder` does.
    """

    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, images: Tensor) -> list[Tensor]:
        outputs: list[Tensor] = self.decoder(self.encoder(images), images.shape[-2:])
        return outputs


class Segmenter(nn.Module):
    """Gives any of the networks inputs from 0 to 1, of any size.

    Parameters
    ----------
    body
        The network. It gets centred inputs whose sides are multiples of 32.
    """

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, images: Tensor) -> list[Tensor]:
        padded = centred(pad_to_multiple(images, _STRIDE, _STRIDE))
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
            head.bias.fill_(_SILENT_LOGIT)[: old.out_channels] = old.bias
            self.set_submodule(name, head)


class Probabilities(nn.Module):
    """A segmenter as inference runs it: probabilities from 0 to 255, background first."""

    def __init__(self, segmenter: nn.Module) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, images: Tensor) -> Tensor:
        # Softmax, written out: ONNX Runtime's own transposes the maps twice, which takes a third of a plane's time.
        odds = self.segmenter(images)[0].float().clamp(max=_LARGEST_LOGIT).exp()
        scale = torch.iinfo(torch.uint8).max / (1 + odds.sum(1, keepdim=True))
        return torch.cat([(levels + 0.5).to(torch.uint8) for levels in (scale, odds * scale)], 1)


def with_background(logits: Tensor) -> Tensor:
    """Put background's fixed logit of 0 first. With one class, the softmax of that is its sigmoid."""
    return functional.pad(logits.float().contiguous(), (0, 0, 0, 0, 1, 0))


def build_network(
    architecture: Architecture, inputs: int, outputs: int, size: tuple[int, int], *, pretrained: bool = False
) -> Segmenter:
    """Build a 2D network.

    Parameters
    ----------
    architecture
        One of `ARCHITECTURES`, or other settings.
    inputs, outputs
        The numbers of channels and of logits. Background has no logit of its own.
    size
        The rows and columns that images usually have.
    pretrained
        Whether a timm encoder starts from its ImageNet weights, which are downloaded once.

    Returns
    -------
    Segmenter

    Examples
    --------
    >>> network = build_network(ARCHITECTURES["unet-euler"], 3, 1, (256, 256))
    >>> network(torch.rand(2, 3, 256, 256))[0].shape
    torch.Size([2, 1, 256, 256])
    """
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
    Newer releases of torch also hand some CUDA operations to it, and must be told to keep their own kernels.
    """
    if sys.platform == "linux" and "triton" not in sys.modules and b"libLLVM" in Path("/proc/self/maps").read_bytes():
        torch.backends.python_native.triton.disable()  # type: ignore[attr-defined]
        sys.modules["triton"] = None  # type: ignore[assignment]
