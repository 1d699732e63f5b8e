"""The one way to ONNX Runtime, which must not report to its makers."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, RunOptions

_FATAL_ONLY = 4


def load_graph(graph: bytes, weights: Mapping[str, np.ndarray] | None = None, threads: int = 1) -> "InferenceSession":
    """Load an ONNX graph for the CPU. The caller keeps `weights`, its external initialisers, alive."""
    # Only this variable, set before the import, stops it from making a device ID and queueing an event.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows' tracing ignores the variable.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Between runs, the cores are the window's.
    options.enable_mem_reuse = False  # Its plan holds on to large maps that the arena would have back.
    options.log_severity_level = _FATAL_ONLY
    if weights:
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(value) for value in weights.values()]
        options.add_external_initializers(list(weights), values)
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def freeing_memory() -> "RunOptions":
    """Options for a run after which a loaded graph gives back its working memory."""
    from onnxruntime import RunOptions

    options = RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    return options
