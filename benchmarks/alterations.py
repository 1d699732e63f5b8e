"""Altered copies of labelled cases, which stand in for other hospitals and cameras.

They are written apart from training's, but by the same authors: real images will differ in more ways.
"""

from dataclasses import replace

import numpy as np
import PIL.Image
from PIL import ImageDraw
from scipy import ndimage

from napari_slimseg.images import Geometry, Photo, Scan
from napari_slimseg.images.geometry import affine_from_axes

RANDOM = np.random.default_rng(0)
# The organ models' values.
SPLEEN, TUBES = 7, (1, 9, 10)


def rebuilt(scan: Scan, voxels: np.ndarray, slice_mm: float | None = None) -> Scan:
    spacing = (slice_mm or scan.geometry.spacing[0], *scan.geometry.spacing[1:])
    return Scan(scan.name, voxels, Geometry(voxels.shape, affine_from_axes("IPL", spacing)))


def in_phase(scan: Scan, truth: np.ndarray, kept: float, organs: dict[int, float]) -> tuple[Scan, np.ndarray]:
    """Keep a share of soft tissue's enhancement, or in and around some organs a share of their own."""
    smooth = ndimage.uniform_filter(scan.voxels.astype(np.float32), (1, 3, 3))
    shares = np.full(truth.max() + 1, kept, np.float32)
    shares[[value for value in organs if value < len(shares)]] = [
        share for value, share in organs.items() if value < len(shares)
    ]
    near = ndimage.maximum_filter(truth, (1, 5, 5))
    bone = ndimage.maximum_filter((smooth > 0.93 * smooth.max()) & (near == 0), (1, 5, 5))
    return rebuilt(scan, scan.voxels + np.maximum(smooth - 35, 0) * (shares[near] - 1) * ~bone), truth


def resliced(scan: Scan, truth: np.ndarray, slice_mm: float) -> tuple[Scan, np.ndarray]:
    step = slice_mm / scan.geometry.spacing[0]
    at = np.arange(0, len(truth) - 1, step)
    voxels = ndimage.uniform_filter1d(scan.voxels, max(round(step), 1), axis=0)
    planes = [np.rint(voxels[int(z)] * (1 - z % 1) + voxels[int(z) + 1] * (z % 1)).astype(np.int16) for z in at]
    return rebuilt(scan, np.array(planes), slice_mm), truth[np.rint(at).astype(int)]


def off_centre(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray]:
    margins = ((0, 0), (120, 0), (0, 160))
    return rebuilt(scan, np.pad(scan.voxels, margins, constant_values=-1000)), np.pad(truth, margins)


def slab(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray]:
    start = max(int(np.count_nonzero(truth, (1, 2)).argmax()) - 5, 0)
    return rebuilt(scan, scan.voxels[start : start + 10]), truth[start : start + 10]


def narrow_field(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray]:
    """Keep 20 cm around the middle of the organs."""
    half = round(100 / scan.geometry.spacing[1])
    middle = map(round, ndimage.center_of_mass(truth.any(0)))
    box = (slice(None), *(slice(max(at - half, 0), at + half) for at in middle))
    return rebuilt(scan, scan.voxels[box]), truth[box]


def infant(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray]:
    """An adult at a newborn's size."""
    spacing = tuple(0.35 * step for step in scan.geometry.spacing)
    return Scan(scan.name, scan.voxels, Geometry(scan.shape, affine_from_axes("IPL", spacing))), truth


def whole_body(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray]:
    """Add a metre of thighs, made of the lowest slices, and arms beside the trunk."""
    count = round(1000 / scan.geometry.spacing[0])
    voxels = np.pad(
        np.concatenate([scan.voxels, scan.voxels[-1 - np.arange(count) % 3]]), ((0, 0), (0, 0), (100, 100)), "minimum"
    )
    y, x = np.ogrid[: voxels.shape[1], : voxels.shape[2]]
    radius = (
        np.minimum(np.hypot(y - 280, x - 55), np.hypot(y - 280, x - voxels.shape[2] + 55)) * scan.geometry.spacing[1]
    )
    voxels[:, radius < 36] = np.where(radius < 11, scan.voxels.max(), 50)[radius < 36]
    lowest = truth[-1 - np.arange(count) % 3]
    return rebuilt(scan, voxels), np.pad(np.concatenate([truth, lowest]), ((0, 0), (0, 0), (100, 100)))


def large_spleen(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray] | None:
    """Inflate the spleen and its surroundings, to about three times its volume."""
    if SPLEEN not in truth:
        return None
    spacing = np.float32(scan.geometry.spacing).reshape(3, 1, 1, 1)
    middle = np.float32(ndimage.center_of_mass(truth == SPLEEN)).reshape(3, 1, 1, 1)
    offsets = np.indices(truth.shape, np.float32) - middle
    points = middle + offsets * (1 - 0.5 / (1 + np.square(offsets * spacing / 85).sum(0)))
    voxels = ndimage.map_coordinates(scan.voxels, points, order=1)
    return rebuilt(scan, voxels), ndimage.map_coordinates(truth, points, order=0)


def chest(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray] | None:
    """What lies over a centimetre above the liver. The aorta, the vena cava and the oesophagus go on there."""
    top = np.isin(truth, TUBES if truth.max() > 2 else (), invert=True) & (truth > 0)
    end = int(top.any((1, 2)).argmax() - 10 / scan.geometry.spacing[0])
    return (rebuilt(scan, scan.voxels[:end]), truth[:end]) if end > 3 else None


def pelvis(scan: Scan, truth: np.ndarray) -> tuple[Scan, np.ndarray] | None:
    start = np.flatnonzero(truth.any((1, 2)))[-1] + 5
    return (rebuilt(scan, scan.voxels[start:]), truth[start:]) if start < len(truth) - 3 else None


def drawn_on(photo: Photo, lines: list[list[tuple[float, float]]]) -> Photo:
    picture = PIL.Image.fromarray(photo.pixels).resize((photo.shape[1] * 3, photo.shape[0] * 3))
    for line in lines:
        ImageDraw.Draw(picture).line(
            [(x * picture.width, y * picture.height) for x, y in line], (45, 30, 25), picture.width // 250
        )
    return replace(photo, pixels=np.asarray(picture.reduce(3)))


def hair(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    t = np.linspace(0, 1, 20)[:, None]
    curves = ((1 - t) ** 2 * a + 2 * t * (1 - t) * b + t**2 * c for a, b, c in RANDOM.uniform(-0.2, 1.2, (25, 3, 2)))
    return drawn_on(photo, [curve.tolist() for curve in curves]), truth


def ruler(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    ticks = [[(x / 40, 0.92), (x / 40, 0.87 if x % 5 else 0.8)] for x in range(4, 37)]
    return drawn_on(photo, [[(0.1, 0.92), (0.9, 0.92)], *ticks]), truth


def ink(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    """A surgical marker's violet dots and dashes, around the lesion."""
    layer = PIL.Image.new("L", photo.shape[::-1])
    for angle in RANDOM.uniform(0, 2 * np.pi, 5):
        turns = angle + np.linspace(0, RANDOM.uniform(0.05, 0.5), 6)
        line = (0.5 + 0.42 * np.stack([np.cos(turns), np.sin(turns)], 1)) * layer.size
        ImageDraw.Draw(layer).line(line.ravel().tolist(), 255, layer.width // 22, "curve")
    cover = ndimage.gaussian_filter(np.asarray(layer) / 255 * (truth == 0), 1)[..., None] * 0.8
    return relit(photo, photo.pixels * (1 - cover) + cover * (70, 35, 130)), truth


def relit(photo: Photo, pixels: np.ndarray) -> Photo:
    return replace(photo, pixels=pixels.clip(0, 255).astype(np.uint8))


def vignette(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    y, x = np.indices(photo.shape) - np.reshape(photo.shape, (2, 1, 1)) / 2
    return relit(photo, photo.pixels * np.clip(8 - 15 * np.hypot(y, x) / max(photo.shape), 0.03, 1)[..., None]), truth


def pale(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    return relit(photo, photo.pixels * 0.45 + 0.55 * np.percentile(photo.pixels, 70, (0, 1))), truth


def large(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    enlarged = (
        np.asarray(PIL.Image.fromarray(array).resize((6000, 4000), mode))
        for array, mode in ((photo.pixels, 2), (truth, 0))
    )
    return replace(photo, pixels=next(enlarged)), next(enlarged)


def two_lesions(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray]:
    return replace(photo, pixels=np.hstack([photo.pixels, photo.pixels[::-1]])), np.hstack([truth, truth[::-1]])


def bare_skin(photo: Photo, truth: np.ndarray) -> tuple[Photo, np.ndarray] | None:
    rows, columns = (length // 3 for length in photo.shape)
    part = np.s_[rows : 2 * rows, :columns]
    clear = not ndimage.maximum_filter(truth, 21)[part].any()
    return (replace(photo, pixels=photo.pixels[part]), truth[part]) if clear else None


ALTERATIONS = {
    "scan": {
        "unenhanced": lambda scan, truth: in_phase(scan, truth, 0.15, {}),
        "arterial": lambda scan, truth: in_phase(
            scan, truth, 0.5, {1: 2, 3: 1.1, 4: 1.1, 7: 1.1} if truth.max() > 2 else {}
        ),
        "0.5 mm slices": lambda scan, truth: resliced(scan, truth, 0.5),
        "10 mm slices": lambda scan, truth: resliced(scan, truth, 10),
        "off centre": off_centre,
        "ten slices": slab,
        "20 cm field": narrow_field,
        "infant-sized": infant,
        "arms and legs": whole_body,
        "large spleen": large_spleen,
    },
    "photo": {
        "hair": hair,
        "ruler": ruler,
        "ink": ink,
        "dark vignette": vignette,
        "pale lesion": pale,
        "darker skin": lambda photo, truth: (relit(photo, photo.pixels * (0.55, 0.42, 0.36)), truth),
        "24 megapixels": large,
        "two side by side": two_lesions,
    },
}
