"""The two ways to run one network: its exported graph on a CPU, or torch anywhere."""

import logging
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Protocol

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.graphs import load_graph
from napari_slimseg.inference.devices import announce_failure, resolve_device
from napari_slimseg.models.grid import Placement
from napari_slimseg.models.model import WEIGHTS, Model

if TYPE_CHECKING:
    from napari_slimseg.networks.build import Segmenter

log = logging.getLogger(__name__)


class Runtime(Protocol):
    """Maps `batch` planes at a time to probabilities from 0 to 255. If `threaded`, several calls may run at once."""

    batch: int

    @property
    def threaded(self) -> bool: ...

    def __call__(self, placement: Placement, planes: range) -> np.ndarray: ...


class GraphRuntime:
    """One plane a core: a small network's maps then stay in that core's cache."""

    batch = 1
    threaded = True

    def __init__(self, model: Model) -> None:
        graph = model.graph.read_bytes()
        weights = {f"segmenter.{name}": value for name, value in model.weights().items()}
        # The runtime refuses weights that the graph does not use, such as the heads of deep supervision.
        self._weights = {name: value for name, value in weights.items() if name.encode() in graph}
        self._session = load_graph(graph, self._weights)

    def __call__(self, placement: Placement, planes: range) -> np.ndarray:
        return np.concatenate([self._session.run(None, {"images": placement.batch([plane])})[0] for plane in planes])


class TorchRuntime:
    """Resamples on the device too. A GPU that runs out of memory gets smaller batches, and one that fails the CPU.

    `load` gives the network, and gives it anew for the CPU: a failed GPU may never hand its weights back.
    """

    def __init__(self, load: Callable[[], "Segmenter"], size: tuple[int, int], device: str) -> None:
        self._load, self._segmenter = load, load()
        self.device = device
        self.batch = max(1, (1 << 17 if device == "cpu" else 1 << 20) // (size[0] * size[1]))
        self._turn = threading.Lock()

    @property
    def threaded(self) -> bool:
        """On a GPU, some threads send their planes while another's are in the network."""
        return self.device == "cuda"

    def __call__(self, placement: Placement, planes: range) -> np.ndarray:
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
                self.device, self.batch, self._segmenter = "cpu", 1, self._load()

    def _run(self, placement: Placement, planes: range, device: str) -> np.ndarray:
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


_loading = threading.Lock()


def runtime_for(model: Model, device: str) -> Runtime:
    """Return a ready runtime. The last few are kept, so only a model's first image waits for it."""
    with _loading:
        return _load(model, device, version=(model.folder / WEIGHTS).stat().st_mtime_ns, has_graph=model.graph.exists())


@lru_cache(maxsize=4)
def _load(model: Model, device: str, *, version: int, has_graph: bool) -> Runtime:  # noqa: ARG001 (keys the cache)
    device = resolve_device(device)
    if device == "cpu" and has_graph:
        try:
            return GraphRuntime(model)
        except SlimSegError:
            raise
        except Exception:  # ONNX Runtime's errors have no common base.
            runtime = TorchRuntime(model.network, model.card.grid.size, device)
            log.warning("%s does not fit its model and is not used; delete it.", model.graph)
            return runtime
    return TorchRuntime(model.network, model.card.grid.size, device)
