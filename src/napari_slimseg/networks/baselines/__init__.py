"""The five base networks of the nmODE paper, each split into an encoder and its own decoder.

An encoder has `widths` and returns a list of feature maps, finest first. A decoder takes that list and the
input's size, and returns a list of logit maps.
"""

from collections.abc import Sequence

from torch import nn

from napari_slimseg.networks.architectures import Base, BaselineSettings
from napari_slimseg.networks.baselines import ege_unet, light_unet, malunet, unet, unext

_WIDTHS: dict[Base, tuple[int, ...]] = {
    "unet": (64, 128, 256, 512, 512),
    "att-unet": (64, 128, 256, 512, 1024),
    "unext": (16, 32, 128, 160, 256),
    "unext-s": (8, 16, 32, 64, 128),
    "malunet": light_unet.WIDTHS,
    "ege-unet": light_unet.WIDTHS,
}


def base_encoder(base: Base, inputs: int) -> tuple[nn.Module, Sequence[int]]:
    """Build a base network's encoder.

    Parameters
    ----------
    base
        Its name.
    inputs
        The number of channels.

    Returns
    -------
    encoder : torch.nn.Module
    widths : sequence of int
        The channels of its feature maps.
    """
    widths = _WIDTHS[base]
    match base:
        case "unet" | "att-unet":
            return unet.Encoder(inputs, widths), widths
        case "unext" | "unext-s":
            return unext.Encoder(inputs, widths), widths
        case "malunet":
            return malunet.encoder(inputs), widths
        case "ege-unet":
            return ege_unet.encoder(inputs), widths


def base_decoder(settings: BaselineSettings, outputs: int) -> nn.Module:
    """Build a base network's own decoder.

    Parameters
    ----------
    settings
        Name the network.
    outputs
        The number of logits.

    Returns
    -------
    torch.nn.Module
    """
    widths = _WIDTHS[settings.network]
    match settings.network:
        case "unet":
            return unet.Decoder(widths, outputs, settings.decoder_width)
        case "att-unet":
            return unet.AttentionDecoder(widths, outputs)
        case "unext" | "unext-s":
            return unext.Decoder(widths, outputs)
        case "malunet":
            return malunet.Decoder(outputs)
        case "ege-unet":
            return ege_unet.Decoder(outputs)
