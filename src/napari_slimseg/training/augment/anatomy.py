"""Anatomy that is drawn into CT because the training scans lack it: heads, limbs, tumours and narrow fields."""

import math

import torch
from torch import Tensor

from napari_slimseg.models.grid import ScanGrid
from napari_slimseg.training.augment.batch import Batch, blurred

# A head or limb, which a grid may have enlarged. Radii are shares of its own.
_HALF_WIDTHS_MM, _ASPECTS = (40, 140), (0.7, 1.4)
_DARKEST_TISSUE_HU, _TISSUE_SPAN_HU = 15, 90
_FAT_HU, _BONE_HU, _VESSEL_HU = -100, (250, 1200), (60, 350)
_MARKINGS = 0.4
_SKULL_RADII, _SKIN_RADII = (0.82, 1.1), (1.02, 1.25)
_CLUTTER, _BONE_PATCH, _FAT_PATCH, _AIR_PATCH = 1.6, 0.55, -0.3, -0.65
_VESSELS, _VESSEL_RADII_MM = 4, (-4, 12)

_LUMPS = 3
# From 4 to 80 mm, and most often small.
_SMALLEST_RADIUS_MM, _RADIUS_RATIO, _SMALL_BIAS = 4, 20, 1.6
_STRETCH, _OFF_CENTRE_RADII = 0.3, 0.7
_BRIGHT_SHARE, _BRIGHT_HU, _DARK_HU = 0.25, (15, 80), (-85, -12)
_EDGES_MM = (0.4, 2)
_NECROSIS_HU, _NECROSIS_SHARE = 20, 0.5

_FIELDS_MM, _FIELD_OFF_CENTRE_MM = (170, 300), 40


def _millimetres(batch: Batch, grid: ScanGrid) -> tuple[Tensor, Tensor, Tensor]:
    """How far each slice, row and column lies from a sample's middle."""
    y, x = (side * length * grid.pixel_mm / 2 for side, length in zip(batch.coordinates(), batch.size, strict=True))
    return batch.constant(grid.context_mm), y, x


def _cloud(batch: Batch, grid: ScanGrid, spread: float, grain_mm: float) -> Tensor:
    sides_mm = (max(grid.context_mm) - min(grid.context_mm), *(length * grid.pixel_mm for length in batch.size))
    return batch.cloud(spread, [1 + math.ceil(side / grain_mm) for side in sides_mm])


def replace_with_head_or_limb(batch: Batch, grid: ScanGrid) -> None:
    """Draw hard negatives, whose even tissue and round vessels must not be taken for organs."""
    _, y, x = _millimetres(batch, grid)
    radius = torch.hypot(y * batch.each(*_ASPECTS), x) / batch.each(*_HALF_WIDTHS_MM)
    radius = radius + _cloud(batch, grid, spread=0.12, grain_mm=80)
    hounsfield = _DARKEST_TISSUE_HU + _TISSUE_SPAN_HU * batch.each() ** 2
    vessel_y, vessel_x = (batch.around(_HALF_WIDTHS_MM[1], _VESSELS) for _ in range(2))
    vessels = torch.hypot(y - vessel_y, x - vessel_x) < batch.each(*_VESSEL_RADII_MM, _VESSELS)
    hounsfield = torch.where(vessels.any(1, keepdim=True), batch.each(*_VESSEL_HU), hounsfield)
    # Patches of bone, fat and air stand in for the skull's base, the face and the spine.
    patches = _cloud(batch, grid, spread=0.7, grain_mm=32) + _cloud(batch, grid, spread=0.4, grain_mm=12)
    patches *= batch.each(high=_CLUTTER)
    hounsfield = torch.where((radius > 1) | (patches < _FAT_PATCH), _FAT_HU, hounsfield)
    bone = (radius < 1) & ((radius > batch.each(*_SKULL_RADII)) | (patches > _BONE_PATCH))
    levels = grid.normalised(torch.where(bone, batch.each(*_BONE_HU), hounsfield))
    levels += _MARKINGS * batch.each() ** 2 * (batch.inputs - batch.inputs.mean((1, 2, 3), keepdim=True))
    body = (radius < batch.each(*_SKIN_RADII)) & (patches > _AIR_PATCH)
    batch.inputs.copy_(blurred(levels * body).lerp(levels * body, batch.each()))
    batch.targets.zero_()


def add_tumours(batch: Batch, grid: ScanGrid, host: int, tumour: int) -> None:
    """Draw lumps of the class `tumour` into the organ `host`: real ones are too few to show their variety."""
    inputs, targets = batch.inputs, batch.targets
    middle = min(range(grid.channels), key=lambda channel: abs(grid.context_mm[channel]))
    labelled = slice(None) if targets.shape == inputs.shape else slice(middle, middle + 1)
    organ = targets == host
    cells = organ.sum((1, 2, 3), keepdim=True).clamp(min=1)
    parenchyma = (inputs[:, labelled] * organ).sum((1, 2, 3), keepdim=True) / cells

    depth_mm = _lumps(batch, grid, organ, labelled)
    contrast = torch.where(batch.happens(_BRIGHT_SHARE), batch.each(*_BRIGHT_HU), batch.each(*_DARK_HU))
    mottling = (_cloud(batch, grid, spread=1, grain_mm=8) + _cloud(batch, grid, spread=1, grain_mm=20)) * batch.each()
    tissue = parenchyma + contrast * (1 + mottling) * grid.level_per_unit
    necrosis = torch.sigmoid(depth_mm / 3 - batch.each(2, 8) + 3 * mottling) * batch.happens(_NECROSIS_SHARE)
    tissue = torch.lerp(tissue, torch.minimum(tissue, tissue.new_full((), grid.level(_NECROSIS_HU))), necrosis)
    # A tumour has the scan's noise, but not the organ's vessels.
    noise = inputs - blurred(inputs)
    inputs.lerp_(tissue + noise, torch.sigmoid(depth_mm / batch.each(*_EDGES_MM)) * blurred(organ.float()) * organ)
    targets.masked_fill_(organ & (depth_mm[:, labelled] > 0), tumour)


def _lumps(batch: Batch, grid: ScanGrid, organ: Tensor, labelled: slice) -> Tensor:
    """How many millimetres each voxel lies inside a few rough ellipsoids around points of an organ."""
    z, y, x = _millimetres(batch, grid)
    roughness = _cloud(batch, grid, spread=0.2, grain_mm=14) + _cloud(batch, grid, spread=0.2, grain_mm=40)
    depths = []
    for _ in range(batch.choices.integers(_LUMPS) + 1):
        cell = (batch.uniform(0, 1, *organ.shape[1:]) * organ).flatten(1).argmax(1).view(-1, 1, 1, 1)
        row, column = cell // batch.size[1] % batch.size[0], cell % batch.size[1]
        centre = z[labelled].take(cell // math.prod(batch.size)), y.take(row), x.take(column)
        radius = _SMALLEST_RADIUS_MM * _RADIUS_RATIO ** (batch.each() ** _SMALL_BIAS)
        squares = [
            ((axis - at + radius * batch.around(_OFF_CENTRE_RADII)) * batch.around(_STRETCH).exp()) ** 2
            for axis, at in zip((z, y, x), centre, strict=True)
        ]
        depths.append(radius * (1 + roughness) - (squares[0] + squares[1] + squares[2]).sqrt())
    return torch.stack(depths).amax(0)


def narrow_the_field(batch: Batch, grid: ScanGrid) -> None:
    """Leave only a round or square field of view, as a scan of the spine or the pancreas has."""
    _, y, x = _millimetres(batch, grid)
    y, x = ((side + batch.around(_FIELD_OFF_CENTRE_MM)).abs() for side in (y, x))
    distance = torch.where(batch.happens(probability=0.5), torch.hypot(y, x), torch.maximum(y, x))
    outside = distance > batch.each(*_FIELDS_MM) / 2
    batch.inputs.masked_fill_(outside, 0)
    batch.targets.masked_fill_(outside, 0)
