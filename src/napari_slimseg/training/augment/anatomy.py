"""Anatomy that is drawn into CT because the training scans lack it: heads, limbs and tumours."""

import torch
from torch import Tensor

from napari_slimseg.models.grid import ScanGrid
from napari_slimseg.training.augment.randomness import Randomness

# A head or limb. Radii are shares of its own.
_HALF_WIDTHS_MM = (45, 110)
_DARKEST_TISSUE_HU, _TISSUE_SPAN_HU = 15, 90
_MARKINGS = 0.4
_SKULL_RADIUS, _SKULL_SPAN = 0.82, 0.24
_SCALP_RADIUS, _SCALP_SPAN = 1.02, 0.15
_CLUTTER, _BONE_PATCH, _AIR_PATCH = 1.6, 0.5, -0.55

_FEWEST_ORGAN_CELLS = 200
_MOST_TUMOURS = 3
# From 4 to 36 mm, and most often small.
_SMALLEST_RADIUS_MM, _RADIUS_RATIO, _SMALL_BIAS = 4, 9, 1.5
_LEAST_SQUEEZE, _SQUEEZE_SPAN = 0.75, 0.5
_OFF_PLANE_RADII = 1.4
_BRIGHT_SHARE, _BRIGHT_HU, _BRIGHT_SPAN_HU = 0.12, 20, 200
_DARK_HU, _DARK_SPAN_HU = -8, -65
_SHARPEST_EDGE_MM, _EDGE_SPAN_MM = 0.4, 1.2


def replace_with_hard_negatives(
    inputs: Tensor, targets: Tensor, random: Randomness, share: float, grid: ScanGrid
) -> None:
    """Turn some samples into a drawn head, neck or limb, whose even tissue must not be taken for an organ."""
    y, x = random.coordinates()
    for sample in random.some(share):
        half_height, half_width = random.uniform(*_HALF_WIDTHS_MM, 2) * 2 / grid.pixel_mm / y.new_tensor(grid.size)
        brightness, markings, scalp, skull, clutter = random.uniform(0, 1, 5)
        radius = torch.hypot(y / half_height, x / half_width) + random.field(spread=0.12, knots=5)[0]
        tissue = grid.normalised(_DARKEST_TISSUE_HU + _TISSUE_SPAN_HU * brightness**2)
        tissue = tissue + _MARKINGS * markings**2 * (inputs[sample] - inputs[sample].mean())
        # Patches of bone and air stand in for the skull's base, the sinuses and the spine.
        patches = (random.field(spread=0.7, knots=12) + random.field(spread=0.4, knots=30))[0] * (_CLUTTER * clutter)
        bone = (radius < 1) & ((radius > _SKULL_RADIUS + _SKULL_SPAN * skull) | (patches > _BONE_PATCH))
        body = (radius < _SCALP_RADIUS + _SCALP_SPAN * scalp) & (patches > _AIR_PATCH)
        inputs[sample] = torch.where(bone, 1, tissue * body).clamp(0, 1)
        targets[sample] = 0


def add_tumours(
    inputs: Tensor, targets: Tensor, random: Randomness, share: float, grid: ScanGrid, nested: tuple[int, int]
) -> None:
    """Draw lumps of a class into the organ around it, in place: real tumours are too few to show their variety."""
    host, tumour = nested
    y, x = (side * length * grid.pixel_mm / 2 for side, length in zip(random.coordinates(), grid.size, strict=True))
    z = y.new_tensor(grid.context_mm).view(-1, 1, 1)
    roughness = random.field(spread=0.3, knots=28)
    mottling = random.field(spread=0.35, knots=48)
    for sample in random.some(share):
        organ = targets[sample] == host
        places = organ.nonzero()
        if len(places) <= _FEWEST_ORGAN_CELLS:
            continue
        for pick, size, height, stretch, contrast, edge in random.uniform(0, 1, 1 + sample % _MOST_TUMOURS, 6):
            row, column = places[int(pick * len(places))]
            radius = _SMALLEST_RADIUS_MM * _RADIUS_RATIO ** (size**_SMALL_BIAS)
            squeeze = _LEAST_SQUEEZE + _SQUEEZE_SPAN * stretch
            off_plane = (height - 0.5) * _OFF_PLANE_RADII * radius
            distance = (
                ((y - y[row]) * squeeze) ** 2 + ((x - x[:, column]) / squeeze) ** 2 + (z + off_plane) ** 2
            ).sqrt()
            depth = 1 + roughness[sample] - distance / radius
            bright, dark = _BRIGHT_HU + _BRIGHT_SPAN_HU * contrast, _DARK_HU + _DARK_SPAN_HU * contrast
            hounsfield = torch.where(contrast < _BRIGHT_SHARE, bright, dark) * (1 + mottling[sample])
            lump = torch.sigmoid(depth * radius / (_SHARPEST_EDGE_MM + _EDGE_SPAN_MM * edge)) * organ
            inputs[sample] += lump * hounsfield * grid.level_per_unit
            targets[sample][organ & (depth[z.abs().argmin()] > 0)] = tumour
