"""The training data, resampled and compressed to some 60 MB, so that it fits on any GPU and travels to it."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image

from napari_slimseg.models.grid import FULL_SCALE, PhotoGrid, ScanGrid

ORGANS = (
    "aorta", "gallbladder", "left kidney", "right kidney", "liver", "pancreas", "spleen", "stomach",
    "inferior vena cava", "oesophagus", "duodenum", "left adrenal gland", "right adrenal gland",
)  # fmt: skip
VALUES = {name: value for value, name in enumerate(ORGANS, 1)}
# Only LiTS has its tumours labelled. Elsewhere they are part of the liver.
IGNORE, TUMOUR = len(ORGANS) + 1, len(ORGANS) + 2

SCAN_GRID = ScanGrid(
    size=(224, 256), pixel_mm=1.5, slice_mm=2.5, context_mm=(0,), window=(-150, 300), full_range=(-1000, 1500)
)
PHOTO_GRID = PhotoGrid(size=(256, 256))
_ACROSS = 16
# By the number of axes. Skin is smoother than CT, and would lose its texture at the same setting.
_QUALITY = {3: 80, 4: 91}


@dataclass(frozen=True, eq=False)
class PackedScan:
    """`levels` of `SCAN_GRID` and `labels`, as (slices, rows, columns) that lie `spacing` millimetres apart."""

    name: str
    levels: np.ndarray
    labels: np.ndarray
    spacing: tuple[float, float, float]

    @property
    def hounsfield(self) -> np.ndarray:
        units = np.arange(SCAN_GRID.full_range[0], SCAN_GRID.full_range[1] + 1)
        table = np.interp(np.arange(FULL_SCALE + 1) / FULL_SCALE, SCAN_GRID.normalised(units), units)
        return table.round().astype(np.int16)[self.levels]


@dataclass(frozen=True, eq=False)
class PackedPhotos:
    """`pixels` as (photos, rows, columns, 3), and `masks` of 0 and 1. Phone photos' `names` start with "PAT"."""

    names: list[str]
    pixels: np.ndarray
    masks: np.ndarray


def write_scan(scan: PackedScan, pack: Path, split: str) -> None:
    _write(pack / "scans" / split / f"{scan.name}.npz", scan.levels, scan.labels, spacing=scan.spacing)


def write_photos(photos: PackedPhotos, pack: Path, split: str) -> None:
    _write(pack / "photos" / split / f"{photos.names[0]}.npz", photos.pixels, photos.masks, names=photos.names)


def read_scans(pack: Path, *splits: str) -> list[PackedScan]:
    """The scans of the splits "train", "choose" or both."""
    return [
        PackedScan(name, images[..., 1].copy(), labels, tuple(facts["spacing"].tolist()))
        for name, images, labels, facts in _read_all(pack / "scans", splits)
    ]


def read_photos(pack: Path, *splits: str) -> PackedPhotos:
    """The photos of the splits "train", "choose" or both."""
    _, images, labels, facts = zip(*_read_all(pack / "photos", splits), strict=True)
    names = [str(name) for part in facts for name in part["names"]]
    return PackedPhotos(names, np.concatenate(images), np.concatenate(labels))


def _write(path: Path, images: np.ndarray, labels: np.ndarray, **facts: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    sheets = {"images": _sheet(images, quality=_QUALITY[images.ndim]), "labels": _sheet(labels, lossless=True)}
    np.savez(path, shape=labels.shape, **sheets, **facts)


def _read_all(folder: Path, splits: tuple[str, ...]) -> list[tuple]:
    def read(path: Path) -> tuple:
        stored = dict(np.load(path))
        images, labels = (_stack(stored[name], *stored["shape"]) for name in ("images", "labels"))
        return path.stem, images, labels[..., 0].copy(), stored

    with ThreadPoolExecutor() as pool:
        return list(pool.map(read, [path for split in splits for path in sorted((folder / split).glob("*.npz"))]))


def _sheet(stack: np.ndarray, **options: object) -> np.ndarray:
    """Pictures side by side in one WebP file."""
    padded = np.concatenate([stack, np.zeros_like(stack, shape=(-len(stack) % _ACROSS, *stack.shape[1:]))])
    sheet = np.vstack([np.hstack(row) for row in np.split(padded, len(padded) // _ACROSS)])
    PIL.Image.fromarray(sheet).save(file := io.BytesIO(), "WEBP", **options)
    return np.frombuffer(file.getvalue(), np.uint8)


def _stack(webp: np.ndarray, count: int, rows: int, columns: int) -> np.ndarray:
    sheet = np.asarray(PIL.Image.open(io.BytesIO(webp.tobytes())))
    return sheet.reshape(-1, rows, _ACROSS, columns, 3).swapaxes(1, 2).reshape(-1, rows, columns, 3)[:count]
