"""A promptable network at work on one image: where it looks, what it is shown, and what it says."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from napari_slimseg.editing.prompts import Bounds, Marks, Outline, Prompt
from napari_slimseg.errors import FileError
from napari_slimseg.graphs import load_graph
from napari_slimseg.images import Image, Photo
from napari_slimseg.images.boxes import Box
from napari_slimseg.images.hounsfield import AIR
from napari_slimseg.images.pieces import connected_pieces
from napari_slimseg.inference.prompting.crops import Crop
from napari_slimseg.inference.suitability import modality_of
from napari_slimseg.jobs import usable_cores
from napari_slimseg.models.card import Zoom
from napari_slimseg.models.model import PromptModel
from napari_slimseg.models.store import prompt_model

Region = Callable[[Box], np.ndarray]

INCLUDE, EXCLUDE, BOX, MASK = range(4)
# More threads than this only wait for each other in so small a network.
_MOST_THREADS = 4
_MOST_CELLS_PER_VOXEL = 5
_HIGHEST_HU = 3000
# Scans in other units have these percentiles shown as these Hounsfield units.
_PERCENTILES, _AS_HOUNSFIELD = (1, 99.5), (-150, 350)
_SURE_LOGIT = 4
_SCRIBBLES_ACROSS = 5
_CORE_PERCENTILE = 75
# How far a structure is taken to go on beyond a crop that cuts it off, in spans of that crop.
_BEYOND_THE_EDGE = 0.4


class PromptGraph:
    """A promptable model's network, loaded for the CPU."""

    def __init__(self, model: PromptModel) -> None:
        self.card = model.card
        try:
            graph = model.graph.read_bytes()
        except OSError as error:
            raise FileError(
                model.graph, f"could not be read ({error.strerror}); install napari-slimseg again"
            ) from error
        self._weights = {name: value for name, value in model.weights().items() if name.encode() in graph}
        self._session = load_graph(graph, self._weights, min(usable_cores(), _MOST_THREADS))

    def __call__(self, image: np.ndarray, prompts: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        inputs = {"image": image, "prompts": prompts, "spacing": spacing}
        (logits,) = self._session.run(
            None, {name: np.asarray(one[None], np.float32, "C") for name, one in inputs.items()}
        )
        return np.asarray(logits[0])


_loading = threading.Lock()


def graph_for(kind: str) -> PromptGraph:
    """The shipped network for a "scan" or a "photo". It stays loaded."""
    with _loading:
        return _load(kind)


@lru_cache
def _load(kind: str) -> PromptGraph:
    return PromptGraph(prompt_model(kind))


@dataclass(frozen=True, eq=False)
class Look:
    """The network's `logits` for a `crop`, and the `appearance` that it was shown."""

    crop: Crop
    logits: np.ndarray
    appearance: np.ndarray

    @property
    def stability(self) -> float:
        """The share of its region that would outlast a stricter threshold, as in SAM's stability score."""
        return int(np.count_nonzero(self.logits > 1)) / max(int(np.count_nonzero(self.logits > 0)), 1)

    @property
    def voxels(self) -> float:
        return float(np.count_nonzero(self.logits > 0) * self.crop.step.prod())

    @property
    def contrast(self) -> float:
        """How much its region's surest part differs from what lies around it, in the units of `appearance`."""
        region = self.logits > 0
        around = ndimage.binary_dilation(region, iterations=2) & ~region
        if not around.any():
            return 0
        core = self.logits >= np.percentile(self.logits[region], _CORE_PERCENTILE)
        return float(abs(np.median(self.appearance[:, core]) - np.median(self.appearance[:, around])))

    def only(self, cells: np.ndarray) -> "Look":
        return replace(self, logits=np.where(cells, self.logits, -np.abs(self.logits)))

    def whole_of(self, cells: Box) -> Box:
        """The voxels of a box of cells, and a guess at the rest wherever that box meets the crop's edge."""
        count = self.crop.cells
        beyond = round(_BEYOND_THE_EDGE * count)
        return self.crop.voxels_of(
            tuple(slice(side.start or -beyond, side.stop + beyond * (side.stop == count)) for side in cells)
        )


def pieces_at(region: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected pieces of a region that hold some seeds."""
    pieces = connected_pieces(region)
    is_chosen = np.zeros(int(pieces.max()) + 1, bool)
    is_chosen[pieces[seeds & region]] = True
    return np.asarray(is_chosen[pieces])


@dataclass(frozen=True, eq=False)
class Prompter:
    """Shows crops of an `image` to the network for its kind."""

    image: Image

    @property
    def zoom(self) -> Zoom:
        return graph_for(self.image.kind).card.zoom

    @cached_property
    def spacing(self) -> np.ndarray:
        """A voxel's sides, in the units of `zoom`."""
        geometry = self.image.geometry
        return np.array(geometry.spacing) if geometry else np.full(2, 1 / max(self.image.shape))

    def fitted(self, box: Box, least: float = 0) -> Crop:
        """A crop with some room around a box, that spans at `least` so much."""
        zoom, shape = self.zoom, self.image.shape
        start, stop = np.array([(side.start, side.stop) for side in box]).T
        spans = (stop - start) * self.spacing * zoom.margin + zoom.padding
        spans = np.maximum(spans, max(least, spans.max() / zoom.most_aspect)).clip(zoom.narrowest, zoom.widest)
        extent = np.maximum(spans / self.spacing, np.maximum(stop - start + 2, zoom.cells / _MOST_CELLS_PER_VOXEL))
        return Crop((start + stop) / 2, extent, zoom.cells, shape)

    def first_looks(self, prompt: Prompt) -> list[Crop]:
        """The crops to try for a structure's first prompt, narrowest first."""
        if isinstance(prompt, Marks):
            # A long scribble says that the structure is not small.
            least = _SCRIBBLES_ACROSS * max(np.ptp(prompt.core, axis=0) * self.spacing)
            spans = [span for span in self.zoom.first_looks if span >= least] or self.zoom.first_looks[-1:]
            return [self.fitted(prompt.box, span) for span in spans]
        # A structure is taken to be about as long as it is wide.
        widest = max(np.array([side.stop - side.start for side in prompt.box]) * self.spacing)
        return [self.fitted(prompt.box, widest * self.zoom.margin + self.zoom.padding)]

    def look(self, crop: Crop, prompts: Sequence[Prompt], mask: Region | None = None) -> Look:
        """Ask the network, with the `mask` so far. Where it contradicts a prompt, it is overruled."""
        maps = prompt_maps(crop, prompts)
        if mask:
            maps[MASK] = crop.sample(mask) > 0.5
        cell_sides = crop.step * self.spacing if self.image.geometry else np.ones(2)
        appearance = self._appearance(crop)
        logits = graph_for(self.image.kind)(appearance, maps, cell_sides)
        logits = np.where(maps[EXCLUDE], np.minimum(logits, -_SURE_LOGIT), logits)
        return Look(crop, np.where(maps[INCLUDE], np.maximum(logits, _SURE_LOGIT), logits), appearance)

    def _appearance(self, crop: Crop) -> np.ndarray:
        if isinstance(self.image, Photo):
            return np.moveaxis(crop.sample(self.image.pixels.__getitem__), -1, 0) / np.iinfo(np.uint8).max
        return crop.sample(self._hounsfield, AIR, self.zoom.blur / self.spacing)[None]

    def _hounsfield(self, box: Box) -> np.ndarray:
        assert not isinstance(self.image, Photo)
        values = self.image.voxels[box].astype(np.float32)
        if self._grey_range is not None:
            values = np.interp(values, self._grey_range, _AS_HOUNSFIELD).astype(np.float32)
        # Unlike clip, these also make air of what is not a number.
        return np.asarray(np.fmin(np.fmax(values, AIR, out=values), _HIGHEST_HU, out=values))

    @cached_property
    def _grey_range(self) -> np.ndarray | None:
        assert not isinstance(self.image, Photo)
        if modality_of(self.image) == "CT":
            return None
        return np.asarray(np.percentile(np.nan_to_num(self.image.thinned().astype(np.float32)), _PERCENTILES))


def prompt_maps(crop: Crop, prompts: Sequence[Prompt]) -> np.ndarray:
    """The network's four maps, of which `MASK` is left empty."""
    maps = np.zeros((MASK + 1, *(crop.cells,) * len(crop.shape)), bool)
    for prompt in prompts:
        match prompt:
            case Marks():
                maps[INCLUDE if prompt.include else EXCLUDE] |= crop.marked(prompt.core)
            case Bounds(box):
                first, last = crop.cells_of(np.array([(side.start, side.stop - 1) for side in box]).T)
                maps[BOX][*map(slice, first.clip(0), (last + 1).clip(0))] = True
            case Outline():
                _draw_outline(maps, crop, prompt)
    maps[EXCLUDE] &= ~maps[INCLUDE]
    return maps


def _draw_outline(maps: np.ndarray, crop: Crop, outline: Outline) -> None:
    axis = outline.axis
    plane = crop.cells_of(np.full(len(crop.shape), outline.index))[axis]
    if 0 <= plane < crop.cells:
        on_its_slice = slice(outline.index, outline.index + 1)
        flat = Crop(
            np.delete(crop.centre, axis),
            np.delete(crop.extent, axis),
            crop.cells,
            (*crop.shape[:axis], *crop.shape[axis + 1 :]),
        )
        shares = flat.sample(lambda box: outline.region.within((*box[:axis], on_its_slice, *box[axis:])).squeeze(axis))
        include, exclude = np.moveaxis(maps, axis + 1, 0)[plane, :BOX]
        include[...] = shares > shares.max() / 2
        exclude[...] = ~include
