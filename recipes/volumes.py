"""Packed scans on a device, from which whole batches of warped patches are cut without waiting for it.

A point is (z, y, x) in millimetres: from a scan's first slice, and from the middle of its planes.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from packs import TUMOUR, PackedScan
from torch import Tensor
from torch.nn import functional

from napari_slimseg.images.hounsfield import AIR

ANYWHERE = 0
_POINTS_OF_A_CLASS = 512
# At a strength of 1: standard deviations of turns around z, y and x, and of logarithms.
_DEGREES, _ZOOM, _STRETCH = (9, 6, 6), 0.1, 0.07
_BENDS = ((9, 90), (3.5, 35))  # How far, and over what distance, in millimetres.
_SWELLINGS, _SWELLING_RADII_MM = (-0.4, 0.6), (30, 100)


def patient_of(name: str) -> str:
    """A TCIA case's name ends in the numbers of its series and its phase."""
    return name if name.startswith(("btcv", "lits")) else name.rsplit("_", 2)[0]


class Volumes:
    """`scans` on a `device`. A patient is drawn as often as `draws` says for the start of their name, or else once."""

    def __init__(
        self, scans: Sequence[PackedScan], device: torch.device, draws: dict[str, float] | None = None
    ) -> None:
        self.names = [scan.name for scan in scans]
        self.device = device
        self.hounsfield = torch.cat([torch.tensor(scan.hounsfield, device=device) for scan in scans]).float()
        self.labels = torch.cat([torch.tensor(scan.labels, device=device) for scan in scans])
        self.spacing = self.constant([scan.spacing for scan in scans])
        self.depth = self.constant([len(scan.labels) for scan in scans])
        self._first = self.depth.cumsum(0) - self.depth
        self._points = self.constant(np.stack([_points_of_classes(scan) for scan in scans]))
        scans_of = Counter(map(patient_of, self.names))
        rates = [
            next((rate for start, rate in (draws or {}).items() if name.startswith(start)), 1) for name in self.names
        ]
        self._rates = self.constant(rates) / self.constant([scans_of[patient_of(name)] for name in self.names])

    def constant(self, values: object) -> Tensor:
        return torch.tensor(values, dtype=torch.float32).to(self.device, non_blocking=True)

    def pick(self, count: int) -> Tensor:
        """The numbers of so many scans."""
        return choice(self._rates, count)

    def points_on(self, scans: Tensor, values: Tensor) -> Tensor:
        """A random point on one class value in each scan; in its body, for `ANYWHERE` or a class that it lacks."""
        return self._points[scans, values, torch.randint_like(scans, _POINTS_OF_A_CLASS)]

    def look_up(self, scans: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """The Hounsfield units and the labels at `points` of shape (scans, slices, rows, columns, 3).

        Beside a scan is air, and beyond its ends its last slice goes on.
        """
        slices, rows, columns = self.labels.shape
        z, y, x = (points / _per_sample(self.spacing[scans])).unbind(-1)
        last, first = (values[scans].view(-1, 1, 1, 1) for values in (self.depth - 1, self._first))
        z = torch.minimum(z.clamp(min=0), last) + first
        grid = torch.stack([2 * x / columns, 2 * y / rows, (2 * z + 1) / slices - 1], -1).flatten(0, 1)[None]
        hounsfield = functional.grid_sample(self.hounsfield[None, None], grid, "bilinear", "border", False).view_as(z)
        beside = (y.abs() >= rows / 2) | (x.abs() >= columns / 2)
        row, column = ((side + length / 2).clamp(0, length - 1).long() for side, length in ((y, rows), (x, columns)))
        labels = self.labels.take((z.round().long() * rows + row) * columns + column)
        return hounsfield.masked_fill(beside, AIR), labels.masked_fill(beside, 0)

    def beyond_the_ends(self, scans: Tensor, points: Tensor) -> Tensor:
        slices = points[..., 0] / self.spacing[scans, 0].view(-1, 1, 1, 1) + 0.5
        return (slices < 0) | (slices > self.depth[scans].view(-1, 1, 1, 1))

    def warped(self, centres: Tensor, axes: Sequence[Sequence[float]], strength: float = 1) -> Tensor:
        """Turn, stretch and bend a lattice of points around each of the `centres`.

        `axes` are its millimetres along z, y and x. The result is for `look_up`.
        """
        count = len(centres)
        z, y, x = (self.constant(list(axis)) for axis in axes)
        around_z, around_y, around_x = (self._normal(count, 3) * self.constant(_DEGREES).deg2rad() * strength).unbind(1)
        zooms = ((self._normal(count, 1) * _ZOOM + self._normal(count, 3) * _STRETCH) * strength).exp()
        turns = _turn(around_z, 1, 2) @ _turn(around_y, 0, 2) @ _turn(around_x, 0, 1)
        along_z, along_y, along_x = map(_per_sample, (turns * zooms[..., None]).unbind(1))
        points = _per_sample(centres) + z.view(-1, 1, 1, 1) * along_z + y.view(-1, 1, 1) * along_y
        points = points + x.view(-1, 1) * along_x
        for distance, grain in _BENDS:
            knots = [2 + int((max(axis) - min(axis)) / grain) for axis in axes]
            bend = self._normal(count, 3, *knots) * torch.rand(count, 1, 1, 1, 1, device=self.device)
            bend = functional.interpolate(bend, points.shape[1:4], mode="trilinear", align_corners=True)
            points.add_(bend.movedim(1, -1), alpha=distance * strength)
        return points

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device)


def swollen(points: Tensor, around: Tensor) -> Tensor:
    """Change `points` so that what lies `around` one point for each sample looks larger or smaller."""
    swelling, radius = (_per_sample(around[:, :1].clone().uniform_(*span)) for span in (_SWELLINGS, _SWELLING_RADII_MM))
    offsets = points - _per_sample(around)
    return points - offsets * swelling * (-offsets.square().sum(-1, keepdim=True) / (2 * radius**2)).exp()


def choice(rates: Tensor, count: int) -> Tensor:
    """So many indices into `rates`, each as likely as its rate. torch's multinomial would wait for the device."""
    return (rates / rates.new_empty(count, len(rates)).exponential_()).argmax(1)


def lattice(cells: int, mm: float) -> list[float]:
    """The millimetres of so many `cells` from their middle."""
    return [(cell - (cells - 1) / 2) * mm for cell in range(cells)]


def _per_sample(vectors: Tensor) -> Tensor:
    return vectors[:, None, None, None]


def _turn(angles: Tensor, first: int, second: int) -> Tensor:
    matrices = torch.eye(3, device=angles.device).repeat(len(angles), 1, 1)
    matrices[:, first, first] = matrices[:, second, second] = angles.cos()
    matrices[:, first, second], matrices[:, second, first] = angles.sin(), -angles.sin()
    return matrices


def _points_of_classes(scan: PackedScan) -> np.ndarray:
    random = np.random.default_rng(0)
    labels = scan.labels[:, ::2, ::2]
    body = np.flatnonzero(scan.levels[:, ::2, ::2] > np.median(scan.levels[:, ::8, ::8]))
    pools = [body, *(np.flatnonzero(labels == value) for value in range(1, TUMOUR + 1))]
    picks = [random.choice(pool if len(pool) else body, _POINTS_OF_A_CLASS) for pool in pools]
    cells = np.stack(np.unravel_index(picks, labels.shape), -1) * (1, 2, 2)
    return (cells - (0, *((length - 1) / 2 for length in scan.labels.shape[1:]))) * scan.spacing
