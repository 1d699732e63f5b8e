"""Everything in the training scans that a user might point at: organs, tumours and the parts between them."""

from collections.abc import Sequence
from itertools import product

import cc3d
import numpy as np
import torch
from anatomical_parts import anatomical_parts
from packs import IGNORE, TUMOUR, VALUES, PackedScan
from torch import Tensor
from volumes import Volumes

KINDS = ("organ", "tumour", "vertebra", "dense", "soft", "lung", "fat")
_LEAST_ML = {"organ": 1, "tumour": 0.15, "vertebra": 6, "dense": 1.5, "soft": 3, "lung": 30, "fat": 10}
_POINTS_INSIDE = 1024
_ORGANS, _TUMOURS, _PARTS = range(3)


class Structures:
    """A table with a row for each structure, and the volumes that say where it is.

    Attributes
    ----------
    scan, kind, number
        Its scan in `volumes`, its place in `KINDS`, and its number among that scan's. An organ's is its class value.
    centre, extent, inside
        Its bounding box, and some of its points, as `Volumes` has them.
    """

    def __init__(self, scans: Sequence[PackedScan], device: torch.device) -> None:
        self.volumes = Volumes(scans, device)
        self._first = (self.volumes.depth.cumsum(0) - self.volumes.depth).long()
        self._numbers = torch.zeros(3, *self.volumes.labels.shape, dtype=torch.int16, device=device)
        random = np.random.default_rng(0)
        tables = [table for index, scan in enumerate(scans) for table in self._add(index, scan, random)]
        columns = (torch.cat(column) for column in zip(*tables, strict=True))
        self.scan, self.kind, self.number, self.millilitres, self.centre, self.extent, self.inside = columns

    def _add(self, index: int, scan: PackedScan, random: np.random.Generator) -> list[tuple[Tensor, ...]]:
        slices = slice(first := int(self._first[index]), first + len(scan.labels))
        labels = self.volumes.labels[slices].long()
        tumours = cc3d.connected_components(scan.labels == TUMOUR, connectivity=6).astype(np.int32)
        found = {
            "organ": labels.masked_fill(labels == TUMOUR, VALUES["liver"]).masked_fill(labels == IGNORE, 0),
            "tumour": torch.from_numpy(tumours).to(labels.device).long(),
        }
        # Our copies of LiTS were clipped below bone and above fat, so thresholds find little that is true there.
        if not scan.name.startswith("lits"):
            found |= anatomical_parts(self.volumes.hounsfield[slices], labels, scan.spacing, random)
        tables, taken = [], [0, 0, 0]
        for kind, numbers in found.items():
            layer = min(KINDS.index(kind), _PARTS)
            millilitres = numbers.flatten().bincount() * np.prod(scan.spacing) / 1000
            is_kept = millilitres >= _LEAST_ML[kind]
            is_kept[0] = False
            kept = is_kept.nonzero()[:, 0]
            if not len(kept):
                continue
            rows = (is_kept.cumsum(0) * is_kept)[numbers]
            renumbered = kept if layer == _ORGANS else torch.arange(1, len(kept) + 1).to(kept) + taken[layer]
            self._numbers[layer, slices] += torch.cat([kept.new_zeros(1), renumbered])[rows].short()
            taken[layer] += len(kept)
            facts = torch.full_like(kept, index), torch.full_like(kept, KINDS.index(kind)), renumbered
            tables.append((*facts, millilitres[kept], *_places(rows, len(kept), scan.spacing)))
        return tables

    def share(self, rows: Tensor, points: Tensor) -> Tensor:
        """How much of the structure in each of some `rows` is at its `points`, interpolated linearly."""
        scans = self.scan[rows]
        _, slices, height, width = self._numbers.shape
        z, y, x = (points / self.volumes.spacing[scans].view(-1, 1, 1, 1, 3)).unbind(-1)
        first = self.kind[rows].clamp(max=_PARTS) * slices + self._first[scans]
        first, number, last = (
            one.view(-1, 1, 1, 1) for one in (first, self.number[rows], self.volumes.depth[scans] - 1)
        )
        cells = (
            torch.minimum(z.clamp(min=0), last - 1e-3),
            (y + (height - 1) / 2).clamp(0, height - 1.001),
            (x + (width - 1) / 2).clamp(0, width - 1.001),
        )
        corner = ((cells[0].long() + first) * height + cells[1].long()) * width + cells[2].long()
        numbers = self._numbers.flatten()
        shares = [
            (numbers[(dz * height + dy) * width + dx :].take(corner) == number).float()
            for dz, dy, dx in product((0, 1), repeat=3)
        ]
        for along in reversed(cells):
            weight = along.frac()
            shares = [torch.lerp(low, high, weight) for low, high in zip(shares[::2], shares[1::2], strict=True)]
        return shares[0]


def _places(rows: Tensor, count: int, spacing: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
    """The centre, the extent and some points of each of the regions 1 to `count`."""
    cells = rows.nonzero()
    owners, order = rows[cells.unbind(1)].sort()
    step = torch.tensor(spacing, device=rows.device)
    sizes = owners.bincount(minlength=count + 1)[1:]
    picks = (torch.rand(count, _POINTS_INSIDE, device=rows.device) * (sizes[:, None] - 1)).long()
    middle = step.new_tensor([0, *((side - 1) / 2 for side in rows.shape[1:])])
    points = (cells[order[(sizes.cumsum(0) - sizes)[:, None] + picks]] - middle) * step
    low, high = points.aminmax(dim=1)
    return (low + high) / 2, high - low + step, points
