"""Pseudo-labels for what no data set names: bones, muscles, vessels, bowel, lung and fat.

Each tissue is found by thresholds, and cut into parts where it narrows to a neck.
"""

import cc3d
import numpy as np
import torch
from scipy import ndimage, signal
from torch import Tensor
from torch.nn import functional

_LIVER = 1
_GAS_HU = -400
_LEAST_LUNG_ML = 60
_DEEPEST_MM = 18
_MARROW_CELLS, _BODY_CELLS = 9, 25
_CANAL_TO_BODY_MM, _LEAST_VERTEBRA_MM = 24, 21
_NECKS = {"dense": (0.4, 0.65), "soft": (0.65, 0.92), "lung": (0.4, 0.8), "fat": (0.6, 0.8)}

Spacing = tuple[float, ...]


def blurred(volume: Tensor, sigma_mm: float, spacing: Spacing) -> Tensor:
    """A Gaussian filter. It leaves out an axis whose spacing is infinite."""
    for axis, step in enumerate(spacing):
        if not (reach := round(2 * sigma_mm / step)):
            continue
        offsets = np.arange(-reach, reach + 1)
        weights = np.exp(-0.5 * (offsets * step / sigma_mm) ** 2)
        shifted = (_shifted(volume, axis, offset) for offset in offsets.tolist())
        volume = sum(share * one for share, one in zip((weights / weights.sum()).tolist(), shifted, strict=True))
    return volume


def _shifted(volume: Tensor, axis: int, offset: int) -> Tensor:
    length = volume.shape[axis]
    return volume.index_select(axis, (torch.arange(length, device=volume.device) + offset).clamp(0, length - 1))


def distance_transform(region: Tensor, spacing: Spacing) -> Tensor:
    """Euclidean, in mm, up to `_DEEPEST_MM`."""
    squared = region * float(_DEEPEST_MM**2)
    for axis, step in enumerate(spacing):
        source, length = squared.clone(), region.shape[axis]
        for offset in range(1, min(int(_DEEPEST_MM / step) + 1, length)):
            for here, there in ((0, offset), (offset, 0)):
                reached = source.narrow(axis, there, length - offset) + (offset * step) ** 2
                squared.narrow(axis, here, length - offset).clamp_(max=reached)
    return squared.sqrt()


def anatomical_parts(
    hounsfield: Tensor, organs: Tensor, spacing: Spacing, random: np.random.Generator
) -> dict[str, Tensor]:
    """Cut up what lies between the `organs`. People disagree on such borders, so thresholds are drawn at random.

    Returns
    -------
    dict of str to torch.Tensor
        For each kind of part, a volume of the parts' numbers, with 0 elsewhere. No two parts overlap.
    """
    smooth = blurred(hounsfield, random.uniform(0.9, 1.5), spacing)
    is_free = organs == 0
    air, lung = _air_and_lung(smooth < _GAS_HU, spacing)
    lung = blurred(lung.float(), 2, spacing) > 0.2
    lung &= is_free & (smooth < _GAS_HU / 2)
    near_gas = blurred((air | lung).float(), 2, spacing) > 0.05

    dense_hu = random.uniform(125, 175)
    dense = (smooth > dense_hu) & is_free
    # Marrow is bone, but the spinal canal and the discs, which are darker still, are not.
    dense |= _closed_in_plane(dense, _MARROW_CELLS) & (smooth > dense_hu - 55) & is_free
    spine = vertebrae(smooth, dense, spacing) * is_free
    is_free &= spine == 0
    dense &= is_free
    if (liver := organs == _LIVER).any():
        dense |= liver & (blurred(hounsfield, 1.6, spacing) > smooth[liver].median() + 32)

    # A bowel's gas belongs to it.
    gas = blurred(((smooth < -180) & ~near_gas).float(), 1.5, spacing) > 0.1
    soft = ((smooth > random.uniform(-35, 5)) | gas) & is_free & ~dense
    soft = (blurred(soft.float(), 1.3, spacing) > 0.5) & is_free & ~dense & ~lung
    # Thin sheets would tie the muscles and the bowel together.
    soft &= blurred((blurred(soft.float(), 2, spacing) > 0.8).float(), 2, spacing) > 0.06
    tissues = {"dense": dense, "soft": soft, "lung": lung, "fat": is_free & ~(dense | soft | near_gas | lung)}
    parts = {name: split_at_necks(region, spacing, random.uniform(*_NECKS[name])) for name, region in tissues.items()}
    return {"vertebra": spine, **parts}


def vertebrae(hounsfield: Tensor, dense: Tensor, spacing: Spacing) -> Tensor:
    """Number the vertebrae: follow the spinal canal, and cut the bone around it at the discs."""
    z, y, x = (torch.arange(side, device=dense.device) * step for side, step in zip(dense.shape, spacing, strict=True))
    bone = blurred(dense.float(), 12, (spacing[0], np.inf, np.inf))
    in_plane = (np.inf, *spacing[1:])
    around, within = blurred(bone, 10, in_plane), blurred(bone, 3, in_plane)
    canal_like = around - within + 0.6 * _shifted(around, 1, -round(_CANAL_TO_BODY_MM / spacing[1]))
    canal_like *= (hounsfield > -100) * (y > 0.35 * y[-1])[:, None] * ((x - x[-1] / 2).abs() < 45)
    found = canal_like.flatten(1).argmax(1).cpu().numpy()
    window = round(30 / spacing[0]) * 2 + 1
    canal_y, canal_x = (
        torch.from_numpy(ndimage.median_filter(along, window)).to(dense.device)[:, None, None] * step
        for along, step in zip(np.unravel_index(found, dense.shape[1:]), spacing[1:], strict=True)
    )
    behind, aside = y[:, None] - canal_y, (x - canal_x).abs()
    body = ((behind + _CANAL_TO_BODY_MM) / 23) ** 2 + (aside / 27) ** 2 < 1
    arch = (behind > -14) & (behind < 58) & (aside < (42 - 0.5 * behind).clamp(max=36))
    marrow = body & (behind < -9) & _closed_in_plane(dense & body, _BODY_CELLS) & (hounsfield > 40)
    region = blurred(((dense & (body | arch)) | marrow).float(), 1.3, spacing) > 0.5

    profile = ((hounsfield.clamp(0, 300) * body).sum((1, 2)) / body.sum((1, 2)).clamp(min=1)).cpu().numpy()
    dips = ndimage.gaussian_filter1d(profile, 12 / spacing[0]) - ndimage.gaussian_filter1d(profile, 2 / spacing[0])
    discs, _ = signal.find_peaks(dips, distance=max(1, _LEAST_VERTEBRA_MM / spacing[0]))
    discs = z[torch.from_numpy(discs).to(dense.device)]
    # The arch and the spinous process hang below their body.
    level = z[:, None, None] - (0.45 * (behind + 5)).clamp(0, 18)
    numbers = torch.bucketize(level, discs) + 1
    is_disc = torch.bucketize(level - 1.5, discs) != torch.bucketize(level + 1.5, discs)
    return numbers * (region & ~(is_disc & body))


def _air_and_lung(gas: Tensor, spacing: Spacing) -> tuple[Tensor, Tensor]:
    """Of all gas, that around the body, and the large pieces that reach the head end or could be nothing else."""
    pieces = cc3d.connected_components(gas.cpu().numpy(), connectivity=6)
    millilitres = np.bincount(pieces.ravel()) * np.prod(spacing) / 1000
    kinds = np.zeros(len(millilitres), np.uint8)
    at_head_end = np.isin(np.arange(len(kinds)), pieces[0])
    kinds[millilitres > np.where(at_head_end, 1, 10) * _LEAST_LUNG_ML] = 2
    kinds[pieces[:, [0, -1]]] = kinds[pieces[:, :, [0, -1]]] = 1
    kinds[0] = 0
    found = torch.from_numpy(kinds[pieces]).to(gas.device)
    return found == 1, found == 2


def _closed_in_plane(region: Tensor, cells: int) -> Tensor:
    for _ in ("dilate", "erode"):
        along_rows = functional.max_pool2d(region.float(), (1, cells), 1, (0, cells // 2))
        region = functional.max_pool2d(along_rows, (cells, 1), 1, (cells // 2, 0)) == 0
    return region


def split_at_necks(region: Tensor, spacing: Spacing, neck: float) -> Tensor:
    """A watershed of the distance transform, with its basins merged by their dynamics.

    Parameters
    ----------
    neck
        Two parts stay apart if the way between them is narrower than this share of the thinner one.

    Returns
    -------
    torch.Tensor
        The parts' numbers, from 1; 0 outside the region.
    """
    depth = blurred(distance_transform(region, spacing), 1.2, spacing)
    depth = (depth + 1e-3 * torch.rand_like(depth)) * region
    _, uphill = functional.max_pool3d(depth[None], 3, 1, 1, return_indices=True)
    uphill = uphill.flatten()
    inside = region.flatten().nonzero()[:, 0]
    while not torch.equal(further := uphill[uphill[inside]], uphill[inside]):
        uphill[inside] = further
    peaks, numbers = uphill[inside].unique(return_inverse=True)
    basins = torch.zeros_like(uphill).index_put_((inside,), numbers + 1).view_as(region)
    heights = [0.0, *depth.flatten()[peaks].tolist()]

    parents = list(range(len(heights)))

    def root(basin: int) -> int:
        while parents[basin] != basin:
            parents[basin] = basin = parents[parents[basin]]
        return basin

    for first, second, saddle in _saddles(basins, depth, len(heights)):
        lower, higher = sorted((root(first), root(second)), key=heights.__getitem__)
        if saddle > neck * heights[lower]:
            parents[lower] = higher
    _, parts = np.unique([root(basin) for basin in range(len(parents))], return_inverse=True)
    return torch.from_numpy(parts).to(region.device)[basins]


def _saddles(basins: Tensor, depth: Tensor, count: int) -> list[tuple[int, int, float]]:
    """Each two basins that touch, and the depth of the widest way between them; the widest first."""
    keys, depths = [], []
    for axis in range(basins.ndim):
        beyond = _shifted(basins, axis, 1)
        touch = (basins != beyond) & (basins > 0) & (beyond > 0)
        keys.append(basins[touch] * count + beyond[touch])
        depths.append(torch.minimum(depth, _shifted(depth, axis, 1))[touch])
    pairs, which = torch.cat(keys).unique(return_inverse=True)
    saddles, order = (
        depth.new_zeros(len(pairs)).scatter_reduce(0, which, torch.cat(depths), "amax").sort(descending=True)
    )
    pairs = pairs[order]
    return list(zip((pairs // count).tolist(), (pairs % count).tolist(), saddles.tolist(), strict=True))
