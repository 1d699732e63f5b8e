"""The network that turns prompts into the structure under them, in a crop of a scan or a photo."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_slimseg.networks.architectures import PromptableSettings
from napari_slimseg.networks.layers import Head, Head3d, centred
from napari_slimseg.networks.nmode import euler_step

_CONVOLUTIONS = {2: nn.Conv2d, 3: nn.Conv3d}
_NORMS = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
_HEADS = {2: Head, 3: Head3d}
_MAX_POOLS = {2: functional.max_pool2d, 3: functional.max_pool3d}
_MEAN_POOLS = {2: functional.avg_pool2d, 3: functional.avg_pool3d}
_APPEARANCE_CHANNELS = 4

# For include, exclude, box and previous mask. A click marks a single cell, so it must be loud.
_PROMPT_GAINS = (6.0, 6.0, 2.0, 1.0)
# How much each says about the structure's colour.
_REFERENCE_WEIGHTS = (1.0, 0.0, 0.2, 0.2)
_SOFT_TISSUE_HU, _SOFT_TISSUE_SPREAD_HU, _FULL_SPREAD_HU, _CONTRAST_HU = 60, 90, 400, 30
_COLOUR_CONTRAST = 0.08
_DELTA = 0.5


def _block(dimensions: int, inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = _CONVOLUTIONS[dimensions](inputs, outputs, 3, stride, 1)
    return nn.Sequential(convolution, _NORMS[dimensions](outputs), nn.ReLU())


class _Stage(nn.Module):
    """Halves the maps, and is shown the prompts again, lest a single click fade on its way down."""

    def __init__(self, dimensions: int, inputs: int, outputs: int, depth: int) -> None:
        super().__init__()
        self.halve = _block(dimensions, inputs, outputs, stride=2)
        self.remind = _CONVOLUTIONS[dimensions](len(_PROMPT_GAINS) + dimensions, outputs, 1)
        self.blocks = nn.ModuleList(_block(dimensions, outputs, outputs) for _ in range(depth))

    def forward(self, maps: Tensor, reminder: Tensor) -> Tensor:
        maps = self.halve(maps) + self.remind(reminder)
        for block in self.blocks:
            maps = maps + block(maps)
        return maps


class PyramidDecoder(nn.Module):
    """An nmODE decoder whose state doubles in size with each Euler step, and whose f is a convolution.

    The paper's f sees one pixel at a time. Here the state must also spread from a prompt up to the nearest edge.
    """

    def __init__(self, settings: PromptableSettings) -> None:
        super().__init__()
        dimensions, state = settings.dimensions, settings.state_channels
        self.g = nn.ModuleList(_CONVOLUTIONS[dimensions](width, state, 1) for width in reversed(settings.widths))
        self.f = nn.ModuleList(_block(dimensions, state, state) for _ in settings.widths)
        self.head = _HEADS[dimensions](state, 2**dimensions)

    def forward(self, features: list[Tensor]) -> Tensor:
        drives = [g(x) for g, x in zip(self.g, reversed(features), strict=True)]
        y = drives[0].new_zeros(())
        for f, drive in zip(self.f, drives, strict=True):
            if y.ndim:
                y = functional.interpolate(y, scale_factor=2).to(drive.dtype)
            y = euler_step(y, f, drive, _DELTA)
        return _unfolded(self.head(y))


def _unfolded(folded: Tensor) -> Tensor:
    """A pixel shuffle in any dimension: each cell's channels become a block of 2 cells a side."""
    batch, _, *sides = folded.shape
    count = len(sides)
    order = [axis for side in range(1, count + 1) for axis in (count + side, side)]
    blocks = folded.reshape(batch, *[2] * count, *sides).permute(0, *order)
    return blocks.reshape(batch, *(2 * side for side in sides))


class Promptable(nn.Module):
    """Maps a crop and its prompts to the logits of one structure.

    Parameters
    ----------
    settings
        The crop's sides must be multiples of 2 to the power of its number of stages.

    Examples
    --------
    >>> network = Promptable(PromptableSettings(dimensions=2, widths=(8, 16), depths=(1, 1), state_channels=8))
    >>> network(torch.rand(1, 3, 32, 32), torch.zeros(1, 4, 32, 32), torch.ones(1, 2)).shape
    torch.Size([1, 32, 32])
    """

    def __init__(self, settings: PromptableSettings) -> None:
        super().__init__()
        self.dimensions = dimensions = settings.dimensions
        widths = (_APPEARANCE_CHANNELS + len(_PROMPT_GAINS), *settings.widths)
        self.encoder = nn.ModuleList(
            _Stage(dimensions, inputs, outputs, depth)
            for (inputs, outputs), depth in zip(pairwise(widths), settings.depths, strict=True)
        )
        self.decoder = PyramidDecoder(settings)

    def forward(self, image: Tensor, prompts: Tensor, spacing: Tensor) -> Tensor:
        """
        Parameters
        ----------
        image
            ``(batch, 1, slices, rows, columns)`` in Hounsfield units, or ``(batch, 3, rows, columns)`` from 0 to 1.
        prompts
            Four maps from 0 to 1: what to include, what to exclude, the box, and the mask so far.
        spacing
            ``(batch, dimensions)``: a cell's sides, in mm or in hundredths of a photo's size.
        """
        pool = _MAX_POOLS[self.dimensions]
        reference = self._reference(image, prompts)
        appearance = _ct_appearance(image, reference) if self.dimensions == 3 else _photo_appearance(image, reference)
        prompts = torch.cat([gain * maps for gain, maps in zip(_PROMPT_GAINS, prompts.split(1, 1), strict=True)], 1)
        scale = spacing.log()[(..., *[None] * self.dimensions)]
        maps = torch.cat([*appearance, prompts], 1)
        features = []
        for stage in self.encoder:
            prompts = pool(prompts, 2)
            maps = stage(maps, torch.cat([prompts, scale.expand(-1, -1, *prompts.shape[2:])], 1))
            features.append(maps)
        logits: Tensor = self.decoder(features)
        return logits

    def _reference(self, image: Tensor, prompts: Tensor) -> Tensor:
        """The image's mean value under the prompts."""
        space = tuple(range(2, image.ndim))
        coarse = _MEAN_POOLS[self.dimensions](prompts, 2)
        shares = (coarse / (coarse.sum(space, keepdim=True) + 1e-6)).split(1, 1)
        weights = torch.stack([weight * share for weight, share in zip(_REFERENCE_WEIGHTS, shares, strict=True)]).sum(0)
        total = (_MEAN_POOLS[self.dimensions](image, 2) * weights).sum(space, keepdim=True)
        return total / (weights.sum(space, keepdim=True) + 1e-6)


def _ct_appearance(hounsfield: Tensor, reference: Tensor) -> list[Tensor]:
    contrast = functional.softsign((hounsfield - reference) / _CONTRAST_HU)
    soft_tissue = ((hounsfield - _SOFT_TISSUE_HU) / _SOFT_TISSUE_SPREAD_HU).tanh()
    full_range = functional.softsign(hounsfield / _FULL_SPREAD_HU)
    return [2 * soft_tissue, 3 * full_range, 2 * contrast, 2 - 3 * contrast.abs()]


def _photo_appearance(colours: Tensor, reference: Tensor) -> list[Tensor]:
    contrast = functional.softsign((colours - reference).abs().mean(1, keepdim=True) / _COLOUR_CONTRAST)
    return [centred(colours), 2 - 3 * contrast]
