"""The two ways to run one network: its exported graph on a CPU, or torch anywhere."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.graphs import freeing_memory, load_graph
from napari_slimseg.inference.devices import resolve_device
from napari_slimseg.inference.refinement import RefinerRuntime
from napari_slimseg.models.arrays import HOST, Array, Arrays
from napari_slimseg.models.grid import Placement
from napari_slimseg.models.model import WEIGHTS, Model

if TYPE_CHECKING:
    from torch.nn import Module

log = logging.getLogger(__name__)

_CELLS_IN_A_CPU_BATCH, _CELLS_IN_A_GPU_BATCH = 1 << 17, 1 << 21
# cuDNN plans anew for each size of batch, which takes far longer than a batch, so few sizes are used.
_GPU_BATCH_MULTIPLE = 16


class Runtime(Protocol):
    """Maps `batch` planes at a time to probabilities from 0 to 255, as `arrays` holds them.

    If `threaded`, several calls may run at once.
    """

    arrays: Arrays
    batch: int
    threaded: bool

    def __call__(self, placement: Placement, planes: Sequence[int]) -> Array: ...


class Graph:
    """An exported network with its weights, on one core. One that `runs_once` for an image keeps no working memory."""

    def __init__(self, path: Path, weights: Mapping[str, np.ndarray], *, runs_once: bool = False) -> None:
        graph = path.read_bytes()
        named = {f"segmenter.{name}": value for name, value in weights.items()}
        # The runtime refuses weights that the graph does not use, such as the heads of deep supervision.
        self._weights = {name: value for name, value in named.items() if name.encode() in graph}
        self._session = load_graph(graph, self._weights)
        self._options = freeing_memory() if runs_once else None

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"images": inputs}, self._options)[0]


class GraphRuntime:
    """One plane a core: a small network's maps then stay in that core's cache."""

    arrays = HOST
    batch = 1
    threaded = True

    def __init__(self, model: Model) -> None:
        self._graph = Graph(model.graph, model.weights())

    def __call__(self, placement: Placement, planes: Sequence[int]) -> np.ndarray:
        return np.concatenate([self._graph(placement.batch([plane])) for plane in planes])


class TorchNetwork:
    """A network in torch, from inputs to probabilities as `arrays` holds them. It moves to its device on first use."""

    def __init__(self, network: "Module", device: str) -> None:
        from napari_slimseg.inference.transfers import arrays_on
        from napari_slimseg.networks.build import Probabilities

        self.arrays = arrays_on(device)
        self._network = Probabilities(network).eval()
        self._has_moved = False

    def __call__(self, inputs: Array) -> Array:
        import torch

        from napari_slimseg.inference.transfers import has_bfloat16

        device = torch.device(self.arrays.device)
        # Apple's GPU has no such layout for volumes.
        volumes = torch.channels_last_3d if device.type == "cuda" else torch.contiguous_format
        layout = torch.channels_last if inputs.ndim == 4 else volumes
        if not self._has_moved:
            self._network.to(device, memory_format=layout)  # type: ignore[call-overload]
            self._has_moved = True
        # Not float16, which sums over a whole map overflow. The CPU's float32 is what all others are checked against.
        halved = device.type != "cpu" and has_bfloat16(device)
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=halved):
            return self.arrays.xp.asarray(self._network(torch.as_tensor(inputs).contiguous(memory_format=layout)))


class TorchRuntime:
    """Runs a 2D `network` for a grid of this `size`. A GPU that runs out of memory gets smaller batches."""

    threaded = False

    def __init__(self, network: "Module", size: tuple[int, int], device: str) -> None:
        self._network = TorchNetwork(network, device)
        self.arrays = self._network.arrays
        cells = _CELLS_IN_A_CPU_BATCH if device == "cpu" else _CELLS_IN_A_GPU_BATCH
        self.batch = max(1, cells // (size[0] * size[1]))

    def __call__(self, placement: Placement, planes: Sequence[int]) -> Array:
        import torch

        while True:
            parts = [planes[start : start + self.batch] for start in range(0, len(planes), self.batch)]
            try:
                return self.arrays.xp.concatenate([self._run(placement, part) for part in parts])
            except torch.OutOfMemoryError:
                if self.batch == 1:
                    raise
            self.batch //= 2

    def _run(self, placement: Placement, planes: Sequence[int]) -> Array:
        padded = list(planes)
        if self.arrays is not HOST and placement.slices.cells > 1:
            padded += padded[-1:] * min(-len(planes) % _GPU_BATCH_MULTIPLE, self.batch - len(planes))
        return self._network(placement.batch(padded, self.arrays))[: len(planes)]


_loading = threading.Lock()


def runtime_for(model: Model, device: str) -> Runtime:
    """Get a model ready to run. The last few are kept, so only a model's first image waits for it.

    Parameters
    ----------
    model
        If it has two stages, both are loaded.
    device
        "auto", "cpu", "cuda" or "mps".

    Returns
    -------
    Runtime
        That of its first or only network.
    """
    return _loaded(model, device)[0]


def refiner_for(model: Model, device: str) -> RefinerRuntime:
    """Like `runtime_for`, for a two-stage model's second network."""
    refiner = _loaded(model, device)[1]
    assert refiner
    return refiner


def _loaded(model: Model, device: str) -> tuple[Runtime, RefinerRuntime | None]:
    files = (model.folder / WEIGHTS).stat().st_mtime_ns, *(graph.exists() for graph in model.graphs)
    with _loading:
        return _load(model, resolve_device(device), files)


@lru_cache(maxsize=4)
def _load(model: Model, device: str, _files: object) -> tuple[Runtime, RefinerRuntime | None]:
    """`_files` only keys the cache."""
    return _first_stage(model, device), _second_stage(model, device) if model.card.refinement else None


def _first_stage(model: Model, device: str) -> Runtime:
    def in_torch() -> Runtime:
        return TorchRuntime(model.network(), model.card.grid.size, device)

    return _graph_or_torch(model.graph, device, lambda: GraphRuntime(model), in_torch)


def _second_stage(model: Model, device: str) -> RefinerRuntime:
    def in_torch() -> RefinerRuntime:
        return TorchNetwork(model.refiner(), device)

    def as_graph() -> RefinerRuntime:
        return Graph(model.refiner_graph, model.refiner_weights(), runs_once=True)

    return _graph_or_torch(model.refiner_graph, device, as_graph, in_torch)


def _graph_or_torch[T](graph: Path, device: str, as_graph: Callable[[], T], in_torch: Callable[[], T]) -> T:
    if device != "cpu" or not graph.exists():
        return in_torch()
    try:
        return as_graph()
    except SlimSegError:
        raise
    except Exception:  # ONNX Runtime's errors have no common base.
        runtime = in_torch()
        log.warning("%s does not fit its model and is not used; delete it.", graph)
        return runtime
