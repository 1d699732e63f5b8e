"""What the promptable network for CT learns from: crops around any structure, some of them drawn."""

from pathlib import Path

import torch
from drawing import Canvas, constant, mean_pool
from fitting import DEVICE
from packs import VALUES, read_scans
from simulated_user import Crops, canvas_of, unprompted
from structures import KINDS, Structures
from torch import Tensor
from volumes import choice

from napari_slimseg.images.hounsfield import AIR
from napari_slimseg.models.card import Zoom
from napari_slimseg.training.augment.contrast import ABDOMEN_WINDOW, LIVER_WINDOW

_SPAN_MM = (64, 384)
# How often each is the structure. A lesion is drawn into an organ, and a shape over anything.
_SHARES = {
    "organ": 0.31, "tumour": 0.14, "vertebra": 0.07, "dense": 0.12, "soft": 0.18, "lung": 0.02, "fat": 0.01,
    "lesion": 0.09, "shape": 0.06,
}  # fmt: skip
_LESION, _SHAPE = len(KINDS), len(KINDS) + 1
# A structure is drawn in proportion to this power of its volume.
_SIZE_BIAS = {"organ": 0.0, "tumour": 0.2, "dense": 0.55, "soft": 0.65}
_FITS_THE_CROP = 0.62


class Sampler:
    """Cuts crops around random `structures`, as the viewer does: close to a prompt, or fitted to the whole."""

    def __init__(self, structures: Structures, zoom: Zoom) -> None:
        self.zoom = zoom
        self.structures = structures
        names = structures.volumes.names
        by_people = structures.volumes.constant([3 if name.startswith("btcv") else 1 for name in names])
        rates = [
            (structures.kind == kind) * structures.millilitres ** _SIZE_BIAS.get(name, 0) * by_people[structures.scan]
            for kind, name in enumerate(KINDS)
        ]
        # Parts that sprawl are mostly accidents of the threshold.
        rates[KINDS.index("soft")] *= structures.millilitres / structures.extent.prod(1)
        hosts = (structures.kind == 0) * structures.millilitres * (structures.millilitres > 50)
        hosts = hosts * (structures.number != VALUES["stomach"])
        self._rates = torch.stack([*rates, hosts, structures.millilitres**0.5]).float()

    def draw(self, count: int) -> Crops:
        return self.crops(choice(constant(tuple(_SHARES.values()), DEVICE), count), vary=True)

    def checks(self, count: int) -> dict[str, Crops]:
        """So many unvaried crops of each of the main kinds."""
        kinds = enumerate(KINDS[: KINDS.index("lung")])
        return {name: self.crops(torch.full((count,), kind, device=DEVICE), vary=False) for kind, name in kinds}

    def crops(self, kinds: Tensor, *, vary: bool) -> Crops:
        structures, side, count = self.structures, self.zoom.cells, len(kinds)
        canvas = Canvas(count, side, 3, DEVICE)
        rates = self._rates[kinds]
        rows = (rates / torch.empty_like(rates).exponential_()).argmax(1)
        scans, kind = structures.scan[rows], canvas.each(kinds)
        inside = canvas.each(structures.inside[rows, torch.randint_like(rows, structures.inside.shape[1])])

        fitted = (canvas.each(structures.extent[rows]) * canvas.log_uniform(1.05, 1.9) + 14) / side
        fitted = torch.maximum(fitted, fitted.amax(1, keepdim=True) / self.zoom.most_aspect)
        fits = canvas.happens(_FITS_THE_CROP if vary else 1) & (kind < _LESION)
        cell = (
            torch.where(fits, fitted, canvas.log_uniform(64, 180) / side).clamp(*(mm / side for mm in _SPAN_MM))
            * canvas.normal(0.08, 3).exp()
        )
        centre = torch.where(fits, canvas.each(structures.centre[rows]), inside)
        middle = (side - 1) / 2 + canvas.normal(side, 3) * torch.where(fits, 0.05, 0.1)
        stretch = (canvas.normal(0.08, 3) * vary).exp()
        stretch = stretch * torch.where(
            canvas.happens(canvas.each(constant((0.04, 0.04, 0.2), DEVICE).expand(count, 3)) * vary, 3), -1, 1
        )
        turn = canvas.rotation(torch.where(canvas.happens(0.08), 3, 0.1) * vary)
        offsets = canvas.offsets(middle)
        points = centre + canvas.transformed(turn * (cell * stretch).view(count, 1, 3), offsets)
        points = points + canvas.field(5, channels=3) * cell * canvas.uniform(0, 0.05 * side * vary)

        lattice = points.movedim(1, -1)
        hounsfield = structures.volumes.look_up(scans, lattice)[0][:, None]
        truth = structures.share(rows, lattice)[:, None]
        is_outside = structures.volumes.beyond_the_ends(scans, lattice)[:, None]
        if vary:
            hounsfield, truth = _with_drawings(hounsfield, truth, kind, middle)
            hounsfield = _varied(hounsfield, truth, kind)
            above, below = (canvas.log_uniform(8, 90, 2) / canvas.happens(0.15, 2)).split(1, 1)
            height = points[:, :1] - inside[:, :1]
            is_outside = is_outside | (height < -above) | (height > below)
        return unprompted(hounsfield.masked_fill(is_outside, AIR), cell.flatten(1), truth * ~is_outside)


def _with_drawings(hounsfield: Tensor, host: Tensor, kind: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
    """Where `kind` asks for it, draw a new structure, and beside it another like it that is not wanted."""
    canvas = canvas_of(hounsfield)
    is_lesion, is_drawn = kind == _LESION, kind >= _LESION
    size = canvas.log_uniform(3, canvas.side / 3)
    radii = size * canvas.log_uniform(0.75, 1.3, 3)
    tube = torch.cat(
        [
            canvas.side * canvas.uniform(0.2, 0.7),
            canvas.log_uniform(1.3, canvas.side / 9) * canvas.log_uniform(0.7, 1.6, 2),
        ],
        1,
    )
    radii = torch.where(~is_lesion & canvas.happens(0.55), tube, radii)
    roughness = canvas.roughness()
    ours = canvas.shape(centre, radii, roughness)
    distance = radii.amin(1, keepdim=True) * canvas.uniform(1.8, 3.5) / canvas.happens(0.6).clamp(min=0.01)
    beside = centre + torch.nn.functional.normalize(canvas.normal(1, 3), dim=1) * distance
    other = canvas.shape(beside, radii * canvas.log_uniform(0.5, 1.2, 3), -roughness)

    allowed = torch.where(is_lesion & canvas.happens(0.8), host, 1) * is_drawn
    softness = canvas.log_uniform(0.25, 1.1)
    cover = (torch.maximum(ours, other) / softness).sigmoid() * allowed
    strength = canvas.log_uniform(14, 100) * torch.where(canvas.happens(0.72), -1, 1)
    texture = 1 + (canvas.field(7) + canvas.field(18)) * canvas.uniform(0, 0.6)
    # Many tumours have a rim that differs from their core.
    core = (
        (torch.maximum(ours, other) - size * canvas.uniform(0.1, 0.6)).sigmoid()
        * canvas.normal(0.7)
        * canvas.happens(0.4)
    )
    lesion = hounsfield + strength * (texture + core)
    level = torch.where(canvas.happens(0.6), canvas.uniform(-10, 220), canvas.uniform(-900, 900))
    shape = level + strength * (texture - 1 + core) + canvas.noise() * canvas.uniform(2, 16)
    hounsfield = torch.lerp(hounsfield, torch.where(is_lesion, lesion, shape), cover)
    return hounsfield, torch.where(is_drawn, (4 * ours).sigmoid() * allowed, host)


def _varied(hounsfield: Tensor, truth: Tensor, kind: Tensor) -> Tensor:
    """Other contrast, scanners and windows, and now and then grey values that no CT has."""
    canvas = canvas_of(hounsfield)
    hounsfield = hounsfield + mean_pool(truth, 3) * canvas.normal(25) * (canvas.happens(0.15) & (kind < _LESION))
    enhancement = (hounsfield - 45).clamp(0, 160) * canvas.uniform(-0.7, 0.8) * canvas.happens(0.35)
    hounsfield = (hounsfield + enhancement) * canvas.normal(0.1).exp() + canvas.normal(10) + canvas.field(3) * 8
    waves = (hounsfield.clamp(-300, 500) / canvas.uniform(50, 160) + canvas.uniform(0, 2 * torch.pi)).sin()
    hounsfield = hounsfield + waves * canvas.uniform(0, 160) * canvas.happens(0.06)
    hounsfield = torch.lerp(hounsfield, mean_pool(hounsfield, 3), canvas.uniform(-0.7, 0.9) * canvas.happens(0.4))
    hounsfield = hounsfield + canvas.noise() * canvas.log_uniform(2, 25) * canvas.happens(0.5)
    is_focal = (kind == KINDS.index("tumour")) | (kind == _LESION)
    for window, share in ((ABDOMEN_WINDOW, 0.3 * (kind == 0) + 0.05), (LIVER_WINDOW, 0.4 * is_focal + 0.03)):
        hounsfield = torch.where(canvas.happens(share), hounsfield.clamp(*window), hounsfield)
    return hounsfield


def sampler(pack: Path, splits: tuple[str, ...], zoom: Zoom, work: Path) -> Sampler:
    """Finding the structures takes a CPU half an hour, so there they are kept in `work`."""
    kept = work / f"structures-{'-'.join(splits)}.pt"
    if kept.exists():
        return Sampler(torch.load(kept, DEVICE, weights_only=False, mmap=True), zoom)
    structures = Structures(read_scans(pack, *splits), DEVICE)
    if DEVICE.type == "cpu":
        torch.save(structures, kept)
    return Sampler(structures, zoom)
