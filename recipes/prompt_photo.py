"""What the promptable network for photos learns from: crops around lesions, and around drawn spots and strokes."""

from pathlib import Path

import numpy as np
import torch
from drawing import Canvas, constant, enlarged, mean_pool
from fitting import DEVICE
from packs import PackedPhotos, read_photos
from scipy import ndimage
from simulated_user import Crops, canvas_of, unprompted
from torch import Tensor
from torch.nn import functional
from volumes import choice

from napari_slimseg.models.card import Zoom

_PHONE_SHARE = 0.35
_FITS_THE_CROP = 0.65
_DRAWN = 0.2
_MELANIN_ABSORPTION = (0.7, 0.95, 1.15)


class Sampler:
    """Cuts crops from `photos`, as the viewer does: the whole photo, or fitted to a lesion. Places run from -1 to 1."""

    def __init__(self, photos: PackedPhotos, zoom: Zoom) -> None:
        self.zoom = zoom
        kept = photos.masks.any((1, 2))
        layers = np.concatenate([photos.pixels[kept], 255 * photos.masks[kept, ..., None]], -1)
        self._layers = torch.from_numpy(layers).to(DEVICE).movedim(-1, 1)
        boxes = [[(side.start, side.stop) for side in ndimage.find_objects(mask)[0]] for mask in photos.masks[kept]]
        corners = torch.tensor(boxes, device=DEVICE) * 2 / layers.shape[1] - 1
        self._centres, self._extents = corners.mean(2), corners.diff()[..., 0]
        self.is_phone = torch.tensor([name.startswith("PAT") for name in photos.names])[kept].to(DEVICE)
        self._rates = torch.where(
            self.is_phone, _PHONE_SHARE / self.is_phone.sum(), (1 - _PHONE_SHARE) / (~self.is_phone).sum()
        )

    def draw(self, count: int) -> Crops:
        return self.crops(choice(self._rates, count), vary=True)

    def checks(self, count: int) -> dict[str, Crops]:
        """So many unvaried crops of each kind of photo."""
        kinds = {"dermoscopy": ~self.is_phone, "phone": self.is_phone}
        return {name: self.crops(one.nonzero()[:, 0].repeat(count)[:count], vary=False) for name, one in kinds.items()}

    def crops(self, picks: Tensor, *, vary: bool) -> Crops:
        side = self.zoom.cells
        canvas = Canvas(len(picks), side, 2, DEVICE)
        fitted = canvas.each(self._extents[picks].amax(1)) * (canvas.log_uniform(1.15, 2.4) if vary else 1.6)
        fits = canvas.happens(_FITS_THE_CROP if vary else 1)
        width = torch.where(fits, fitted.clamp(0.25, 2.8), canvas.log_uniform(1.2, 4))
        cell = width / side * (canvas.normal(0.12, 2) * vary).exp() * canvas.normal(1, 2).sign()
        centre = (side - 1) / 2 + canvas.normal(side * vary, 2) * torch.where(fits, 0.05, 0.12)
        turn = canvas.rotation(3 * canvas.happens(0.6 * vary))
        points = canvas.transformed(turn * cell.view(-1, 1, 2), canvas.offsets(centre))
        points = (
            points + canvas.each(self._centres[picks]) + canvas.field(5, 2) * width * canvas.uniform(0, 0.04 * vary)
        )
        layers = self._layers[picks] / 255
        colours, truth = functional.grid_sample(
            layers, points.flip(1).movedim(1, -1), "bilinear", "reflection", False
        ).split([3, 1], 1)
        is_inside = points.abs().amax(1, keepdim=True) <= 1
        truth = truth * is_inside
        if vary:
            colours, truth = _with_drawings(colours, _as_another_would_draw(truth), centre)
            colours = _varied(colours)
            # Mirror images of a lesion that is well inside the frame are other lesions, which are not wanted.
            is_clear = canvas.each((self._centres[picks].abs() + self._extents[picks] / 2).amax(1) < 0.85)
            is_inside = is_inside | (is_clear & canvas.happens(0.4))
        return unprompted(colours * is_inside, torch.ones(len(picks), 2, device=DEVICE), truth * is_inside)


def _as_another_would_draw(truth: Tensor) -> Tensor:
    """Some people outline a lesion tightly and some loosely, and a click beside its border says which."""
    canvas = canvas_of(truth)
    soft = enlarged(mean_pool(mean_pool(mean_pool(truth, 2, 2), 5), 3), canvas.side)
    redrawn = ((soft - (canvas.uniform(0.12, 0.7) + canvas.field(6) * 0.12).clamp(0.05, 0.9)) * 30).sigmoid()
    return torch.where(canvas.happens(0.4) & (soft.amax((2, 3), keepdim=True) > 0.95), redrawn, truth)


def _with_drawings(colours: Tensor, truth: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
    """Add hairs, and spots and strokes of ink or pigment. In some crops the last of those is the structure."""
    canvas = canvas_of(truth)
    is_drawn = canvas.happens(_DRAWN)
    has_hair = canvas.happens(0.2)
    roughness = canvas.roughness()
    for _ in range(2):
        hairs = (
            canvas.field(3) * 20 + canvas.along(0) * canvas.normal(0.03) + canvas.along(1) * canvas.normal(0.03)
        ) / 6
        colours = colours * (
            1
            - (1 - (hairs % 1 - 0.5).abs() / canvas.uniform(0.02, 0.06)).clamp(min=0)
            * canvas.uniform(0.2, 0.9)
            * has_hair
        )
    for is_structure in (False, True):
        spot = canvas.log_uniform(3, 42) * canvas.log_uniform(0.7, 1.4, 2)
        stroke = torch.cat([canvas.uniform(15, 60), canvas.log_uniform(1.5, 9)], 1)
        radii = torch.where(canvas.happens(0.35), stroke, spot)
        place = centre + canvas.normal(14, 2) if is_structure else canvas.uniform(0, canvas.side, 2)
        depth = canvas.shape(place, radii, roughness)
        absorption = canvas.each(constant(_MELANIN_ABSORPTION, DEVICE).expand(canvas.count, 3))
        pigment = (
            colours * (-absorption * (canvas.log_uniform(0.15, 1.3) + canvas.normal(0.12, 3)) * (1 + roughness)).exp()
        )
        ink = torch.lerp(colours, canvas.uniform(0, 1, 3) ** 1.5 * (1 + roughness / 2), canvas.uniform(0.5, 1))
        shows = is_drawn if is_structure else canvas.happens(0.12 + 0.5 * is_drawn) * (1 - truth)
        cover = (depth / canvas.log_uniform(0.3, 1.8)).sigmoid() * shows
        colours = torch.lerp(colours, torch.where(canvas.happens(0.5), ink, pigment), cover)
    return colours, torch.where(is_drawn, (4 * depth).sigmoid(), truth)


def _varied(colours: Tensor) -> Tensor:
    """Other skin, light and cameras."""
    canvas = canvas_of(colours)
    contrast = (canvas.uniform(-0.8, 0.4) * canvas.happens(0.4)).exp()
    colours = torch.lerp(colours.mean((2, 3), keepdim=True), colours, contrast)
    colours = torch.lerp(colours.mean(1, keepdim=True), colours, canvas.normal(0.3).exp()).clamp(min=1e-3)
    absorption = canvas.each(constant(_MELANIN_ABSORPTION, DEVICE).expand(canvas.count, 3))
    gain = canvas.normal(0.12) + canvas.normal(0.06, 3) - absorption * canvas.uniform(0, 1) * canvas.happens(0.15)
    colours = (
        colours.log() * (canvas.normal(0.22) + canvas.normal(0.06, 3)).exp() + gain + canvas.field(3) * 0.08
    ).exp()
    colours = torch.where(canvas.happens(0.04), colours.roll(1, 1), colours)
    colours = torch.lerp(colours, mean_pool(colours, 3), canvas.uniform(-1.2, 1) * canvas.happens(0.5))
    return (colours + canvas.noise(3) * canvas.uniform(0, 0.035) * canvas.happens(0.4)).clamp(0, 1)


def sampler(pack: Path, splits: tuple[str, ...], zoom: Zoom, _work: Path) -> Sampler:
    return Sampler(read_photos(pack, *splits), zoom)
