"""Estimating the air that a clipped copy of a CT has lost, with a small network trained on unclipped scans."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_slimseg.images import Scan
from napari_slimseg.networks.architectures import BaselineSettings
from napari_slimseg.networks.build import build_network
from napari_slimseg.training.augment.contrast import ABDOMEN_WINDOW, LIVER_WINDOW

BTCV_WINDOW, LITS_WINDOW = ABDOMEN_WINDOW, LIVER_WINDOW
_AIR_HU, _BONE_HU = -1000, 1000
_SIZE = (128, 128)
_STEPS, _BATCH = 700, 8
_HU_PER_OUTPUT = 500
# JPEG compression lifts some clipped voxels off the window's ends.
_NOISE_HU = 8


def _shrunk(slices: Tensor) -> Tensor:
    return functional.interpolate(slices[:, None], _SIZE, mode="area")


def _shown(slices: Tensor, window: tuple[int, int]) -> Tensor:
    low, high = BTCV_WINDOW
    return (_shrunk(slices.clamp(*window)) - low) / (high - low)


def new_network() -> nn.Module:
    return build_network(BaselineSettings(network="unext-s"), 1, 1, _SIZE)


def train_unclipper(scans: Sequence[Scan]) -> nn.Module:
    """Teach a network how far beyond either window the true units lie."""
    torch.manual_seed(0)
    slices = torch.cat([torch.tensor(scan.voxels[::4, ::2, ::2].clip(_AIR_HU, _BONE_HU)) for scan in scans]).float()
    windows = (BTCV_WINDOW, LITS_WINDOW)
    inputs = torch.cat([_shown(slices, window) for window in windows])
    lost = torch.cat([_shrunk(slices - slices.clamp(*window)) for window in windows]) / _HU_PER_OUTPUT
    network = new_network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=_STEPS, pct_start=0.1)
    for _ in range(_STEPS):
        batch = torch.randint(len(inputs), (_BATCH,))
        shift = torch.randint(-8, 9, (2,)).tolist()
        shown, wanted = (maps[batch].roll(shift, (2, 3)) for maps in (inputs, lost))
        functional.l1_loss(network(shown)[0], wanted).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return network.eval()


@torch.no_grad()
def unclipped(scan: Scan, window: tuple[int, int], network: nn.Module) -> Scan:
    """Only voxels at the window's ends change."""
    parts = []
    for slices in torch.tensor(scan.voxels.astype(np.float32)).split(_BATCH):
        lost = network(_shown(slices, window))[0] * _HU_PER_OUTPUT
        lost = functional.interpolate(lost, slices.shape[1:], mode="bilinear")[:, 0]
        below = lost.clamp(max=0) * (slices <= window[0] + _NOISE_HU)
        above = lost.clamp(min=0) * (slices >= window[1] - _NOISE_HU)
        parts.append((slices + below + above).clamp(min=_AIR_HU).short())
    return replace(scan, voxels=torch.cat(parts).numpy())
