"""The teacher of the organ models: a FLARE 2025 entry's ONNX graph, slid over a scan."""

import math
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_slimseg.graphs import load_graph
from napari_slimseg.images import Scan
from napari_slimseg.models.grid import Axis

OUTPUTS = (
    "liver", "right kidney", "spleen", "pancreas", "aorta", "inferior vena cava", "right adrenal gland",
    "left adrenal gland", "gallbladder", "oesophagus", "stomach", "duodenum", "left kidney",
)  # fmt: skip
_PATCH = (96, 160, 160)
_SPACING_MM = (1.9736, 1.538, 1.538)
_WINDOW = (-971, 291)
_MEAN, _DEVIATION = 83.7786, 144.8389
_LEAST_OVERLAP = 16
# Rows and columns around the body's middle that hold every organ: of most bodies, and of deep ones.
_FIELDS = ((160, 232), (224, 232))
_TISSUE_HU = -30


class Teacher:
    def __init__(self, graph: Path) -> None:
        self._session = load_graph(graph.read_bytes())
        bells = [np.exp(-((np.linspace(-4, 4, side)) ** 2) / 2) for side in _PATCH]
        self._weights = np.einsum("z,y,x->zyx", *bells).astype(np.float32)

    def __call__(self, scan: Scan) -> np.ndarray:
        """Return the scan's labels, numbered as `OUTPUTS` from 1."""
        for field in _FIELDS:
            axes = _axes(scan, field)
            labels = self._on_axes(scan, axes)
            if not labels[:, 0].any():
                break
        cells = [np.rint(axis.to_cells(np.arange(axis.length))).astype(int) for axis in axes]
        padded = np.pad(labels, 1)
        for dimension, index in enumerate(cells):
            padded = padded.take(index + 1, dimension, mode="clip")
        return padded

    def _on_axes(self, scan: Scan, axes: list[Axis]) -> np.ndarray:
        slices, rows, columns = (axis.shrinking() for axis in axes)
        planes = np.stack([rows @ (np.float32(one).clip(*_WINDOW) - _WINDOW[0]) @ columns.T for one in scan.voxels])
        volume = (np.tensordot(slices, planes, 1) + _WINDOW[0] - _MEAN) / _DEVIATION
        # The teacher's axes run towards the head, the front and the right.
        return np.flip(self._slide(np.flip(volume)))

    def _slide(self, volume: np.ndarray) -> np.ndarray:
        logits = np.zeros((len(OUTPUTS) + 1, *volume.shape), np.float32)
        for corner in product(*map(_starts, volume.shape, _PATCH)):
            box = tuple(slice(start, start + side) for start, side in zip(corner, _PATCH, strict=True))
            (patch,) = self._session.run(None, {"input": np.float32(volume[box])[None, None]})
            logits[:, *box] += patch[0] * self._weights
        return np.stack([plane.argmax(0) for plane in logits.swapaxes(0, 1)]).astype(np.uint8)


def _axes(scan: Scan, field: tuple[int, int]) -> list[Axis]:
    steps = np.divide(_SPACING_MM, scan.geometry.spacing)
    cells = (max(_PATCH[0], math.ceil(scan.shape[0] / steps[0])), *field)
    tissue = scan.thinned() > _TISSUE_HU
    middle = np.array(ndimage.center_of_mass(tissue)) / tissue.shape * scan.shape
    middle[0] = (scan.shape[0] - 1) / 2
    firsts = middle - steps * (np.array(cells) - 1) / 2
    return list(map(Axis, scan.shape, cells, firsts.tolist(), steps.tolist()))


def _starts(length: int, side: int) -> list[int]:
    count = math.ceil((length - side) / (side - _LEAST_OVERLAP)) + 1
    return np.linspace(0, length - side, count).round().astype(int).tolist()
