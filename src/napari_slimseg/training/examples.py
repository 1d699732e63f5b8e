"""Labelled images on a model's grid, and batches drawn from them."""

import hashlib
import re
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from napari_slimseg.editing.snapshot import Lesson
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Image, Mask, Scan
from napari_slimseg.inference.refinement import Refined
from napari_slimseg.models.grid import Axis, Grid, Placement, place

UNKNOWN = 0xFFFF
# Labels are kept finer than the grid, so that warping them does not round their edges twice.
LABEL_ZOOM = 2

# A scan may end anywhere. On each side, this share of samples has its context cut off within so many planes.
_CUT_SHORT, _CUT_WITHIN = 0.08, 2
_LEAST_WEIGHT = 1e-3
_DIGEST_BYTES = 5
_PATIENT = re.compile(r"(?<![a-z])(?:pat(?:ient)?|pt|sub(?:j|ject)?)[-_ ]?\d+", re.IGNORECASE)

# Cases come as functions, so that only one is in memory at full size.
Case = Callable[[], tuple[Image, Mask]]


@dataclass(frozen=True, eq=False)
class Example:
    """One image with its vouched labels.

    Attributes
    ----------
    packed
        For each slice with anything vouched for, its labels, compressed: whole data sets then fit in memory.
    holding
        For each class value, the slices that hold it.
    known
        For each slice, the share that is vouched for.
    annotated
        The values of the classes that were looked for. What is labelled as background may be any other class.
    refined
        What the parent's second stage says of it, while a two-stage model is fine-tuned.
    digest, patient
        Equal for one image, whatever it is called, and for one patient's.
    corrected
        The slices in which somebody changed or drew something.
    """

    name: str
    placement: Placement
    packed: dict[int, bytes]
    holding: dict[int, list[int]]
    known: np.ndarray
    annotated: frozenset[int] = frozenset()
    refined: Refined | None = None
    digest: str = ""
    patient: str = ""
    corrected: frozenset[int] = field(default_factory=frozenset)

    def position(self, index: int) -> float:
        return float(self.placement.slices.to_cells(np.array(index)))

    def inputs(self, index: int, reach: tuple[float, float] = (-np.inf, np.inf)) -> np.ndarray:
        """The network's input at a slice, followed by the channels of `refined` if there are any."""
        placement, position = self.placement, self.position(index)
        inputs = placement.inputs(position, reach)
        if self.refined is None:
            return inputs
        plane = min(max(round(position), 0), placement.slices.cells - 1)
        return np.concatenate([inputs, self.refined.on_plane(plane, (placement.rows.cells, placement.columns.cells))])

    def labels(self, index: int) -> np.ndarray:
        """Class values at `LABEL_ZOOM` times the grid's size; `UNKNOWN` where nobody vouched."""
        return self.unpack(self.packed[index])

    def unpack(self, packed: bytes) -> np.ndarray:
        return np.frombuffer(zlib.decompress(packed), np.uint16).reshape(LABEL_ZOOM * self.placement.rows.cells, -1)

    def on_label_grid(self, plane: np.ndarray) -> np.ndarray:
        """One of the image's slices at the size of `labels`."""
        return _sampled(plane, (_nearest_pixels(self.placement.rows), _nearest_pixels(self.placement.columns)))

    def only(self, slices: Collection[int]) -> "Example":
        holding = {value: [index for index in held if index in slices] for value, held in self.holding.items()}
        packed = {index: labels for index, labels in self.packed.items() if index in slices}
        return replace(self, packed=packed, holding={value: held for value, held in holding.items() if held})


def make_example(image: Image, mask: Mask, grid: Grid) -> Example:
    """Put an image and its vouched labels on a grid.

    Parameters
    ----------
    image, mask
        Of one shape.
    grid
        The model's.

    Returns
    -------
    Example
        It keeps nothing at the image's own size.
    """
    if mask.labels.shape != image.shape:
        raise SlimSegError(f"{image.name} has shape {image.shape}, but its mask {mask.labels.shape}; they must match.")
    placement = place(image, grid).detached()
    rows, columns = _nearest_pixels(placement.rows), _nearest_pixels(placement.columns)
    stacked = (-1, *image.shape[-2:])
    vouched = None if mask.vouched is None else mask.vouched.reshape(stacked)
    packed: dict[int, bytes] = {}
    holding: dict[int, list[int]] = {}
    known = np.zeros(placement.slices.length)
    for index, source in enumerate(mask.labels.reshape(stacked)):
        if vouched is None or vouched[index].all():
            labels = _sampled(source, (rows, columns))
        elif vouched[index].any():
            labels = _partial_labels(source, vouched[index], placement, (rows, columns))
        else:
            continue
        known[index] = (labels != UNKNOWN).mean()
        packed[index] = pack(labels)
        for value in set(Mask(labels).values()) - {UNKNOWN}:
            holding.setdefault(value, []).append(index)
    digest = image_digest(image)
    return Example(
        image.name, placement, packed, holding, known, frozenset(holding),
        digest=digest, patient=_patient(image, mask) or digest, corrected=frozenset(packed) & _drawn_slices(mask),
    )  # fmt: skip


def pack(labels: np.ndarray) -> bytes:
    return zlib.compress(labels.tobytes(), 1)


def image_digest(image: Image) -> str:
    """Too short to give the image away, and long enough to tell it from all others of a study."""
    values = image.thinned() if isinstance(image, Scan) else image.pixels
    return hashlib.blake2b(np.ascontiguousarray(values).data, digest_size=_DIGEST_BYTES).hexdigest()


def _patient(image: Image, mask: Mask) -> str:
    if named := _PATIENT.search(image.name):
        return named[0].casefold()
    return mask.patient if isinstance(mask, Lesson) else ""


def _drawn_slices(mask: Mask) -> set[int]:
    is_scan = mask.labels.ndim == 3
    if not isinstance(mask, Lesson) or mask.drawn is None:
        return set(range(len(mask.labels) if is_scan else 1))
    if is_scan:
        return set((np.flatnonzero(mask.drawn.values.any((1, 2))) + mask.drawn.box[0].start).tolist())
    return {0} if mask.drawn.values.any() else set()


def _sampled(plane: np.ndarray, nearest: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    rows, columns = nearest
    labels = plane[rows][:, columns].astype(np.uint16, order="C")
    labels[(rows < 0)[:, None] | (columns < 0)] = 0
    return labels


def _partial_labels(
    source: np.ndarray, vouched: np.ndarray, placement: Placement, nearest: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Also fill the cells that a vouched pixel falls in, or a confirmed coronal slice could slip between two."""
    rows, columns = nearest
    labels = np.full((len(rows), len(columns)), UNKNOWN, np.uint16)
    pixels = np.nonzero(vouched)
    row, column = (
        np.floor((axis.to_cells(index) + 0.5) * LABEL_ZOOM).astype(int)
        for axis, index in zip((placement.rows, placement.columns), pixels, strict=True)
    )
    inside = (row >= 0) & (row < len(rows)) & (column >= 0) & (column < len(columns))
    labels[row[inside], column[inside]] = source[pixels][inside]
    known = vouched[rows][:, columns] & (rows >= 0)[:, None] & (columns >= 0)
    np.copyto(labels, source[rows][:, columns], where=known, casting="unsafe")
    return labels


def _nearest_pixels(axis: Axis) -> np.ndarray:
    """The image's pixel under each of the finer label cells; -1 outside the image."""
    cells = (np.arange(LABEL_ZOOM * axis.cells) + 0.5) / LABEL_ZOOM - 0.5
    pixels = np.rint(axis.to_pixels(cells)).astype(int)
    return np.where((pixels >= 0) & (pixels < axis.length), pixels, -1)


def draw_batch(
    examples: Sequence[Example], size: int, foreground: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[Example]]:
    """Draw a batch of slices.

    Parameters
    ----------
    examples
        Each is as likely as any other, whatever its length.
    size
        How many slices.
    foreground
        The share that is picked by class, so that small classes are seen as often as large ones.
    random
        The source of all choices.

    Returns
    -------
    inputs, labels : numpy.ndarray
    drawn : list of Example
        The example of each slice.
    """
    drawn = [examples[choice] for choice in random.choice(len(examples), size, replace=size > len(examples)).tolist()]
    inputs, labels = [], []
    for example in drawn:
        index = draw_slice(example, foreground, random)
        cut_short = random.random(2) < _CUT_SHORT
        reach = np.where(cut_short, random.random(2) * (-_CUT_WITHIN, _CUT_WITHIN), (-np.inf, np.inf))
        inputs.append(example.inputs(index, tuple(reach)))
        labels.append(example.labels(index))
    return np.stack(inputs), np.stack(labels), drawn


def draw_slice(example: Example, foreground: float, random: np.random.Generator) -> int:
    """The index of a vouched slice: with probability `foreground`, one that holds a class picked at random."""
    pools = list(example.holding.values())
    pool = pools[random.integers(len(pools))] if pools and random.random() < foreground else list(example.packed)
    # Weighting keeps the many thin lines of one confirmed coronal slice from drowning out an axial one.
    weights = np.sqrt(example.known[pool]) + _LEAST_WEIGHT
    return int(random.choice(pool, p=weights / weights.sum()))
