"""What UNeXt, MALUNet and EGE-UNet have in common."""

import math

from torch import Tensor, nn

from napari_slimseg.networks.layers import Head


class ChannelNorm(nn.LayerNorm):
    """Layer norm over the channels of each pixel."""

    def forward(self, input: Tensor) -> Tensor:  # noqa: A002 (torch's name)
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def initialised[M: nn.Module](module: M) -> M:
    """Give convolutions He's fan-out variance and linear layers a narrow normal, as these networks' authors do."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.trunc_normal_(layer.weight, std=0.02)
        elif isinstance(layer, nn.Conv1d):
            nn.init.normal_(layer.weight, std=math.sqrt(2 / (layer.kernel_size[0] * layer.out_channels)))
        elif isinstance(layer, nn.Conv2d):
            fan_out = math.prod(layer.kernel_size) * layer.out_channels / layer.groups
            nn.init.normal_(layer.weight, std=math.sqrt(2 / fan_out))
        if isinstance(layer, nn.Linear | nn.Conv2d) and not isinstance(layer, Head) and layer.bias is not None:
            nn.init.zeros_(layer.bias)
    return module
