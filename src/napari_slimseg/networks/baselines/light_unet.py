"""The frame that MALUNet and EGE-UNet share. They differ in the unit of their deep stages, and in their bridges."""

from collections.abc import Callable
from itertools import accumulate, pairwise

from torch import Tensor, nn

from napari_slimseg.networks.baselines.parts import initialised
from napari_slimseg.networks.layers import conv

WIDTHS = (8, 16, 24, 32, 48, 64)
Unit = Callable[[int, int], nn.Module]


def group_norm(channels: int) -> nn.GroupNorm:
    return nn.GroupNorm(4, channels)


class Encoder(nn.Module):
    def __init__(self, inputs: int, unit: Unit, bridge: nn.Module | None = None) -> None:
        super().__init__()
        self.stages = nn.ModuleList()
        for level, (fine, deep) in enumerate(pairwise((inputs, *WIDTHS)), 1):
            shrink = [group_norm(deep), nn.MaxPool2d(2)] if level < len(WIDTHS) else []
            self.stages.append(nn.Sequential((conv if level <= 3 else unit)(fine, deep), *shrink, nn.GELU()))
        self.bridge = bridge or nn.Identity()
        initialised(self)

    def forward(self, images: Tensor) -> list[Tensor]:
        _, *skips, deepest = accumulate(self.stages, lambda x, stage: stage(x), initial=images)
        return [*self.bridge(skips), deepest]


def decoder_stages(unit: Unit) -> nn.ModuleList:
    """Deepest first. The first keeps its size, since the encoder's last stage does not pool."""
    stages = nn.ModuleList()
    for step, (deep, fine) in enumerate(pairwise(WIDTHS[::-1])):
        grow = [nn.UpsamplingBilinear2d(scale_factor=2)] if step else []
        stages.append(nn.Sequential((unit if step < 3 else conv)(deep, fine), group_norm(fine), *grow, nn.GELU()))
    return stages
