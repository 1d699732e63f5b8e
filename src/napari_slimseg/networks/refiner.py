"""The second stage of a scan model: a small 3D encoder under an nmODE decoder."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from napari_slimseg.networks.architectures import NmODESettings, RefinerSettings
from napari_slimseg.networks.layers import centred
from napari_slimseg.networks.nmode import NmODEDecoder

# The first convolution halves the rows and columns, so each cell of the state gives the logits of 2×2 voxels.
_FOLD = 2
# The scan, and where each voxel lies from front to back and from right to left.
_INPUTS = 3


def _block(inputs: int, outputs: int, stride: int | tuple[int, int, int] = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv3d(inputs, outputs, 3, stride, 1), nn.BatchNorm3d(outputs), nn.ReLU())


def _stage(inputs: int, outputs: int, depth: int) -> nn.Sequential:
    return nn.Sequential(_block(inputs, outputs, 2), *(_block(outputs, outputs) for _ in range(depth)))


class Refiner(nn.Module):
    """Maps ``(batch, 3, slices, rows, columns)``, from 0 to 1, to logits of that size.

    Parameters
    ----------
    settings
        Its `multiple` must divide the input's sides.
    outputs
        The number of logits.
    """

    def __init__(self, settings: RefinerSettings, outputs: int) -> None:
        super().__init__()
        finest = settings.widths[0]
        self.encoder = nn.ModuleList(
            [
                _block(_INPUTS, finest, (1, _FOLD, _FOLD)),
                _block(finest, finest),
                *(_stage(fine, deep, settings.depth) for fine, deep in pairwise(settings.widths)),
            ]
        )
        # Only this variant is nonlinear between steps, which lets the coarse maps decide what the fine ones mean.
        decoder = NmODESettings(variant="released", state_channels=settings.state_channels, kernel=1)
        self.decoder = NmODEDecoder((finest, *settings.widths), outputs * _FOLD**2, decoder, dimensions=3)

    def forward(self, volumes: Tensor) -> list[Tensor]:
        volumes = centred(volumes)
        features = []
        for stage in self.encoder:
            volumes = stage(volumes)
            features.append(volumes)
        (folded,) = self.decoder(features, features[0].shape[2:])
        # With its slices below each other, a volume unfolds as one tall image.
        return [functional.pixel_shuffle(folded.flatten(2, 3), _FOLD).unflatten(2, (folded.shape[2], -1))]
