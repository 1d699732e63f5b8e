"""timm's networks as encoders. Importing this takes seconds, so only those who need one do."""

import logging
from collections.abc import Sequence

import timm
import torch
from torch import Tensor, nn

from napari_slimseg.errors import SlimSegError


class FullPrecisionOnCpu(nn.Conv2d):
    """oneDNN's bfloat16 gradient of a wide or strided depthwise convolution is up to 15 times slower."""

    def forward(self, input: Tensor) -> Tensor:  # noqa: A002 (torch's name)
        if not input.is_cpu:
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def timm_encoder(name: str, inputs: int, *, pretrained: bool) -> tuple[nn.Module, Sequence[int]]:
    """Build one of timm's convolutional networks as an encoder.

    Parameters
    ----------
    name
        timm's name for it.
    inputs
        The number of channels.
    pretrained
        Whether to load its ImageNet weights, which are downloaded once.

    Returns
    -------
    encoder : torch.nn.Module
        Returns a list of feature maps, finest first.
    widths : sequence of int
        Their channels.
    """
    # timm warns that a feature extractor leaves the classifier's weights unused, which is the point of it.
    log = logging.getLogger("timm")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        encoder = timm.create_model(name, pretrained=pretrained, features_only=True, in_chans=inputs)
    except (RuntimeError, OSError) as error:
        raise SlimSegError(
            f"The encoder timm/{name} could not be loaded ({error}); check its name and your connection, "
            "or train with --set pretrained=false."
        ) from error
    finally:
        log.setLevel(level)
    if getattr(encoder, "output_fmt", "NCHW") != "NCHW":
        raise SlimSegError(
            f"The encoder timm/{name} is a transformer with its channels last; choose a convolutional one."
        )
    for layer in encoder.modules():
        if type(layer) is nn.Conv2d and layer.groups > 1 and (layer.kernel_size[0] > 3 or layer.stride[0] > 1):
            layer.__class__ = FullPrecisionOnCpu
    return encoder, encoder.feature_info.channels()
