"""The two ways to run one network: its exported graph on a CPU, or torch anywhere."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.graphs import load_graph
from napari_slimseg.inference.devices import announce_failure, resolve_device
from napari_slimseg.inference.refinement import RefinerRuntime
from napari_slimseg.models.grid import Placement
from napari_slimseg.models.model import WEIGHTS, Model

if TYPE_CHECKING:
    from napari_slimseg.networks import Refiner, Segmenter

log = logging.getLogger(__name__)

Fast = TypeVar("Fast")
Slow = TypeVar("Slow")

_CELLS_IN_A_CPU_BATCH, _CELLS_IN_A_GPU_BATCH = 1 << 17, 1 << 20


class Runtime(Protocol):
    """Maps `batch` planes at a time to probabilities from 0 to 255. If `threaded`, several calls may run at once."""

    batch: int

    @property
    def threaded(self) -> bool: ...

    def __call__(self, placement: Placement, planes: Sequence[int]) -> np.ndarray: ...


class Graph:
    """An exported network with its weights, on one core."""

    def __init__(self, path: Path, weights: Mapping[str, np.ndarray]) -> None:
        graph = path.read_bytes()
        named = {f"segmenter.{name}": value for name, value in weights.items()}
        # The runtime refuses weights that the graph does not use, such as the heads of deep supervision.
        self._weights = {name: value for name, value in named.items() if name.encode() in graph}
        self._session = load_graph(graph, self._weights)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"images": inputs})[0]


class GraphRuntime:
    """One plane a core: a small network's maps then stay in that core's cache."""

    batch = 1
    threaded = True

    def __init__(self, model: Model) -> None:
        self._graph = Graph(model.graph, model.weights())

    def __call__(self, placement: Placement, planes: Sequence[int]) -> np.ndarray:
        return np.concatenate([self._graph(placement.batch([plane])) for plane in planes])


class TorchRuntime:
    """Resamples on the device too. A GPU that runs out of memory gets smaller batches, and one that fails the CPU.

    `load` gives the network, and gives it anew for the CPU: a failed GPU may never hand its weights back.
    """

    def __init__(self, load: Callable[[], "Segmenter"], size: tuple[int, int], device: str) -> None:
        self._load = load
        self._segmenter = load()
        self.device = device
        cells = _CELLS_IN_A_CPU_BATCH if device == "cpu" else _CELLS_IN_A_GPU_BATCH
        self.batch = max(1, cells // (size[0] * size[1]))
        self._turn = threading.Lock()

    @property
    def threaded(self) -> bool:
        """On a GPU, some threads send their planes while another's are in the network."""
        return self.device == "cuda"

    def __call__(self, placement: Placement, planes: Sequence[int]) -> np.ndarray:
        while True:
            device, batch = self.device, self.batch
            try:
                parts = (planes[start : start + batch] for start in range(0, len(planes), batch))
                return np.concatenate([self._run(placement, part, device) for part in parts])
            except RuntimeError as error:
                if device == "cpu":
                    raise
                self._give_way(error, device, batch)

    def _give_way(self, error: RuntimeError, device: str, batch: int) -> None:
        import torch

        with self._turn:
            if (self.device, self.batch) != (device, batch):
                return  # Another thread met the same trouble first.
            if isinstance(error, torch.OutOfMemoryError) and batch > 1:
                self.batch //= 2
            else:
                announce_failure(device, error)
                self._segmenter = self._load()
                self.device = "cpu"
                self.batch = 1

    def _run(self, placement: Placement, planes: Sequence[int], device: str) -> np.ndarray:
        import torch

        from napari_slimseg.inference.transfers import arrays_on
        from napari_slimseg.networks.build import Probabilities

        images = placement.batch(planes, arrays_on(device)).contiguous(memory_format=torch.channels_last)
        # bfloat16, since sums over a whole map overflow float16.
        with self._turn, torch.no_grad(), torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            if next(self._segmenter.parameters()).device.type != self.device:
                self._segmenter.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            probabilities = Probabilities(self._segmenter).eval()(images)
        return np.asarray(probabilities.cpu())


class TorchRefiner:
    """A second stage in torch. If its GPU fails, the CPU takes over with a network that `load` gives anew."""

    def __init__(self, load: Callable[[], "Refiner"], device: str) -> None:
        self._load = load
        self._refiner = load()
        self.device = device

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        device = self.device
        try:
            return self._run(inputs, device)
        except RuntimeError as error:
            if device == "cpu":
                raise
            announce_failure(device, error)
        self._refiner = self._load()
        self.device = "cpu"
        return self._run(inputs, "cpu")

    def _run(self, inputs: np.ndarray, device: str) -> np.ndarray:
        import torch

        from napari_slimseg.networks.build import Probabilities

        with torch.no_grad(), torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            probabilities = Probabilities(self._refiner.to(device)).eval()(torch.from_numpy(inputs).to(device))
        return np.asarray(probabilities.cpu())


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
        return _load(model, device, files)


@lru_cache(maxsize=4)
def _load(model: Model, device: str, _files: object) -> tuple[Runtime, RefinerRuntime | None]:
    """`_files` only keys the cache."""
    device = resolve_device(device)
    return _first_stage(model, device), _second_stage(model, device) if model.card.refinement else None


def _first_stage(model: Model, device: str) -> Runtime:
    in_torch = partial(TorchRuntime, model.network, model.card.grid.size, device)
    return _graph_or_torch(model.graph, device, partial(GraphRuntime, model), in_torch)


def _second_stage(model: Model, device: str) -> RefinerRuntime:
    graph = model.refiner_graph
    in_torch = partial(TorchRefiner, model.refiner, device)
    return _graph_or_torch(graph, device, lambda: Graph(graph, model.refiner_weights()), in_torch)


def _graph_or_torch(
    graph: Path, device: str, as_graph: Callable[[], Fast], in_torch: Callable[[], Slow]
) -> Fast | Slow:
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
