"""The two ways to run one network: its exported graph on a CPU, or torch anywhere."""

import logging
import threading
from functools import lru_cache
from typing import TYPE_CHECKING, Protocol

import numpy as np

from napari_slimseg.errors import SlimSegError
from napari_slimseg.inference.devices import resolve_device
from napari_slimseg.models.model import WEIGHTS, Model

if TYPE_CHECKING:
    from napari_slimseg.networks.build import Segmenter

log = logging.getLogger(__name__)


class Runtime(Protocol):
    """Maps `batch` inputs at a time to probabilities from 0 to 255. If `threaded`, each call takes one core."""

    batch: int
    threaded: bool

    def __call__(self, inputs: np.ndarray) -> np.ndarray: ...


class GraphRuntime:
    """One plane a core: a small network's maps then stay in that core's cache."""

    batch = 1
    threaded = True

    def __init__(self, model: Model) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        graph = model.graph.read_bytes()
        weights = {f"segmenter.{name}": value for name, value in model.weights().items()}
        # The runtime refuses weights that the graph does not use, such as the heads of deep supervision.
        self._weights = {name: value for name, value in weights.items() if name.encode() in graph}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(value) for value in self._weights.values()]
        options.add_external_initializers(list(self._weights), values)
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.concatenate([self._session.run(None, {"images": plane[None]})[0] for plane in inputs])


class TorchRuntime:
    """Mixed precision on a GPU, with smaller batches if it runs out of memory, and the CPU if it fails."""

    threaded = False

    def __init__(self, network: "Segmenter", size: tuple[int, int], device: str) -> None:
        from napari_slimseg.networks.build import Probabilities

        self.network = Probabilities(network).eval()
        self.device = device
        self.batch = max(1, (1 << 17 if device == "cpu" else 1 << 22) // (size[0] * size[1]))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        import torch

        try:
            return np.concatenate([self._run(inputs[at : at + self.batch]) for at in range(0, len(inputs), self.batch)])
        except RuntimeError as error:
            if self.device == "cpu":
                raise
            if isinstance(error, torch.OutOfMemoryError) and self.batch > 1:
                self.batch //= 2
            else:
                log.warning("The %s device failed (%s); the CPU is used.", self.device, str(error).partition("\n")[0])
                self.device, self.batch = "cpu", 1
        return self(inputs)

    def _run(self, inputs: np.ndarray) -> np.ndarray:
        import torch

        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = torch.from_numpy(inputs).to(self.device, memory_format=torch.channels_last)
        # bfloat16, since sums over a whole map overflow float16.
        with torch.no_grad(), torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda"):
            probabilities: np.ndarray = self.network(images).cpu().numpy()
        return probabilities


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
            runtime = TorchRuntime(model.network(), model.card.grid.size, device)
            log.warning("%s does not fit its model and is not used; delete it.", model.graph)
            return runtime
    return TorchRuntime(model.network(), model.card.grid.size, device)
